//! The state that the host keeps for one subtask of a guest operator.

use std::cell::OnceCell;

use arrow_array::{Array, BinaryArray};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use wasmill_api::guest::{CallError, Effects, Failure, MapWrites, TimerWrites, ValueWrites};
use wasmill_api::{Fault, RejectKind, TimeDomain};
use wasmill_checkpoint::WRITER_BYTES;
use wasmill_plan::{Manifest, StateKind, Ttl};
use wasmill_state::{
    DiskError, EntryId, Keys, Maps, Order, Overflow, PREFETCH_RUN, Scope, Store, Table, Timer, Timers, Value,
    append_bytes, hash_key, sort_for_disk, too_long,
};

use super::expiry::{Access, Lives, NO_SLOT};
use super::migrating::Migrating;
use super::reader::Fetched;

const ABSENT: EntryId = EntryId::MAX;

/// Marks a broadcast entry with the input that wrote it, so that a reloaded table replaces only its own.
pub(super) type Writer = [u8; WRITER_BYTES];

pub(super) fn writer_of(input_name: &str) -> Writer {
    (hash_key(input_name.as_bytes()) as u32).to_le_bytes()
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
    pub fetched: Fetched,
}

/// A module's declared states, and its timers.
pub(super) struct GuestState {
    pub declared: Vec<Declared>,
    /// The most rows or timers for a call while calls may be interrupted.
    pub call_limit: usize,
    /// Why the disk could not answer a guest.
    pub read_failure: OnceCell<DiskError>,
    pub lives: Lives,
    event_timers: Timers,
    processing_timers: Timers,
    sets_timers: bool,
    uses_disk: bool,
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
            Declared { held, version: state.version, ttl: state.ttl, migrating: None, fetched: Fetched::default() }
        });
        Self {
            declared: declared.collect(),
            call_limit: usize::MAX,
            read_failure: OnceCell::new(),
            event_timers: Timers::new("timers:event", scope.clone()),
            processing_timers: Timers::new("timers:processing", scope.clone()),
            sets_timers: manifest.sets_timers,
            lives: Lives::new(),
            uses_disk: false,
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
        self.list_broadcast_expiries();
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
    pub fn read_values(&mut self, access: &Access<'_>) -> Result<Vec<BinaryArray>, CallError> {
        let tables = self.declared.iter_mut().filter_map(|state| match &mut state.held {
            Held::Value(table, found) => Some(read_column(table, found, state.ttl, access)),
            _ => None,
        });
        tables.collect()
    }

    /// Commits the writes of a call that succeeded.
    pub fn apply(&mut self, effects: &mut Effects, access: &Access<'_>, writer: Writer) -> Result<(), Fault> {
        effects.counts.commit();
        for writes in &effects.values {
            write_values(&mut self.declared[writes.state], writes, access);
        }
        for writes in &effects.maps {
            let state = &mut self.declared[writes.state];
            write_maps(state, writes, access, writer)?;
            if let (Held::Broadcast(_), Some(micros)) = (&state.held, state.event_life()) {
                self.lives.note_broadcast(access.expiry(state.ttl, NO_SLOT), micros);
            }
        }
        Ok(())
    }

    /// Commits a call's timers, but of those that it sets only the ones that `keeps` picks by their index.
    pub fn apply_timers(
        &mut self,
        writes: &TimerWrites,
        keys: &Keys,
        keeps: impl Fn(usize) -> bool,
    ) -> Result<(), Fault> {
        for (index, &action) in writes.actions.iter().enumerate() {
            let key = keys.get(writes.slots[index] as usize);
            let timer = Timer { time: writes.times[index], key, tag: writes.tags.value(index) };
            let timers = self.timers_mut(writes.clock(index));
            if action & TimerWrites::DELETE != 0 {
                timers.delete(timer)?;
            } else if keeps(index) {
                timers.set(timer)?;
            }
        }
        Ok(())
    }

    /// Fails a call that would store a name too long for the disk. `slots` has the slot of each row or timer.
    pub fn check_names(&self, effects: &Effects, keys: &Keys, slots: &[u32]) -> Result<(), CallError> {
        if !self.uses_disk {
            return Ok(());
        }
        let is_keyed = |writes: &&MapWrites| matches!(self.declared[writes.state].held, Held::Map(_));
        let entries = effects.maps.iter().filter(is_keyed).flat_map(|writes| {
            let puts = (0..writes.slots.len()).filter(|&at| writes.keys.is_valid(at) && writes.values.is_valid(at));
            puts.map(|at| ("the key with a map key", writes.slots[at], writes.keys.value(at)))
        });
        let timers = effects.timers.iter().flat_map(|writes| {
            writes.sets().map(|at| ("the key with a timer's tag", writes.slots[at], writes.tags.value(at)))
        });
        for (what, slot, name) in entries.chain(timers) {
            if let Some(failure) = too_long(what, keys.get(slot as usize).len() + name.len(), None) {
                let mut rows = (0..slots.len()).filter(|&row| slots[row] == slot);
                let row = rows.next().filter(|_| rows.next().is_none());
                return Err(CallError::Failed(Failure { row, ..failure }));
            }
        }
        Ok(())
    }

    pub fn wake_at(&self) -> Option<i64> {
        let expiring = self.declared.iter().any(|state| state.ttl.is_some() && !state.held.store().is_empty());
        let sweeps = expiring.then_some(self.lives.next_sweep).into_iter().chain(self.next_migration_sweep());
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

    /// Broadcast state stays in memory, as any row may read any of it.
    pub fn use_disk(&mut self, overflow: &Overflow) {
        for state in self.declared.iter_mut().filter(|state| !matches!(state.held, Held::Broadcast(_))) {
            state.held.store_mut().use_disk(overflow, Order::ByKey);
        }
        self.event_timers.use_disk(overflow);
        self.processing_timers.use_disk(overflow);
        self.uses_disk = true;
    }

    /// With a disk, only what eviction can free counts.
    pub fn memory_bytes(&mut self) -> u64 {
        let declared = self.declared.iter().map(|state| match &state.held {
            Held::Value(table, _) => table.store().memory_bytes(),
            Held::Broadcast(_) if self.uses_disk => 0,
            Held::Map(maps) | Held::Broadcast(maps) => maps.memory_bytes(),
        });
        declared.sum::<u64>() + self.event_timers.memory_bytes() + self.processing_timers.memory_bytes()
    }

    pub fn evict(&mut self) -> Result<(), Fault> {
        for state in &mut self.declared {
            match &mut state.held {
                Held::Value(table, _) => table.evict()?,
                Held::Map(maps) | Held::Broadcast(maps) => maps.evict()?,
            }
        }
        Ok(self.event_timers.evict().and_then(|()| self.processing_timers.evict())?)
    }

    pub fn reindex(&mut self) -> Result<(), Fault> {
        for state in &mut self.declared {
            match &mut state.held {
                Held::Value(table, _) => table.reindex(),
                Held::Map(maps) | Held::Broadcast(maps) => maps.reindex(),
            }
        }
        self.list_broadcast_expiries();
        let timers = self.event_timers.reindex().and(self.processing_timers.reindex());
        timers.map_err(|error| Fault::lasting(format!("cannot restore a timer: {error}")))
    }
}

fn read_column(
    table: &mut Table,
    found: &mut Vec<EntryId>,
    ttl: Option<Ttl>,
    access: &Access<'_>,
) -> Result<BinaryArray, CallError> {
    table.fetch_all(access.keys).map_err(Fault::from)?;
    let (table, count) = (&*table, access.keys.len());
    found.resize(count, ABSENT);
    let mut offsets = vec![0i32; count + 1];
    let mut data = Vec::with_capacity(count * 16);
    let mut valid = BooleanBufferBuilder::new(count);
    valid.append_n(count, true);
    let mut is_too_large = false;
    table.find_all(access.keys, |slot, id| {
        found[slot] = id.unwrap_or(ABSENT);
        match id.map(|id| table.store().get(id)) {
            Some(entry) if ttl.is_none() || !entry.is_expired(access.read_time(ttl, slot)) => {
                let bytes = entry.value().bytes;
                if data.len() + bytes.len() <= i32::MAX as usize {
                    append_bytes(&mut data, bytes);
                } else {
                    is_too_large = true;
                }
            }
            _ => valid.set_bit(slot, false),
        }
        offsets[slot + 1] = data.len() as i32;
    });
    if is_too_large {
        let message = "the stored values of the call's keys pass 2 GiB; keep large collections in map state".into();
        return Err(CallError::Failed(Failure { kind: RejectKind::Memory, message, row: None }));
    }
    let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
    // SAFETY: each offset is the length of `data` at a later moment than the one before, and that fits.
    Ok(BinaryArray::new(unsafe { OffsetBuffer::new_unchecked(offsets.into()) }, data.into(), nulls))
}

fn write_values(state: &mut Declared, writes: &ValueWrites, access: &Access<'_>) {
    let Held::Value(table, found) = &mut state.held else { unreachable!("the guest's writes were validated") };
    for (index, (&slot, bytes)) in writes.slots.iter().zip(&writes.values).enumerate() {
        // The guest's work has pushed the entries out of the nearest cache since they were read.
        if index.is_multiple_of(PREFETCH_RUN) {
            let soon = writes.slots[index..].iter().take(PREFETCH_RUN);
            soon.for_each(|&slot| table.store().prefetch(found[slot as usize]));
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

fn write_maps(state: &mut Declared, writes: &MapWrites, access: &Access<'_>, writer: Writer) -> Result<(), Fault> {
    let (maps, broadcast) = match &mut state.held {
        Held::Map(maps) => (maps, false),
        Held::Broadcast(maps) => (maps, true),
        Held::Value(..) => unreachable!("the guest's writes were validated"),
    };
    if maps.store().has_shelved() {
        let is_unknown = |&index: &usize| {
            writes.keys.is_valid(index) && !state.fetched.has_whole(maps, writes.slots[index] as usize)
        };
        let (mut unknown, key) = (Vec::from_iter((0..writes.slots.len()).filter(is_unknown)), |index: usize| {
            access.keys.get(writes.slots[index] as usize)
        });
        sort_for_disk(&mut unknown, |&index| key(index));
        unknown.into_iter().try_for_each(|index| maps.fetch(key(index), writes.keys.value(index)).map(drop))?;
    }
    let (mut marked, mut hashes) = (Vec::new(), Vec::new());
    for index in 0..writes.slots.len() {
        if !broadcast && index.is_multiple_of(PREFETCH_RUN) {
            hashes.clear();
            hashes.extend(
                writes.slots[index..].iter().take(PREFETCH_RUN).map(|&slot| access.keys.hashes()[slot as usize]),
            );
            maps.prefetch(&hashes);
        }
        let slot = if broadcast { NO_SLOT } else { writes.slots[index] as usize };
        let key = if broadcast { &[] } else { access.keys.get(slot) };
        if writes.keys.is_null(index) {
            maps.clear(key)?;
        } else if writes.values.is_null(index) {
            maps.write(key, writes.keys.value(index), None);
        } else {
            let mut bytes = writes.values.value(index);
            if broadcast {
                marked.clear();
                marked.extend(writer.iter().chain(bytes));
                bytes = &marked;
            }
            let value = Value { bytes, version: state.version, expires: access.expiry(state.ttl, slot) };
            maps.write(key, writes.keys.value(index), Some(value));
        }
    }
    Ok(())
}
