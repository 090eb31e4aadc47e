//! `approx_count_distinct` and `approx_percentile`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array};
use datasketches::ddsketch::{DatadogDeserializer, DdSketch, DdSketchBuilder, MappingKind, StoreKind};
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};
use wasmill_api::guest::CallError;
use wasmill_api::{ColumnType, Field};
use wasmill_state::Encoder;
use xxhash_rust::xxh3::xxh3_64;

use super::pending::{Pending, Sketch};
use super::{Fold, Rows, floats, for_each_value, malformed, never_counted};

/// 4,096 registers of a byte, for a standard error of 1.6%.
const REGISTER_BITS: u8 = 12;
/// Half of the error that is promised, since rounding to an integer may double it.
const ACCURACY: f64 = 0.005;
/// Smaller values count as zero, which keeps every bucket well inside the sketch's range.
const LEAST_VALUE: f64 = 1e-300;

/// A union is a sketch that also takes other sketches. Its words are hashes.
impl Sketch for HllUnion {
    fn empty() -> Self {
        Self::new(REGISTER_BITS).expect("the size is in the library's range")
    }

    fn take(&mut self, word: u64) {
        self.update_value(raw_bytes::from_slice(&word.to_le_bytes()));
    }

    fn absorb(sketch: &mut Option<Box<Self>>, encoded: &[u8]) -> Option<()> {
        let other = HllSketch::deserialize(encoded).ok()?;
        sketch.get_or_insert_with(|| Box::new(Self::empty())).update(&other);
        Some(())
    }

    fn encode(&self) -> Option<Vec<u8>> {
        (!self.is_empty()).then(|| self.serialize(HllType::Hll8))
    }
}

/// A HyperLogLog of rows that are never retracted.
pub(super) struct Cardinality;

impl Fold for Cardinality {
    type State = Pending<HllUnion>;

    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), CallError> {
        let Some(column) = argument else { return Ok(()) };
        let (encoder, mut value) = (Encoder::keys(std::slice::from_ref(column)), Vec::new());
        for_each_value(states, column.nulls(), rows.cells, |state, row| {
            encoder.encode(row, &mut value);
            state.words.push(xxh3_64(&value));
        });
        Ok(states.iter_mut().try_for_each(Pending::settle_if_full).ok_or_else(malformed)?)
    }

    fn absorb(&self, state: &mut Self::State, rest: &mut &[u8]) -> Option<()> {
        state.absorb(rest)
    }

    fn write(&self, state: &Self::State, out: &mut Vec<u8>) {
        state.write(out);
    }

    fn finish(&self, states: &[Self::State], _: &Field) -> Result<ArrayRef, CallError> {
        // Unlike the default estimate, this one does not depend on the order of rows or merges.
        let estimates = states.iter().map(|state| state.read(|sketch| sketch.composite_estimate().round() as i64));
        Ok(Arc::new(Int64Array::from(estimates.collect::<Option<Vec<_>>>().ok_or_else(malformed)?)))
    }
}

/// Its words are floats. Sparse buckets are never collapsed, so the error holds for any range of values.
impl Sketch for DdSketch {
    fn empty() -> Self {
        let builder = DdSketchBuilder::new(ACCURACY).mapping(MappingKind::Logarithmic).store(StoreKind::Sparse);
        builder.build().expect("the accuracy is in the library's range")
    }

    fn take(&mut self, word: u64) {
        let value = f64::from_bits(word);
        self.update(if value.abs() < LEAST_VALUE { 0.0 } else { value });
    }

    fn absorb(sketch: &mut Option<Box<Self>>, encoded: &[u8]) -> Option<()> {
        let other = Self::deserialize_with(encoded, DatadogDeserializer::binary(StoreKind::Sparse)).ok()?;
        match sketch {
            Some(sketch) => sketch.merge(&other).ok()?,
            None => *sketch = Some(Box::new(other)),
        }
        Some(())
    }

    /// In Datadog's encoding, since the library may change its own.
    fn encode(&self) -> Option<Vec<u8>> {
        (!self.is_empty()).then(|| self.serialize_datadog_binary().expect("no count of rows reaches 2^53"))
    }
}

/// The buckets of `all` less those of `removed`, unless it lacks some. A sketch cannot subtract, so this is a new one.
fn without(all: &DdSketch, removed: &DdSketch) -> Option<DdSketch> {
    let (mut left, mut removed) = (DdSketch::empty(), removed.iter().peekable());
    for (value, count) in all.iter() {
        let same = removed.next_if(|(other, _)| (other - value).abs() <= value.abs() * ACCURACY);
        left.update_with_weight(value, count.checked_sub(same.map_or(0, |(_, count)| count))?);
    }
    removed.peek().is_none().then_some(left)
}

/// A DDSketch: a count for each bucket of nearly equal values.
pub(super) struct Percentile {
    pub share: f64,
    pub argument: ColumnType,
    pub retracts: bool,
}

impl Fold for Percentile {
    /// The values that were added, and during a call those that are retracted.
    type State = [Pending<DdSketch>; 2];

    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), CallError> {
        let Some(column) = argument else { return Ok(()) };
        let values = floats(column, self.argument);
        for_each_value(states, column.nulls(), rows.cells, |state, row| {
            state[usize::from(rows.retracts(row))].words.push(values[row].to_bits());
        });
        for [all, removed] in states {
            all.settle_if_full().ok_or_else(malformed)?;
            // Even with nothing to retract, or a result could be an exact extreme after one call and not the next.
            if self.retracts {
                let (all, removed) = all.settle().zip(removed.settle()).ok_or_else(malformed)?;
                *all = without(all, removed).ok_or_else(|| never_counted(None))?;
            }
        }
        Ok(())
    }

    fn absorb(&self, [all, _]: &mut Self::State, rest: &mut &[u8]) -> Option<()> {
        all.absorb(rest)
    }

    fn write(&self, [all, _]: &Self::State, out: &mut Vec<u8>) {
        all.write(out);
    }

    fn finish(&self, states: &[Self::State], field: &Field) -> Result<ArrayRef, CallError> {
        let values = states.iter().map(|[all, _]| all.read(|sketch| sketch.quantile(self.share).ok().flatten()));
        let values: Vec<Option<f64>> = values.collect::<Option<_>>().ok_or_else(malformed)?;
        Ok(match field.column_type {
            ColumnType::Int64 => Arc::new(Int64Array::from_iter(values.into_iter().map(|it| Some(it?.round() as i64)))),
            _ => Arc::new(Float64Array::from(values)),
        })
    }
}
