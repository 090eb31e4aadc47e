//! `count`, `sum` and `avg`.

use std::marker::PhantomData;
use std::ops::{Add, Sub};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, Float64Array, Int64Array, PrimitiveArray};
use arrow_buffer::i256;
use wasmill_api::guest::{CallError, Failure};
use wasmill_api::{Field, MAX_DECIMAL_PRECISION, RejectKind, arrow_type};
use wasmill_plan::{BuiltIn, Function};

use super::stored::{Stored, read_count, write_count};
use super::{Fold, Rows, for_each_value, tally};

/// The number of rows, or of those whose argument is not null.
pub(super) struct Count;

impl Fold for Count {
    type State = u64;

    fn add(&self, states: &mut [u64], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), CallError> {
        let nulls = argument.and_then(|column| column.nulls());
        if rows.changes.is_some() {
            return rows.try_for_each(nulls, |row, cell, retracts| tally(&mut states[cell], row, retracts));
        }
        for_each_value(states, nulls, rows.cells, |count, _| *count += 1);
        Ok(())
    }

    fn absorb(&self, state: &mut u64, rest: &mut &[u8]) -> Option<()> {
        read_count(rest).map(|count| *state += count)
    }

    fn write(&self, state: &u64, out: &mut Vec<u8>) {
        write_count(*state, out);
    }

    fn finish(&self, states: &[u64], _: &Field) -> Result<ArrayRef, CallError> {
        Ok(Arc::new(Int64Array::from_iter_values(states.iter().map(|&count| count as i64))))
    }
}

/// A type that can be summed.
pub(super) trait Summed: ArrowPrimitiveType + Send {
    /// For exact types, so wide that no number of rows overflows it.
    type Wide: Stored + Add<Output = Self::Wide> + Sub<Output = Self::Wide>;

    fn widen(value: Self::Native) -> Self::Wide;
    fn narrow(sum: Self::Wide) -> Option<Self::Native>;
    fn to_float(sum: Self::Wide) -> f64;
}

impl Summed for Int64Type {
    type Wide = i128;

    fn widen(value: i64) -> i128 {
        value.into()
    }

    fn narrow(sum: i128) -> Option<i64> {
        sum.try_into().ok()
    }

    fn to_float(sum: i128) -> f64 {
        sum as f64
    }
}

impl Summed for Float64Type {
    type Wide = f64;

    fn widen(value: f64) -> f64 {
        value
    }

    fn narrow(sum: f64) -> Option<f64> {
        Some(sum)
    }

    fn to_float(sum: f64) -> f64 {
        sum
    }
}

impl Summed for Decimal128Type {
    type Wide = i256;

    fn widen(value: i128) -> i256 {
        i256::from_i128(value)
    }

    fn narrow(sum: i256) -> Option<i128> {
        sum.to_i128().filter(|sum| sum.unsigned_abs() < 10u128.pow(MAX_DECIMAL_PRECISION.into()))
    }

    fn to_float(sum: i256) -> f64 {
        let (low, high) = sum.to_parts();
        sum.to_i128().map_or_else(|| high as f64 * 2f64.powi(128) + low as f64, |sum| sum as f64)
    }
}

/// A sum or an average. Floats are not retracted from it.
pub(super) struct Total<T> {
    function: Function,
    /// What the stored number is for a value of 1.
    one: f64,
    /// The result, if it must fit after every row.
    running: Option<Field>,
    argument: PhantomData<T>,
}

impl<T> Total<T> {
    pub fn new(spec: &BuiltIn, scale: u8, is_running: bool) -> Self {
        let running = (is_running && spec.function == Function::Sum).then(|| spec.field.clone());
        Self { function: spec.function, one: 10u128.pow(scale.into()) as f64, running, argument: PhantomData }
    }
}

#[cold]
fn overflow(Field { name, column_type }: &Field, row: usize, or_else: &str) -> CallError {
    let message =
        format!("the sum `{name}` does not fit in {column_type}; declare its column as a wider type{or_else}");
    CallError::Failed(Failure { kind: RejectKind::Error, message, row: Some(row) })
}

impl<T: Summed> Fold for Total<T> {
    type State = (u64, T::Wide);

    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), CallError> {
        let Some(column) = argument.map(|column| column.as_primitive::<T>()) else { return Ok(()) };
        let values = &column.values()[..];
        if rows.changes.is_none() && self.running.is_none() {
            for_each_value(states, column.nulls(), rows.cells, |state, row| {
                *state = (state.0 + 1, state.1 + T::widen(values[row]));
            });
            return Ok(());
        }
        rows.try_for_each(column.nulls(), |row, cell, retracts| {
            let ((count, sum), value) = (&mut states[cell], T::widen(values[row]));
            *sum = if retracts { *sum - value } else { *sum + value };
            tally(count, row, retracts)?;
            match &self.running {
                Some(field) if T::narrow(*sum).is_none() => Err(overflow(field, row, "")),
                _ => Ok(()),
            }
        })
    }

    fn absorb(&self, state: &mut Self::State, rest: &mut &[u8]) -> Option<()> {
        *state = (state.0 + read_count(rest)?, state.1 + T::Wide::read(rest)?);
        Some(())
    }

    fn write(&self, &(count, sum): &Self::State, out: &mut Vec<u8>) {
        write_count(count, out);
        sum.write(out);
    }

    fn finish(&self, states: &[Self::State], field: &Field) -> Result<ArrayRef, CallError> {
        if self.function == Function::Avg {
            let average =
                |&(count, sum): &Self::State| (count > 0).then(|| T::to_float(sum) / (count as f64 * self.one));
            return Ok(Arc::new(states.iter().map(average).collect::<Float64Array>()));
        }
        let mut sums = PrimitiveArray::<T>::builder(states.len());
        for (row, &(count, sum)) in states.iter().enumerate() {
            let sum = T::narrow(sum).ok_or_else(|| overflow(field, row, ", or use shorter windows"))?;
            sums.append_option((count > 0).then_some(sum));
        }
        Ok(Arc::new(sums.finish().with_data_type(arrow_type(field.column_type))))
    }
}
