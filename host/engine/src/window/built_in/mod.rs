//! `count`, `sum`, `min`, `max` and `avg`. An accumulator is each aggregate's bytes in turn.

mod extreme;
mod total;

use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, BinaryArray};
use arrow_buffer::NullBuffer;
use wasmill_api::guest::{CallError, Failure};
use wasmill_api::{ColumnType, Field};
use wasmill_plan::{BuiltIn, Function};

use self::extreme::{Extreme, TextExtreme};
use self::total::{Count, Total};
use super::aggregate::Blobs;
use super::state::malformed;

/// One aggregate of one type.
trait Fold: Send {
    /// The default is that of no rows.
    type State: Default + Send;

    /// Adds row `i` of the argument to `states[cells[i]]`.
    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, cells: &[u32]);

    /// Takes a written state from the front of `rest`, and merges it into `state`.
    fn absorb(&self, state: &mut Self::State, rest: &mut &[u8]) -> Option<()>;

    fn write(&self, state: &Self::State, out: &mut Vec<u8>);

    fn finish(&self, states: &[Self::State], field: &Field) -> Result<ArrayRef, Failure>;
}

/// A [`Fold`] with the states of one call, so that its type is hidden once for all rows.
trait Folding: Send {
    fn load(&mut self, rests: &mut [&[u8]], targets: &[u32], count: usize) -> Option<()>;
    fn add(&mut self, argument: Option<&ArrayRef>, cells: &[u32]);
    fn write(&self, cell: usize, out: &mut Vec<u8>);
    fn finish(&self, field: &Field) -> Result<ArrayRef, Failure>;
}

struct States<F: Fold>(F, Vec<F::State>);

impl<F: Fold> Folding for States<F> {
    fn load(&mut self, rests: &mut [&[u8]], targets: &[u32], count: usize) -> Option<()> {
        self.1.clear();
        self.1.resize_with(count, F::State::default);
        rests.iter_mut().zip(targets).try_for_each(|(rest, &target)| self.0.absorb(&mut self.1[target as usize], rest))
    }

    fn add(&mut self, argument: Option<&ArrayRef>, cells: &[u32]) {
        self.0.add(&mut self.1, argument, cells);
    }

    fn write(&self, cell: usize, out: &mut Vec<u8>) {
        self.0.write(&self.1[cell], out);
    }

    fn finish(&self, field: &Field) -> Result<ArrayRef, Failure> {
        self.0.finish(&self.1, field)
    }
}

/// The built-in aggregates of one step.
pub(super) struct BuiltIns(Vec<(BuiltIn, Box<dyn Folding>)>);

impl BuiltIns {
    pub fn new(specs: &[BuiltIn], input: &[Field]) -> Self {
        let argument = |spec: &BuiltIn| spec.column.map(|column| input[column].column_type);
        Self(specs.iter().map(|spec| (spec.clone(), folding(spec.function, argument(spec)))).collect())
    }

    /// Adds row `i` to accumulator `cells[i]`. One without bytes starts empty.
    pub fn add(
        &mut self,
        columns: &[ArrayRef],
        cells: &[u32],
        mut known: Vec<&[u8]>,
    ) -> Result<BinaryArray, CallError> {
        let count = known.len();
        let targets: Vec<u32> = (0..count as u32).filter(|&cell| !known[cell as usize].is_empty()).collect();
        known.retain(|bytes| !bytes.is_empty());
        self.load(known, &targets, count)?;
        for (spec, folding) in &mut self.0 {
            folding.add(spec.column.map(|column| &columns[column]), cells);
        }
        self.write(count)
    }

    pub fn merge(&mut self, parts: Vec<&[u8]>, targets: &[u32], count: usize) -> Result<BinaryArray, CallError> {
        self.load(parts, targets, count)?;
        self.write(count)
    }

    pub fn results(&mut self, parts: Vec<&[u8]>, targets: &[u32], count: usize) -> Result<Vec<ArrayRef>, CallError> {
        self.load(parts, targets, count)?;
        self.0.iter().map(|(spec, folding)| folding.finish(&spec.field).map_err(CallError::Failed)).collect()
    }

    fn load(&mut self, mut rests: Vec<&[u8]>, targets: &[u32], count: usize) -> Result<(), CallError> {
        let loaded = self.0.iter_mut().try_for_each(|(_, folding)| folding.load(&mut rests, targets, count));
        loaded.filter(|()| rests.iter().all(|rest| rest.is_empty())).ok_or_else(|| malformed().into())
    }

    fn write(&self, count: usize) -> Result<BinaryArray, CallError> {
        let mut blobs = Blobs::with_capacity(count);
        for cell in 0..count {
            blobs.push_with(|out| self.0.iter().for_each(|(_, folding)| folding.write(cell, out)));
        }
        blobs.into_array(None)
    }
}

fn folding(function: Function, argument: Option<ColumnType>) -> Box<dyn Folding> {
    use ColumnType::{Decimal, Float64, Int64, String, Timestamp};
    use Function::{Avg, Max, Min, Sum};
    fn boxed(fold: impl Fold + 'static) -> Box<dyn Folding> {
        Box::new(States(fold, Vec::new()))
    }
    let wanted = if function == Max { std::cmp::Ordering::Greater } else { std::cmp::Ordering::Less };
    match (function, argument) {
        (Function::Count, _) => boxed(Count),
        (Sum | Avg, Some(Int64)) => boxed(Total::<Int64Type>::new(function, 0)),
        (Sum | Avg, Some(Float64)) => boxed(Total::<Float64Type>::new(function, 0)),
        (Sum | Avg, Some(Decimal { scale, .. })) => boxed(Total::<Decimal128Type>::new(function, scale)),
        (Min | Max, Some(Int64)) => boxed(Extreme::<Int64Type>::new(wanted)),
        (Min | Max, Some(Float64)) => boxed(Extreme::<Float64Type>::new(wanted)),
        (Min | Max, Some(Decimal { .. })) => boxed(Extreme::<Decimal128Type>::new(wanted)),
        (Min | Max, Some(Timestamp)) => boxed(Extreme::<TimestampMicrosecondType>::new(wanted)),
        (Min | Max, Some(String)) => boxed(TextExtreme(wanted)),
        _ => unreachable!("the planner checks the type of each aggregate's argument"),
    }
}

/// Shows `visit` each row that is not null, with its state.
#[inline(always)]
fn for_each_value<S>(
    states: &mut [S],
    nulls: Option<&NullBuffer>,
    cells: &[u32],
    mut visit: impl FnMut(&mut S, usize),
) {
    match nulls.filter(|nulls| nulls.null_count() > 0) {
        None => cells.iter().enumerate().for_each(|(row, &cell)| visit(&mut states[cell as usize], row)),
        Some(nulls) => nulls.valid_indices().for_each(|row| visit(&mut states[cells[row] as usize], row)),
    }
}

/// A number that is stored as its little-endian bytes.
trait Stored: Copy + Default + Send {
    fn write(self, out: &mut Vec<u8>);
    fn read(rest: &mut &[u8]) -> Option<Self>;
}

macro_rules! stored {
    ($($number:ty),*) => {$(
        impl Stored for $number {
            fn write(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn read(rest: &mut &[u8]) -> Option<Self> {
                Some(Self::from_le_bytes(rest.split_off(..size_of::<Self>())?.try_into().ok()?))
            }
        }
    )*};
}
stored!(i64, i128, f64, arrow_buffer::i256);

/// Counts are LEB128, which keeps the commonest accumulators small enough to need no allocation.
fn write_count(mut count: u64, out: &mut Vec<u8>) {
    while count >= 0x80 {
        out.push(count as u8 | 0x80);
        count >>= 7;
    }
    out.push(count as u8);
}

fn read_count(rest: &mut &[u8]) -> Option<u64> {
    let last = rest.iter().position(|&byte| byte < 0x80)?;
    Some(rest.split_off(..=last)?.iter().rfold(0, |count, &byte| count << 7 | u64::from(byte & 0x7f)))
}
