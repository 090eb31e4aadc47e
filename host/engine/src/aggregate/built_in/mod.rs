//! The aggregates that the host computes. An accumulator is each aggregate's bytes in turn.

mod best;
mod choice;
mod distinct;
mod exact;
mod extreme;
mod members;
mod moments;
mod pending;
mod seen;
mod sketches;
mod stored;
mod total;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{ArrayRef, BinaryArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use wasmill_api::guest::{CallError, Failure};
use wasmill_api::{ColumnType, Fault, Field, RejectKind, change};
use wasmill_plan::{BuiltIn, Function};
use wasmill_state::Keys;

pub(super) use self::stored::{read_bytes, write_bytes, write_count};
use super::blobs::Blobs;
use super::sets::Sets;

/// How a step uses its accumulators.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// Rows may be retracted.
    pub retracts: bool,
    /// Each gives a result after every row, so the row that spoils that fails.
    pub is_running: bool,
    /// Two of a key's spans may be merged if they start less than this far apart.
    pub reach: i64,
}

/// Rows to add to accumulators, or to take out of them.
pub(crate) struct Rows<'a> {
    pub columns: &'a [ArrayRef],
    /// Each row's accumulator.
    pub cells: &'a [u32],
    /// A retraction has that of the row which it takes back. Empty if they have none.
    pub times: &'a [i64],
    pub changes: Option<&'a [u8]>,
    pub keys: &'a Keys,
    /// For each accumulator, its key among `keys` and the start of its span. Needed only with [`Sets`].
    pub homes: &'a [(u32, i64)],
}

impl Rows<'_> {
    #[inline]
    fn retracts(&self, row: usize) -> bool {
        self.changes.is_some_and(|changes| is_retraction(changes[row]))
    }

    /// Shows `visit` each row that is not null, with its cell and whether it is a retraction.
    #[inline(always)]
    fn try_for_each<E>(
        &self,
        nulls: Option<&NullBuffer>,
        mut visit: impl FnMut(usize, usize, bool) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut visit = |row: usize| visit(row, self.cells[row] as usize, self.retracts(row));
        match nulls.filter(|nulls| nulls.null_count() > 0) {
            None => (0..self.cells.len()).try_for_each(&mut visit),
            Some(nulls) => nulls.valid_indices().try_for_each(&mut visit),
        }
    }
}

#[inline]
pub(crate) fn is_retraction(kind: u8) -> bool {
    matches!(kind, change::UPDATE_BEFORE | change::DELETE)
}

/// One aggregate of one type.
trait Fold: Send {
    /// The default is that of no rows.
    type State: Default + Send;

    /// Adds row `i` of the argument to `states[rows.cells[i]]`, or takes it out.
    fn add(&self, states: &mut [Self::State], argument: Option<&ArrayRef>, rows: &Rows<'_>) -> Result<(), CallError>;

    /// Takes a written state from the front of `rest`, and merges it into `state`.
    fn absorb(&self, state: &mut Self::State, rest: &mut &[u8]) -> Option<()>;

    fn write(&self, state: &Self::State, out: &mut Vec<u8>);

    fn finish(&self, states: &[Self::State], field: &Field) -> Result<ArrayRef, CallError>;
}

/// A [`Fold`] with the states of one call, so that its type is hidden once for all rows.
trait Folding: Send {
    fn load(&mut self, rests: &mut [&[u8]], targets: &[u32], count: usize) -> Option<()>;
    fn add(&mut self, argument: Option<&ArrayRef>, rows: &Rows<'_>, sets: &mut Sets) -> Result<(), CallError>;
    /// Changes the sets, now that every aggregate has taken the rows.
    fn commit(&mut self, _rows: &Rows<'_>, _sets: &mut Sets) -> Result<(), Fault> {
        Ok(())
    }
    fn write(&self, cell: usize, out: &mut Vec<u8>);
    fn finish(&self, field: &Field) -> Result<ArrayRef, CallError>;
}

struct States<F: Fold>(F, Vec<F::State>);

impl<F: Fold> Folding for States<F> {
    fn load(&mut self, rests: &mut [&[u8]], targets: &[u32], count: usize) -> Option<()> {
        self.1.clear();
        self.1.resize_with(count, F::State::default);
        rests.iter_mut().zip(targets).try_for_each(|(rest, &target)| self.0.absorb(&mut self.1[target as usize], rest))
    }

    fn add(&mut self, argument: Option<&ArrayRef>, rows: &Rows<'_>, _: &mut Sets) -> Result<(), CallError> {
        self.0.add(&mut self.1, argument, rows)
    }

    fn write(&self, cell: usize, out: &mut Vec<u8>) {
        self.0.write(&self.1[cell], out);
    }

    fn finish(&self, field: &Field) -> Result<ArrayRef, CallError> {
        self.0.finish(&self.1, field)
    }
}

/// The built-in aggregates of one step. If rows may be retracted, a count of rows follows them.
pub(crate) struct BuiltIns {
    all: Vec<(BuiltIn, Box<dyn Folding>)>,
    retracts: bool,
}

/// The results of some accumulators.
pub(crate) struct Finished {
    pub columns: Vec<ArrayRef>,
    /// The number of rows in each, if rows may be retracted.
    pub rows: Option<ScalarBuffer<i64>>,
}

impl Finished {
    /// Whether all of an accumulator's rows have been retracted.
    pub fn is_void(&self, index: usize) -> bool {
        self.rows.as_ref().is_some_and(|rows| rows[index] == 0)
    }
}

impl BuiltIns {
    pub fn new(specs: &[BuiltIn], input: &[Field], usage: Usage) -> Self {
        let field = Field::new("", ColumnType::Int64);
        let rows = usage.retracts.then_some(BuiltIn { field, function: Function::Count, column: None });
        let all = specs.iter().cloned().chain(rows).zip(0..).map(|(spec, tag)| {
            let folding = choice::folding(&spec, spec.column.map(|column| input[column].column_type), tag, usage);
            (spec, folding)
        });
        Self { all: all.collect(), retracts: usage.retracts }
    }

    /// Whether any of them keeps its values in [`Sets`].
    pub fn need_sets(specs: &[BuiltIn], retracts: bool) -> bool {
        specs.iter().any(|spec| choice::keeps_values(spec.function, retracts))
    }

    /// Adds row `i` to accumulator `rows.cells[i]`. One without bytes starts empty. If a row fails, nothing changes.
    pub fn add(&mut self, rows: &Rows<'_>, mut known: Vec<&[u8]>, sets: &mut Sets) -> Result<BinaryArray, CallError> {
        let count = known.len();
        let targets: Vec<u32> = (0..count as u32).filter(|&cell| !known[cell as usize].is_empty()).collect();
        known.retain(|bytes| !bytes.is_empty());
        self.load(known, &targets, count)?;
        for (spec, folding) in &mut self.all {
            folding.add(spec.column.map(|column| &rows.columns[column]), rows, sets)?;
        }
        self.all.iter_mut().try_for_each(|(_, folding)| folding.commit(rows, sets))?;
        self.write(count).map_err(|error| match error {
            // The sets have changed, so the rows cannot be tried again.
            CallError::Failed(failure) if sets.is_used() => Fault::lasting(failure.message).into(),
            other => other,
        })
    }

    pub fn merge(&mut self, parts: Vec<&[u8]>, targets: &[u32], count: usize) -> Result<BinaryArray, CallError> {
        self.load(parts, targets, count)?;
        self.write(count)
    }

    pub fn results(&mut self, parts: Vec<&[u8]>, targets: &[u32], count: usize) -> Result<Finished, CallError> {
        self.load(parts, targets, count)?;
        self.finish()
    }

    /// The results of the accumulators that the last call made.
    pub fn finish(&self) -> Result<Finished, CallError> {
        let columns = self.all.iter().map(|(spec, folding)| folding.finish(&spec.field));
        let mut columns = columns.collect::<Result<Vec<_>, _>>()?;
        let rows = columns.pop_if(|_| self.retracts).map(|rows| rows.as_primitive::<Int64Type>().values().clone());
        Ok(Finished { columns, rows })
    }

    fn load(&mut self, mut rests: Vec<&[u8]>, targets: &[u32], count: usize) -> Result<(), CallError> {
        let loaded = self.all.iter_mut().try_for_each(|(_, folding)| folding.load(&mut rests, targets, count));
        loaded.filter(|()| rests.iter().all(|rest| rest.is_empty())).ok_or_else(|| malformed().into())
    }

    fn write(&self, count: usize) -> Result<BinaryArray, CallError> {
        let mut blobs = Blobs::with_capacity(count);
        for cell in 0..count {
            blobs.push_with(|out| self.all.iter().for_each(|(_, folding)| folding.write(cell, out)));
        }
        blobs.into_array(None)
    }
}

pub(super) fn malformed() -> Fault {
    Fault::lasting(
        "the stored state does not match this step's aggregates; change the step back, or let it go with --drop-state",
    )
}

/// The failure of a retraction that matches no row.
#[cold]
pub(super) fn never_counted(row: Option<usize>) -> CallError {
    let message = "it retracts a row that was never counted; a changelog must begin with the rows that it later \
                   changes, and each retraction must equal its row";
    CallError::Failed(Failure { kind: RejectKind::Error, message: message.into(), row })
}

/// Counts a row in, or out.
#[inline(always)]
fn tally(count: &mut u64, row: usize, retracts: bool) -> Result<(), CallError> {
    *count = count.checked_add_signed(if retracts { -1 } else { 1 }).ok_or_else(|| never_counted(Some(row)))?;
    Ok(())
}

/// The values of a column of numbers.
fn floats(column: &ArrayRef, column_type: ColumnType) -> ScalarBuffer<f64> {
    match column_type {
        ColumnType::Int64 => column.as_primitive::<Int64Type>().values().iter().map(|&value| value as f64).collect(),
        ColumnType::Decimal { scale, .. } => {
            let one = 10u128.pow(scale.into()) as f64;
            column.as_primitive::<Decimal128Type>().values().iter().map(|&value| value as f64 / one).collect()
        }
        _ => column.as_primitive::<Float64Type>().values().clone(),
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
