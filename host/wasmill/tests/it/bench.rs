//! `bench` reports on a job, and leaves the user's files alone.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::flights::{self, SOURCE, TOTALS};
use crate::support::{Folder, Process, samples};

const ENDLESS: &str = r#"
checkpoints = { interval = "50ms", store = "store" }
source.bids.type = "bids"
operator.sums = { input = "bids", key-by = ["auction"], module = "${SAMPLES}/running-total.wasm", config.column = "price" }
sink.out = { input = "sums", type = "stdout" }
"#;

const NO_MODULE: &str = "source.bids.type = 'bids'\nsink.out = { input = 'bids', type = 'discard' }";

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

/// Starts a command on [`ENDLESS`], and interrupts it once the job runs.
fn interrupted(job: &Folder, arguments: &str) -> Process {
    let mut bench = Process::start(job.command(arguments).env("TMPDIR", job.path("")));
    bench.wait_until("its first output", |_| {
        fs::read_dir(job.path("")).unwrap().any(|entry| entry.unwrap().path().join("sink-2").exists())
    });
    bench.signal(Signal::INT);
    bench
}

#[test]
fn an_interrupted_bench_reports_and_cleans_up() {
    let job = Folder::with_job(ENDLESS);
    let before = job.contents();
    let bench = interrupted(&job, "bench job.toml --duration 1h --json");
    assert_eq!(bench.finish(0).json()["job"], "job");
    assert_eq!(job.contents(), before);
}

/// Two flights hang `totals`. `late` only filters.
const HANGING: &str = r#"
parallelism = 2

[operator.late]
input = "flights"
module = "${SAMPLES}/threshold.wasm"
config = { column = "dep_delay", above = 300 }

[operator.totals]
input = "late"
key-by = ["dep_delay"]
parallelism = 3
module = "${SAMPLES}/misbehave.wasm"
config = { column = "dep_delay", on = 379, how = "spin" }
limits.call-time = "500ms"

[sink.out]
input = "totals"
type = "discard"

[sink.rejected]
input = "totals.errors"
type = "discard"
"#;

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn read_profile(job: &Folder) -> Value {
    serde_json::from_slice(&fs::read(job.path("profile.json")).unwrap()).unwrap()
}

/// The samples whose innermost function has this in its name: the time of each in milliseconds, and its library.
fn samples_in<'a>(profile: &'a Value, thread: &Value, name: &str) -> Vec<(f64, &'a Value)> {
    let at = |column: &Value, index: &Value| column[index.as_u64().unwrap() as usize].clone();
    let (mut time, mut found) = (0.0, Vec::new());
    for (stack, delta) in list(&thread["samples"]["stack"]).iter().zip(list(&thread["samples"]["timeDeltas"])) {
        time += number(delta);
        // Instantiating runs code that is no function of the module.
        if stack.is_null() {
            continue;
        }
        let function = at(&thread["frameTable"]["func"], &at(&thread["stackTable"]["frame"], stack));
        if at(&thread["stringArray"], &at(&thread["funcTable"]["name"], &function)).as_str().unwrap().contains(name) {
            let library = at(&thread["resourceTable"]["lib"], &at(&thread["funcTable"]["resource"], &function));
            found.push((time, &profile["libs"][library.as_u64().unwrap() as usize]["name"]));
        }
    }
    found
}

#[test]
fn a_profile_shows_the_hot_function_under_its_step_across_instances_that_time_out() {
    let job = Folder::with_job(&[HANGING, SOURCE].concat());
    let report = job.call("bench job.toml --profile profile.json --warm-up 1h --json", 0).json();
    let rejected = list(&report["steps"]).iter().find(|step| step["name"] == "rejected").unwrap();
    assert_eq!(rejected["rows_in"], 2);

    let profile = read_profile(&job);
    // The threads are merged by this version's layout.
    assert_eq!(profile["meta"]["preprocessedProfileVersion"], 55);
    let threads = list(&profile["threads"]);
    let names: Vec<_> = threads.iter().map(|thread| &thread["name"]).collect();
    assert_eq!(names, ["late #0", "late #1", "totals #0", "totals #1", "totals #2"]);
    assert_eq!(threads.iter().map(|thread| thread["tid"].to_string()).collect::<BTreeSet<_>>().len(), 5);
    for thread in threads {
        assert_eq!(thread["samples"]["length"], list(&thread["samples"]["weight"]).len());
        assert!(list(&thread["samples"]["weight"]).iter().all(|weight| number(weight) >= 1.0));
    }

    let hot: Vec<_> = threads.iter().map(|thread| samples_in(&profile, thread, "Misbehave::misbehave")).collect();
    assert!(hot[0].is_empty() && hot[1].is_empty());
    assert!(hot.iter().flatten().all(|(_, library)| *library == "misbehave.wasm"), "{hot:?}");
    // Both rows have one key. An instance is stopped after 500 ms, so a longer stretch is that of several.
    assert!(hot.iter().any(|samples| samples.last().is_some_and(|last| last.0 - samples[0].0 > 750.0)), "{hot:?}");
}

#[test]
fn a_job_that_fails_still_leaves_its_profile() {
    let job = Folder::with_job(&["max-errors = { share = 0.0 }", HANGING, SOURCE].concat());
    job.call("bench job.toml --profile profile.json", 1).says(&["time limit"]);
    let profile = read_profile(&job);
    assert!(list(&profile["threads"]).iter().any(|thread| !samples_in(&profile, thread, "::misbehave").is_empty()));
}

#[test]
fn a_profile_that_cannot_be_taken_is_refused_with_nothing_changed() {
    let job = Folder::with_job(ENDLESS);
    job.write("plain.toml", NO_MODULE);
    job.write("old.json", "an earlier profile");
    let before = job.contents();
    for (arguments, reason) in [
        ("job.toml --profile absent/profile.json", "cannot write the profile \"absent/profile.json\""),
        ("job.toml --profile .", "cannot write the profile"),
        ("plain.toml --profile old.json", "the job `plain` has none"),
        ("job.toml --profile old.json --compare other.wasm", "cannot be used with"),
    ] {
        job.call(&format!("bench --duration 1h {arguments}"), 2).says(&[reason]);
    }
    assert_eq!(job.contents(), before);
}

fn sample(name: &str) -> Vec<u8> {
    fs::read(samples().join(name)).unwrap()
}

#[test]
fn each_module_of_a_comparison_has_a_peak_of_its_own() {
    const PADDING_BYTES: usize = 1 << 25;
    let job = Folder::with_job(&[SOURCE, TOTALS].concat());
    // A custom section, which the process holds in memory. Its size is in LEB128, and its name is empty.
    let padded = [sample("running-total.wasm"), vec![0, 0x80, 0x80, 0x80, 0x10], vec![0; PADDING_BYTES]].concat();
    job.write("${padded}.wasm", padded);
    let before = job.contents();
    let mut bench = job.command("bench job.toml --compare ${padded}.wasm --warm-up 1h --json");
    let report = Process::start(bench.env("TMPDIR", job.path(""))).finish(0).json();
    assert!(job.contents() == before);

    assert_eq!((&report["step"], &report["turns"]), (&"totals".into(), &4.into()));
    assert_eq!(report["other"]["module"], "${padded}.wasm");
    assert_ne!(report["own"]["sha256"], report["other"]["sha256"]);
    let peak = |side: &str, which: &str| number(&report[side]["peak_memory_bytes"][which]);
    assert!(peak("own", "max") + PADDING_BYTES as f64 / 2.0 < peak("other", "min"), "{report}");
    assert!(peak("ratio", "min") > 1.0, "{report}");
    for figure in ["rows_per_second", "rows_per_cpu_second", "guest_seconds_per_row"] {
        assert!(["own", "other", "ratio"].iter().all(|side| number(&report[side][figure]["min"]) > 0.0), "{report}");
    }
}

/// With [`SOURCE`] and [`TOTALS`], a second step that has a module.
const REACH: &str = r#"
[source.departures]
type = "file"
path = "${DATA}/flights.csv"
columns = { dest = "string", time_hour = "timestamp" }
event-time = { column = "time_hour", max-out-of-order = "24h" }

[window.reach]
input = "departures"
tumble = "1d"
module = "${SAMPLES}/distinct-count.wasm"
config.column = "dest"

[sink.counts]
input = "reach"
type = "discard"
"#;

#[test]
fn a_comparison_takes_the_named_step_and_the_overrides() {
    // Without the override no turn could start.
    let job = Folder::with_job(&["workers = 0", SOURCE, TOTALS, REACH].concat());
    job.write("other.wasm", sample("distinct-count.wasm"));
    let text = job.call("bench job.toml --compare other.wasm --step reach --set workers=1", 0).stdout;
    for part in ["Step `reach`", "\"other.wasm\"", "4 turns", "other / own", "guest time a row", " ns", " to "] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn a_comparison_that_cannot_be_made_is_refused_before_any_turn() {
    let job = Folder::with_job(ENDLESS);
    job.write("two.toml", [SOURCE, TOTALS, REACH].concat());
    job.write("plain.toml", NO_MODULE);
    let stdin = " = { type = 'stdin', format = 'csv', columns = { auction = 'int64', price = 'int64' } }";
    job.write("stdin.toml", ENDLESS.replace(r#".type = "bids""#, stdin));
    job.write("fits.wasm", sample("running-total-v2.wasm"));
    job.write("aggregate.wasm", sample("distinct-count.wasm"));
    for (arguments, reason) in [
        ("two.toml --compare fits.wasm", "name one with --step"),
        ("two.toml --compare fits.wasm --step out", "no step \"out\" with a module"),
        ("plain.toml --compare fits.wasm", "the job `plain` has none"),
        ("stdin.toml --compare fits.wasm", "source `bids` is stdin"),
        ("job.toml --compare absent.wasm", "does not exist"),
        ("job.toml --compare job.toml", "is not a WebAssembly component"),
        ("job.toml --compare aggregate.wasm", "\"aggregate.wasm\" does not fit step `sums`"),
        ("job.toml --step sums", "--compare"),
    ] {
        let printed = job.call(&format!("bench --duration 1h {arguments}"), 2);
        assert!(!printed.says(&[reason]).stderr.contains("--set operator"), "{printed:?}");
    }
}

#[test]
fn an_interrupted_comparison_stops_its_turn_and_cleans_up() {
    let job = Folder::with_job(ENDLESS);
    job.write("other.wasm", sample("running-total-v2.wasm"));
    let before = job.contents();
    interrupted(&job, "bench job.toml --compare other.wasm --duration 1h").finish(1).says(&["interrupted before"]);
    assert!(job.contents() == before);
}
