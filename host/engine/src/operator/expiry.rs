//! Times to live: at what time an entry is read and written, and when it is freed.
//!
//! On event time each row and timer has a moment of its own, so nothing that it sees depends on how
//! far the watermark has got, nor on the sweep.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use wasmill_api::guest::Clocks;
use wasmill_api::{Fault, TimeDomain};
use wasmill_plan::Ttl;
use wasmill_state::{Keys, NEVER, Value};

use super::state::{Declared, GuestState, Held};

/// How often expired entries are looked for when no rows come.
const SWEEP_INTERVAL_MICROS: i64 = 100_000;
/// The most entries that one sweep looks at: about a millisecond's work.
const SWEEP_ENTRIES: usize = 1 << 14;
/// Stands for the slot of broadcast state, which has none.
pub(super) const NO_SLOT: usize = usize::MAX;

/// The keys of one call, and the times at which their state is read and written.
#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub keys: &'a Keys,
    /// Its watermark is the event time for broadcast state, and for slots that have none.
    pub clocks: Clocks,
    /// Each slot's event time, or none.
    pub event_times: &'a [i64],
}

impl Access<'_> {
    #[inline]
    pub fn read_time(&self, ttl: Option<Ttl>, slot: usize) -> i64 {
        match (ttl.map(|ttl| ttl.domain), self.event_times.get(slot)) {
            (None, _) => i64::MIN,
            (Some(TimeDomain::Event), Some(&time)) => time,
            (Some(domain), _) => self.clocks.of(domain),
        }
    }

    #[inline]
    pub fn expiry(&self, ttl: Option<Ttl>, slot: usize) -> i64 {
        ttl.map_or(NEVER, |Ttl { micros, .. }| self.read_time(ttl, slot).saturating_add(micros))
    }
}

/// What a subtask knows of the lives of its entries, beside their expiries.
pub(super) struct Lives {
    /// The last watermark with which the timers had caught up. Nothing reads at an earlier time, so what has
    /// expired by then may go.
    pub horizon: i64,
    pub next_sweep: i64,
    /// The event times past the horizon at which a broadcast entry expires, and perhaps others.
    broadcast_expiries: BTreeSet<i64>,
    /// Broadcast entries may have been written before there was any event time.
    has_unborn: bool,
}

impl Lives {
    pub fn new() -> Self {
        Self { horizon: i64::MIN, next_sweep: i64::MIN, broadcast_expiries: BTreeSet::new(), has_unborn: false }
    }

    /// Notes a broadcast entry of a state that lives for `micros` of event time.
    pub fn note_broadcast(&mut self, expires: i64, micros: i64) {
        self.has_unborn |= expires == i64::MIN + micros;
        self.broadcast_expiries.insert(expires);
    }

    /// The event times at which broadcast state looks as it does at `time`. A guest keeps what it has
    /// read of that through a call, so the times of one call must lie within them.
    pub fn times_like(&self, time: i64) -> RangeInclusive<i64> {
        let first = self.broadcast_expiries.range(..=time).next_back().map_or(i64::MIN, |&expiry| expiry);
        let mut later = self.broadcast_expiries.range(time..).filter(|&&expiry| expiry > time);
        first..=later.next().map_or(i64::MAX, |expiry| expiry - 1)
    }
}

/// What a key's values say about rows of it that share a call.
pub(super) struct Standing {
    /// Rows of the time asked about leave the same expiries whichever of them writes, even if they undo each other.
    pub is_settled: bool,
    /// A row before this time finds a value.
    pub found_until: i64,
    pub bytes: usize,
}

impl Declared {
    /// How long its entries live, if that is on event time.
    pub fn event_life(&self) -> Option<i64> {
        self.ttl.filter(|ttl| ttl.domain == TimeDomain::Event).map(|ttl| ttl.micros)
    }
}

impl GuestState {
    pub fn lives_by_event_time(&self) -> bool {
        self.declared.iter().any(|state| state.event_life().is_some())
    }

    pub fn keys_live_by_event_time(&self) -> bool {
        self.declared.iter().any(|state| state.event_life().is_some() && !matches!(state.held, Held::Broadcast(_)))
    }

    /// How the key in `slot` stands at the event time `time`.
    pub fn standing(&mut self, keys: &Keys, slot: usize, time: i64, now: i64) -> Result<Standing, Fault> {
        let (hash, key) = (keys.hashes()[slot], keys.get(slot));
        let mut standing = Standing { is_settled: true, found_until: i64::MIN, bytes: 0 };
        for state in &mut self.declared {
            let life = state.event_life();
            let Held::Value(table, _) = &mut state.held else { continue };
            table.fetch(hash, key, &[])?;
            let Some(entry) = table.find(hash, key, &[]).map(|id| table.store().get(id)) else { continue };
            let Value { bytes, expires, .. } = entry.value();
            standing.is_settled &= life.is_none_or(|micros| expires == time.saturating_add(micros));
            standing.bytes += bytes.len();
            standing.found_until = standing.found_until.max(match life {
                Some(_) => expires,
                None if state.ttl.is_some() && entry.is_expired(now) => i64::MIN,
                None => i64::MAX,
            });
        }
        Ok(standing)
    }

    /// No event-time timer is due at `watermark`.
    pub fn reach(&mut self, watermark: i64) {
        self.start_lives(watermark);
        let Lives { horizon, broadcast_expiries, .. } = &mut self.lives;
        // The end of the input ends no life, since the job may go on with another source.
        *horizon = if watermark < i64::MAX { watermark.max(*horizon) } else { *horizon };
        while broadcast_expiries.first().is_some_and(|expiry| expiry <= horizon) {
            broadcast_expiries.pop_first();
        }
    }

    /// Lets broadcast entries that came before any event time live from the first one, `time`, on.
    pub fn start_lives(&mut self, time: i64) {
        if time == i64::MIN || !std::mem::take(&mut self.lives.has_unborn) {
            return;
        }
        for state in &mut self.declared {
            let (Some(micros), Held::Broadcast(maps)) = (state.event_life(), &mut state.held) else { continue };
            let unborn = maps.store().iter().filter(|(_, entry)| entry.value().expires == i64::MIN + micros);
            let expires = time.saturating_add(micros);
            for (id, entry) in unborn.map(|(id, entry)| (id, entry.clone())).collect::<Vec<_>>() {
                maps.store_mut().update(id, Value { expires, ..entry.value() });
            }
            self.lives.note_broadcast(expires, micros);
        }
    }

    /// It follows any change of the stores or the manifest.
    pub fn list_broadcast_expiries(&mut self) {
        self.lives.broadcast_expiries.clear();
        for state in &self.declared {
            let (Some(micros), Held::Broadcast(maps)) = (state.event_life(), &state.held) else { continue };
            maps.store().iter().for_each(|(_, entry)| self.lives.note_broadcast(entry.value().expires, micros));
        }
    }

    /// Frees expired entries, looking at about `budget` in each state.
    pub fn sweep(&mut self, now: i64, budget: usize) -> Result<(), Fault> {
        let clocks = Clocks { watermark: self.lives.horizon, now };
        for state in &mut self.declared {
            match (&mut state.held, state.ttl) {
                (_, None) => {}
                (Held::Value(table, _), Some(ttl)) => table.expire(clocks.of(ttl.domain), budget)?,
                (Held::Map(maps) | Held::Broadcast(maps), Some(ttl)) => maps.expire(clocks.of(ttl.domain), budget)?,
            }
        }
        Ok(())
    }

    pub fn sweep_if_due(&mut self, now: i64) -> Result<(), Fault> {
        if now < self.lives.next_sweep {
            return Ok(());
        }
        self.lives.next_sweep = now.saturating_add(SWEEP_INTERVAL_MICROS);
        self.sweep(now, SWEEP_ENTRIES)
    }
}
