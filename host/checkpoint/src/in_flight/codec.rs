//! The bytes of one stored batch.

use bytes::{Buf, BufMut, Bytes};
use wasmill_api::{Batch, change};
use wasmill_state::{self, Encoder};

use super::EdgeRecord;

pub(super) fn encode(batch: &Batch) -> Bytes {
    let (values, mut row_values) = (Encoder::values(&batch.columns), Vec::new());
    let mut bytes = Vec::with_capacity(batch.bytes() + batch.rows * (8 + batch.columns.len()));
    for row in 0..batch.rows {
        bytes.put_u8(batch.change(row));
        if let Some(times) = &batch.times {
            bytes.put_i64_le(times[row]);
        }
        values.encode(row, &mut row_values);
        bytes.put_u64_le(row_values.len() as u64);
        bytes.put_slice(&row_values);
    }
    bytes.into()
}

/// Absent if the bytes are not rows of that edge.
pub(super) fn decode(mut bytes: &[u8], edge: &EdgeRecord) -> Option<Batch> {
    let (mut changes, mut times, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(&kind) = bytes.split_off_first() {
        changes.push((kind <= change::DELETE).then_some(kind)?);
        if edge.timed {
            times.push(bytes.try_get_i64_le().ok()?);
        }
        let length = usize::try_from(bytes.try_get_u64_le().ok()?).ok()?;
        rows.push(bytes.split_off(..length)?);
    }
    Some(Batch {
        rows: rows.len(),
        columns: wasmill_state::decode(&edge.columns, rows.into_iter()).ok()?,
        times: edge.timed.then(|| times.into()),
        changes: changes.iter().any(|&kind| kind != change::INSERT).then(|| changes.into()),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::types::Date32Type;
    use arrow_array::{ArrayRef, BooleanArray, Float64Array, ListArray, StringArray};
    use arrow_buffer::OffsetBuffer;
    use wasmill_api::{Buffers, Changes, ColumnType, Field};

    use super::*;

    #[test]
    fn a_slice_of_a_batch_comes_back_as_it_was_and_no_cut_of_its_last_row_is_taken_for_one() {
        let lists = [Some(vec![Some(7)]), Some(vec![None, Some(-1)]), None];
        let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Date32Type, _, _>(lists));
        let nested: ColumnType = "list<struct<days: list<date>, again: list<date>>>".parse().unwrap();
        let ColumnType::List(pair) = nested else { unreachable!() };
        let pairs = Buffers::Struct(vec![lists; 2]).into_column(*pair, Some(vec![false, true, true].into())).unwrap();
        let whole = Batch {
            rows: 3,
            columns: vec![
                Arc::new(StringArray::from(vec![Some("gone"), None, Some("é")])),
                Arc::new(Float64Array::from(vec![Some(1.0), Some(-0.0), None])),
                Arc::new(BooleanArray::from(vec![false, true, false])),
                Buffers::List(OffsetBuffer::from_lengths([0, 0, 3]), pairs).into_column(nested, None).unwrap(),
            ],
            times: Some(vec![1, i64::MIN, 3].into()),
            changes: Some(vec![change::INSERT, change::UPDATE_BEFORE, change::UPDATE_AFTER].into()),
        };
        let columns =
            [ColumnType::String, ColumnType::Float64, ColumnType::Bool, nested].map(|it| Field::new("c", it)).into();
        let (input, from) = Default::default();
        let edge = EdgeRecord { input, from, twin: 0, columns, key: None, timed: true, changes: Changes::Retract };
        let batch = whole.slice(1, 2);
        let bytes = encode(&batch);
        let back = decode(&bytes, &edge).unwrap();
        assert_eq!((back.rows, back.columns, back.times, back.changes), (2, batch.columns, batch.times, batch.changes));
        let first_row = encode(&whole.slice(1, 1)).len();
        assert!((first_row + 1..bytes.len()).all(|length| decode(&bytes[..length], &edge).is_none()));
    }
}
