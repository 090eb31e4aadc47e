//! What a join keeps of one input.

use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray};
use wasmill_api::{Changes, Schema};
use wasmill_plan::{JoinSpec, Step};
use wasmill_state::{Entry, Ranked};

/// One input's stored rows. Each is the encoded values of `fields`. In a join on time, a byte for a flag follows.
pub(super) struct Side {
    pub rows: Ranked,
    /// Where the stored columns are in the input.
    pub columns: Vec<usize>,
    pub fields: Schema,
    /// A row without a match is a result too.
    pub is_outer: bool,
    pub is_changelog: bool,
}

impl Side {
    pub fn new(step: &Step, spec: &JoinSpec, side: usize, rows: Ranked) -> Self {
        let (input, columns) = (&step.inputs[side], spec.stored_columns(step, side));
        let fields = columns.iter().map(|&column| input.schema[column].clone()).collect();
        Self {
            rows,
            columns,
            fields,
            is_outer: spec.is_outer(side),
            is_changelog: input.changes != Changes::InsertOnly,
        }
    }

    /// Puts decoded columns in their places among the input's `width`. No output has any of the others.
    pub fn spread(&self, values: &[ArrayRef], width: usize) -> Vec<ArrayRef> {
        let mut columns = vec![Arc::new(NullArray::new(0)) as ArrayRef; width];
        self.columns.iter().zip(values).for_each(|(&column, values)| columns[column] = values.clone());
        columns
    }
}

/// One side, and the other.
#[inline]
pub(super) fn facing(sides: &mut [Side; 2], side: usize) -> (&mut Side, &mut Side) {
    let [left, right] = sides;
    if side == JoinSpec::LEFT { (left, right) } else { (right, left) }
}

/// The values and the flag of a row of a join on time.
#[inline]
pub(super) fn flagged(entry: &Entry) -> (&[u8], bool) {
    entry.value().bytes.split_last().map_or((&[], false), |(&flag, values)| (values, flag != 0))
}
