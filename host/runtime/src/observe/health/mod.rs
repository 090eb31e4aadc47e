//! Says whether a job is well.

mod commits;
mod losses;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use wasmill_api::text::timestamp;
use wasmill_control::{Health, HealthCause, HealthState, Reason};
use wasmill_plan::StepId;

pub(crate) use self::commits::{Commits, overdue_after};
use self::losses::{Counts, Losses};
use super::stall::stalls;
use super::status::{drops_late_rows, late};
use super::window::{Window, watermark};

/// What has gone wrong is a reason for this long afterwards, so that it is seen, and what recurs is one episode.
const LINGER: Duration = Duration::from_secs(30);

/// A shorter outage is a hiccup.
const LEAST_OUTAGE: Duration = Duration::from_secs(1);

/// A reason, with what it makes of the job.
type Finding = (HealthState, Reason);

/// What must be remembered to judge a job's health.
#[derive(Default)]
pub(crate) struct Checkup {
    /// By step.
    losses: Vec<Losses>,
    /// Since when each step that has an outage has had it.
    outages: BTreeMap<StepId, Duration>,
}

impl Checkup {
    /// Each call's figures must be later than the last one's.
    pub fn examine(&mut self, window: &Window, commits: &Commits) -> Health {
        let mut found: Vec<Finding> = window.steps().filter_map(|(id, _)| self.outage(window, id)).collect();
        found.extend(commits.findings());
        for stall in stalls(window).filter(|stall| stall.is_serious()) {
            let step = Some(stall.source.name.clone());
            if found.iter().all(|(_, reason)| reason.step != step) {
                let reason = Reason { cause: HealthCause::Watermark, step, text: format!("Step {stall}") };
                found.push((HealthState::Stalled, reason));
            }
        }
        found.extend(window.steps().flat_map(|(id, _)| self.losses(window, id)));
        found.sort_by_key(|(state, _)| Reverse(*state));
        let state = found.first().map_or(HealthState::Healthy, |(state, _)| *state);
        Health { state, reasons: found.into_iter().map(|(_, reason)| reason).collect() }
    }

    fn outage(&mut self, window: &Window, id: StepId) -> Option<Finding> {
        let (name, now) = (&window.job.plan.logical.steps[id].name, window.job.clock.elapsed());
        let Some(reason) = window.totals[id].iter().find_map(|reading| reading.outage.as_deref()) else {
            self.outages.remove(&id);
            return None;
        };
        let text = format!("Step `{name}` is waiting for its server, and will go on when that answers: {reason}");
        let reason = Reason { cause: HealthCause::Outage, step: Some(name.clone()), text };
        (now.saturating_sub(*self.outages.entry(id).or_insert(now)) >= LEAST_OUTAGE)
            .then_some((HealthState::Stalled, reason))
    }

    fn losses(&mut self, window: &Window, id: StepId) -> Vec<Finding> {
        let (step, now) = (&window.job.plan.logical.steps[id], window.job.clock.elapsed());
        let counts = Counts {
            rows: window.total(id, |own| &own.rows_in, |reading| reading.rows_in),
            failed: window.total(id, |own| &own.errors, |reading| reading.errors),
            dropped: if drops_late_rows(step) { window.total(id, |own| &own.late, |reading| reading.late) } else { 0 },
        };
        if self.losses.len() == id {
            // A cluster's counts go back to before this worker.
            let start = if window.job.plan.stages.is_empty() { Counts::default() } else { counts };
            self.losses.push(Losses::new(now, start));
        }
        let (Counts { rows, failed, dropped }, name) = (self.losses[id].advance(now, counts), &step.name);
        let of_rows = |count: u64| format!("{count} of its last {} rows", rows.max(count));
        let errors = (failed > 0).then(|| {
            let text = format!(
                "Step `{name}` has failed on {}. The rows of `{name}.errors` say why; mend the input or the step.",
                of_rows(failed)
            );
            (HealthCause::Errors, text)
        });
        let late = (dropped > 0).then(|| {
            let standing = watermark(&window.totals[id]).map(|time| format!(" Its watermark is {}.", timestamp(time)));
            let text = format!(
                "Step `{name}` has dropped {} as late, and {} in all.{} Look for a row with a wrong time, raise the \
                 source's `event-time.max-out-of-order`, or read `{name}.late` to keep such rows.",
                of_rows(dropped),
                late(window, id),
                standing.unwrap_or_default()
            );
            (HealthCause::Late, text)
        });
        let finding = |(cause, text)| (HealthState::Degraded, Reason { cause, step: Some(name.clone()), text });
        errors.into_iter().chain(late).map(finding).collect()
    }
}

/// Logs what has changed. The figures in a reason's text move all the time, and are no change.
pub(crate) fn log_change(before: &Health, now: &Health) {
    let lacks = |health: &Health, reason: &Reason| {
        !health.reasons.iter().any(|other| (other.cause, &other.step) == (reason.cause, &reason.step))
    };
    let state = now.state;
    // The first reason is the one that decides the state.
    let is_news =
        |&(place, reason): &(usize, &Reason)| lacks(before, reason) || (place == 0 && now.state > before.state);
    for (_, Reason { cause, text, .. }) in now.reasons.iter().enumerate().filter(is_news) {
        tracing::warn!("the job is {state} ({cause}): {text}");
    }
    let has_improved = now.state < before.state || before.reasons.iter().any(|reason| lacks(now, reason));
    if has_improved && now.reasons.is_empty() {
        tracing::info!("the job is healthy again");
    } else if has_improved {
        let causes = now.reasons.iter().map(|reason| reason.cause.to_string()).sorted().dedup().join(", ");
        tracing::info!("the job has recovered in part, and is {state} ({causes})");
    }
}
