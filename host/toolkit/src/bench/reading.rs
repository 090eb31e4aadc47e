//! Everything that `bench` measures, at one moment.

use rustix::time::{ClockId, clock_gettime};
use wasmill_engine::metrics::{Histogram, Phase};
use wasmill_runtime::{Handle, Summary};

pub struct Measurement {
    pub summary: Summary,
    /// Of the whole process.
    pub cpu_seconds: f64,
    /// Absent where the system does not tell.
    pub peak_memory_bytes: Option<u64>,
    pub steps: Vec<StepMeasurement>,
}

pub struct StepMeasurement {
    /// In the order of [`Phase::ALL`].
    pub seconds: [f64; Phase::ALL.len()],
    pub latency: Histogram,
    pub barrier_pause: Histogram,
}

impl Measurement {
    pub fn take(run: &Handle) -> Self {
        let nothing = Histogram::default();
        let steps = run.step_metrics().iter().map(|metrics| StepMeasurement {
            seconds: Phase::ALL.map(|(phase, _)| metrics.time(phase).as_secs_f64()),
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
