//! A transform as a module, so that the engine drives it as it does any operator.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{ArrayRef, BinaryArray};
use arrow_buffer::ScalarBuffer;
use wasmill_api::guest::{Call, CallError, Due, Effects, Failure, Guest, MapReader, Module, OutputRows};
use wasmill_api::{Fault, RejectKind, change};
use wasmill_plan::{ModuleCall, Transform};

use crate::cause;
use crate::program::Program;

/// The module of a transform that the planner has checked.
pub fn module(call: &ModuleCall) -> Result<Arc<dyn Module>, Fault> {
    let transform = Transform::of(&call.module).map_err(Fault::refused)?;
    let program =
        Program::new(&transform, &call.inputs[0].fields).map_err(|mistake| Fault::refused(mistake.message))?;
    Ok(Arc::new(Runner { program: Arc::new(program), time: Duration::ZERO }))
}

#[derive(Clone)]
struct Runner {
    program: Arc<Program>,
    time: Duration,
}

impl Module for Runner {
    fn guest(&self, _subtask: usize, _parallelism: usize) -> Box<dyn Guest> {
        Box::new(self.clone())
    }
}

impl Runner {
    /// Runs on `rows` rows of the call, from `start`. A program has no state that a panic could leave broken.
    fn run(&self, call: &Call<'_>, start: usize, rows: usize) -> Result<OutputRows, String> {
        let columns = Vec::from_iter(call.columns.iter().map(|column| column.slice(start, rows)));
        let result = catch_unwind(AssertUnwindSafe(|| self.program.run(&columns, rows, call.clocks.now)));
        result.map_err(|_| "an expression cannot be worked out for this row")?.map_err(|error| cause(&error))
    }

    /// Halves the failing rows down to the first that fails alone. There is none if they were just too many.
    fn blame(&self, call: &Call<'_>, message: String) -> Failure {
        let (mut start, mut rows) = (0, call.rows);
        while rows > 1 {
            let half = rows / 2;
            (start, rows) =
                if self.run(call, start, half).is_err() { (start, half) } else { (start + half, rows - half) };
        }
        let (message, row) = self.run(call, start, rows).err().map_or((message, None), |alone| (alone, Some(start)));
        Failure { kind: RejectKind::Error, message, row }
    }
}

/// The change kinds of rows with these parents. Half of an update is a delete or an insert, and so is each of its items.
fn changes(given: &[u8], parents: &[u32], is_unnested: bool) -> ScalarBuffer<u8> {
    let is_update = |before: Option<&u32>, after: Option<&u32>| {
        before.zip(after).is_some_and(|(&before, &after)| {
            let kinds = [given[before as usize], given[after as usize]];
            !is_unnested && after == before + 1 && kinds == [change::UPDATE_BEFORE, change::UPDATE_AFTER]
        })
    };
    let kind = |(row, parent): (usize, &u32)| match given[*parent as usize] {
        change::UPDATE_BEFORE if !is_update(Some(parent), parents.get(row + 1)) => change::DELETE,
        change::UPDATE_AFTER if !is_update(parents[..row].last(), Some(parent)) => change::INSERT,
        kind => kind,
    };
    parents.iter().enumerate().map(kind).collect()
}

fn no_such_call<T>() -> Result<T, CallError> {
    Err(Fault::lasting("a transform has neither timers nor accumulators").into())
}

impl Guest for Runner {
    fn process(&mut self, call: &Call<'_>, _: &dyn MapReader) -> Result<Effects, CallError> {
        let start = Instant::now();
        let result = self.run(call, 0, call.rows).map_err(|message| self.blame(call, message));
        self.time += start.elapsed();
        let mut rows = result.map_err(CallError::Failed)?;
        let parents = rows.parents.as_ref().filter(|_| !call.changes.is_empty());
        rows.changes = parents.map(|parents| changes(call.changes, parents, self.program.unnest.is_some()));
        Ok(Effects { outputs: vec![rows], ..Effects::default() })
    }

    fn fire(&mut self, _: &Due<'_>, _: &dyn MapReader) -> Result<Effects, CallError> {
        no_such_call()
    }

    fn add(&mut self, _: &[ArrayRef], _: &[u32], _: &BinaryArray) -> Result<BinaryArray, CallError> {
        no_such_call()
    }

    fn merge(&mut self, _: &BinaryArray, _: &[u32], _: usize) -> Result<BinaryArray, CallError> {
        no_such_call()
    }

    fn finish(&mut self, _: &BinaryArray) -> Result<Vec<ArrayRef>, CallError> {
        no_such_call()
    }

    fn take_guest_time(&mut self) -> Duration {
        std::mem::take(&mut self.time)
    }
}
