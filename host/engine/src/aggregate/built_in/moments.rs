//! `stddev`, and `sum` and `avg` of floats that may be retracted.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use wasmill_api::guest::CallError;
use wasmill_api::{ColumnType, Field};
use wasmill_plan::Function;

use super::exact::{Exact, scale};
use super::stored::{read_count, write_count};
use super::{Fold, Rows, floats, tally};

/// An aggregate that follows from the exact sums of its values and of their squares.
pub(super) struct Moments {
    pub function: Function,
    pub argument: ColumnType,
}

#[derive(Default)]
pub(super) struct Sums {
    /// How many values are finite, NaN, infinity and minus infinity.
    counts: [u64; 4],
    values: Exact,
    /// Only for `stddev`.
    squares: Exact,
}

impl Moments {
    fn result(&self, sums: &Sums) -> Option<f64> {
        let (count, is_stddev) = (sums.counts.iter().sum::<u64>(), self.function == Function::Stddev);
        Some(match sums.counts {
            _ if count <= is_stddev.into() => return None,
            [_, 0, 0, 0] if is_stddev => {
                let (spread, exponent) = Exact::spread(count, &sums.values, &sums.squares).rounded();
                scale((spread / (count as f64 * (count - 1) as f64)).sqrt(), exponent / 2)
            }
            [_, 0, 0, 0] => {
                let (sum, exponent) = sums.values.rounded();
                scale(if self.function == Function::Avg { sum / count as f64 } else { sum }, exponent)
            }
            [_, 0, _, 0] if !is_stddev => f64::INFINITY,
            [_, 0, 0, _] if !is_stddev => f64::NEG_INFINITY,
            _ => f64::NAN,
        })
    }
}

impl Fold for Moments {
    type State = Sums;

    fn add(&self, states: &mut [Sums], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), CallError> {
        let Some(column) = argument else { return Ok(()) };
        let values = floats(column, self.argument);
        rows.try_for_each(column.nulls(), |row, cell, retracts| {
            let (sums, value) = (&mut states[cell], values[row]);
            if !value.is_finite() {
                let kind = if value.is_nan() { 1 } else { 2 + usize::from(value < 0.0) };
                return tally(&mut sums.counts[kind], row, retracts);
            }
            sums.values.add(value, retracts);
            if self.function == Function::Stddev {
                sums.squares.add_square(value, retracts);
            }
            tally(&mut sums.counts[0], row, retracts)
        })
    }

    fn absorb(&self, sums: &mut Sums, rest: &mut &[u8]) -> Option<()> {
        sums.counts.iter_mut().try_for_each(|count| read_count(rest).map(|more| *count += more))?;
        sums.values.absorb(rest)?;
        if self.function == Function::Stddev { sums.squares.absorb(rest) } else { Some(()) }
    }

    fn write(&self, sums: &Sums, out: &mut Vec<u8>) {
        sums.counts.iter().for_each(|&count| write_count(count, out));
        sums.values.write(out);
        if self.function == Function::Stddev {
            sums.squares.write(out);
        }
    }

    fn finish(&self, states: &[Sums], _: &Field) -> Result<ArrayRef, CallError> {
        Ok(Arc::new(states.iter().map(|sums| self.result(sums)).collect::<Float64Array>()))
    }
}
