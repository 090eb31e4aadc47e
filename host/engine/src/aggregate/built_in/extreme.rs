//! `min` and `max` of rows that are never retracted.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, PrimitiveArray, StringArray};
use wasmill_api::guest::CallError;
use wasmill_api::{Field, arrow_type};
use wasmill_state::Small;

use super::stored::{Stored, read_bytes, write_bytes};
use super::{Fold, Rows, for_each_value};

/// The least or greatest number, timestamp or date.
pub(super) struct Extreme<T> {
    /// How a better value compares with a worse.
    wanted: Ordering,
    argument: PhantomData<T>,
}

impl<T: ArrowPrimitiveType> Extreme<T> {
    pub fn new(wanted: Ordering) -> Self {
        Self { wanted, argument: PhantomData }
    }

    #[inline(always)]
    fn offer(&self, best: &mut Option<T::Native>, value: T::Native) {
        // Arrow's total order puts a NaN at either end by its sign. Here every NaN is greatest.
        let is_nan = |value: T::Native| value.partial_cmp(&value).is_none();
        let order = |best: T::Native| is_nan(value).cmp(&is_nan(best)).then(value.compare(best));
        if best.is_none_or(|best| order(best) == self.wanted) {
            *best = Some(value);
        }
    }
}

impl<T: ArrowPrimitiveType<Native: Stored> + Send> Fold for Extreme<T> {
    type State = Option<T::Native>;

    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), CallError> {
        let Some(column) = argument.map(|column| column.as_primitive::<T>()) else { return Ok(()) };
        let values = &column.values()[..];
        for_each_value(states, column.nulls(), rows.cells, |best, row| self.offer(best, values[row]));
        Ok(())
    }

    fn absorb(&self, state: &mut Self::State, rest: &mut &[u8]) -> Option<()> {
        if *rest.split_off_first()? != 0 {
            self.offer(state, Stored::read(rest)?);
        }
        Some(())
    }

    fn write(&self, state: &Self::State, out: &mut Vec<u8>) {
        out.push(state.is_some().into());
        if let Some(best) = state {
            best.write(out);
        }
    }

    fn finish(&self, states: &[Self::State], field: &Field) -> Result<ArrayRef, CallError> {
        let column: PrimitiveArray<T> = states.iter().copied().collect();
        Ok(Arc::new(column.with_data_type(arrow_type(field.column_type))))
    }
}

/// The least or greatest string, by its bytes. It holds how a better one compares with a worse.
pub(super) struct TextExtreme(pub Ordering);

impl TextExtreme {
    fn offer(&self, best: &mut Option<Small>, text: &[u8]) {
        if best.as_deref().is_none_or(|best| text.cmp(best) == self.0) {
            best.get_or_insert_default().assign(text);
        }
    }
}

impl Fold for TextExtreme {
    type State = Option<Small>;

    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), CallError> {
        let Some(column) = argument.map(|column| column.as_string::<i32>()) else { return Ok(()) };
        for_each_value(states, column.nulls(), rows.cells, |best, row| self.offer(best, column.value(row).as_bytes()));
        Ok(())
    }

    fn absorb(&self, state: &mut Self::State, rest: &mut &[u8]) -> Option<()> {
        if let Some(text) = read_bytes(rest)? {
            self.offer(state, text);
        }
        Some(())
    }

    fn write(&self, state: &Self::State, out: &mut Vec<u8>) {
        write_bytes(state.as_deref(), out);
    }

    fn finish(&self, states: &[Self::State], _: &Field) -> Result<ArrayRef, CallError> {
        let texts = states.iter().map(|best| best.as_deref().map(String::from_utf8_lossy));
        Ok(Arc::new(texts.collect::<StringArray>()))
    }
}
