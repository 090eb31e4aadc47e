//! Feeds both modules the same rows and clocks, and keeps the score.
//!
//! A round is one watermark, one reading of the wall clock or one slice of rows, with all that it
//! makes due. Each pair here is the running module's and then the candidate's.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hashbrown::HashMap;
use wasmill_api::{Fault, Reject};
use wasmill_checkpoint::Fork;
use wasmill_state::Scope;
use xxhash_rust::xxh3::xxh3_64;

use super::backlog::Coverage;
use super::compare::Comparison;
use super::intake::{Event, Item};
use super::replica::{Replica, Version};
use super::report::{Ending, ErrorExample, MAX_EXAMPLES, Performance, ShadowReport, quote};
use super::{Bounds, watched};
use crate::context::rejection;
use crate::job::JobGraph;
use crate::metrics::Phase;
use crate::sizing::Slicer;

const CANDIDATE: usize = 1;

struct Pair {
    replicas: [Replica; 2],
    groups: Range<u32>,
    slicer: Slicer,
    state_bytes: [u64; 2],
}

/// Why the copies can be fed no more.
pub(super) enum Halt {
    /// The shadow's time ran out within a round.
    Over,
    Ended(Ending),
    Broken(Fault),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Broken(fault)
    }
}

pub(super) struct Lockstep {
    versions: [Version; 2],
    /// For each subtask that is followed.
    pairs: Vec<Pair>,
    comparison: Comparison,
    report: ShadowReport,
    /// For each thing that failed in this round, how much more often it did in the candidate.
    failed: HashMap<u64, i64>,
    is_over: Arc<AtomicBool>,
    sensitive: bool,
    batch_rows: usize,
    seed: u64,
    state_limit_bytes: u64,
    state_bytes: [u64; 2],
}

impl Lockstep {
    pub fn new(job: &JobGraph, versions: [Version; 2], bounds: Bounds, is_over: Arc<AtomicBool>) -> Self {
        let (mut report, sensitive) = (ShadowReport::default(), job.plan.settings.sensitive);
        let steps = versions.each_ref().map(|version| &*version.step);
        Self {
            comparison: Comparison::new(steps, sensitive, bounds.held_bytes, &mut report),
            versions,
            pairs: Vec::new(),
            report,
            failed: HashMap::new(),
            is_over,
            sensitive,
            batch_rows: job.tuning.batch_rows,
            seed: job.seed,
            state_limit_bytes: bounds.fork_bytes.saturating_mul(2),
            state_bytes: [0; 2],
        }
    }

    pub fn load(&mut self, fork: &Fork, coverage: Coverage) -> Result<(), Fault> {
        for subtask in (0..coverage.parallelism).take_while(|&subtask| !coverage.of(subtask).is_empty()) {
            if self.is_over.load(Ordering::Relaxed) {
                break;
            }
            let scope = scope(coverage, subtask, self.seed);
            let [old, new] = self.versions.each_ref().map(|it| Replica::fork(it, subtask, scope.clone(), fork));
            let (groups, slicer) = (coverage.of(subtask), Slicer::new(self.batch_rows));
            self.pairs.push(Pair { replicas: [old?, new?], groups, slicer, state_bytes: [0; 2] });
        }
        Ok(())
    }

    /// Feeds both copies an item, which has only rows of `coverage`.
    pub fn feed(&mut self, Item { subtask, now, event }: Item, coverage: Coverage) -> Result<(), Halt> {
        self.narrow(coverage)?;
        let subtasks = if matches!(event, Event::Tick) { 0..self.pairs.len() } else { subtask..subtask + 1 };
        for subtask in subtasks {
            self.round(subtask, |replica, _| replica.pass_time(now))?;
        }
        match event {
            Event::Tick => Ok(()),
            Event::ForgetTable { input } => self.round(subtask, |replica, _| replica.operator.forget_table(input)),
            Event::Watermark(watermark) => self.round(subtask, |replica, _| replica.pass_watermark(watermark)),
            Event::End => self.round(subtask, |replica, _| {
                replica.cx.ending = true;
                replica.pass_watermark(i64::MAX);
            }),
            Event::Rows { input, batch } => {
                let mut taken = 0;
                while taken < batch.rows {
                    let slice = batch.slice(taken, self.pairs[subtask].slicer.rows().min(batch.rows - taken));
                    self.round(subtask, |replica, version| {
                        replica.waiting = Some((input, slice.project(&version.columns[input])));
                    })?;
                    self.report.rows_in += slice.rows as u64;
                    taken += slice.rows;
                }
                Ok(())
            }
        }
    }

    fn narrow(&mut self, coverage: Coverage) -> Result<(), Halt> {
        while let Some(pair) = self.pairs.pop_if(|pair| pair.groups.start >= coverage.followed) {
            (0..2).for_each(|side| self.state_bytes[side] -= pair.state_bytes[side]);
        }
        let subtask = self.pairs.len().saturating_sub(1);
        if let Some(pair) = self.pairs.last_mut().filter(|pair| pair.groups.end > coverage.followed) {
            pair.groups = coverage.of(subtask);
            for (replica, version) in pair.replicas.iter_mut().zip(&self.versions) {
                replica.narrow(version, subtask, scope(coverage, subtask, self.seed))?;
            }
        }
        Ok(())
    }

    /// Gives both copies of a subtask something to do, has them do it, and compares.
    fn round(&mut self, subtask: usize, begin: impl Fn(&mut Replica, &Version)) -> Result<(), Halt> {
        let pair = self.pairs.get_mut(subtask).ok_or(Halt::Over)?;
        pair.replicas.iter_mut().zip(&self.versions).for_each(|(replica, version)| begin(replica, version));
        // Whichever has got less far goes next, so that few rows wait for their match.
        let mut progress = [0; 2];
        while let Some(side) =
            (0..2).filter(|&side| self.pairs[subtask].replicas[side].is_busy()).min_by_key(|&side| progress[side])
        {
            progress[side] += self.call(subtask, side)?;
        }
        self.versions.iter().for_each(|version| *version.last_failure.lock() = None);
        self.count_new_errors();
        Ok(self.comparison.settle(&mut self.report)?)
    }

    /// Makes one call on one copy, and returns the number of rows that it took, gave and failed on.
    fn call(&mut self, subtask: usize, side: usize) -> Result<usize, Halt> {
        if self.is_over.load(Ordering::Relaxed) {
            return Err(Halt::Over);
        }
        let Pair { replicas, slicer, state_bytes, .. } = &mut self.pairs[subtask];
        let replica = &mut replicas[side];
        let (start, max_rows) = (replica.cx.clock.elapsed(), slicer.rows());
        let used = match replica.call(max_rows) {
            Ok(used) => used,
            Err(fault) if fault == watched::over() => return Err(Halt::Over),
            Err(fault) => {
                *self.versions[side].last_failure.lock() = None;
                self.performance(side).failure = Some(fault.message);
                return Err(Halt::Ended(Ending::Failure));
            }
        };
        // The job's own calls were sized for the running module.
        if side == CANDIDATE && (used > 0 || replica.is_busy()) {
            slicer.record(if used > 0 { used } else { max_rows }, replica.cx.clock.elapsed().saturating_sub(start));
        }
        let rejects = replica.cx.take_rejects();
        let emitted = replica.cx.finish_call(used)?;
        let before = std::mem::replace(&mut state_bytes[side], replica.state_bytes());
        self.state_bytes[side] = self.state_bytes[side] + state_bytes[side] - before;

        let mut progress = used + rejects.len();
        rejects.iter().for_each(|reject| self.note_error(side, reject));
        for (port, batch) in emitted {
            progress += batch.rows;
            self.performance(side).rows_out += batch.rows as u64;
            self.comparison.add(side, port, batch, &mut self.report)?;
        }
        if self.state_bytes[side] > self.state_limit_bytes {
            Err(Halt::Ended(Ending::StateTooLarge))
        } else {
            Ok(progress)
        }
    }

    fn performance(&mut self, side: usize) -> &mut Performance {
        if side == CANDIDATE { &mut self.report.candidate } else { &mut self.report.running }
    }

    fn note_error(&mut self, side: usize, reject: &Reject) {
        *self.versions[side].last_failure.lock() = None;
        let what = [&reject.location, &reject.record].map(|text| text.as_deref().unwrap_or_default()).concat();
        *self.failed.entry(xxh3_64(what.as_bytes())).or_default() += if side == CANDIDATE { 1 } else { -1 };
        let examples = if self.sensitive { 0 } else { MAX_EXAMPLES };
        let performance = self.performance(side);
        performance.errors += 1;
        if performance.error_examples.len() < examples {
            let (error, record) = (quote(&reject.error), reject.record.as_deref().map(quote));
            performance.error_examples.push(ErrorExample { kind: reject.kind.name(), error, record });
        }
    }

    fn count_new_errors(&mut self) {
        self.report.new_errors += self.failed.drain().map(|(_, excess)| excess.max(0) as u64).sum::<u64>();
    }

    /// The score. Of a round that was cut short, errors count, but rows are not compared.
    pub fn finish(mut self) -> ShadowReport {
        for side in 0..2 {
            let untraced = self.versions[side].last_failure.lock().take();
            if let Some(failure) = untraced {
                self.note_error(side, &rejection(failure, None, None));
            }
            let metrics = &self.versions[side].metrics;
            let (time, rows) = (metrics.time(Phase::Guest), metrics.rows_in.get());
            self.performance(side).guest_nanos_per_row =
                (rows > 0 && time > Duration::ZERO).then(|| time.as_nanos() as f64 / rows as f64);
        }
        self.count_new_errors();
        let times = self.report.running.guest_nanos_per_row.zip(self.report.candidate.guest_nanos_per_row);
        ShadowReport { relative_time: times.map(|(old, new)| new / old), ..self.report }
    }
}

fn scope(coverage: Coverage, subtask: usize, seed: u64) -> Scope {
    Scope { groups: coverage.groups, owned: coverage.of(subtask), replicated: false, seed }
}
