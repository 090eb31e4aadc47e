//! What the dashboard shows beside the status. Only that page reads it; `dashboard/types.d.ts` describes it.

use std::time::UNIX_EPOCH;

use itertools::Itertools;
use serde_json::{Value, json};
use wasmill_engine::metrics::{Doing, Reading};
use wasmill_plan::StepId;

use super::monitor::Monitor;
use super::results::Results;
use super::window::{Window, watermark};
use crate::running::Running;

/// Of more, the busiest are shown.
const MAX_SUBTASKS: usize = 64;
/// Of errors, and of log lines, over all steps.
const MAX_ENTRIES: usize = 30;

pub(crate) fn activity(
    window: &Window,
    step: Option<StepId>,
    past: &Monitor,
    trials: &[Value],
    run: &Running,
) -> Value {
    let (points, sandbox, run) = (past.points(), &run.planned.sandbox, &run.engine);
    let checkpoints = run.completed().into_iter().map(|it| {
        json!({
            "number": it.checkpoint, "time": it.time, "bytes": it.bytes,
            "seconds": it.duration.as_secs_f64(), "alignment_seconds": it.alignment.as_secs_f64(),
        })
    });
    let failed = run.failed().into_iter().map(|it| json!({ "time": it.time, "reason": it.reason }));
    let errors = window.steps().flat_map(|(id, step)| {
        window.job.metrics[id].recent_errors().into_iter().map(|it| {
            let (error, record) = it.details.unzip();
            json!({ "time": it.time, "step": step.name, "kind": it.kind, "location": it.location, "error": error, "record": record })
        })
    });
    let logs = sandbox.observed().into_iter().flat_map(|(step, observed)| {
        observed.log.into_iter().map(move |line| {
            let time = line.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as i64;
            json!({ "time": time, "step": step, "subtask": line.subtask, "level": line.level, "text": line.text })
        })
    });
    json!({
        "pid": std::process::id(),
        "points": points,
        "has_written": Results::of(&window.job.plan).written(&window.totals, |_, rows| rows as f64) > 0.0,
        "trials": trials,
        "checkpoints": checkpoints.collect::<Vec<_>>(),
        "failed_checkpoints": failed.collect::<Vec<_>>(),
        "checkpoints_failed": run.figures().checkpoints_failed,
        "restarts": run.figures().restarts,
        "errors": latest(errors),
        "logs": latest(logs),
        "subtasks": step.map(|step| subtasks(window, step)).unwrap_or_default(),
    })
}

/// Newest first.
fn latest(entries: impl Iterator<Item = Value>) -> Vec<Value> {
    entries.sorted_by_key(|entry| entry["time"].as_i64()).rev().take(MAX_ENTRIES).collect()
}

fn subtasks(window: &Window, step: StepId) -> Vec<Value> {
    let busiest = window.recent[step]
        .iter()
        .enumerate()
        .sorted_by(|a, b| b.1.share(Doing::Busy).total_cmp(&a.1.share(Doing::Busy)));
    let shown = busiest.take(MAX_SUBTASKS).sorted_by_key(|(index, _)| *index);
    let subtask = |(index, reading): (usize, &Reading)| {
        json!({
            "index": index,
            "load": Value::Object(Doing::ALL.into_iter().map(|(doing, name)| (name.into(), reading.share(doing).into())).collect()),
            "work": reading.work_share(),
            "rows_per_second": reading.rate(reading.rows_in),
            "state_bytes": reading.state_bytes,
            "buffer_share": reading.buffer_bytes as f64 / window.job.plan.settings.buffer_bytes as f64,
            "watermark": watermark([reading]).map(wasmill_api::text::timestamp),
            "hot_keys": reading.hot_keys,
        })
    };
    shown.map(subtask).collect()
}
