//! `approx_count_distinct` and `approx_percentile`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array};
use datasketches::ddsketch::{DatadogDeserializer, DdSketch, DdSketchBuilder, MappingKind, StoreKind};
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use wasmill_api::guest::{CallError, Failure};
use wasmill_api::{ColumnType, Field};
use wasmill_state::Encoder;

use super::stored::{read_bytes, write_bytes};
use super::{Fold, Rows, floats, for_each_value, never_counted};

/// 4,096 registers of a byte, for a standard error of 1.6%.
const REGISTER_BITS: u8 = 12;
/// Half of the error that is promised, since rounding to an integer may double it.
const ACCURACY: f64 = 0.005;
/// Smaller values count as zero, which keeps every bucket well inside the sketch's range.
const LEAST_VALUE: f64 = 1e-300;

/// A HyperLogLog of rows that are never retracted.
pub(super) struct Cardinality;

impl Fold for Cardinality {
    /// A union is a sketch that also takes other sketches.
    type State = Option<HllUnion>;

    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), Failure> {
        let Some(column) = argument else { return Ok(()) };
        let (encoder, mut value) = (Encoder::keys(std::slice::from_ref(column)), Vec::new());
        for_each_value(states, column.nulls(), rows.cells, |state, row| {
            encoder.encode(row, &mut value);
            registers(state).update_value(raw_bytes::from_slice(&value));
        });
        Ok(())
    }

    fn absorb(&self, state: &mut Self::State, rest: &mut &[u8]) -> Option<()> {
        if let Some(stored) = read_bytes(rest)? {
            registers(state).update(&HllSketch::deserialize(stored).ok()?);
        }
        Some(())
    }

    fn write(&self, state: &Self::State, out: &mut Vec<u8>) {
        write_bytes(state.as_ref().map(|union| union.serialize(HllType::Hll8)).as_deref(), out);
    }

    fn finish(&self, states: &[Self::State], _: &Field) -> Result<ArrayRef, CallError> {
        // Unlike the default estimate, this one does not depend on the order of rows or merges.
        let estimate = |state: &Self::State| state.as_ref().map_or(0.0, HllUnion::composite_estimate).round() as i64;
        Ok(Arc::new(Int64Array::from_iter_values(states.iter().map(estimate))))
    }
}

fn registers(state: &mut Option<HllUnion>) -> &mut HllUnion {
    state.get_or_insert_with(|| HllUnion::new(REGISTER_BITS).expect("the size is in the library's range"))
}

/// A DDSketch: a count for each bucket of nearly equal values.
pub(super) struct Percentile {
    pub share: f64,
    pub argument: ColumnType,
    pub retracts: bool,
}

/// Sparse buckets are never collapsed, so the error holds for any range of values.
fn buckets() -> DdSketch {
    let builder = DdSketchBuilder::new(ACCURACY).mapping(MappingKind::Logarithmic).store(StoreKind::Sparse);
    builder.build().expect("the accuracy is in the library's range")
}

/// The buckets of `all` less those of `removed`, unless it lacks some. A sketch cannot subtract, so this is a new one.
fn without(all: &DdSketch, removed: Option<&DdSketch>) -> Option<DdSketch> {
    let (mut left, mut removed) = (buckets(), removed.into_iter().flat_map(DdSketch::iter).peekable());
    for (value, count) in all.iter() {
        let same = removed.next_if(|(other, _)| (other - value).abs() <= value.abs() * ACCURACY);
        left.update_with_weight(value, count.checked_sub(same.map_or(0, |(_, count)| count))?);
    }
    removed.peek().is_none().then_some(left)
}

impl Fold for Percentile {
    /// The values that were added, and during a call those that are retracted.
    type State = [Option<Box<DdSketch>>; 2];

    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), Failure> {
        let Some(column) = argument else { return Ok(()) };
        let values = floats(column, self.argument);
        for_each_value(states, column.nulls(), rows.cells, |state, row| {
            let sketch = state[usize::from(rows.retracts(row))].get_or_insert_with(|| Box::new(buckets()));
            sketch.update(if values[row].abs() < LEAST_VALUE { 0.0 } else { values[row] });
        });
        // Even with nothing to retract, so that no result is an exact least or greatest value in one call and not in the next.
        for [all, removed] in states.iter_mut().filter(|state| self.retracts && state.iter().any(Option::is_some)) {
            let all = all.get_or_insert_with(|| Box::new(buckets()));
            **all = without(all, removed.take().as_deref()).ok_or_else(|| never_counted(None))?;
        }
        Ok(())
    }

    fn absorb(&self, [all, _]: &mut Self::State, rest: &mut &[u8]) -> Option<()> {
        let Some(stored) = read_bytes(rest)? else { return Some(()) };
        let stored = DdSketch::deserialize_with(stored, DatadogDeserializer::binary(StoreKind::Sparse)).ok()?;
        match all {
            Some(all) => all.merge(&stored).ok()?,
            None => *all = Some(Box::new(stored)),
        }
        Some(())
    }

    /// In Datadog's encoding, since the library may change its own.
    fn write(&self, [all, _]: &Self::State, out: &mut Vec<u8>) {
        let sketch = all.as_ref().filter(|sketch| !sketch.is_empty());
        let encode = |sketch: &DdSketch| sketch.serialize_datadog_binary().expect("no count of rows reaches 2^53");
        write_bytes(sketch.map(|sketch| encode(sketch)).as_deref(), out);
    }

    fn finish(&self, states: &[Self::State], field: &Field) -> Result<ArrayRef, CallError> {
        let values = states.iter().map(|[all, _]| all.as_ref()?.quantile(self.share).ok()?);
        Ok(match field.column_type {
            ColumnType::Int64 => Arc::new(values.map(|value| Some(value?.round() as i64)).collect::<Int64Array>()),
            _ => Arc::new(values.collect::<Float64Array>()),
        })
    }
}
