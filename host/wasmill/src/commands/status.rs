//! `wasmill status`.

use wasmill_control::{Controlled, JobState, Status, StepStatus, SwapOutcome, SwapRecord};

use super::Done;
use super::control::{Target, short};
use crate::terminal::{self, count};

pub fn execute(target: Target) -> Done {
    target.print(&target.client()?.status()?, describe)
}

fn describe(Status { job, state, checkpoint, checkpoint_seconds, steps, swaps }: &Status) -> String {
    let state = match state {
        JobState::Running => "running",
        JobState::Probation => "running with a module on probation, so its commits wait",
        JobState::Stopping => "stopping",
    };
    let took = checkpoint_seconds.map_or(String::new(), |seconds| format!(", which took {}", terminal::time(seconds)));
    let checkpoint = checkpoint.map_or("It has no checkpoint yet.".to_owned(), |number| {
        format!("Its last checkpoint is number {number}{took}.")
    });
    let mut rows = vec![["step", "", "module", "subtasks", "rows in", "rows out", "errors"].map(String::from).to_vec()];
    rows.extend(steps.iter().map(step_row));
    let mut lines = vec![format!("The job `{job}` is {state}. {checkpoint}"), terminal::table(&rows, 3)];
    lines.extend((!swaps.is_empty()).then(|| "Swaps, oldest first:".to_owned()));
    lines.extend(swaps.iter().map(swap_line));
    lines.join("\n")
}

fn step_row(step: &StepStatus) -> Vec<String> {
    vec![
        step.name.clone(),
        step.kind.clone(),
        step.sha256.as_deref().map(short).unwrap_or_default(),
        step.parallelism.to_string(),
        count(step.rows_in),
        if step.kind == "sink" { String::new() } else { count(step.rows_out) },
        count(step.errors),
    ]
}

fn swap_line(swap: &SwapRecord) -> String {
    let mut facts = vec![format!("  {}  `{}` to {} ({})", swap.time, swap.step, swap.module, short(&swap.sha256))];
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
