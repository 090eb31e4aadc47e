//! Finds the quiet sources and splits that hold a watermark back.

use std::collections::BTreeSet;
use std::fmt;

use wasmill_api::text::timestamp;
use wasmill_api::{EventTime, display_duration};
use wasmill_engine::metrics::SlowestSplit;
use wasmill_plan::{Step, StepId, StepKind, WindowShape};

use super::window::Window;

/// A split that has been quiet for this long, and is this far behind another, has stalled.
const QUIET_SECONDS: f64 = 2.0;
const BEHIND_MICROS: i64 = 1_000_000;
/// Splits are never quite level, so it takes more to make a job unwell.
const LONG_QUIET_SECONDS: f64 = 5.0;
const FAR_BEHIND_MICROS: i64 = 60_000_000;

/// A step that waits for a quiet split, while others have gone on.
pub(super) struct Stall<'a> {
    waiting: &'a Step,
    pub source: &'a Step,
    rule: &'a EventTime,
    split: &'a SlowestSplit,
    /// The watermark that the split allows.
    held: Option<i64>,
    /// The greatest that any other would, and the event time that it comes from.
    furthest: (i64, i64),
}

/// In the order of the steps that wait.
pub(super) fn stalls<'a>(window: &'a Window) -> impl Iterator<Item = Stall<'a>> {
    let feeding = window.job.plan.time_origins();
    let has_ended = |id: StepId| window.totals[id].iter().all(|reading| reading.watermark == Some(i64::MAX));
    let waiting = window.steps().filter(move |&(id, step)| waits_for_event_time(step) && !has_ended(id));
    waiting.filter_map(move |(id, step)| stall(window, step, &feeding[id]))
}

fn waits_for_event_time(step: &Step) -> bool {
    match &step.kind {
        StepKind::Operator(call) => call.manifest.sets_timers,
        _ => step.late().is_some(),
    }
}

fn stall<'a>(window: &'a Window, waiting: &'a Step, sources: &BTreeSet<StepId>) -> Option<Stall<'a>> {
    let (plan, steps) = (&window.job.plan, &window.job.plan.logical.steps);
    // One that waits for another to end is quiet on purpose.
    let has_started = |id: StepId| {
        let mut readings = window.totals[id].iter().filter_map(|reading| reading.source.as_ref());
        plan.physical.steps[id].after.is_none() || readings.any(|reading| reading.greatest_time.is_some())
    };
    let timed = sources.iter().filter(|&&id| has_started(id)).filter_map(|&id| Some((id, plan.time_rule(id)?)));
    let subtasks = timed.flat_map(|(id, rule)| {
        window.totals[id].iter().filter_map(move |reading| Some((&steps[id], rule, reading.source.as_ref()?)))
    });
    let allowed = |rule: &EventTime, time: i64| time.saturating_sub(rule.max_out_of_order_micros).saturating_sub(1);
    let times = subtasks.clone().filter_map(|(_, rule, it)| it.greatest_time.map(|time| (allowed(rule, time), time)));
    let furthest = times.max()?;
    let splits = subtasks.clone().filter_map(|(source, rule, reading)| {
        let split = reading.slowest.as_ref()?;
        // A subtask without splits speaks for the whole source, and may not have heard of a sibling's rows yet.
        let siblings = subtasks.clone().filter(|(other, ..)| split.name.is_empty() && other.name == source.name);
        let time = siblings.map(|(.., it)| it.greatest_time).fold(split.greatest_time, Option::max);
        let held = time.map(|time| allowed(rule, time));
        Some(Stall { waiting, source, rule, split, held, furthest })
    });
    let slowest =
        splits.min_by(|a, b| a.held.cmp(&b.held).then(b.split.quiet_seconds.total_cmp(&a.split.quiet_seconds)));
    slowest.filter(|it| {
        it.split.quiet_seconds >= QUIET_SECONDS
            && it.held.is_none_or(|held| furthest.0.saturating_sub(held) >= BEHIND_MICROS)
    })
}

impl Stall<'_> {
    /// Whether output is overdue, by more than the source's `idle-after` lets it be.
    pub fn is_serious(&self) -> bool {
        let shape = match &self.waiting.kind {
            StepKind::Window(window) => Some(window.shape),
            _ => None,
        };
        self.split.quiet_seconds >= self.rule.idle_after.unwrap_or_default().as_secs_f64() + LONG_QUIET_SECONDS
            && self.held.is_none_or(|held| holds_output(shape, held, self.furthest.0))
    }
}

/// Whether windows of this shape, or else timers, would have fired well before the watermark `due`, but not at `held`.
fn holds_output(shape: Option<WindowShape>, held: i64, due: i64) -> bool {
    let is_behind_by = |length: i64| due.saturating_sub(held) >= length.min(FAR_BEHIND_MICROS);
    match shape {
        Some(WindowShape::Hop { size_micros, slide_micros, offset_micros }) => {
            let first_end = i128::from(offset_micros) + i128::from(size_micros);
            let last_fired = |watermark: i64| (i128::from(watermark) + 1 - first_end).div_euclid(slide_micros.into());
            last_fired(due) > last_fired(held) && is_behind_by(slide_micros)
        }
        Some(WindowShape::Calendar(it)) => {
            let last_fired =
                |watermark: i64| it.reading(watermark.saturating_add(1)).saturating_sub(it.size).div_euclid(it.slide);
            last_fired(due) > last_fired(held) && is_behind_by(it.micros(it.slide))
        }
        Some(WindowShape::Session { gap_micros }) => is_behind_by(gap_micros),
        None => is_behind_by(FAR_BEHIND_MICROS),
    }
}

impl fmt::Display for Stall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (source, SlowestSplit { name, greatest_time, quiet_seconds }) = (&self.source.name, self.split);
        let (quiet, it) = match name.as_str() {
            "" => (format!("The source `{source}`"), "source"),
            name => (format!("The split {name:?} of `{source}`"), "split"),
        };
        let standing =
            greatest_time.map_or("has never had one".to_owned(), |time| format!("stands at {}", timestamp(time)));
        let advice = match self.rule.idle_after {
            None => format!("Set `event-time.idle-after` on `{source}`, so that a quiet {it} stops counting."),
            Some(after) => format!(
                "It stops counting once it has been quiet for its `event-time.idle-after` of {}, and is known to have \
                 nothing to read.",
                display_duration(after)
            ),
        };
        write!(
            f,
            "`{}` waits for a stalled watermark. {quiet} has had no row for {quiet_seconds:.0} s and {standing}, while \
             others have reached {}. {advice}",
            self.waiting.name,
            timestamp(self.furthest.1)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000;

    fn holds(shape: Option<WindowShape>, held_seconds: i64, due_seconds: i64) -> bool {
        holds_output(shape, held_seconds * SECOND - 1, due_seconds * SECOND - 1)
    }

    fn tumble(seconds: i64, offset_seconds: i64) -> Option<WindowShape> {
        let (size_micros, offset_micros) = (seconds * SECOND, offset_seconds * SECOND);
        Some(WindowShape::Hop { size_micros, slide_micros: size_micros, offset_micros })
    }

    #[test]
    fn a_split_that_is_behind_within_one_window_holds_nothing() {
        assert!(!holds(tumble(3600, 0), 0, 3599));
        assert!(holds(tumble(3600, 0), 0, 3600));
        assert!(holds(tumble(3600, 1800), 0, 1800));
        assert!(!holds(tumble(3600, 1800), 1800, 3600));
    }

    #[test]
    fn a_split_that_is_a_little_behind_at_a_windows_end_is_let_be() {
        assert!(!holds(tumble(3600, 0), 3590, 3610));
        assert!(holds(tumble(3600, 0), 3590, 3650));
        assert!(holds(tumble(10, 0), 5, 15));
        let session = Some(WindowShape::Session { gap_micros: 10 * SECOND });
        assert_eq!([holds(session, 0, 9), holds(session, 0, 10)], [false, true]);
        assert_eq!([holds(None, 0, 59), holds(None, 0, 60)], [false, true]);
        assert!(holds_output(tumble(1, 0), i64::MIN, i64::MAX));
    }
}
