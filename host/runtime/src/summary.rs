//! What a run has done. Serialized, it is the report of `wasmill run --json`.

use std::collections::BTreeMap;

use serde::Serialize;
use wasmill_engine::job::JobGraph;
use wasmill_engine::run::{Figures, Outcome};
use wasmill_plan::StepId;

/// The figures of one run. Rows that a restart reads again are counted again, unless they are dropped as late.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The job's name.
    pub job: String,
    /// How the run ended, if it has ended well.
    pub outcome: Option<Outcome>,
    /// The time since the run was prepared.
    pub seconds: f64,
    /// Each step comes after those that it reads.
    pub steps: Vec<StepSummary>,
    /// The run's checkpoints.
    pub checkpoints: CheckpointSummary,
    /// Restarts after passing faults.
    pub restarts: u64,
}

/// The figures of one step, over all its subtasks.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StepSummary {
    /// The step's name.
    pub name: String,
    /// `source`, `operator`, `window`, `sink`, or `normalize` or `reconcile` for a step that the planner adds.
    pub kind: &'static str,
    /// Rows taken; for a source, records read.
    pub rows_in: u64,
    /// Rows given to the main output.
    pub rows_out: u64,
    /// Rows sent to `errors`.
    pub errors: u64,
    /// Rows that came too late for a window.
    pub late: u64,
    /// Those of them that were dropped: each once, in this process or any other of the run.
    pub late_unread: u64,
    /// Rows left out because they fell between two windows of a hop whose slide exceeds its size.
    pub between_windows: u64,
    /// The guests' own counters.
    pub counters: BTreeMap<String, u64>,
    /// The guests' own gauges.
    pub gauges: BTreeMap<String, f64>,
    /// Updates of either that were left out, for an unfit name or for one name too many.
    pub metrics_dropped: u64,
}

/// The checkpoints of one run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CheckpointSummary {
    /// How many completed.
    pub completed: u64,
    /// How many timed out or could not be written.
    pub failed: u64,
    /// All that was written for them, modules included.
    pub bytes: u64,
    /// The number of the last one that completed.
    pub last: Option<u64>,
    /// The number of the last one that was restored.
    pub restored: Option<u64>,
}

impl Summary {
    /// `dropped` gives the late rows that a step has dropped.
    pub(crate) fn new(
        job: &JobGraph,
        figures: Figures,
        dropped: impl Fn(StepId) -> u64,
        mut guests: BTreeMap<String, wasmill_sandbox::StepMetrics>,
    ) -> Self {
        let steps = job.plan.logical.steps.iter().enumerate().map(|(id, step)| {
            let (metrics, dropped) = (&job.metrics[id], dropped(id));
            let guests = guests.remove(&step.name).unwrap_or_default();
            let undropped = if step.drops_late_rows() { 0 } else { metrics.late.get() };
            StepSummary {
                name: step.name.clone(),
                kind: (&step.kind).into(),
                rows_in: metrics.rows_in.get(),
                rows_out: metrics.rows_out.get(),
                errors: metrics.errors.get(),
                late: undropped.saturating_add(dropped),
                late_unread: dropped,
                between_windows: metrics.between_windows.get(),
                counters: guests.counters,
                gauges: guests.gauges,
                metrics_dropped: guests.dropped,
            }
        });
        Self {
            job: job.plan.logical.name.clone(),
            outcome: None,
            seconds: job.clock.elapsed().as_secs_f64(),
            steps: steps.collect(),
            checkpoints: CheckpointSummary {
                completed: figures.checkpoints_completed,
                failed: figures.checkpoints_failed,
                bytes: figures.bytes_written,
                last: figures.last_checkpoint,
                restored: figures.restored.map(|restored| restored.checkpoint),
            },
            restarts: figures.restarts,
        }
    }

    /// The records that all sources have read.
    pub fn rows_read(&self) -> u64 {
        self.steps.iter().filter(|step| step.kind == "source").map(|step| step.rows_in).sum()
    }
}
