//! The value state of a call's keys: decoded once on the way in, and written back only where it changed.

use crate::ColumnType;
use crate::bindings::wire::{Column, Failure, Keyed, ValueWrites};
use crate::builder::{Cells, ColumnBuilder};
use crate::error::failure;
use crate::state::{State, encodes_to, from_bytes, to_bytes};
use crate::view::ColumnView;

/// Whether a state of this type is stored at all.
pub(crate) const fn is_stored<S>() -> bool {
    size_of::<S>() > 0
}

/// Decodes a `bytes` column, with the default for a null. A failure names the index in the column.
pub(crate) fn decode_all<S: State + Default>(column: &Column) -> Result<Vec<S>, Failure> {
    let stored = ColumnView::of_bytes(column);
    let count = (column[1].len() / 4).saturating_sub(1);
    let mut values = Vec::with_capacity(count);
    for index in 0..count {
        values.push(match stored.optional_bytes(index) {
            Some(bytes) => from_bytes(bytes).map_err(|error| failure(Some(index), error))?,
            None => S::default(),
        });
    }
    Ok(values)
}

/// Encodes values as a `bytes` column without nulls.
pub(crate) fn encode_all<S: State>(values: &[S]) -> Column {
    let mut column = ColumnBuilder::for_bytes(values.len(), size_of::<S>());
    for (index, value) in values.iter().enumerate() {
        column.append_with(index, |data| value.encode(data));
    }
    column.finish(ColumnType::Bytes, values.len())
}

/// Turns a failure that names a slot into one that names the slot's first row.
pub(crate) fn blame_first_row(mut failure: Failure, slots: &[u8]) -> Failure {
    let first_row = |slot: u32| slots.as_chunks().0.iter().position(|&other| other == slot.to_le_bytes());
    failure.row = failure.row.and_then(first_row).map(|row| row as u32);
    failure
}

/// Each slot's state. A call without keys gets one that is never stored. A failure names a slot.
pub(crate) fn load<S: State + Default>(keyed: &Keyed) -> Result<Vec<S>, Failure> {
    if is_stored::<S>() && keyed.count > 0 {
        return decode_all(&keyed.values[0]);
    }
    Ok(std::iter::repeat_with(S::default).take(keyed.count.max(1) as usize).collect())
}

/// Writes for the states that changed or whose slots are in `renewed`. A default value is deleted.
pub(crate) fn changes<S: State + Default>(
    keyed: &Keyed,
    states: &[S],
    renewed: &[bool],
) -> Result<Vec<ValueWrites>, Failure> {
    if !is_stored::<S>() {
        return Ok(Vec::new());
    }
    let default = to_bytes(&S::default());
    if keyed.count == 0 {
        if states.iter().all(|state| encodes_to(state, &default)) {
            return Ok(Vec::new());
        }
        return Err(failure(None, "a row of a broadcast input has no key, so it cannot change keyed state"));
    }
    let stored = ColumnView::of_bytes(&keyed.values[0]);
    let mut slots = Cells::zeroed(states.len() * 4);
    let mut values = ColumnBuilder::for_bytes(states.len(), size_of::<S>());
    let mut count = 0;
    for (slot, state) in states.iter().enumerate() {
        if encodes_to(state, stored.optional_bytes(slot).unwrap_or(&default)) && renewed.get(slot) != Some(&true) {
            continue;
        }
        slots.set_index(count, slot);
        if encodes_to(state, &default) {
            values.set_null(count, ColumnType::Bytes);
        } else {
            values.append_with(count, |data| state.encode(data));
        }
        count += 1;
    }
    if count == 0 {
        return Ok(Vec::new());
    }
    Ok(vec![ValueWrites { state: 0, slots: slots.finish(count * 4), values: values.finish(ColumnType::Bytes, count) }])
}
