//! `wasmill status`.

use wasmill_api::short_hash;
use wasmill_control::{
    ClusterStatus, Controlled, Health, JobState, Reason, Status, StepStatus, SwapOutcome, SwapRecord,
};

use super::Done;
use super::control::Target;
use crate::terminal::{self, count};

pub fn execute(target: Target) -> Done {
    target.print(&target.client()?.status()?, describe)
}

fn describe(
    Status { job, state, health, verdict, checkpoint, checkpoint_seconds, steps, swaps, cluster, .. }: &Status,
) -> String {
    let state = match state {
        JobState::Running => "running",
        JobState::Starting => "starting",
        JobState::Probation => "running with a module on probation, so its commits wait",
        JobState::Stopping => "stopping",
    };
    let took = checkpoint_seconds.map_or(String::new(), |seconds| format!(", which took {}", terminal::time(seconds)));
    let standing = match (cluster, checkpoint) {
        (Some(cluster), _) => format!("This is run {}, at revision {}.", cluster.run, cluster.revision),
        (_, Some(number)) => format!("Its last checkpoint is number {number}{took}."),
        _ => "It has no checkpoint yet.".to_owned(),
    };
    let mut parts = Vec::from_iter(ailments(job, health));
    let well = if parts.is_empty() { " It is healthy." } else { "" };
    parts.extend([format!("The job `{job}` is {state}.{well} {standing}\n{}", verdict.text), step_table(steps)]);
    parts.extend(cluster.as_ref().map(task_table));
    let swaps: Vec<String> = swaps.iter().map(swap_line).collect();
    parts.extend((!swaps.is_empty()).then(|| format!("Swaps, oldest first:\n{}", swaps.join("\n"))));
    parts.join("\n\n")
}

fn ailments(job: &str, Health { state, reasons }: &Health) -> Option<String> {
    // Indented, no line of a fault's message can pass for a reason of its own.
    let line = |Reason { cause, text, .. }: &Reason| format!("\n  {cause}: {}", text.replace('\n', "\n    "));
    let lines: String = reasons.iter().map(line).collect();
    (!reasons.is_empty()).then(|| format!("The job `{job}` is {state}.{lines}"))
}

type Column = (&'static str, fn(&StepStatus) -> Option<String>);

const TEXT_COLUMNS: [Column; 3] = [
    ("step", |step| Some(step.name.clone())),
    ("", |step| Some(step.kind.clone())),
    ("module", |step| step.sha256.as_deref().map(short_hash)),
];
const NUMBER_COLUMNS: [Column; 13] = [
    ("subtasks", |step| Some(step.parallelism.to_string())),
    ("rows/s", |step| Some(count(step.rows_per_second.round() as u64))),
    ("busy", |step| step.load.get("busy").copied().map(percent)),
    ("backpressured", |step| step.load.get("backpressured").copied().map(percent)),
    ("own work", |step| Some(percent(step.work.values().sum()))),
    ("skew", |step| step.work_skew.map(|skew| format!("{skew:.1}"))),
    ("state", |step| (step.state_bytes > 0).then(|| terminal::size(step.state_bytes))),
    ("lag", |step| step.lag_messages.map(count).or(step.slot_lag_bytes.map(terminal::size))),
    ("watermark", |step| step.watermark.as_ref().map(|time| time.chars().take(19).collect())),
    ("rows in", |step| Some(count(step.rows_in))),
    ("rows out", |step| (step.kind != "sink").then(|| count(step.rows_out))),
    ("errors", |step| Some(count(step.errors))),
    ("late", |step| (step.kind == "window" || step.late > 0).then(|| count(step.late))),
];

/// A column that no step has a value for is left out.
fn step_table(steps: &[StepStatus]) -> String {
    let is_used = |(_, cell): &Column| steps.iter().any(|step| cell(step).is_some());
    let text_columns = TEXT_COLUMNS.into_iter().filter(is_used);
    let columns: Vec<Column> = text_columns.clone().chain(NUMBER_COLUMNS.into_iter().filter(is_used)).collect();
    let mut rows = vec![columns.iter().map(|(title, _)| (*title).to_owned()).collect()];
    rows.extend(steps.iter().map(|step| columns.iter().map(|(_, cell)| cell(step).unwrap_or_default()).collect()));
    terminal::table(&rows, text_columns.count())
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share.abs() * 100.0)
}

fn task_table(cluster: &ClusterStatus) -> String {
    let mut rows = vec![["task", "worker", "revision", "commit", "its age", "takeover"].map(String::from).to_vec()];
    rows.extend(cluster.tasks.iter().map(|task| {
        vec![
            task.name.clone(),
            if task.finished { "finished".into() } else { task.worker.clone().unwrap_or_else(|| "none".into()) },
            task.revision.to_string(),
            count(task.checkpoint),
            task.checkpoint_age_seconds.map(terminal::time).unwrap_or_default(),
            task.restore.map(|restore| terminal::time(restore.seconds)).unwrap_or_default(),
        ]
    }));
    terminal::table(&rows, 2)
}

fn swap_line(swap: &SwapRecord) -> String {
    let mut facts = vec![format!("  {}  `{}` to {}", swap.time, swap.step, swap.label())];
    facts.extend(swap.checkpoint.map(|number| format!("checkpoint {number}")));
    facts.extend(swap.pause_seconds.map(|seconds| format!("pause {}", terminal::time(seconds))));
    let outcome = match &swap.outcome {
        SwapOutcome::Applied => "applied".to_owned(),
        SwapOutcome::OnProbation => "on probation".to_owned(),
        SwapOutcome::Passed => "passed its probation".to_owned(),
        // Indented, no line of a guest's message can pass for a swap of its own.
        SwapOutcome::Rewound { reason } => format!("rewound\n    {}", reason.replace('\n', "\n    ")),
        SwapOutcome::RolledBack => "rolled back".to_owned(),
    };
    let savepoint = swap.savepoint.as_ref().map_or(String::new(), |folder| format!("\n    savepoint kept: {folder}"));
    format!("{}: {outcome}{savepoint}", facts.join(", "))
}
