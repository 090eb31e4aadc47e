//! The state that the host keeps for one subtask of a guest operator.

use std::cell::Cell;

use arrow_array::{Array, BinaryArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use wasmill_plan::{Manifest, StateKind, TimeDomain, Ttl};
use wasmill_state::{EntryId, Keys, Maps, NEVER, Scope, Store, Table, Timer, Timers, Value, append_bytes, hash_key};

use super::migrating::Migrating;
use crate::fault::Fault;
use crate::guest::{Clocks, Effects, MapReader, MapWrites, Scan, TimerWrites, ValueWrites};

const ABSENT: EntryId = EntryId::MAX;
/// How often expired entries are looked for when no rows come.
const SWEEP_INTERVAL_MICROS: i64 = 100_000;
/// The most entries that one sweep looks at: about a millisecond's work.
const SWEEP_ENTRIES: usize = 1 << 14;

/// Marks a broadcast entry with the input that wrote it, so that a reloaded table replaces only its own.
pub(super) type Writer = [u8; WRITER_BYTES];
pub(crate) const WRITER_BYTES: usize = 4;

pub(super) fn writer_of(input_name: &str) -> Writer {
    (hash_key(input_name.as_bytes()) as u32).to_le_bytes()
}

/// The keys of one call, and the times at which their state is read and written.
#[derive(Clone, Copy)]
pub(super) struct Access<'a> {
    pub keys: &'a Keys,
    pub clocks: Clocks,
    /// Each slot's latest event time; empty if no state lives by event time.
    pub event_times: &'a [i64],
    /// The slots are event-time timers. Each sees its own moment, however far the watermark jumped.
    pub at_event_times: bool,
}

impl Access<'_> {
    pub fn read_time(&self, ttl: Option<Ttl>, slot: usize) -> i64 {
        match (ttl.map(|ttl| ttl.domain), self.event_times.get(slot)) {
            (None, _) => i64::MIN,
            (Some(TimeDomain::Event), Some(&time)) if self.at_event_times => time,
            (Some(domain), _) => self.clocks.of(domain),
        }
    }

    #[inline]
    fn expiry(&self, ttl: Option<Ttl>, slot: usize) -> i64 {
        let Some(Ttl { micros, domain }) = ttl else { return NEVER };
        let own_time = self.event_times.get(slot).copied().filter(|_| domain == TimeDomain::Event);
        self.read_time(ttl, slot).max(own_time.unwrap_or(i64::MIN)).saturating_add(micros)
    }
}

pub(super) enum Held {
    /// With each slot's entry, as last read.
    Value(Table, Vec<EntryId>),
    Map(Maps),
    Broadcast(Maps),
}

impl Held {
    pub fn store(&self) -> &Store {
        match self {
            Self::Value(table, _) => table.store(),
            Self::Map(maps) | Self::Broadcast(maps) => maps.store(),
        }
    }

    pub fn store_mut(&mut self) -> &mut Store {
        match self {
            Self::Value(table, _) => table.store_mut(),
            Self::Map(maps) | Self::Broadcast(maps) => maps.store_mut(),
        }
    }
}

pub(super) struct Declared {
    pub held: Held,
    version: u32,
    pub ttl: Option<Ttl>,
    pub migrating: Option<Migrating>,
}

/// A module's declared states, and its timers.
pub(super) struct GuestState {
    pub declared: Vec<Declared>,
    /// The most rows or timers for a call while calls may be interrupted.
    pub call_limit: usize,
    event_timers: Timers,
    processing_timers: Timers,
    sets_timers: bool,
    next_sweep: i64,
}

impl GuestState {
    pub fn new(manifest: &Manifest, scope: &Scope) -> Self {
        let declared = manifest.states.iter().map(|state| {
            let name = &state.name;
            let held = match state.kind {
                StateKind::Value => Held::Value(Table::new(format!("value:{name}"), scope.clone()), Vec::new()),
                StateKind::Map => Held::Map(Maps::new(format!("map:{name}"), scope.clone())),
                StateKind::Broadcast => Held::Broadcast(Maps::new(format!("broadcast:{name}"), Scope::replicated())),
            };
            Declared { held, version: state.version, ttl: state.ttl, migrating: None }
        });
        Self {
            declared: declared.collect(),
            call_limit: usize::MAX,
            event_timers: Timers::new("timers:event", scope.clone()),
            processing_timers: Timers::new("timers:processing", scope.clone()),
            sets_timers: manifest.sets_timers,
            next_sweep: i64::MIN,
        }
    }

    /// Takes on a new module's declarations, which name every state that there is.
    pub fn redeclare(&mut self, manifest: &Manifest) {
        let mut fresh = Self::new(manifest, self.event_timers.store_mut().scope());
        for state in &mut fresh.declared {
            if let Some(kept) =
                self.declared.iter().position(|old| old.held.store().name() == state.held.store().name())
            {
                state.held = self.declared.swap_remove(kept).held;
            }
        }
        (self.declared, self.sets_timers) = (fresh.declared, fresh.sets_timers);
    }

    pub fn lives_by_event_time(&self) -> bool {
        self.declared.iter().any(|state| state.ttl.is_some_and(|ttl| ttl.domain == TimeDomain::Event))
    }

    pub fn timers(&self, domain: TimeDomain) -> &Timers {
        match domain {
            TimeDomain::Event => &self.event_timers,
            TimeDomain::Processing => &self.processing_timers,
        }
    }

    pub fn timers_mut(&mut self, domain: TimeDomain) -> &mut Timers {
        match domain {
            TimeDomain::Event => &mut self.event_timers,
            TimeDomain::Processing => &mut self.processing_timers,
        }
    }

    /// Looks up every value state for every slot, and remembers the entries for [`Self::apply`].
    pub fn read_values(&mut self, access: &Access<'_>) -> Result<Vec<BinaryArray>, Fault> {
        let tables = self.declared.iter_mut().filter_map(|state| match &mut state.held {
            Held::Value(table, found) => Some(read_column(table, found, state.ttl, access)),
            _ => None,
        });
        tables.collect()
    }

    pub fn reader<'a>(&'a self, access: &'a Access<'a>) -> impl MapReader + 'a {
        Reader { state: self, access, shown: Cell::new(0) }
    }

    /// Commits the writes of a call that succeeded.
    pub fn apply(&mut self, effects: &Effects, access: &Access<'_>, writer: Writer) {
        for writes in &effects.values {
            write_values(&mut self.declared[writes.state], writes, access);
        }
        for writes in &effects.maps {
            write_maps(&mut self.declared[writes.state], writes, access, writer);
        }
    }

    /// Commits a call's timers. Without `wall_clock_runs`, those that would wait for it are not set.
    pub fn apply_timers(&mut self, writes: &TimerWrites, keys: &Keys, wall_clock_runs: bool) {
        for (index, &action) in writes.actions.iter().enumerate() {
            let key = keys.get(writes.slots[index] as usize);
            let timer = Timer { time: writes.times[index], key, tag: writes.tags.value(index) };
            let on_wall_clock = action & TimerWrites::PROCESSING_TIME != 0;
            let timers = self.timers_mut(if on_wall_clock { TimeDomain::Processing } else { TimeDomain::Event });
            if action & TimerWrites::DELETE != 0 {
                timers.delete(timer);
            } else if wall_clock_runs || !on_wall_clock {
                timers.set(timer);
            }
        }
    }

    /// Frees expired entries, looking at about `budget` in each state.
    pub fn sweep(&mut self, clocks: Clocks, budget: usize) {
        for state in &mut self.declared {
            match (&mut state.held, state.ttl) {
                (_, None) => {}
                (Held::Value(table, _), Some(ttl)) => table.expire(clocks.of(ttl.domain), budget),
                (Held::Map(maps) | Held::Broadcast(maps), Some(ttl)) => maps.expire(clocks.of(ttl.domain), budget),
            }
        }
    }

    pub fn sweep_if_due(&mut self, clocks: Clocks) {
        if clocks.now >= self.next_sweep {
            self.next_sweep = clocks.now.saturating_add(SWEEP_INTERVAL_MICROS);
            self.sweep(clocks, SWEEP_ENTRIES);
        }
    }

    pub fn wake_at(&self) -> Option<i64> {
        let expiring = self.declared.iter().any(|state| state.ttl.is_some() && !state.held.store().is_empty());
        let sweeps = expiring.then_some(self.next_sweep).into_iter().chain(self.next_migration_sweep());
        sweeps.chain(self.processing_timers.earliest()).min()
    }

    pub fn forget_broadcast(&mut self, writer: Writer) {
        for state in &mut self.declared {
            if let Held::Broadcast(maps) = &mut state.held {
                maps.remove_where(|entry| entry.value().bytes.starts_with(&writer));
            }
        }
    }

    pub fn stores(&mut self) -> Vec<&mut Store> {
        let declared = self.declared.iter_mut().map(|state| state.held.store_mut());
        let timers = [self.event_timers.store_mut(), self.processing_timers.store_mut()];
        declared.chain(self.sets_timers.then_some(timers).into_iter().flatten()).collect()
    }

    pub fn reindex(&mut self) -> Result<(), Fault> {
        for state in &mut self.declared {
            match &mut state.held {
                Held::Value(table, _) => table.reindex(),
                Held::Map(maps) | Held::Broadcast(maps) => maps.reindex(),
            }
        }
        let timers = self.event_timers.reindex().and(self.processing_timers.reindex());
        timers.map_err(|error| Fault::lasting(format!("cannot restore a timer: {error}")))
    }
}

fn read_column(
    table: &Table,
    found: &mut Vec<EntryId>,
    ttl: Option<Ttl>,
    access: &Access<'_>,
) -> Result<BinaryArray, Fault> {
    let count = access.keys.len();
    found.resize(count, ABSENT);
    let mut offsets = vec![0i32; count + 1];
    let mut data = Vec::with_capacity(count * 16);
    let mut valid = BooleanBufferBuilder::new(count);
    valid.append_n(count, true);
    table.find_all(access.keys, |slot, id| {
        found[slot] = id.unwrap_or(ABSENT);
        match id.map(|id| table.store().get(id)) {
            Some(entry) if ttl.is_none() || !entry.is_expired(access.read_time(ttl, slot)) => {
                append_bytes(&mut data, entry.value().bytes);
            }
            _ => valid.set_bit(slot, false),
        }
        offsets[slot + 1] = data.len() as i32;
    });
    if i32::try_from(data.len()).is_err() {
        return Err(Fault::lasting(
            "the stored values of one batch's keys pass 2 GiB; keep large collections in map state",
        ));
    }
    let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
    Ok(BinaryArray::new(OffsetBuffer::new(offsets.into()), data.into(), nulls))
}

fn write_values(state: &mut Declared, writes: &ValueWrites, access: &Access<'_>) {
    let Held::Value(table, found) = &mut state.held else { unreachable!("the guest's writes were validated") };
    for (index, (&slot, bytes)) in writes.slots.iter().zip(&writes.values).enumerate() {
        // The guest's work has pushed the entries out of the nearest cache since they were read.
        if let Some(&soon) = writes.slots.get(index + 8) {
            table.store().prefetch(found[soon as usize]);
        }
        let slot = slot as usize;
        let value = bytes.map(|bytes| Value { bytes, version: state.version, expires: access.expiry(state.ttl, slot) });
        match (found[slot], value) {
            (ABSENT, None) => {}
            (ABSENT, Some(value)) => {
                found[slot] = table.insert(access.keys.hashes()[slot], access.keys.get(slot), &[], value)
            }
            (id, Some(value)) => table.store_mut().update(id, value),
            (id, None) => {
                table.remove(id);
                found[slot] = ABSENT;
            }
        }
    }
}

fn write_maps(state: &mut Declared, writes: &MapWrites, access: &Access<'_>, writer: Writer) {
    let (maps, broadcast) = match &mut state.held {
        Held::Map(maps) => (maps, false),
        Held::Broadcast(maps) => (maps, true),
        Held::Value(..) => unreachable!("the guest's writes were validated"),
    };
    let mut marked = Vec::new();
    for index in 0..writes.slots.len() {
        let slot = writes.slots[index] as usize;
        let key = if broadcast { &[] } else { access.keys.get(slot) };
        if writes.keys.is_null(index) {
            maps.clear(key);
        } else if writes.values.is_null(index) {
            maps.remove(key, writes.keys.value(index));
        } else {
            let mut bytes = writes.values.value(index);
            if broadcast {
                marked.clear();
                marked.extend(writer.iter().chain(bytes));
                bytes = &marked;
            }
            let value = Value { bytes, version: state.version, expires: access.expiry(state.ttl, slot) };
            maps.put(key, writes.keys.value(index), value);
        }
    }
}

struct Reader<'a> {
    state: &'a GuestState,
    access: &'a Access<'a>,
    /// How many entries of states that are being migrated the guest has read.
    shown: Cell<usize>,
}

impl Reader<'_> {
    /// The maps, the key within them, how much of each value is not the guest's, and the time.
    fn locate(&self, state: usize, slot: u32) -> (&Maps, &[u8], usize, i64) {
        let Declared { held, ttl, .. } = &self.state.declared[state];
        match held {
            Held::Map(maps) => {
                (maps, self.access.keys.get(slot as usize), 0, self.access.read_time(*ttl, slot as usize))
            }
            Held::Broadcast(maps) => (maps, &[], WRITER_BYTES, self.access.read_time(*ttl, usize::MAX)),
            Held::Value(..) => unreachable!("the guest's reads were validated"),
        }
    }

    /// Whether the guest may see the entry `id`. If it is old, it is noted, with the old ones among
    /// the `following`.
    #[inline]
    fn may_show(&self, state: usize, id: EntryId, following: impl Iterator<Item = EntryId>) -> bool {
        let Declared { held, migrating, .. } = &self.state.declared[state];
        let Some(Migrating { migration, missed }) = migrating else { return true };
        let is_old = |id: &EntryId| migration.is_old(held.store().get(*id));
        if !is_old(&id) {
            self.shown.update(|shown| shown + 1);
            return true;
        }
        // A lone row gets twice as far with each try, or a long scan would take quadratic time.
        let wanted = migration.slice_values().max(if self.state.call_limit == 1 { self.shown.get() } else { 0 });
        let mut missed = missed.borrow_mut();
        let room = wanted.saturating_sub(missed.len());
        missed.extend(std::iter::once(id).chain(following).take(room).filter(is_old));
        false
    }
}

impl MapReader for Reader<'_> {
    fn get(&self, state: usize, slot: u32, subkey: &[u8]) -> Option<&[u8]> {
        let (maps, key, prefix, now) = self.locate(state, slot);
        let id = maps.find(key, subkey)?;
        let entry = maps.store().get(id);
        entry
            .value()
            .bytes
            .get(prefix..)
            .filter(|_| !entry.is_expired(now) && self.may_show(state, id, std::iter::empty()))
    }

    fn scan(&self, state: usize, scan: Scan<'_>, visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) {
        let (maps, key, prefix, now) = self.locate(state, scan.slot);
        let mut ids = maps.ids(key, scan.start, scan.end).filter(|&id| !maps.store().get(id).is_expired(now));
        let mut ids = std::iter::from_fn(|| if scan.reverse { ids.next_back() } else { ids.next() });
        while let Some(id) = ids.next() {
            let entry = maps.store().get(id);
            let value = entry.value().bytes.get(prefix..).unwrap_or_default();
            if !self.may_show(state, id, &mut ids) || !visit(entry.subkey(), value) {
                break;
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        self.state.is_interrupted()
    }
}
