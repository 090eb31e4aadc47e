//! The value state of a call's keys: decoded once on the way in, and written back only where it changed.

use crate::bindings::wire::{Column, Failure, Keyed, ValueWrites};
use crate::builder::index_buffer;
use crate::bytes::same_bytes;
use crate::describe::Held;
use crate::error::failure;
use crate::kept::{Kept, LARGE_BYTES};
use crate::state::{Filler, State, encoded_length, encodes_to, from_bytes, to_bytes};
use crate::unroll::{each, try_each};
use crate::view::{ColumnView, rises_by};

/// Whether a state of this type is stored at all.
pub(crate) const fn is_stored<S>() -> bool {
    size_of::<S>() > 0
}

/// A state's type, if it is stored.
pub(crate) fn stored_type<S: State + Default>() -> Option<Held> {
    is_stored::<S>().then(Held::with_default::<S>)
}

pub(crate) fn defaults<S: Default>(count: usize) -> Vec<S> {
    std::iter::repeat_with(S::default).take(count).collect()
}

/// Decodes a `bytes` column, with the default for a null. A failure names the index in the column.
#[inline(never)]
pub(crate) fn decode_all<S: State + Default>(column: &Column, kept: &mut Kept<S>) -> Result<Vec<S>, Failure> {
    let stored = ColumnView::of_bytes(column);
    let mut values = defaults((column[1].len() / 4).saturating_sub(1));
    let each_value = values.as_mut_slice();
    if let Some(width @ 1..) = S::FIXED_BYTES
        && column[0].is_empty()
        && rises_by(&column[1], width as u32)
        && decode_packed(stored.data(), each_value)
    {
        return Ok(values);
    }
    let mut kept = kept.take(&stored, each_value.len());
    let decoded = try_each(0..each_value.len(), |index| {
        if let Some((_, value)) = kept.pop_if(|(at, _)| *at == index) {
            each_value[index] = value;
        } else if let Some(bytes) = stored.optional_bytes(index) {
            each_value[index] = from_bytes(bytes).map_err(|error| (index, error))?;
        }
        Ok(())
    });
    decoded.map_err(|(index, error)| failure(Some(index), error))?;
    Ok(values)
}

/// Decodes values of a fixed size that lie end to end, and says whether all were valid.
#[inline(never)]
fn decode_packed<S: State>(data: &[u8], values: &mut [S]) -> bool {
    let mut pairs = data.chunks_exact(S::FIXED_BYTES.unwrap_or(1)).zip(values);
    pairs.all(|(mut bytes, value)| S::decode(&mut bytes).map(|decoded| *value = decoded).is_some())
}

/// Encodes values as a `bytes` column without nulls.
#[inline(never)]
pub(crate) fn encode_all<S: State>(values: &[S]) -> Column {
    let (mut offsets, mut data) = (vec![[0; 4]; values.len() + 1], vec![0; encoded_length(values)]);
    let (ends, mut filler) = (&mut offsets[1..][..values.len()], Filler { buffer: &mut data, used: 0 });
    each(values.len(), |index| {
        values[index].encode(&mut filler);
        ends[index] = (filler.used as u32).to_le_bytes();
    });
    vec![Vec::new(), offsets.into_flattened(), data]
}

/// The same for values of about `bytes` in all, which are too large to be gone through a second time to measure them.
pub(crate) fn encode_large<S: State>(values: &[S], bytes: usize) -> Column {
    let mut data = Vec::with_capacity(bytes + bytes / 4);
    let ends = values.iter().map(|value| {
        value.encode(&mut data);
        data.len() as u32
    });
    vec![Vec::new(), index_buffer([0].into_iter().chain(ends)), data]
}

/// Turns a failure that names a slot into one that names the slot's first row.
pub(crate) fn blame_first_row(mut failure: Failure, slots: &[u8]) -> Failure {
    let first_row = |slot: u32| slots.as_chunks().0.iter().position(|&other| other == slot.to_le_bytes());
    failure.row = failure.row.and_then(first_row).map(|row| row as u32);
    failure
}

/// Each slot's state. A call without keys gets one that is never stored. A failure names a slot.
pub(crate) fn load<S: State + Default>(keyed: &Keyed, kept: &mut Kept<S>) -> Result<Vec<S>, Failure> {
    if is_stored::<S>() && keyed.count > 0 {
        return decode_all(&keyed.values[0], kept);
    }
    Ok(defaults(keyed.count.max(1) as usize))
}

/// Writes for the states that changed or whose slots are in `renewed`. Those that came large are kept.
pub(crate) fn store<S: State + Default>(
    keyed: &Keyed,
    states: Vec<S>,
    renewed: &[bool],
    kept: &mut Kept<S>,
) -> Result<Vec<ValueWrites>, Failure> {
    let writes = changes(keyed, &states, renewed)?;
    if let Some(stored) = keyed.values.first().filter(|_| is_stored::<S>() && keyed.count > 0) {
        let stored = ColumnView::of_bytes(stored);
        kept.keep(states, |slot| {
            let before = stored.optional_bytes(slot).filter(|bytes| bytes.len() >= LARGE_BYTES)?;
            let written = writes.first().and_then(|ValueWrites { slots, values, .. }| {
                let index =
                    slots.as_chunks().0.binary_search_by_key(&(slot as u32), |&it| u32::from_le_bytes(it)).ok()?;
                Some(ColumnView::of_bytes(values).optional_bytes(index))
            });
            written.unwrap_or(Some(before))
        });
    }
    Ok(writes)
}

/// A default value is deleted.
fn changes<S: State + Default>(keyed: &Keyed, states: &[S], renewed: &[bool]) -> Result<Vec<ValueWrites>, Failure> {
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
    let overwrites = match S::FIXED_BYTES.filter(|_| renewed.is_empty()) {
        None => None,
        Some(_) if keyed.values[0][0].is_empty() => {
            overwrites(states, &default, |slot, width| &stored.data()[slot * width..][..width])
        }
        Some(_) => {
            overwrites(states, &default, |slot, width| &stored.optional_bytes(slot).unwrap_or(&default)[..width])
        }
    };
    let (slots, values) = overwrites.unwrap_or_else(|| rewrites(&keyed.values[0], states, &default, renewed));
    Ok(Vec::from_iter((!slots.is_empty()).then(|| ValueWrites { state: 0, slots: slots.into_flattened(), values })))
}

/// The changed slots and their values, for states of a fixed size, without branching on which changed.
/// `before` gives a slot's old bytes. `None` if one must be deleted, which takes the general path.
#[inline(never)]
fn overwrites<'a, S: State>(
    states: &[S],
    default: &[u8],
    before: impl Fn(usize, usize) -> &'a [u8],
) -> Option<(Vec<[u8; 4]>, Column)> {
    let width = S::FIXED_BYTES?;
    let (mut slots, mut data) = (vec![[0; 4]; states.len()], vec![0; states.len() * width]);
    let (each_slot, buffer, default) = (slots.as_mut_slice(), data.as_mut_slice(), &default[..width]);
    let (mut count, mut deletes) = (0, false);
    each(states.len(), |slot| {
        let is_changed = !encodes_to(&states[slot], before(slot, width));
        deletes |= is_changed & encodes_to(&states[slot], default);
        each_slot[count] = (slot as u32).to_le_bytes();
        states[slot].encode(&mut Filler { buffer, used: count * width });
        count += usize::from(is_changed);
    });
    slots.truncate(count);
    data.truncate(count * width);
    let offsets = index_buffer((0..count as u32 + 1).map(|index| index * width as u32));
    (!deletes).then(|| (slots, vec![Vec::new(), offsets, data]))
}

/// The changed slots and their values. Each state is encoded once, and cut off again if it is as it was.
#[inline(never)]
fn rewrites<S: State>(stored: &Column, states: &[S], default: &[u8], renewed: &[bool]) -> (Vec<[u8; 4]>, Column) {
    let (stored, mut count) = (ColumnView::of_bytes(stored), 0);
    let (mut slots, mut offsets) = (vec![[0; 4]; states.len()], vec![[0; 4]; states.len() + 1]);
    let (mut validity, mut data) = (vec![u8::MAX; states.len().div_ceil(8)], vec![0; encoded_length(states)]);
    let (each_slot, ends, mut filler) = (&mut slots[..], &mut offsets[1..], Filler { buffer: &mut data, used: 0 });
    each(states.len(), |slot| {
        let start = filler.used;
        states[slot].encode(&mut filler);
        let encoded = &filler.buffer[start..filler.used];
        if same_bytes(encoded, stored.optional_bytes(slot).unwrap_or(default)) && renewed.get(slot) != Some(&true) {
            filler.used = start;
            return;
        }
        if same_bytes(encoded, default) {
            validity[count / 8] &= !(1 << (count % 8));
            filler.used = start;
        }
        (each_slot[count], ends[count]) = ((slot as u32).to_le_bytes(), (filler.used as u32).to_le_bytes());
        count += 1;
    });
    let used = filler.used;
    data.truncate(used);
    slots.truncate(count);
    offsets.truncate(count + 1);
    let deletes = validity.iter().any(|&bits| bits != u8::MAX);
    validity.truncate(if deletes { count.div_ceil(8) } else { 0 });
    (slots, vec![validity, offsets.into_flattened(), data])
}
