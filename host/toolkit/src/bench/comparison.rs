//! What two modules' turns come to, as JSON or as text.

use std::path::Path;

use indexmap::IndexMap;
use serde::Serialize;

use super::sample::Sample;
use crate::wording::{count, counted, size, table};

/// Something that each turn measures.
struct Measure {
    key: &'static str,
    label: &'static str,
    show: fn(f64) -> String,
}

const MEASURES: [Measure; 4] = [
    Measure { key: "rows_per_second", label: "rows a second", show: |rate| count(rate as u64) },
    Measure { key: "rows_per_cpu_second", label: "rows a CPU-second", show: |rate| count(rate as u64) },
    Measure {
        key: "guest_seconds_per_row",
        label: "guest time a row",
        show: |seconds| format!("{:.1} ns", seconds * 1e9),
    },
    Measure { key: "peak_memory_bytes", label: "peak memory", show: |bytes| size(bytes as u64) },
];

#[derive(Serialize)]
pub struct Comparison {
    job: String,
    step: String,
    /// Of each module.
    turns: usize,
    own: Side,
    other: Side,
    /// The other module's figure over the job's own, within each round.
    ratio: Figures,
}

#[derive(Serialize)]
pub struct ComparedModule {
    /// Its path, as the user wrote it.
    pub module: String,
    pub sha256: String,
}

impl ComparedModule {
    pub fn new(path: &Path, sha256: &str) -> Self {
        Self { module: path.to_string_lossy().into_owned(), sha256: sha256.into() }
    }
}

#[derive(Serialize)]
struct Side {
    #[serde(flatten)]
    module: ComparedModule,
    #[serde(flatten)]
    figures: Figures,
}

/// By the keys of [`MEASURES`].
#[derive(Serialize)]
struct Figures(IndexMap<&'static str, Option<Spread>>);

impl Figures {
    fn new(rounds: &[[Sample; 2]], figure: impl Fn(&Measure, &[Sample; 2]) -> Option<f64>) -> Self {
        let spread = |measure| Spread::of(rounds.iter().filter_map(|round| figure(measure, round)));
        Self(MEASURES.iter().map(|measure| (measure.key, spread(measure))).collect())
    }
}

#[derive(Clone, Copy, Serialize)]
struct Spread {
    median: f64,
    min: f64,
    max: f64,
}

impl Spread {
    /// Leaves out what came of dividing by zero.
    fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        values.sort_by(f64::total_cmp);
        let (min, max) = (*values.first()?, *values.last()?);
        Some(Self { median: values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]), min, max })
    }
}

impl Comparison {
    /// The job's own module comes first in `modules`, and in each round.
    pub fn new(job: String, step: String, modules: [ComparedModule; 2], rounds: &[[Sample; 2]]) -> Self {
        let read = |measure: &Measure, turn: &Sample| turn.figure(measure.key, &step).filter(|value| value.is_finite());
        let side = |module, side: usize| Side {
            module,
            figures: Figures::new(rounds, |measure, round| read(measure, &round[side])),
        };
        let [own, other] = modules;
        let (own, other) = (side(own, 0), side(other, 1));
        let ratio = Figures::new(rounds, |measure, [own, other]| Some(read(measure, other)? / read(measure, own)?));
        Self { job, step, turns: rounds.len(), own, other, ratio }
    }

    pub fn text(&self) -> String {
        let mut rows = vec![["", "own", "other", "other / own"].map(String::from).to_vec()];
        for measure in &MEASURES {
            let median = |side: &Side| side.figures.0[measure.key].map_or("-".into(), |it| (measure.show)(it.median));
            let ratio = self.ratio.0[measure.key]
                .map_or("-".into(), |Spread { median, min, max }| format!("{median:.2} ({min:.2} to {max:.2})"));
            rows.push(vec![measure.label.into(), median(&self.own), median(&self.other), ratio]);
        }
        format!(
            "Step `{}` of the job `{}`, with its own module {:?} and with {:?}.\nMedians of {} each:\n{}\n",
            self.step,
            self.job,
            self.own.module.module,
            self.other.module.module,
            counted(self.turns as u64, "turn"),
            table(&rows, 1)
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn turn(rate: f64, rows_in: u64) -> Sample {
        let steps = json!([{ "name": "work", "rows_in": rows_in, "phase_seconds": { "guest": 1.0 } }]);
        serde_json::from_value(json!({ "rows_per_second": rate, "steps": steps })).unwrap()
    }

    #[test]
    fn a_ratio_is_taken_within_each_round_and_a_figure_without_rows_is_null() {
        let rounds = [(10.0, 20.0), (40.0, 40.0), (20.0, 80.0), (30.0, 90.0)];
        let rounds = rounds.map(|(own, other)| [turn(own, 0), turn(other, 4)]);
        let modules = ["a", "b"].map(|name| ComparedModule::new(Path::new(name), ""));
        let report = json!(Comparison::new("job".into(), "work".into(), modules, &rounds));
        assert_eq!(report["own"]["rows_per_second"], json!({ "median": 25.0, "min": 10.0, "max": 40.0 }));
        assert_eq!(report["ratio"]["rows_per_second"], json!({ "median": 2.5, "min": 1.0, "max": 4.0 }));
        let guest = ["own", "other", "ratio"].map(|side| &report[side]["guest_seconds_per_row"]["median"]);
        assert_eq!(json!(guest), json!([null, 0.25, null]));
    }
}
