//! Says why a job goes no faster, or why its output comes no sooner.

use wasmill_control::{Cause, Health, HealthCause, Verdict};
use wasmill_engine::metrics::{Doing, Phase, Reading};
use wasmill_plan::{Chain, Step, StepId, StepKind};

use super::stall::stalls;
use super::window::{Window, greatest};

/// A task that spends this much of its time on one thing is held back by it.
const SATURATED: f64 = 0.7;
/// A step is skewed if its other subtasks work for less than this part of the busiest one's time.
const SKEWED: f64 = 0.5;

pub(crate) fn diagnose(window: &Window, health: &Health) -> Verdict {
    let all_that_are = |doing: Doing| {
        let most = move |chain: &Chain| greatest(&window.recent[chain.steps[0]], |reading| reading.share(doing));
        let chains = window.job.plan.physical.chains.iter();
        chains.filter_map(move |chain| Some((chain, most(chain).filter(|(_, share)| *share >= SATURATED)?)))
    };
    let saturated = all_that_are(Doing::Busy).next().map(|(chain, (subtask, _))| saturation(window, chain, subtask));
    // A later rate holds back all before it.
    let throttled = || all_that_are(Doing::Throttled).rev().find_map(|(chain, _)| rate(window, chain));
    let blocked =
        || all_that_are(Doing::Backpressured).next().map(|(chain, (_, share))| blockage(window, chain, share));
    let found =
        outage(window, health).or(saturated).or_else(|| stalled_watermark(window)).or_else(throttled).or_else(blocked);
    found.unwrap_or_else(|| keeping_up(window, health))
}

fn verdict(cause: Cause, step: &Step, text: String) -> Verdict {
    Verdict { cause, step: Some(step.name.clone()), text }
}

/// Whatever else the figures show follows from that.
fn outage(window: &Window, health: &Health) -> Option<Verdict> {
    let reason = health.reasons.iter().find(|reason| reason.cause == HealthCause::Outage)?;
    let (_, step) = window.steps().find(|(_, step)| Some(&step.name) == reason.step.as_ref())?;
    let cause = match step.kind {
        StepKind::Source(_) => Cause::Source,
        StepKind::Sink(_) => Cause::Sink,
        _ => Cause::Lookup,
    };
    Some(verdict(cause, step, format!("Step `{}` waits for its server.", step.name)))
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn saturation(window: &Window, chain: &Chain, subtask: usize) -> Verdict {
    let of = |id: StepId| &window.recent[id][subtask];
    let id = chain.steps[greatest(&chain.steps, |&id| of(id).work_share()).map_or(0, |(place, _)| place)];
    let (step, reading) = (&window.job.plan.logical.steps[id], of(id));
    let name = &step.name;
    let (fetching, what, advice) = match step.lookup() {
        Some(_) => (Cause::Lookup, "waiting for answers", "Raise its `concurrency`, or give it a `cache`."),
        None => {
            (Cause::Source, "reading and decoding", "Divide its input among more subtasks, or declare fewer columns.")
        }
    };
    let causes = [
        (fetching, &[Phase::Source][..], what, advice),
        (
            Cause::Guest,
            &[Phase::Guest, Phase::Boundary],
            "its module",
            "Profile it with `wasmill bench`, or give it more subtasks and cores.",
        ),
        (
            Cause::State,
            &[Phase::State],
            "keys, state and windows",
            "Keep fewer or smaller entries, or give it more subtasks and cores.",
        ),
        (
            Cause::Exchange,
            &[Phase::Exchange],
            "moving rows between tasks",
            "Carry fewer columns, or filter before the exchange.",
        ),
        (Cause::Sink, &[Phase::Sink], "encoding and writing", "Look at its destination, or give it more subtasks."),
    ];
    let share = |phases: &[Phase]| phases.iter().map(|&phase| reading.phase_share(phase)).sum::<f64>();
    let (cause, phases, what, advice) =
        causes[greatest(causes, |(_, phases, ..)| share(phases)).map_or(0, |(place, _)| place)];
    let (busy, part) =
        (percent(reading.share(Doing::Busy)), percent((share(phases) / reading.work_share().max(1e-9)).min(1.0)));
    let spent = format!("{part} of the step's work is {what}");

    let others: f64 = window.recent[id].iter().map(Reading::work_share).sum::<f64>() - reading.work_share();
    // A lookup's subtasks share its `concurrency`, so it does not matter which has the rows.
    if cause == Cause::Lookup
        || chain.parallelism == 1
        || others / (chain.parallelism - 1) as f64 >= SKEWED * reading.work_share()
    {
        let text =
            format!("Step `{name}` is the bottleneck: its task is busy {busy} of the time, and {spent}. {advice}");
        return verdict(cause, step, text);
    }
    let part = percent(reading.work_share() / (reading.work_share() + others));
    let keys: Vec<String> =
        of(chain.steps[0]).hot_keys.iter().map(|(key, share)| format!("{key} ({})", percent(*share))).collect();
    let why = match &window.job.plan.logical.steps[chain.steps[0]] {
        _ if !keys.is_empty() => format!("Its hottest keys, with their shares of its rows: {}.", keys.join(", ")),
        Step { kind: StepKind::Source(_), name, .. } => {
            format!("Give `{name}` as many even splits as it has subtasks.")
        }
        _ if window.job.plan.settings.sensitive => "Its keys are withheld because the job is sensitive.".to_owned(),
        _ => "No one key stands out.".to_owned(),
    };
    let text = format!(
        "Step `{name}` is skewed: subtask {subtask} of {} is busy {busy} of the time and has {part} of the load; {spent}. {why}",
        chain.parallelism
    );
    verdict(Cause::Skew, step, text)
}

fn stalled_watermark(window: &Window) -> Option<Verdict> {
    let stall = stalls(window).next()?;
    let text = format!("No step is saturated; output only looks late, because {stall}");
    Some(verdict(Cause::Watermark, stall.source, text))
}

fn rate(window: &Window, chain: &Chain) -> Option<Verdict> {
    let limited = chain.steps.iter().filter_map(|&id| Some((id, window.job.plan.physical.steps[id].rate?)));
    let (id, rate) = limited.max_by(|a, b| (window.rate(a.0) / a.1).total_cmp(&(window.rate(b.0) / b.1)))?;
    let step = &window.job.plan.logical.steps[id];
    let text = format!("No step is saturated: `{}` is held to its `rate` of {rate} rows a second.", step.name);
    Some(verdict(Cause::Rate, step, text))
}

/// Tasks wait to send, though no task after them is busy.
fn blockage(window: &Window, chain: &Chain, share: f64) -> Verdict {
    let step = &window.job.plan.logical.steps[chain.steps[chain.steps.len() - 1]];
    let why = match window.job.plan.stages.is_empty() {
        true => "later tasks share too few threads, or wait for a checkpoint's barrier",
        false => "the brokers or the store are slow to take its commits",
    };
    let text = format!("Step `{}` waits {} of the time to send its rows: {why}.", step.name, percent(share));
    verdict(Cause::Exchange, step, text)
}

fn keeping_up(window: &Window, health: &Health) -> Verdict {
    let busiest = window.recent.iter().flatten().map(|reading| reading.share(Doing::Busy)).fold(0.0, f64::max);
    let claim = if health.reasons.is_empty() { "It keeps up with its input" } else { "No step is saturated" };
    let text = match window.steps().any(|(id, _)| window.rate(id) > 0.0) {
        true => format!("{claim}: no task is busy more than {} of the time.", percent(busiest.max(0.01))),
        false => format!("{claim}: no rows are arriving."),
    };
    Verdict { cause: Cause::None, step: None, text }
}
