//! `bench` reports on a job, and leaves the user's files alone.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::flights::{self, SOURCE, TOTALS};
use crate::support::{Folder, Process};

const ENDLESS: &str = r#"
checkpoints = { interval = "50ms", store = "store" }
source.bids.type = "bids"
operator.sums = { input = "bids", key-by = ["auction"], module = "${SAMPLES}/running-total.wasm", config.column = "price" }
sink.out = { input = "sums", type = "stdout" }
"#;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_short_job_is_measured_whole_and_its_state_and_output_stay_as_they_were() {
    let job = Folder::with_job(&[SOURCE, TOTALS].concat());
    job.call("run job.toml", 0);
    let before = job.contents();
    let report = job.call("bench job.toml --warm-up 1h --json", 0).json();
    assert_eq!(job.contents(), before);

    assert_eq!((&report["whole_run"], &report["rows"]), (&true.into(), &flights::all().len().into()));
    assert_eq!(number(&report["rows_per_cpu_second"]), number(&report["rows"]) / number(&report["cpu_seconds"]));
    for phase in ["source", "exchange", "boundary", "guest", "state", "sink"] {
        assert!(number(&report["phase_seconds"][phase]) > 0.0, "no time in {phase}: {report}");
    }
    let [source, totals, sink] = [0, 1, 2].map(|step| &report["steps"][step]);
    assert_eq!(source["phase_seconds"]["guest"], 0.0);
    assert_eq!(totals["phase_seconds"]["guest"], report["phase_seconds"]["guest"]);
    assert!(number(&sink["latency_seconds"]["p50"]) <= number(&sink["latency_seconds"]["max"]));
    for figure in ["checkpoints", "checkpoint_bytes", "longest_barrier_pause_seconds", "peak_memory_bytes"] {
        assert!(number(&report[figure]) > 0.0, "{figure}: {report}");
    }

    let text = job.call("bench job.toml --warm-up 1h", 0).stdout;
    for part in ["read 2,699 rows", "rows a CPU-second", "latency to `out`", "boundary", "other"] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn an_endless_job_is_stopped_after_the_duration_and_prints_no_rows() {
    let job = Folder::with_job(ENDLESS);
    let before = job.contents();
    let mut bench = job.command("bench job.toml --warm-up 100ms --duration 300ms --json");
    let report = Process::start(bench.env("TMPDIR", job.path(""))).finish(0).json();
    assert_eq!(report["whole_run"], false);
    assert!(number(&report["seconds"]) >= 0.3);
    assert_eq!(job.contents(), before);
}

#[test]
fn an_interrupted_bench_reports_and_cleans_up() {
    let job = Folder::with_job(ENDLESS);
    let before = job.contents();
    let mut bench = Process::start(job.command("bench job.toml --duration 1h --json").env("TMPDIR", job.path("")));
    bench.wait_until("its first output", |_| {
        std::fs::read_dir(job.path("")).unwrap().any(|entry| entry.unwrap().path().join("sink-2").exists())
    });
    bench.signal(Signal::INT);
    assert_eq!(bench.finish(0).json()["job"], "job");
    assert_eq!(job.contents(), before);
}
