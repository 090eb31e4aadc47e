//! A native stand-in for a module that counts rows and sums values, and fails on some.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BinaryArray, Int64Array};
use wasmill_api::RejectKind;
use wasmill_api::guest::{Call, CallError, Due, Effects, Failure, Guest, MapReader};

use crate::metrics::Counter;

/// `add` fails on this value, and names the row.
pub const FAILS_ADD: i64 = 1001;
/// `add` fails on this value, and names no row.
pub const TRAPS_ADD: i64 = 1002;
/// `merge` fails on an accumulator that has taken this value.
pub const FAILS_MERGE: i64 = 1003;
/// So does `finish` for this one. It names the accumulator if its count is even.
pub const FAILS_FINISH: i64 = 1004;

/// The numbers of rows and values, their sum, and the numbers of the two values that fail later.
type Tally = [i64; 5];

/// What the fakes of one test have been asked to do.
#[derive(Default)]
pub struct Work {
    pub adds: Counter,
    pub rows: Counter,
    pub parts: Counter,
    pub finishes: Counter,
}

pub struct Fake(pub Arc<Work>);

fn read(accumulators: &BinaryArray) -> Vec<Tally> {
    let tally = |bytes: &[u8]| std::array::from_fn(|at| i64::from_le_bytes(bytes.as_chunks().0[at]));
    accumulators.iter().map(|bytes| bytes.map(tally).unwrap_or_default()).collect()
}

fn write(tallies: &[Tally]) -> BinaryArray {
    BinaryArray::from_iter_values(tallies.iter().map(|tally| tally.map(i64::to_le_bytes).concat()))
}

fn absorb(tally: &mut Tally, other: Tally) {
    tally.iter_mut().zip(other).for_each(|(own, other)| *own += other);
}

fn fail<T>(row: Option<usize>) -> Result<T, CallError> {
    Err(CallError::Failed(Failure { kind: RejectKind::Error, message: "as asked".into(), row }))
}

impl Guest for Fake {
    fn process(&mut self, _: &Call<'_>, _: &dyn MapReader) -> Result<Effects, CallError> {
        unreachable!("a window gives its module no rows to process")
    }

    fn fire(&mut self, _: &Due<'_>, _: &dyn MapReader) -> Result<Effects, CallError> {
        unreachable!("an aggregate has no timers")
    }

    fn add(&mut self, columns: &[ArrayRef], slots: &[u32], known: &BinaryArray) -> Result<BinaryArray, CallError> {
        self.0.adds.add(1);
        self.0.rows.add(slots.len() as u64);
        let mut tallies = read(known);
        for (row, value) in columns[0].as_primitive::<Int64Type>().iter().enumerate() {
            if matches!(value, Some(FAILS_ADD | TRAPS_ADD)) {
                return fail((value == Some(FAILS_ADD)).then_some(row));
            }
            let is = |special| i64::from(value == Some(special));
            let one = [1, value.is_some().into(), value.unwrap_or(0), is(FAILS_MERGE), is(FAILS_FINISH)];
            absorb(&mut tallies[slots[row] as usize], one);
        }
        Ok(write(&tallies))
    }

    fn merge(&mut self, parts: &BinaryArray, targets: &[u32], count: usize) -> Result<BinaryArray, CallError> {
        self.0.parts.add(targets.len() as u64);
        let mut tallies = vec![Tally::default(); count];
        read(parts).into_iter().zip(targets).for_each(|(part, &target)| absorb(&mut tallies[target as usize], part));
        assert!(tallies.iter().all(|tally| tally[0] > 0), "each target has a part");
        tallies.iter().position(|tally| tally[3] > 0).map_or_else(|| Ok(write(&tallies)), |target| fail(Some(target)))
    }

    fn finish(&mut self, accumulators: &BinaryArray) -> Result<Vec<ArrayRef>, CallError> {
        self.0.finishes.add(1);
        let tallies = read(accumulators);
        if let Some(row) = tallies.iter().position(|tally| tally[4] > 0) {
            return fail((tallies[row][0] % 2 == 0).then_some(row));
        }
        let counts: Int64Array = tallies.iter().map(|tally| tally[0]).collect();
        let sums: Int64Array = tallies.iter().map(|tally| (tally[1] > 0).then_some(tally[2])).collect();
        Ok(vec![Arc::new(counts), Arc::new(sums)])
    }

    fn take_guest_time(&mut self) -> Duration {
        Duration::ZERO
    }
}
