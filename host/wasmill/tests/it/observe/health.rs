//! For each cause of ill health, a job that is built to have it. The status, the log and the metrics must agree.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::Watched;
use super::metrics::scrape;
use crate::s3::Rig;
use crate::s3::proxy::Fate;
use crate::support::{Folder, samples};

/// Hourly counts of the watched folder `a`.
const HOURS: &str = "
    checkpoints.interval = '100ms'
    source.a = { type = 'file', path = 'a', format = 'csv', watch = true, columns.at = 'timestamp', event-time.column = 'at' }
    window.hours = { input = 'a', tumble = '1h', aggregate.n = 'count' }
    sink.out = { input = 'hours', type = 'discard' }
";

/// No barrier gets past its sink.
const BLOCKED: &str = "
    parallelism = 1
    checkpoints.interval = '100ms'
    source.bids.type = 'bids'
    sink.out = { input = 'bids', type = 'discard', rate = 0.001 }
";

/// Puts a file with a row at each of these hours into a watched folder.
fn deliver(job: &Folder, path: &str, hours: &[u8]) {
    let rows: String = hours.iter().map(|hour| format!("2024-01-01T{hour:02}:00:00Z\n")).collect();
    job.write("draft", format!("at\n{rows}"));
    fs::rename(job.path("draft"), job.path(path)).unwrap();
}

fn hours(more: &str) -> Watched {
    let job = Folder::with_job(&[HOURS, more].concat());
    fs::create_dir(job.path("a")).unwrap();
    Watched::start(job, "--quiet")
}

/// With a second source subtask, rows would be late only once that had said that it is idle.
fn with_late_rows(more: &str) -> Watched {
    let watched = hours(&format!("parallelism = 1\n{more}"));
    deliver(&watched.job, "a/1.csv", &[9, 1, 2, 3, 4]);
    watched
}

/// As [`hours`], but of the watched folder `b` too.
fn two_folders(more: &str) -> Watched {
    let second = HOURS.lines().find(|line| line.contains("source.a")).unwrap();
    let second = second.replace("source.a", "source.b").replace("'a'", "'b'");
    let job = Folder::with_job(&(HOURS.replace("input = 'a'", "input = ['a', 'b']") + &second));
    ["a", "b"].into_iter().for_each(|folder| fs::create_dir(job.path(folder)).unwrap());
    Watched::start(job, more)
}

fn warnings(watched: &Watched) -> Vec<String> {
    let printed = watched.run.printed().stderr;
    printed.lines().filter(|line| line.starts_with("warning: the job is ")).map(Into::into).collect()
}

/// Waits for the log first, so that nobody has asked by then.
#[track_caller]
fn is_unwell(watched: &mut Watched, state: &str, (cause, step): (&str, Option<&str>), parts: &[&str]) -> Value {
    let line = format!("warning: the job is {state} ({cause}): ");
    watched.run.wait_until(&line, |run| run.printed().stderr.contains(&line));
    let status = watched.status_when(state, |status| status["health"]["state"] == state);
    let reasons = status["health"]["reasons"].as_array().unwrap();
    let reason = reasons.iter().find(|reason| reason["cause"] == cause).unwrap_or_else(|| panic!("{reasons:?}"));
    assert_eq!(reason["step"], json!(step));
    assert!(parts.iter().all(|part| reason["text"].as_str().unwrap().contains(part)), "{reason}");

    let shown = watched.job.call("status job.toml", 0).stdout;
    assert!(shown.starts_with(&format!("The job `job` is {state}.\n  ")), "{shown}");
    assert!(shown.contains(&format!("\n  {cause}: ")) && !shown.contains("keeps up"), "{shown}");
    let series = scrape(&watched.job);
    let names = [format!("health{{state=\"{state}\"}}"), format!("health_reasons{{cause=\"{cause}\"}}")];
    assert_eq!((names.map(|name| series[&name]), series[r#"health{state="healthy"}"#]), ([1.0; 2], 0.0));
    status
}

#[track_caller]
fn recovers(watched: &mut Watched) {
    watched.run.wait_until("its recovery", |run| run.printed().stderr.contains("the job is healthy again"));
    watched.status_when("health", |status| status["health"] == json!({ "state": "healthy", "reasons": [] }));
    assert_eq!(scrape(&watched.job)[r#"health{state="healthy"}"#], 1.0);
}

/// Waits until a job has had time to stall, going by its checkpoints, and checks that it has never said so.
#[track_caller]
fn stays_healthy(watched: &mut Watched) {
    let first = watched.status_when("a checkpoint", |status| status["checkpoint"].is_u64())["checkpoint"].as_u64();
    watched.status_when("80 more", |status| {
        assert_eq!(status["health"]["state"], "healthy", "{status}");
        status["checkpoint"].as_u64() > first.map(|number| number + 80)
    });
    assert_eq!(warnings(watched), [""; 0]);
}

#[test]
fn dropped_rows_degrade_a_job_and_are_counted_across_restarts() {
    let mut watched = with_late_rows("late = 'drop'");
    let status =
        is_unwell(&mut watched, "degraded", ("late", Some("hours")), &["4 of its last 5 rows", "`hours.late`"]);
    assert_eq!([&status["steps"][0]["late"], &status["steps"][1]["late"]], [0, 4]);
    let shown = watched.job.call("status job.toml", 0).stdout;
    assert!(
        shown.contains("  late\n") && shown.lines().any(|line| line.contains("window") && line.ends_with(" 4")),
        "{shown}"
    );
    watched.status_when("checkpoints", |it| it["checkpoint"].as_u64() > status["checkpoint"].as_u64().map(|n| n + 20));
    assert_eq!(warnings(&watched).len(), 1);
    watched.run.signal(Signal::KILL);
    watched.run.child.wait().unwrap();

    let mut watched = Watched::start(watched.job, "");
    assert_eq!(watched.status_when("a restore", |status| status["state"] == "running")["steps"][1]["late"], 4);
    assert_eq!(scrape(&watched.job)[r#"late_rows_dropped{step="hours"}"#], 4.0);
    deliver(&watched.job, "a/2.csv", &[5]);
    is_unwell(&mut watched, "degraded", ("late", Some("hours")), &["5 in all"]);
}

#[test]
fn late_rows_that_are_read_and_a_folder_that_is_quiet_on_its_own_are_healthy() {
    let mut watched = with_late_rows("sink.kept = { input = 'hours.late', type = 'discard' }");
    watched.status_when("late rows", |status| status["steps"][1]["late"] == 4);
    stays_healthy(&mut watched);
    let shown = watched.job.call("status job.toml", 0).stdout;
    assert!(shown.starts_with("The job `job` is running. It is healthy.") && shown.contains("keeps up"), "{shown}");
}

#[test]
fn a_job_without_input_is_healthy_and_so_is_one_that_waits_out_its_idle_after() {
    let mut watched = two_folders("--set source.b.event-time.idle-after=1h");
    stays_healthy(&mut watched);
    deliver(&watched.job, "a/1.csv", &[1, 2, 3]);
    stays_healthy(&mut watched);
    watched.status_when("the verdict", |status| status["verdict"]["text"].as_str().unwrap().contains("after` of 1h"));
}

#[test]
fn no_checkpoint_is_overdue_in_a_backlog_without_them_or_on_probation() {
    let job = || {
        let job = Folder::with_job(
            "parallelism = 1
             checkpoints.interval = '100ms'
             source.rows = { type = 'file', path = 'rows.csv', rate = 100, columns.n = 'int64' }
             operator.totals = { input = 'rows', key-by = 'n', module = '${SAMPLES}/running-total.wasm', config.column = 'n' }
             sink.out = { input = 'totals', type = 'discard' }",
        );
        job.write("rows.csv", "n\n".to_owned() + &"1\n".repeat(100_000));
        job
    };
    let mut jobs = ["", "--set checkpoints.interval-during-backlog=off"].map(|more| Watched::start(job(), more));
    jobs[0].status_when("a start", |status| status["state"] == "running");
    let candidate = samples().join("running-total-v2.wasm");
    jobs[0].job.call(&format!("swap job.toml totals {} --probation 1h", candidate.display()), 0);
    let firsts = jobs.each_mut().map(|watched| watched.status_when("a status", |_| true));
    for (watched, first) in jobs.iter_mut().zip(firsts) {
        let rows = |status: &Value| status["steps"][0]["rows_in"].as_u64().unwrap();
        let last = watched.status_when("13 s of rows", |status| rows(status) > rows(&first) + 1300);
        assert_eq!([&last["checkpoint"], &last["health"]["state"]], [&first["checkpoint"], &json!("healthy")]);
        assert_eq!(warnings(watched), [""; 0]);
    }
}

#[test]
fn a_job_whose_every_row_fails_is_degraded() {
    let mut watched = hours("sink.failed = { input = 'a.errors', type = 'discard' }");
    deliver(&watched.job, "a/1.csv", &[77; 10]);
    is_unwell(&mut watched, "degraded", ("errors", Some("a")), &["10 of its last 10 rows", "`a.errors`"]);
}

#[test]
fn an_empty_folder_stalls_a_job_and_so_does_a_quiet_one_until_it_catches_up() {
    let mut watched = two_folders("");
    deliver(&watched.job, "a/1.csv", &[1, 2, 3]);
    let stalls = |watched: &mut Watched, standing: &str| {
        let parts = ["`hours` waits", "The source `b`", standing, "`event-time.idle-after` on `b`"];
        watched.status_when(standing, |status| status["health"].to_string().contains(standing));
        is_unwell(watched, "stalled", ("watermark", Some("b")), &parts);
        watched.status_when("the verdict", |it| it["verdict"]["cause"] == "watermark" && it["verdict"]["step"] == "b");
    };
    stalls(&mut watched, "has never had one");
    deliver(&watched.job, "b/1.csv", &[3]);
    recovers(&mut watched);
    watched.status_when("two windows", |status| status["steps"][2]["rows_out"] == 2);
    deliver(&watched.job, "a/2.csv", &[5]);
    stalls(&mut watched, "stands at 2024-01-01T03:00:00Z");
}

#[test]
fn failing_checkpoints_stall_a_job_until_one_completes() {
    let Rig { job, proxy, prefix: _prefix } = Rig::new(
        "checkpoints = { store = 'S3/state', interval = '100ms', tolerable-failures = 1000000 }
         source.bids = { type = 'bids', rate = 10 }
         sink.out = { input = 'bids', type = 'discard' }",
    );
    let mut watched = Watched::start(job, "");
    watched.status_when("a checkpoint", |status| status["checkpoint"].is_u64());
    proxy.rule(|_| Fate::Answer(403));
    is_unwell(&mut watched, "stalled", ("checkpoints", None), &["Nothing is committed", "s3://"]);
    proxy.mend();
    recovers(&mut watched);
    assert_eq!(warnings(&watched).len(), 1);
}

#[test]
fn a_checkpoint_that_is_overdue_stalls_a_job() {
    is_unwell(&mut Watched::of(BLOCKED), "stalled", ("checkpoints", None), &["under way for", "slow step"]);
}

#[test]
fn restarts_stall_a_job_with_their_fault() {
    let more = "--quiet --set checkpoints.timeout=200ms --set restart.delay=1h";
    let mut watched = Watched::start(Folder::with_job(BLOCKED), more);
    is_unwell(&mut watched, "stalled", ("restarts", None), &["are restarting", "its barrier did not pass"]);
}
