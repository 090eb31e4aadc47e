//! Decodes lists and structs.

use arrow_buffer::{NullBufferBuilder, OffsetBuffer};
use wasmill_api::config::MAX_COLUMNS;
use wasmill_api::{Buffers, ColumnType, Field, Layout};

use super::{decode_column, take_each};

/// The fields of a null struct.
static NULL_FIELDS: [u8; MAX_COLUMNS] = [0; MAX_COLUMNS];

pub(super) fn decode_lists(item: ColumnType, rests: &mut [&[u8]], nulls: &mut NullBufferBuilder) -> Option<Buffers> {
    let (mut ends, mut items) = (vec![0], Vec::new());
    for (count, rest) in take_each(rests, nulls, u32::from_le_bytes)?.into_iter().zip(rests) {
        for _ in 0..count {
            items.push(*rest);
            skip(item, rest)?;
        }
        ends.push(items.len().try_into().ok()?);
    }
    Some(Buffers::List(OffsetBuffer::new(ends.into()), decode_column(item, &mut items)?))
}

pub(super) fn decode_structs(fields: &[Field], rests: &mut [&[u8]], nulls: &mut NullBufferBuilder) -> Option<Buffers> {
    let are_valid = take_each(rests, nulls, |[]| true)?;
    let parts = rests.iter().zip(&are_valid).map(|(rest, &is_valid)| if is_valid { *rest } else { &NULL_FIELDS[..] });
    let mut parts = Vec::from_iter(parts);
    let columns = fields.iter().map(|field| decode_column(field.column_type, &mut parts)).collect::<Option<_>>()?;
    rests
        .iter_mut()
        .zip(parts)
        .zip(are_valid)
        .filter(|(_, is_valid)| *is_valid)
        .for_each(|((rest, part), _)| *rest = part);
    Some(Buffers::Struct(columns))
}

/// Takes one value from the front of `rest`.
fn skip(column_type: ColumnType, rest: &mut &[u8]) -> Option<()> {
    if *rest.split_off_first()? == 0 {
        return Some(());
    }
    let count = |rest: &mut &[u8]| Some(u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?) as usize);
    let bytes = match Layout::of(column_type) {
        Layout::Bits => 1,
        Layout::Days => 4,
        Layout::Words | Layout::Floats => 8,
        Layout::Decimals => 16,
        Layout::Variable => count(rest)?,
        Layout::List(item) => return (0..count(rest)?).try_for_each(|_| skip(item, rest)),
        Layout::Struct(fields) => return fields.iter().try_for_each(|field| skip(field.column_type, rest)),
    };
    rest.split_off(..bytes).map(drop)
}
