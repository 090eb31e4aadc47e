//! Measurements, and the difference between two, as JSON or as text.

use indexmap::IndexMap;
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use wasmill_engine::metrics::{Histogram, Phase};
use wasmill_runtime::{Handle, Summary};

use crate::wording::{count, counted, size, table, time};

/// Everything that `bench` measures, at one moment.
pub struct Measurement {
    pub summary: Summary,
    /// Of the whole process.
    cpu_seconds: f64,
    /// Absent where the system does not tell.
    peak_memory_bytes: Option<u64>,
    steps: Vec<StepMeasurement>,
}

struct StepMeasurement {
    seconds: Phases,
    latency: Histogram,
    barrier_pause: Histogram,
}

impl Measurement {
    pub fn take(run: &Handle) -> Self {
        let nothing = Histogram::default();
        let steps = run.step_metrics().iter().map(|metrics| StepMeasurement {
            seconds: Phase::ALL.map(|(phase, name)| (name, metrics.time(phase).as_secs_f64())).into(),
            latency: metrics.latency.since(&nothing),
            barrier_pause: metrics.barrier_pause.since(&nothing),
        });
        let cpu = clock_gettime(ClockId::ProcessCPUTime);
        Self {
            cpu_seconds: cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9,
            summary: run.summary(),
            steps: steps.collect(),
            peak_memory_bytes: peak_memory_bytes(),
        }
    }
}

fn peak_memory_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}

#[derive(Serialize)]
pub struct Report {
    job: String,
    /// The job ended too soon for a warm-up to be left out.
    whole_run: bool,
    rows: u64,
    seconds: f64,
    cpu_seconds: f64,
    rows_per_second: f64,
    rows_per_cpu_second: f64,
    peak_memory_bytes: Option<u64>,
    phase_seconds: Phases,
    /// The CPU time that no phase accounts for.
    other_seconds: f64,
    checkpoints: u64,
    checkpoint_bytes: u64,
    longest_barrier_pause_seconds: Option<f64>,
    steps: Vec<StepReport>,
}

#[derive(Serialize)]
struct StepReport {
    name: String,
    rows_in: u64,
    phase_seconds: Phases,
    /// Only a sink that took rows has one.
    latency_seconds: Option<Quantiles>,
}

/// Seconds by name, in the order of [`Phase::ALL`].
type Phases = IndexMap<&'static str, f64>;

#[derive(Serialize)]
struct Quantiles {
    p50: f64,
    p90: f64,
    p99: f64,
    max: f64,
}

impl Quantiles {
    fn of(histogram: &Histogram) -> Option<Self> {
        let at = |share| histogram.quantile(share).map(|duration| duration.as_secs_f64());
        Some(Self { p50: at(0.5)?, p90: at(0.9)?, p99: at(0.99)?, max: at(1.0)? })
    }
}

impl Report {
    pub fn new(start: &Measurement, end: &Measurement, whole_run: bool) -> Self {
        let (before, after) = (&start.summary, &end.summary);
        let pairs = || start.steps.iter().zip(&end.steps);
        let steps =
            pairs().zip(before.steps.iter().zip(&after.steps)).map(|((start, end), (before, after))| StepReport {
                name: after.name.clone(),
                rows_in: after.rows_in - before.rows_in,
                phase_seconds: end.seconds.iter().map(|(&name, time)| (name, time - start.seconds[name])).collect(),
                latency_seconds: Quantiles::of(&end.latency.since(&start.latency)),
            });
        let steps: Vec<_> = steps.collect();
        let phases = Phase::ALL.map(|(_, name)| (name, steps.iter().map(|step| step.phase_seconds[name]).sum::<f64>()));
        let pauses = pairs().filter_map(|(start, end)| end.barrier_pause.since(&start.barrier_pause).quantile(1.0));
        let rows = after.rows_read() - before.rows_read();
        let (seconds, cpu_seconds) = (after.seconds - before.seconds, end.cpu_seconds - start.cpu_seconds);
        Self {
            job: after.job.clone(),
            whole_run,
            rows,
            seconds,
            cpu_seconds,
            rows_per_second: rows as f64 / seconds,
            rows_per_cpu_second: rows as f64 / cpu_seconds,
            peak_memory_bytes: end.peak_memory_bytes,
            phase_seconds: phases.into(),
            other_seconds: (cpu_seconds - phases.iter().map(|(_, time)| time).sum::<f64>()).max(0.0),
            checkpoints: after.checkpoints.completed - before.checkpoints.completed,
            checkpoint_bytes: after.checkpoints.bytes - before.checkpoints.bytes,
            longest_barrier_pause_seconds: pauses.max().map(|pause| pause.as_secs_f64()),
            steps,
        }
    }

    pub fn text(&self) -> String {
        let mut facts = vec![
            ("rows a second".to_owned(), count(self.rows_per_second as u64)),
            ("rows a CPU-second".into(), count(self.rows_per_cpu_second as u64)),
            ("peak memory".into(), self.peak_memory_bytes.map_or("unknown".into(), size)),
            ("checkpoints".into(), format!("{} ({})", count(self.checkpoints), size(self.checkpoint_bytes))),
        ];
        facts.extend(self.longest_barrier_pause_seconds.map(|pause| ("longest barrier pause".into(), time(pause))));
        for step in &self.steps {
            let Some(Quantiles { p50, p90, p99, max }) = step.latency_seconds else { continue };
            let [p50, p90, p99, max] = [p50, p90, p99, max].map(time);
            facts.push((format!("latency to `{}`", step.name), format!("p50 {p50}, p90 {p90}, p99 {p99}, max {max}")));
        }
        let facts: Vec<_> = facts.into_iter().map(|(name, value)| vec![name, value]).collect();
        format!(
            "The job `{}` read {} in {}, with {} of CPU{}.\n{}\n\nWhere the time went:\n{}\n",
            self.job,
            counted(self.rows, "row"),
            time(self.seconds),
            time(self.cpu_seconds),
            if self.whole_run { " (the whole run, as it was too short for the warm-up)" } else { "" },
            table(&facts, 2),
            table(&self.shares(), 1)
        )
    }

    fn shares(&self) -> Vec<Vec<String>> {
        let total = self.phase_seconds.values().sum::<f64>() + self.other_seconds;
        let share = |seconds: f64| if seconds > 0.0 { format!("{:.1}%", 100.0 * seconds / total) } else { "-".into() };
        let row = |name: &str, phases: &Phases| {
            [name.to_owned()].into_iter().chain(phases.values().copied().map(share)).collect::<Vec<_>>()
        };
        let header = ["step"].into_iter().chain(Phase::ALL.map(|(_, name)| name)).chain(["other"]);
        let mut rows = vec![header.map(String::from).collect()];
        rows.extend(self.steps.iter().map(|step| row(&step.name, &step.phase_seconds)));
        rows.push([row("(job)", &self.phase_seconds), vec![share(self.other_seconds)]].concat());
        rows
    }
}
