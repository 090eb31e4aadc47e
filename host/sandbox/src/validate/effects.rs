//! The rows, state writes and timers of a call, against its manifest.

use arrow_buffer::ScalarBuffer;
use wasmill_api::change;
use wasmill_api::guest::{Effects, MapWrites, OutputRows, TimerWrites, ValueWrites};
use wasmill_plan::{Keeps, Manifest, OutputChanges, OutputManifest, StateKind, StateManifest};

use super::{Malformed, about, binary, columns, first_bad, full_binary, indices, scalars};
use crate::wire;

/// What a result is checked against, beside the manifest.
#[derive(Clone, Copy, Debug)]
pub struct CallShape {
    /// The call's rows or timers.
    pub parents: usize,
    /// Its distinct keys.
    pub slots: usize,
    /// It is on a broadcast input.
    pub broadcast: bool,
    /// The step has event time.
    pub timed: bool,
}

/// Everything that a call does. Entries that hold no row or write are left out.
pub fn effects(raw: wire::Effects, manifest: &Manifest, call: CallShape) -> Result<Effects, Malformed> {
    check_entries("output", &raw.outputs, |rows| rows.output, manifest.outputs.len())?;
    check_entries("state", &raw.values, |writes| writes.state, manifest.states.len())?;
    check_entries("state", &raw.maps, |writes| writes.state, manifest.states.len())?;
    let about_state = |state: &StateManifest, error| format!("writes to state {:?}: {error}", state.name);

    let mut effects = Effects::default();
    for raw in raw.outputs {
        let (index, output) = (raw.output, &manifest.outputs[raw.output as usize]);
        let rows = rows(raw, output, call).map_err(|error| match index {
            0 => format!("the main output: {error}"),
            _ => format!("output {:?}: {error}", output.name),
        })?;
        effects.outputs.extend((rows.count > 0).then_some(rows));
    }
    for raw in raw.values {
        let state = &manifest.states[raw.state as usize];
        let writes = value_writes(raw, state.kind, call).map_err(|error| about_state(state, error))?;
        effects.values.extend((!writes.slots.is_empty()).then_some(writes));
    }
    for raw in raw.maps {
        let state = &manifest.states[raw.state as usize];
        let writes = map_writes(raw, state.kind, call).map_err(|error| about_state(state, error))?;
        effects.maps.extend((!writes.slots.is_empty()).then_some(writes));
    }
    if let Some(raw) = raw.timers {
        let writes = timer_writes(raw, manifest, call).map_err(about("timers"))?;
        effects.timers = (!writes.slots.is_empty()).then_some(writes);
    }
    Ok(effects)
}

/// Each entry names a different one of `declared` things. A long list is refused within `declared + 1` entries.
fn check_entries<T>(what: &str, entries: &[T], index: impl Fn(&T) -> u32, declared: usize) -> Result<(), Malformed> {
    for (at, entry) in entries.iter().enumerate() {
        let named = index(entry);
        if named as usize >= declared {
            return Err(format!("an entry names {what} {named}, but the manifest declares {declared}"));
        }
        if entries[..at].iter().any(|earlier| index(earlier) == named) {
            return Err(format!("{what} {named} has two entries"));
        }
    }
    Ok(())
}

fn rows(raw: wire::Rows, output: &OutputManifest, call: CallShape) -> Result<OutputRows, Malformed> {
    let count = raw.count as usize;
    if count > 0 && output.keeps == Keeps::Key && call.slots == 0 {
        return Err("it keeps the key, but the call has no keys".into());
    }
    let parents = unless_empty(raw.parents, |bytes| indices(bytes, count, call.parents)).map_err(about("parents"))?;
    if parents.is_none() && count != 0 && count != call.parents {
        return Err(format!("{count} rows came from {}, so they must name their parents", call.parents));
    }
    if !raw.changes.is_empty() && output.changes != OutputChanges::Changelog {
        return Err("it sets change kinds without the trait `changelog`".into());
    }
    Ok(OutputRows {
        output: raw.output as usize,
        count,
        parents,
        columns: columns(raw.columns, &output.fields, count)?,
        times: unless_empty(raw.times, |bytes| scalars(bytes, count)).map_err(about("times"))?,
        changes: unless_empty(raw.changes, |bytes| codes(bytes, count, change::DELETE)).map_err(about("changes"))?,
    })
}

fn unless_empty<T>(bytes: Vec<u8>, read: impl FnOnce(Vec<u8>) -> Result<T, Malformed>) -> Result<Option<T>, Malformed> {
    if bytes.is_empty() { Ok(None) } else { read(bytes).map(Some) }
}

/// Exactly `count` bytes, none above `greatest`.
fn codes(bytes: Vec<u8>, count: usize, greatest: u8) -> Result<ScalarBuffer<u8>, Malformed> {
    let codes = scalars::<u8>(bytes, count)?;
    match first_bad(&codes, |code| code > greatest) {
        Some(at) => Err(format!("number {at} is {}, but the greatest is {greatest}", codes[at])),
        None => Ok(codes),
    }
}

fn value_writes(raw: wire::ValueWrites, kind: StateKind, call: CallShape) -> Result<ValueWrites, Malformed> {
    if kind != StateKind::Value {
        return Err("it is not of kind `value`".into());
    }
    let count = raw.slots.len() / 4;
    Ok(ValueWrites {
        state: raw.state as usize,
        slots: indices(raw.slots, count, call.slots).map_err(about("slots"))?,
        values: binary(raw.values, count).map_err(about("values"))?,
    })
}

fn map_writes(raw: wire::MapWrites, kind: StateKind, call: CallShape) -> Result<MapWrites, Malformed> {
    let count = raw.slots.len() / 4;
    let slots = match kind {
        StateKind::Value => return Err("it is not of kind `map` or `broadcast`".into()),
        StateKind::Map => indices(raw.slots, count, call.slots),
        StateKind::Broadcast if call.broadcast || count == 0 => scalars(raw.slots, count),
        StateKind::Broadcast => return Err("broadcast state is written only by rows of a broadcast input".into()),
    };
    Ok(MapWrites {
        state: raw.state as usize,
        slots: slots.map_err(about("slots"))?,
        keys: binary(raw.keys, count).map_err(about("keys"))?,
        values: binary(raw.values, count).map_err(about("values"))?,
    })
}

fn timer_writes(raw: wire::TimerWrites, manifest: &Manifest, call: CallShape) -> Result<TimerWrites, Malformed> {
    let count = raw.slots.len() / 4;
    if count > 0 && !manifest.sets_timers {
        return Err("the manifest lacks the trait `sets-timers`".into());
    }
    let every_action = TimerWrites::PROCESSING_TIME | TimerWrites::DELETE;
    let actions = codes(raw.actions, count, every_action).map_err(about("actions"))?;
    if !call.timed && first_bad(&actions, |action| action & TimerWrites::PROCESSING_TIME == 0).is_some() {
        return Err("one is on event time, which the step's input lacks; give its source an `event-time`".into());
    }
    Ok(TimerWrites {
        slots: indices(raw.slots, count, call.slots).map_err(about("slots"))?,
        times: scalars(raw.times, count).map_err(about("times"))?,
        actions,
        tags: full_binary(raw.tags, count).map_err(about("tags"))?,
    })
}
