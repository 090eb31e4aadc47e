//! The timers of one clock.

use std::cmp::Ordering;

use crate::disk::{DiskError, DiskResult, Order, Overflow};
use crate::index::PREFETCH_RUN;
use crate::ordered::{Ordered, Position};
use crate::record::{Malformed, Value};
use crate::small::{Small, compare_joined, head_of};
use crate::store::{Entry, EntryId, Scope, Store};

/// About what a timer takes in the order, beyond what it would in a table.
const SLOT_BYTES: u64 = 8;

/// One pending timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timer<'a> {
    /// When it is due.
    pub time: i64,
    /// The encoded key.
    pub key: &'a [u8],
    /// Tells apart a key's timers of one time.
    pub tag: &'a [u8],
}

impl<'a> Timer<'a> {
    /// The timer that a stored key and subkey stand for: the subkey is the time, as 8 little-endian
    /// bytes, then the tag.
    pub fn stored(key: &'a [u8], subkey: &'a [u8]) -> Result<Self, Malformed> {
        let (time, tag) = subkey.split_first_chunk().ok_or(Malformed)?;
        Ok(Self { time: i64::from_le_bytes(*time), key, tag })
    }

    fn subkey(&self) -> Small {
        Small::concat(&self.time.to_le_bytes(), self.tag)
    }

    #[inline]
    fn of(entry: &'a Entry) -> Self {
        Self::stored(entry.key(), entry.subkey()).expect("each timer is checked before it is indexed")
    }

    #[inline]
    fn mark(&self, id: EntryId) -> Mark {
        let head = if self.key.len() >= 8 { head_of(self.key) } else { head_of(&Small::concat(self.key, self.tag)) };
        Mark { time: self.time, head, id }
    }
}

/// Timers in the order of their times, keys and tags, which together are unique.
#[derive(Debug)]
pub struct Timers {
    store: Store,
    order: Ordered<Mark>,
}

/// Enough of a timer to place it, nearly always.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
struct Mark {
    time: i64,
    head: u64,
    id: EntryId,
}

impl Mark {
    /// `timer` gives the one that `other` stands for.
    #[inline]
    fn compare<'a>(self, other: Self, store: &Store, timer: impl FnOnce() -> Timer<'a>) -> Ordering {
        (self.time, self.head).cmp(&(other.time, other.head)).then_with(|| {
            let (own, other) = (Timer::of(store.get(self.id)), timer());
            compare_joined([own.key, own.tag], [other.key, other.tag])
        })
    }
}

impl Timers {
    /// No timers, over a new store.
    pub fn new(name: impl Into<String>, scope: Scope) -> Self {
        Self { store: Store::new(name, scope), order: Ordered::default() }
    }

    /// The entries, to snapshot or load.
    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Rebuilds the order after a restore.
    pub fn reindex(&mut self) -> Result<(), Malformed> {
        let marks = self.store.iter().map(|(id, entry)| Ok(Timer::stored(entry.key(), entry.subkey())?.mark(id)));
        let mut marks: Vec<Mark> = marks.collect::<Result<_, _>>()?;
        marks.sort_unstable_by(|a, b| a.compare(*b, &self.store, || Timer::of(self.store.get(b.id))));
        self.order = marks.into_iter().collect();
        Ok(())
    }

    /// About how much memory they take.
    pub fn memory_bytes(&self) -> u64 {
        self.store.memory_bytes() + self.order.len() as u64 * SLOT_BYTES
    }

    /// Lets them be kept on disk.
    pub fn use_disk(&mut self, overflow: &Overflow) {
        self.store.use_disk(overflow, Order::ByTime);
    }

    /// Moves every timer to disk, if there is one.
    pub fn evict(&mut self) -> DiskResult<()> {
        if self.store.uses_disk() {
            self.store.evict()?;
            self.order = Ordered::default();
        }
        Ok(())
    }

    #[inline]
    fn search(&self, timer: Timer<'_>) -> Result<Position, Position> {
        let wanted = timer.mark(0);
        self.order.search(|mark| mark.compare(wanted, &self.store, || timer))
    }

    /// Sets a timer, unless it is set already.
    pub fn set(&mut self, timer: Timer<'_>) -> DiskResult<()> {
        if let Err(at) = self.search(timer) {
            let subkey = timer.subkey();
            let id = match self.store.shelved(timer.key, &subkey)? {
                Some(entry) => self.store.admit(entry),
                None => self.store.insert(timer.key, &subkey, Value::plain(&[])),
            };
            self.order.insert(at, timer.mark(id));
        }
        Ok(())
    }

    /// Deletes a timer, if it is set.
    pub fn delete(&mut self, timer: Timer<'_>) -> DiskResult<()> {
        if let Ok(at) = self.search(timer) {
            self.store.remove(self.order.get(at).id);
            self.order.remove(at);
        } else if let Some(entry) = self.store.shelved(timer.key, &timer.subkey())? {
            let id = self.store.admit(entry);
            self.store.remove(id);
        }
        Ok(())
    }

    /// The time of the earliest timer. While some are on disk it may be too early, until [`Self::fetch_due`].
    pub fn earliest(&self) -> Option<i64> {
        self.order.first().map(|mark| mark.time).into_iter().chain(self.store.earliest_shelved()).min()
    }

    /// Brings up to `count` of the first timers at or before `now` into memory, once those ahead of them have fired.
    pub fn fetch_due(&mut self, now: i64, count: usize) -> DiskResult<()> {
        while self.store.earliest_shelved().is_some_and(|time| time <= now) && self.due(now).next().is_none() {
            for entry in self.store.take_front(count, |time| time <= now)? {
                let timer = Timer::stored(entry.key(), entry.subkey()).map_err(|_| DiskError::damaged())?;
                if let (Err(at), mark) = (self.search(timer), timer.mark(0)) {
                    self.order.insert(at, Mark { id: self.store.admit(entry), ..mark });
                }
            }
        }
        Ok(())
    }

    /// The timers at or before `now`, earliest first, as far as they have been fetched. They stay set until deleted.
    pub fn due(&self, now: i64) -> impl Iterator<Item = Timer<'_>> {
        let front = self.store.front();
        let marks = self.order.iter().take_while(move |mark| mark.time <= now);
        let mut ahead = marks.clone().map(|mark| mark.id);
        let timers = marks.enumerate().map(move |(index, mark)| {
            if index % PREFETCH_RUN == 1 {
                self.store.prefetch_all(&Vec::from_iter(ahead.by_ref().take(PREFETCH_RUN)));
            }
            Timer::of(self.store.get(mark.id))
        });
        timers.take_while(move |timer| {
            front.is_none_or(|(time, name)| {
                timer.time.cmp(&time).then_with(|| compare_joined([timer.key, timer.tag], [name, &[]])).is_lt()
            })
        })
    }
}
