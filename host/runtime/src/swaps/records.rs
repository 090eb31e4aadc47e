//! The swaps that were made, as the job's status lists them.

use std::time::Duration;

use wasmill_control::{Migration, SwapOutcome, SwapRecord, Swapped};
use wasmill_engine::job::JobGraph;
use wasmill_engine::run::Applied;

use super::Swaps;
use super::note::{Note, Outcome, Record};
use crate::Error;

const VERDICT_POLL: Duration = Duration::from_millis(20);

/// What became known of the latest swap after its note was stored.
#[derive(Clone, Copy)]
pub(crate) struct Latest {
    /// Its record's.
    pub number: u64,
    /// Absent if an earlier process made it.
    pub applied: Option<Applied>,
    /// When and how a rollback ended its probation.
    pub undone: Option<(i64, Applied)>,
}

impl Swaps {
    /// The job's history, with what this process knows besides.
    pub(crate) fn note(&self, job: &JobGraph) -> Result<Note, Error> {
        let mut note = Note::read(&job.history)?;
        let Some(last) = note.records.last_mut() else { return Ok(note) };
        let latest = self.latest.lock().filter(|latest| latest.number == last.number);
        if let Some(applied) = latest.and_then(|latest| latest.applied) {
            complete(last, applied);
        }
        if last.outcome != Outcome::Rewound {
            return Ok(note);
        }
        if let Some((time, applied)) = latest.and_then(|latest| latest.undone) {
            last.outcome = Outcome::RolledBack;
            let step = last.step.clone();
            if let Some(choice) = note.steps.get(&step).map(|swaps| swaps.settled.clone()) {
                complete(note.record(&step, &choice, time), applied);
            }
        } else if let Some(fault) = self.run.engine.last_rewind() {
            last.explain(&fault.message);
        }
        Ok(note)
    }

    /// The answer to the swap or rollback that has just been made.
    pub(crate) fn answer(&self, migration: Option<Migration>) -> Result<Swapped, Error> {
        let record = self.note(&self.run.job())?.records.pop().expect("a swap leaves a record");
        Ok(Swapped { swap: self.shown(record), migration })
    }

    /// Brings `swap` up to date until its probation or the run has ended. A client could not do so by asking for
    /// the status, since the end of the input passes a probation and closes the API at once.
    pub(crate) fn await_verdict(&self, swap: &mut SwapRecord) {
        let mut has_ended = false;
        while swap.outcome == SwapOutcome::OnProbation && !has_ended {
            has_ended = self.run.ends_within(VERDICT_POLL);
            let records = self.note(&self.run.job()).into_iter().flat_map(|note| note.records);
            let is_same = |other: &SwapRecord| (&other.time, &other.step) == (&swap.time, &swap.step);
            let Some(now) = records.map(|record| self.shown(record)).rfind(is_same) else { return };
            *swap = now;
        }
    }

    /// Oldest first.
    pub(crate) fn records(&self, job: &JobGraph) -> Result<Vec<SwapRecord>, Error> {
        Ok(self.note(job)?.records.into_iter().map(|record| self.shown(record)).collect())
    }

    fn shown(&self, record: Record) -> SwapRecord {
        SwapRecord {
            time: wasmill_api::text::timestamp(record.time),
            savepoint: self.savepoints.kept(record.savepoint.as_ref()).map(|path| path.to_string_lossy().into_owned()),
            outcome: match record.outcome {
                Outcome::Applied => SwapOutcome::Applied,
                Outcome::OnProbation => SwapOutcome::OnProbation,
                Outcome::Passed => SwapOutcome::Passed,
                Outcome::RolledBack => SwapOutcome::RolledBack,
                Outcome::Rewound => {
                    SwapOutcome::Rewound { reason: record.reason.unwrap_or_else(|| "see the log of that run".into()) }
                }
            },
            step: record.step,
            module: record.module,
            sha256: record.sha256,
            checkpoint: record.checkpoint,
            pause_seconds: record.pause_seconds,
        }
    }
}

fn complete(record: &mut Record, Applied { checkpoint, pause }: Applied) {
    (record.checkpoint, record.pause_seconds) = (Some(checkpoint), Some(pause.as_secs_f64()));
}
