//! A job's metrics, for Prometheus. In a cluster each worker gives its own tasks', and the health and skew of all.

use strum::VariantArray;
use wasmill_control::{Family, Health, HealthCause, HealthState};
use wasmill_engine::metrics::{Doing, EdgeReading, Phase, Reading, StepMetrics};
use wasmill_engine::run::Figures;
use wasmill_plan::{StepId, StepKind};
use wasmill_sandbox::Sandbox;

use super::status::{all_edges, sent};
use super::window::{Window, lag, slot_lag, watermark};

/// A step with more subtasks has them summed in this many ranges.
const MAX_SUBTASK_LABELS: usize = 32;

struct Scrape<'a> {
    window: &'a Window<'a>,
    /// For each step, this process's subtasks with their labels.
    own: Vec<Vec<(String, Reading)>>,
}

pub(crate) fn families(window: &Window, health: &Health, figures: Figures, sandbox: &Sandbox) -> Vec<Family> {
    let (job, now) = (window.job, window.job.clock.elapsed());
    let of_step = |(id, step): (StepId, &std::sync::Arc<StepMetrics>)| {
        let subtasks = step.subtasks().into_iter();
        subtasks.map(|(index, subtask)| (label(index, job.parallelism(id)), subtask.read(now))).collect()
    };
    let scrape = Scrape { window, own: job.metrics.iter().enumerate().map(of_step).collect() };
    let name = [([&*job.plan.logical.name, env!("CARGO_PKG_VERSION")], 1.0)];
    let info = Family::new("job_info", "The job's name and the release that runs it.", ["name", "version"], name);
    let of_steps = [scrape.load(), scrape.flow(), scrape.time_and_state()].concat();
    [vec![info], wellness(health), of_steps, checkpoints(figures), guests(sandbox)].concat()
}

/// Every series is always there, so that an alert can tell a healthy job from one that is not scraped.
fn wellness(health: &Health) -> Vec<Family> {
    let states = HealthState::VARIANTS.iter().map(|&state| ([state.into()], f64::from(state == health.state)));
    let count = |cause: HealthCause| health.reasons.iter().filter(|reason| reason.cause == cause).count() as f64;
    let causes = HealthCause::VARIANTS.iter().map(|&cause| ([cause.into()], count(cause)));
    vec![
        Family::new("health", "1 for the state that the job is in, and 0 for the others.", ["state"], states),
        Family::new("health_reasons", "How many reasons of each cause make the job unwell.", ["cause"], causes),
    ]
}

/// Subtasks that a rescale has removed keep their counts, under one label.
fn label(index: usize, parallelism: usize) -> String {
    let width = parallelism.div_ceil(MAX_SUBTASK_LABELS);
    let first = index / width * width;
    match width {
        _ if index >= parallelism => "removed".to_owned(),
        1 => index.to_string(),
        _ => format!("{first}-{}", (first + width).min(parallelism) - 1),
    }
}

impl Scrape<'_> {
    fn by_step(&self, name: &'static str, help: &'static str, value: impl Fn(StepId) -> Option<f64>) -> Family {
        let values = self.window.steps().filter_map(|(id, step)| Some(([&*step.name], value(id)?)));
        Family::new(name, help, ["step"], values)
    }

    /// Each with its step's name and its label.
    fn subtasks(&self) -> impl Iterator<Item = (&str, &str, &Reading)> {
        let steps = self.window.steps().zip(&self.own);
        steps.flat_map(|((_, step), own)| own.iter().map(|(label, reading)| (&*step.name, &**label, reading)))
    }

    fn readings(&self, step: StepId) -> impl Iterator<Item = &Reading> {
        self.own[step].iter().map(|(_, reading)| reading)
    }

    fn load(&self) -> Vec<Family> {
        let seconds = |nanos: u64| nanos as f64 / 1e9;
        let tasks = self.subtasks().flat_map(|(step, subtask, reading)| {
            Doing::ALL.map(|(doing, state)| ([step, subtask, state], seconds(reading.task_nanos[doing as usize])))
        });
        let work = self.subtasks().flat_map(|(step, _, reading)| {
            Phase::ALL.map(|(phase, name)| ([step, name], seconds(reading.work_nanos[phase as usize])))
        });
        vec![
            Family::new(
                "task_seconds_total",
                "The time of each subtask's task, by what it was doing.",
                ["step", "subtask", "state"],
                tasks,
            ),
            Family::new("work_seconds_total", "The time of each step's own work, by phase.", ["step", "phase"], work),
            self.by_step("work_skew_ratio", "The most recent work of any subtask, over their mean.", |id| {
                self.window.work_skew(id)
            }),
        ]
    }

    fn flow(&self) -> Vec<Family> {
        let (plan, metrics) = (&self.window.job.plan, &self.window.job.metrics);
        let edges: Vec<_> = all_edges(plan).map(|(to, edge)| (to, edge.from, plan.origin(edge))).collect();
        let by_edge = |name, help, count: fn(&EdgeReading) -> u64| {
            let total = |from, to| self.readings(from).map(|reading| sent(reading, to, count) as f64).sum();
            let values =
                edges.iter().map(|(to, from, output)| ([&**output, &plan.logical.steps[to.0].name], total(*from, *to)));
            Family::new(name, help, ["output", "to"], values)
        };
        let by_subtask = |name, help, value: fn(&Reading) -> u64| {
            let values = self.subtasks().map(|(step, subtask, it)| ([step, subtask], value(it) as f64));
            Family::new(name, help, ["step", "subtask"], values)
        };
        let of_lookup = |id: usize, count| plan.logical.steps[id].lookup().map(|_| self.window.sum(id, count) as f64);
        let has_late = |id: StepId| matches!(plan.logical.steps[id].kind, StepKind::Window(_) | StepKind::Join(_));
        let progress = |id: StepId| {
            let (read, size) = (metrics[id].input_read.get(), metrics[id].input_size.get());
            (size > 0).then(|| (read as f64 / size as f64).min(1.0))
        };
        vec![
            by_subtask("rows_in_total", "Rows taken; for a source, records read.", |reading| reading.rows_in),
            self.by_step("rows_out_total", "Rows given to the main output.", |id| {
                Some(metrics[id].rows_out.get() as f64)
            }),
            self.by_step("errors_total", "Rows that failed, in a guest or elsewhere.", |id| {
                Some(metrics[id].errors.get() as f64)
            }),
            self.by_step("late_rows_total", "Rows that came too late for a window or a join.", |id| {
                has_late(id).then(|| metrics[id].late.get() as f64)
            }),
            self.by_step("late_rows_dropped", "The late rows that the run has dropped, across restarts.", |id| {
                has_late(id).then(|| self.window.sum(id, |reading| reading.late_dropped) as f64)
            }),
            by_edge("edge_rows_total", "Rows sent along an edge.", |sent| sent.rows),
            by_edge("edge_bytes_total", "Their size in memory.", |sent| sent.bytes),
            by_subtask("buffer_bytes", "What waits in the channels into a subtask.", |reading| reading.buffer_bytes),
            single("buffer_limit_bytes", "What may wait for one subtask.", Some(plan.settings.buffer_bytes as f64)),
            self.by_step("source_lag_messages", "The offsets that lie ahead of a Kafka source.", |id| {
                lag(self.readings(id)).map(|lag| lag as f64)
            }),
            self.by_step("source_slot_lag_bytes", "The log that a Postgres source's slot has yet to confirm.", |id| {
                slot_lag(self.readings(id)).map(|bytes| bytes as f64)
            }),
            self.by_step("lookup_requests_total", "The attempts that a lookup has made.", |id| {
                of_lookup(id, |reading| reading.requests)
            }),
            self.by_step("lookup_retries_total", "Those that failed, and are made again.", |id| {
                of_lookup(id, |reading| reading.failed_requests)
            }),
            self.by_step("source_progress_ratio", "How much of its known input a source has read.", progress),
        ]
    }

    fn time_and_state(&self) -> Vec<Family> {
        let least = |id| watermark(self.readings(id));
        let state = |id| Some(self.readings(id).map(|reading| reading.state_bytes as f64).sum());
        vec![
            self.by_step("watermark_seconds", "The slowest subtask's watermark, since 1970.", |id| {
                least(id).map(|time| time as f64 / 1e6)
            }),
            self.by_step("watermark_lag_seconds", "From that watermark to the wall clock.", |id| {
                least(id).map(|time| self.window.age(time))
            }),
            self.by_step("state_bytes", "The keys and values that a step stores.", state),
            self.by_step("state_skew_ratio", "The most state of any subtask, over their mean.", |id| {
                self.window.state_skew(id)
            }),
        ]
    }
}

/// A metric without labels.
fn single(name: &'static str, help: &'static str, value: Option<f64>) -> Family {
    Family::new(name, help, [], value.map(|value| ([], value)))
}

fn checkpoints(figures: Figures) -> Vec<Family> {
    let Figures { checkpoints_completed: completed, checkpoints_failed: failed, .. } = figures;
    let count = |name, help, count: u64| single(name, help, Some(count as f64));
    let of_last = |name, help, value: f64| single(name, help, figures.last_checkpoint.map(|_| value));
    let [total, last, alignment] =
        [figures.total_duration, figures.last_duration, figures.last_alignment].map(|time| time.as_secs_f64());
    let restore = figures.restored.map(|it| it.duration.as_secs_f64());
    vec![
        count("checkpoints_completed_total", "Checkpoints that completed.", completed),
        count("checkpoints_failed_total", "Checkpoints that timed out or could not be written.", failed),
        single("checkpoint_seconds_total", "The durations of all that completed.", Some(total)),
        count("checkpoint_bytes_total", "All that was written for checkpoints.", figures.bytes_written),
        of_last("last_checkpoint_duration_seconds", "From its barrier to its commit.", last),
        of_last("last_checkpoint_alignment_seconds", "The longest wait for its barrier's last channel.", alignment),
        of_last("last_checkpoint_bytes", "What was written for it.", figures.last_bytes as f64),
        single("last_restore_duration_seconds", "How long the state took to load.", restore),
        count("restarts_total", "Restarts after passing faults.", figures.restarts),
    ]
}

fn guests(sandbox: &Sandbox) -> Vec<Family> {
    let (observed, own) = (sandbox.observed(), sandbox.metrics());
    let memory = observed.iter().map(|(step, it)| ([&**step], it.memory_bytes as f64));
    let counters =
        own.iter().flat_map(|(step, it)| it.counters.iter().map(move |(name, &n)| ([&**step, name], n as f64)));
    let gauges = own.iter().flat_map(|(step, it)| it.gauges.iter().map(move |(name, &value)| ([&**step, name], value)));
    vec![
        Family::new("guest_memory_bytes", "The memory of a step's guests.", ["step"], memory),
        Family::new("guest_counter_total", "The guests' own counters.", ["step", "name"], counters),
        Family::new("guest_gauge", "The guests' own gauges.", ["step", "name"], gauges),
    ]
}
