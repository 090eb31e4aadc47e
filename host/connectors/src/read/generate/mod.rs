//! Sources that compute event number `i` from `i` alone. Split `s` of `n` gives events `s`, `s + n` and so on.

mod bids;
mod nexmark;

use std::task::Waker;

use arrow_array::ArrayRef;
use wasmill_api::{Batch, Fault, Read, Source, SplitReader};
use wasmill_plan::{ColumnType, SourceColumn};

pub use self::bids::bids;
pub use self::nexmark::nexmark;
use super::message::{Names, name_in_data, quote};
use super::position::{self, Kind};

/// An endless source stops here, after years at any speed, so that no arithmetic overflows.
const MAX_EVENTS: u64 = 1 << 56;

/// Some of a split's events.
#[derive(Clone, Copy)]
pub struct Run {
    first: u64,
    step: u64,
    count: usize,
}

/// A table of numbered events.
pub trait Events: Clone + Send + Sync + 'static {
    const NAME: &str;
    const KIND: Kind;
    /// Keeps a batch within a few megabytes.
    const MAX_ROWS: usize;

    /// The declared columns of these events.
    fn columns(&mut self, run: Run) -> Vec<ArrayRef>;
}

pub struct Generator<E> {
    events: E,
    /// Absent if endless.
    count: Option<u64>,
}

impl<E: Events> Generator<E> {
    fn events_in(&self, first: u64, step: u64) -> u64 {
        self.count.unwrap_or(MAX_EVENTS).min(MAX_EVENTS).saturating_sub(first).div_ceil(step)
    }
}

/// A split's first event, and the step to the next.
fn parse(split: &str) -> Option<(u64, u64)> {
    let (first, step) = split.split_once('/')?;
    Some((first.parse::<u32>().ok()?.into(), step.parse::<u32>().ok()?.into())).filter(|(first, step)| first < step)
}

impl<E: Events> Source for Generator<E> {
    fn splits(&self, parallelism: usize, known: &[&str]) -> Result<Vec<String>, Fault> {
        let step = match known.first() {
            Some(split) => parse(split).ok_or_else(position::foreign)?.1,
            None => parallelism.max(1) as u64,
        };
        Ok((0..step).map(|first| format!("{first}/{step}")).collect())
    }

    fn open(&self, split: &str, position: Option<&[u8]>, _waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let (first, step) = parse(split).ok_or_else(position::foreign)?;
        let [done] = position.map_or(Ok([0]), |saved| position::decode(E::KIND, saved))?;
        let count = self.events_in(first, step);
        Ok(Box::new(Reader { events: self.events.clone(), first, step, count, done, done_before: done }))
    }

    fn check_finished(&self, split: &str, position: &[u8]) -> Result<(), Fault> {
        let (first, step) = parse(split).ok_or_else(position::foreign)?;
        if position::decode(E::KIND, position)? < [self.events_in(first, step)] {
            return Err(Fault::lasting(
                "`events` has grown since the source finished; put it back, or start again with --fresh",
            ));
        }
        Ok(())
    }

    fn home(&self, split: &str) -> u64 {
        parse(split).map_or(0, |(first, _)| first)
    }

    /// After a rescale a subtask may hold several splits, which all cover the same stretch of time.
    fn interleaves(&self) -> bool {
        true
    }

    fn size(&self, split: &str) -> Option<u64> {
        self.count.and(parse(split)).map(|(first, step)| self.events_in(first, step))
    }
}

struct Reader<E> {
    events: E,
    first: u64,
    step: u64,
    count: u64,
    /// The split's events that have been given, now and before the last read.
    done: u64,
    done_before: u64,
}

impl<E: Events> SplitReader for Reader<E> {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let count = self.count.saturating_sub(self.done).min(max_rows.clamp(1, E::MAX_ROWS) as u64) as usize;
        if count == 0 {
            return Ok(Read::End);
        }
        let columns = self.events.columns(Run { first: self.first + self.done * self.step, step: self.step, count });
        (self.done_before, self.done) = (self.done, self.done + count as u64);
        Ok(Read::Rows(Batch::new(count, columns), Vec::new()))
    }

    fn position(&self) -> Vec<u8> {
        position::encode(E::KIND, &[self.done])
    }

    fn locate(&self, row: usize) -> String {
        format!("{} event {}", E::NAME, self.first + (self.done_before + row as u64) * self.step)
    }

    fn progress(&self) -> u64 {
        self.done
    }
}

/// For each declared column, how to compute it, from the `offered` names and types.
fn choose<T: Copy>(columns: &[SourceColumn], offered: &[(&str, ColumnType, T)]) -> Result<Vec<T>, Fault> {
    let names = Names::new(offered.iter().map(|&(name, ..)| name));
    let choose = |column: &SourceColumn| match offered[names.need(name_in_data(column)).map_err(Fault::refused)?] {
        (_, column_type, how) if column_type == column.field.column_type => Ok(how),
        (name, column_type, _) => {
            Err(Fault::refused(format!("column {} must be declared as {column_type}", quote(name))))
        }
    };
    columns.iter().map(choose).collect()
}
