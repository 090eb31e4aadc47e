//! The three graphs, for a terminal.

use itertools::Itertools;
use wasmill_api::{display_duration, display_size, one_line};

use super::labels::{Link, chain_label, column_names, counted, links, links_into, marks, summary, title};
use crate::{CheckpointMode, ClusterSettings, Mismatch, Plan, Route, StepKind};

pub(super) fn text(plan: &Plan) -> String {
    let physical = plan.settings.cluster.as_ref().map_or_else(|| physical(plan), |cluster| stages(plan, cluster));
    let sections = [vec![format!("job {}", plan.logical.name)], logical(plan), chained(plan), physical];
    sections.map(|lines| lines.iter().map(|line| format!("{}\n", one_line(line))).collect::<String>()).join("\n")
}

fn logical(plan: &Plan) -> Vec<String> {
    let mut lines = vec!["logical graph".to_owned()];
    for (id, step) in plan.logical.steps.iter().enumerate() {
        let marks: String = marks(step).iter().map(|mark| format!(" [{mark}]")).collect();
        lines.push(format!("  {}: {}{marks}", title(step), summary(step)));
        for link in links_into(plan, id) {
            let role = link.role().map(|role| format!(" {role}")).unwrap_or_default();
            let partitioning = match &link.input.key[..] {
                [] if link.input.broadcast => ", broadcast".to_owned(),
                [] => String::new(),
                key => format!(", keyed by ({})", column_names(link.input, key)),
            };
            lines.push(format!("    <- {}{role}: {}{partitioning}", link.origin(), link.traits()));
            lines.push(format!("       {}", link.columns()));
        }
    }
    lines
}

fn chained(plan: &Plan) -> Vec<String> {
    let mut lines = vec!["chained graph".to_owned()];
    for (index, chain) in plan.physical.chains.iter().enumerate() {
        let names = chain.steps.iter().map(|&step| &plan.logical.steps[step].name).join(", ");
        lines.push(format!("  chain {}: {names}", index + 1));
        lines.extend(links_into(plan, chain.steps[0]).map(|link| {
            let from = plan.physical.steps[link.edge.from].chain;
            format!("    <- {} in chain {} [{}]", link.origin(), from + 1, link.exchange())
        }));
    }
    lines
}

fn physical(plan: &Plan) -> Vec<String> {
    let Plan { physical, settings, .. } = plan;
    let tasks = physical.chains.iter().map(|chain| chain.parallelism).sum();
    let checkpoints = match settings.checkpoints.interval {
        Some(interval) => format!("a checkpoint every {}", display_duration(interval)),
        None => "only a final checkpoint".to_owned(),
    };
    let mut lines = vec![
        "physical graph".to_owned(),
        format!(
            "  {} on {}, {}, {} of buffer for each task, {checkpoints}",
            counted(tasks, "task"),
            counted(settings.workers, "worker"),
            counted(settings.max_parallelism, "key group"),
            display_size(settings.buffer_bytes),
        ),
    ];
    for (index, chain) in physical.chains.iter().enumerate() {
        let rates = chain.steps.iter().filter_map(|&step| {
            Some(format!(", {} at {} rows a second", plan.logical.steps[step].name, physical.steps[step].rate?))
        });
        lines.push(format!("  {}{}", chain_label(index, chain), rates.collect::<String>()));
    }
    lines.extend(links(plan).filter(|link| *link.route != Route::Chained).map(|link| channels(plan, &link)));
    lines.extend(mismatches(plan));
    lines
}

fn stages(plan: &Plan, cluster: &ClusterSettings) -> Vec<String> {
    let tasks = plan.stages.iter().map(|stage| stage.tasks).sum();
    let mut lines = vec![
        "stages".to_owned(),
        format!(
            "  {}, {}, a commit every {}",
            counted(tasks, "task"),
            counted(plan.settings.max_parallelism, "key group"),
            display_duration(plan.settings.checkpoints.interval.unwrap_or_default()),
        ),
    ];
    for (index, stage) in plan.stages.iter().enumerate() {
        let steps = || stage.steps.iter().map(|&step| &plan.logical.steps[step]);
        let names = steps().map(|step| &step.name).join(", ");
        lines.push(format!("  stage {}: {names}; {}", index + 1, counted(stage.tasks, "task")));
        lines.extend(stage.topic.iter().map(|topic| format!("    reads {topic}")));
        lines.extend(steps().filter_map(|step| {
            let StepKind::Sink(sink) = &step.kind else { return None };
            let when = match sink.delivery {
                _ if cluster.client.carries(sink) => "commits in the task's transaction",
                wasmill_api::Delivery::ExactlyOnce => "commits after the task's transaction",
                wasmill_api::Delivery::AtLeastOnce => "writes at once",
            };
            Some(format!("    {} {when}", step.name))
        }));
    }
    lines.extend(mismatches(plan));
    lines.extend([String::new(), "topics".to_owned()]);
    lines.push(format!("  {}: 1 partition, compacted", cluster.control_topic()));
    lines.push(format!("  {}: {}, compacted", cluster.tasks_topic("RUN"), counted(tasks, "partition")));
    for stage in &plan.stages {
        let partitions = counted(stage.tasks, "partition");
        lines.extend(stage.topic.iter().map(|topic| format!("  {topic}: {partitions}, purged once read")));
    }
    lines
}

fn mismatches(plan: &Plan) -> Vec<String> {
    let mut lines = Vec::new();
    for (step, placement) in plan.logical.steps.iter().zip(&plan.physical.steps) {
        lines.extend(placement.mismatches.iter().map(|Mismatch { input, edge, reason }| {
            let choice = match placement.routes[*input][*edge] {
                Route::Hash(_) => "hash",
                Route::Rebalance => "rebalance",
                _ => "keep-forward",
            };
            let from = plan.origin(&step.inputs[*input].edges[*edge]);
            format!("  forward mismatch {from} -> {}: {choice}, as {reason}", step.name)
        }));
    }
    lines
}

fn channels(plan: &Plan, link: &Link) -> String {
    let (producers, consumers) = (plan.parallelism(link.edge.from), plan.parallelism(link.to));
    let channels = match link.route {
        Route::Chained | Route::Forward => producers,
        Route::Rescale => producers.max(consumers),
        Route::Rebalance | Route::Broadcast | Route::Hash(_) => producers * consumers,
    };
    let (from, to, channels) = (link.origin(), &link.consumer.name, counted(channels, "channel"));
    let barriers = match plan.settings.checkpoints.mode {
        CheckpointMode::Aligned => "",
        CheckpointMode::Unaligned if plan.overtakes_into(link.to) => ", unaligned",
        CheckpointMode::Unaligned => ", aligned",
    };
    format!("  {from} x{producers} -> {to} x{consumers}: {channels} [{}]{barriers}", link.exchange())
}
