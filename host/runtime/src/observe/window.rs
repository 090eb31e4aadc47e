//! A job's figures over its last few seconds.

use wasmill_engine::job::JobGraph;
use wasmill_engine::metrics::{Counter, Doing, Reading, StepMetrics};
use wasmill_plan::{Step, StepId};

/// By step, and then by subtask.
pub(crate) type Readings = Vec<Vec<Reading>>;

pub(crate) struct Window<'a> {
    pub job: &'a JobGraph,
    /// With the counts of the whole run.
    pub totals: Readings,
    /// With those of the window.
    pub recent: Readings,
}

impl<'a> Window<'a> {
    /// What has happened since `earlier`, which may be of another parallelism, or empty.
    pub fn new(job: &'a JobGraph, totals: Readings, earlier: &[Vec<Reading>]) -> Self {
        let since = |id: usize, index: usize, now: &Reading| match earlier.get(id).and_then(|step| step.get(index)) {
            Some(then) => now.clone().since(then),
            None => now.clone(),
        };
        let of_step = |(id, step): (usize, &Vec<Reading>)| {
            step.iter().enumerate().map(|(index, now)| since(id, index, now)).collect()
        };
        Self { job, recent: totals.iter().enumerate().map(of_step).collect(), totals }
    }

    pub fn steps(&self) -> impl Iterator<Item = (StepId, &'a Step)> + use<'a> {
        self.job.plan.logical.steps.iter().enumerate()
    }

    /// One of a step's counts, given where this process keeps it and where a subtask's reading does.
    pub fn total(&self, step: StepId, own: fn(&StepMetrics) -> &Counter, count: fn(&Reading) -> u64) -> u64 {
        // This process's counters also have the subtasks that a rescale has removed.
        if self.job.plan.stages.is_empty() { own(&self.job.metrics[step]).get() } else { self.sum(step, count) }
    }

    /// Over a step's subtasks.
    pub fn sum(&self, step: StepId, count: fn(&Reading) -> u64) -> u64 {
        self.totals[step].iter().map(count).fold(0, u64::saturating_add)
    }

    /// The subtask whose task is busy for the longest.
    pub fn busiest(&self, step: StepId) -> usize {
        greatest(&self.recent[step], |reading| reading.share(Doing::Busy)).map_or(0, |(index, _)| index)
    }

    /// The rows that a step takes in a second.
    pub fn rate(&self, step: StepId) -> f64 {
        self.recent[step].iter().map(|reading| reading.rate(reading.rows_in)).sum()
    }

    pub fn work_skew(&self, step: StepId) -> Option<f64> {
        skew(self.recent[step].iter().map(Reading::work_share))
    }

    pub fn state_skew(&self, step: StepId) -> Option<f64> {
        skew(self.totals[step].iter().map(|reading| reading.state_bytes as f64))
    }

    /// In seconds, from a watermark to the wall clock.
    pub fn age(&self, watermark: i64) -> f64 {
        (self.job.clock.now_micros() as f64 - watermark as f64) / 1e6
    }
}

/// The least of some subtasks' watermarks, unless their input has ended.
pub(super) fn watermark<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Option<i64> {
    readings.into_iter().filter_map(|reading| reading.watermark).min().filter(|&time| time < i64::MAX)
}

/// The offsets that lie ahead of some subtasks of a source.
pub(super) fn lag<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Option<u64> {
    readings.into_iter().filter_map(|reading| reading.source.as_ref()?.lag).reduce(u64::saturating_add)
}

/// How much of its server's log a source's replication slot has yet to confirm.
pub(super) fn slot_lag<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Option<u64> {
    readings.into_iter().filter_map(|reading| reading.source.as_ref()?.slot_bytes).max()
}

/// The place of the first item with the greatest measure, and that measure.
pub(super) fn greatest<T>(items: impl IntoIterator<Item = T>, measure: impl Fn(T) -> f64) -> Option<(usize, f64)> {
    items.into_iter().map(measure).enumerate().min_by(|a, b| b.1.total_cmp(&a.1))
}

/// The greatest over the mean.
fn skew(values: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    let count = values.len();
    let (sum, most) = values.fold((0.0, 0.0), |(sum, most), value| (sum + value, value.max(most)));
    (count > 1 && sum > 0.0).then(|| most * count as f64 / sum)
}
