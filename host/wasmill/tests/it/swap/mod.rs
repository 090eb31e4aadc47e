//! Changes to a running job, through the commands that a user types.

mod columns;
mod operations;
mod probation;
mod refusals;
mod restarts;
mod shadow;
mod swaps;
mod watch;

use std::collections::HashMap;
use std::fs;
use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::flights::{self, expected_totals, totals_in};
use crate::support::{Folder, Printed, Process, samples, sorted};

/// Slow enough that the input outlasts any test.
const CRAWL: &str = "--set source.flights.rate=15 --set checkpoints.interval=100ms";

const SOURCE: &str = r#"
parallelism = 2

[source.flights]
type = "file"
path = "${DATA}/flights.csv"
columns = { flight = "int64", dest = "string", dep_delay = "int64", minute = "int64", day = "int64" }
"#;

/// Its module is a copy, which a test may overwrite.
const TOTALS: &str = r#"
[sink.out]
input = "totals"
type = "file"
path = "out"

[operator.totals]
input = "flights"
key-by = ["dest"]
module = "own.wasm"
config = { column = "dep_delay" }
"#;

/// A folder with a job and copies of the samples, each as `NAME.wasm`.
struct Job(Folder);

impl Deref for Job {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.0
    }
}

impl Job {
    fn new(text: &str) -> Self {
        let job = Self(Folder::with_job(text));
        for entry in fs::read_dir(samples()).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), job.path(entry.file_name().to_str().unwrap())).unwrap();
        }
        job.install("running-total");
        job
    }

    /// `more` goes on in the table of the step `totals`.
    fn totals(more: &str) -> Self {
        Self::new(&[SOURCE, TOTALS, more].concat())
    }

    /// Overwrites the job file's own module.
    fn install(&self, sample: &str) {
        self.write("own.wasm", fs::read(self.path(&format!("{sample}.wasm"))).unwrap());
    }

    fn edit(&self, old: &str, new: &str) {
        let text = fs::read_to_string(self.path("job.toml")).unwrap();
        assert!(text.contains(old), "{old:?} is not in:\n{text}");
        self.write("job.toml", text.replace(old, new));
    }

    /// Starts the job slowly, and waits until it answers.
    fn launch(&self, more: &str) -> Process {
        let mut run = self.start(&format!("run job.toml {CRAWL} {more}"));
        self.wait_for_status(&mut run);
        run
    }

    fn wait_for_status(&self, run: &mut Process) {
        run.wait_until("a status", |_| self.command("status job.toml").output().unwrap().status.success());
    }

    /// Starts the job slowly, and waits until it has committed more.
    fn crawl(&self, more: &str) -> Process {
        let mut run = self.launch(more);
        self.progress(&mut run);
        run
    }

    /// Waits until more rows are committed than could have been on their way.
    fn progress(&self, run: &mut Process) {
        let before = self.committed("out").len();
        run.wait_until("more commits", |_| self.committed("out").len() > before + 5);
    }

    /// Puts a module that will fail on probation, and gives the reason for the rewind.
    fn fail_probation(&self, candidate: &str) -> String {
        // A failure before the swap's checkpoint is complete leaves no swap at all.
        while self.swaps().is_empty() {
            self.call(&format!("swap job.toml totals {candidate} --probation 1h --wait"), 1);
        }
        self.status()["swaps"][0]["reason"].as_str().unwrap().into()
    }

    fn stop(&self, run: Process) -> Printed {
        self.call("stop job.toml", 0);
        run.finish(0)
    }

    /// Runs the rest of the input at full speed.
    fn complete(&self) -> Printed {
        self.call("run job.toml", 0)
    }

    fn status(&self) -> Value {
        self.call("status job.toml --json", 0).json()
    }

    /// Each swap's module and outcome.
    fn swaps(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let swaps = self.status()["swaps"].as_array().unwrap().clone();
        swaps.iter().map(|swap| format!("{} {}", text(&swap["module"]), text(&swap["outcome"]))).collect()
    }

    fn sha256(&self, file: &str) -> String {
        wasmill_sandbox::ModuleFile::read(&self.path(file)).unwrap().sha256
    }

    /// Asserts that the totals are exact, and gives each row's `version` in the order of the input.
    #[track_caller]
    fn exact_versions(&self) -> Vec<i64> {
        let rows = self.committed("out");
        assert_eq!(totals_in(&rows), expected_totals(|_| true));
        in_input_order(&rows).iter().map(|row| row["version"].as_i64().unwrap()).collect()
    }

    /// Asserts that the totals are exact, and that these versions followed each other at clean cuts.
    #[track_caller]
    fn assert_ran(&self, versions: &[i64]) {
        let mut seen = self.exact_versions();
        seen.dedup();
        assert_eq!(seen, versions);
    }

    /// Asserts that the totals added each flight's delay up to one cut in the input, and its day from there.
    #[track_caller]
    fn assert_added_delays_then_days(&self) {
        let rows = self.committed("out");
        let with_cut = |cut: usize| {
            let mut totals: HashMap<String, (i64, i64)> = HashMap::new();
            let row = move |(index, flight): (usize, flights::Flight)| {
                let (count, total) = totals.entry(flight.dest.clone()).or_default();
                *count += 1;
                *total += if index < cut { flight.dep_delay.unwrap_or(0) } else { flight.day };
                json!([flight.dest, flight.flight, count, total])
            };
            flights::all().into_iter().enumerate().map(row).collect::<Vec<_>>()
        };
        let uncut = with_cut(usize::MAX);
        let cut = in_input_order(&rows).iter().zip(&uncut).position(|(row, uncut)| row["total"] != uncut[3]);
        let cut = cut.expect("the config changed");
        assert!(cut > 0);
        assert_eq!(totals_in(&rows), sorted(with_cut(cut)));
    }
}

/// A row's `dest` and `count` tell which flight it is.
fn in_input_order(rows: &[Value]) -> Vec<&Value> {
    let by_count: HashMap<_, _> = rows
        .iter()
        .map(|row| ((row["dest"].as_str().unwrap().to_owned(), row["count"].as_i64().unwrap()), row))
        .collect();
    let mut counts: HashMap<String, i64> = HashMap::new();
    let find = |flight: flights::Flight| {
        let count = counts.entry(flight.dest.clone()).or_default();
        *count += 1;
        by_count[&(flight.dest, *count)]
    };
    flights::all().into_iter().map(find).collect()
}
