//! Remembers a run's recent past.

use std::collections::VecDeque;

use parking_lot::Mutex;
use serde::Serialize;
use wasmill_engine::job::JobGraph;
use wasmill_engine::metrics::{Histogram, Reading};
use wasmill_plan::StepKind;

use super::results::Results;
use super::window::{Readings, Window};

/// A window reaches back to the oldest of this many samples.
const WINDOW_SAMPLES: usize = 4;
const PLOTTED_SAMPLES: usize = 300;

#[derive(Default)]
pub(crate) struct Monitor(Mutex<Past>);

#[derive(Default)]
struct Past {
    samples: VecDeque<Readings>,
    /// Each step's, at the last sample.
    latencies: Vec<Histogram>,
    points: VecDeque<Point>,
}

/// The job between two samples.
#[derive(Clone, Serialize)]
pub(super) struct Point {
    /// In microseconds since 1970.
    time: i64,
    read_per_second: f64,
    /// Without rows that were set aside.
    written_per_second: f64,
    /// From a row's reading to its writing, at the slowest sink.
    median_seconds: Option<f64>,
    p99_seconds: Option<f64>,
}

impl Monitor {
    pub fn sample(&self, job: &JobGraph, readings: Readings) {
        let past = &mut *self.0.lock();
        let window = Window::new(job, readings, past.samples.back().map_or(&[], Vec::as_slice));
        let sources = window.steps().filter(|(_, step)| matches!(step.kind, StepKind::Source(_)));
        let results = Results::of(&job.plan);
        past.latencies.resize_with(job.metrics.len(), Histogram::default);
        let latencies = job.metrics.iter().zip(&mut past.latencies).map(|(step, last)| {
            let earlier = std::mem::replace(last, step.latency.since(&Histogram::default()));
            last.since(&earlier)
        });
        let latencies: Vec<Histogram> =
            latencies.enumerate().filter(|(id, _)| results.reach(*id)).map(|(_, it)| it).collect();
        let quantile =
            |share| latencies.iter().filter_map(|it| it.quantile(share)).max().map(|time| time.as_secs_f64());
        let point = Point {
            time: job.clock.now_micros(),
            read_per_second: sources.map(|(id, _)| window.rate(id)).sum(),
            written_per_second: results.written(&window.recent, Reading::rate),
            median_seconds: quantile(0.5),
            p99_seconds: quantile(0.99),
        };
        push(&mut past.points, point, PLOTTED_SAMPLES);
        push(&mut past.samples, window.totals, WINDOW_SAMPLES);
    }

    /// `readings` are those of this moment. A young run's window reaches back to its start.
    pub fn window<'a>(&self, job: &'a JobGraph, readings: Readings) -> Window<'a> {
        let samples = &self.0.lock().samples;
        let earliest = samples.front().filter(|_| samples.len() == WINDOW_SAMPLES);
        Window::new(job, readings, earliest.map_or(&[], Vec::as_slice))
    }

    /// Oldest first.
    pub(super) fn points(&self) -> VecDeque<Point> {
        self.0.lock().points.clone()
    }
}

fn push<T>(kept: &mut VecDeque<T>, item: T, most: usize) {
    kept.drain(..kept.len().saturating_sub(most - 1));
    kept.push_back(item);
}
