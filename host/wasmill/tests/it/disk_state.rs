//! State that outgrows its budget: on the real disk through kills and changes of back end, and in memory.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{BINARY, Folder, Process, columns, sorted};

const USERS: i64 = 2_000;
/// Each user has a row this many hours into the day. The first two make one visit.
const HOURS: [i64; 3] = [0, 1, 5];
const ON_DISK: &str = "--set state.backend=disk --set state.memory=1MiB";
const WORKING_FOLDER: &str = ".wasmill/job/job.wasmill-work";

const JOB: &str = r#"
[source.events]
type = "file"
path = "in.csv"
columns = { user = "int64", at = { type = "timestamp", unit = "s" } }
event-time.column = "at"

[operator]
totals = { input = "events", key-by = "user", module = "${SAMPLES}/running-total.wasm", config.column = "user" }
quiet = { input = "events", key-by = "user", module = "${SAMPLES}/silence.wasm", config.gap = "2h" }

[window]
visits = { input = "events", key-by = "user", session = "2h", aggregate.rows = "count" }
hops = { input = "events", key-by = "user", hop = { size = "4h", slide = "2h" }, aggregate.rows = "count" }

[sink]
totals-out = { input = "totals", type = "file", path = "totals" }
quiet-out = { input = "quiet", type = "file", path = "quiet" }
visits-out = { input = "visits", type = "file", path = "visits" }
hops-out = { input = "hops", type = "file", path = "hops" }
"#;

fn job() -> Folder {
    let job = Folder::with_job(JOB);
    let rows = HOURS.iter().flat_map(|hour| (0..USERS).map(move |user| format!("{user},{}\n", hour * 3600)));
    job.write("in.csv", format!("user,at\n{}", rows.collect::<String>()));
    job
}

fn assert_exact(job: &Folder) {
    let time = |hour: i64| format!("1970-01-01T{hour:02}:00:00Z");
    let totals = (0..USERS).flat_map(|user| (1..=3).map(move |count| json!([user, count, user * count])));
    assert_eq!(columns(&job.committed("totals"), &["user", "count", "total"]), sorted(totals));
    let quiet = (0..USERS).flat_map(|user| [1, 5].map(|hour| json!([user, time(hour)])));
    assert_eq!(columns(&job.committed("quiet"), &["user", "last_seen"]), sorted(quiet));
    for (sink, windows) in [("visits", &[(3, 2), (7, 1)][..]), ("hops", &[(2, 2), (4, 2), (6, 1), (8, 1)])] {
        let rows = (0..USERS).flat_map(|user| windows.iter().map(move |&(end, rows)| json!([user, time(end), rows])));
        assert_eq!(columns(&job.committed(sink), &["user", "window_end", "rows"]), sorted(rows), "{sink}");
    }
}

/// Starts the job slowly enough to be caught, and waits until it has committed `rows` totals in all.
fn run_until(job: &Folder, arguments: &str, rows: usize) -> Process {
    let slowly = "--set source.events.rate=1000 --set checkpoints.interval=100ms";
    let mut run = job.start(&format!("run job.toml {slowly} {arguments}"));
    run.wait_until("a commit", |_| job.committed("totals").len() >= rows);
    run
}

fn files_in_use(job: &Folder) -> usize {
    fs::read_dir(job.path(WORKING_FOLDER)).unwrap().count()
}

#[test]
fn every_kind_of_state_is_exact_through_kills_and_changes_of_back_end_and_parallelism() {
    let job = job();
    for (arguments, parallelism, rows) in [(ON_DISK, 2, 1_200), ("", 3, 2_200), (ON_DISK, 1, 3_200)] {
        let run = run_until(&job, &format!("{arguments} --set parallelism={parallelism}"), rows);
        assert!(arguments.is_empty() || files_in_use(&job) > 0, "no state has gone to disk");
        run.signal(Signal::KILL);
    }
    let dumped = job.call("state dump job.toml --step totals", 0).rows();
    assert_eq!(dumped.len() as i64, USERS);
    job.call("savepoint job.toml saved", 0);
    job.call(&format!("run job.toml {ON_DISK} --set parallelism=2"), 0).says(&["resumed"]);
    assert_exact(&job);
    assert!(!job.path(WORKING_FOLDER).exists());
}

#[test]
fn the_memory_back_end_fails_at_its_budget_and_names_the_way_on() {
    let job = job();
    let said = job.call("run job.toml --set state.memory=1MiB", 1);
    said.says(&["step `", "memory budget of 1MiB", "backend = \"disk\""]);
    assert!(!said.stderr.contains("restart"), "{}", said.stderr);

    drop(run_until(&job, "", 2_000));
    job.call("run job.toml --set state.memory=1MiB", 1).says(&["backend = \"disk\""]);
    job.call(&format!("run job.toml {ON_DISK}"), 0).says(&["resumed"]);
    assert_exact(&job);
}

#[test]
fn a_working_folder_without_room_fails_the_job_with_the_cause() {
    let job = Folder::with_job(
        "parallelism = 1
         checkpoints.interval = 'off'
         source.bids = { type = 'bids', events = 100000 }
         window.each = { input = 'bids', key-by = 'bidder', session = '1000h', time = 'processing', aggregate.rows = 'count' }
         sink.out = { input = 'each', type = 'discard' }",
    );
    let script = format!("ulimit -f 8 && exec \"$0\" run job.toml {ON_DISK}");
    let said = Process::start(job.program("sh").args(["-c", &script, BINARY])).finish(1);
    said.says(&["step `each`", WORKING_FOLDER, "File too large"]);
}

#[test]
fn only_the_jobs_own_working_folder_is_emptied_and_only_one_job_has_it() {
    let job = job();
    job.write("scratch/mine.txt", "kept");
    job.write("scratch/job.wasmill-work/left-over", "");
    let arguments = format!("{ON_DISK} --set state.folder=scratch");
    let run = run_until(&job, &arguments, 1);
    assert!(!job.path("scratch/job.wasmill-work/left-over").exists());
    run.signal(Signal::STOP);
    job.call(&format!("run job.toml {arguments} --state-dir other"), 2).says(&["another job", "state.folder"]);
    job.call(&format!("run job.toml {ON_DISK} --set state.folder=in.csv --state-dir other"), 2).says(&["in.csv"]);
    assert_eq!(fs::read_to_string(job.path("scratch/mine.txt")).unwrap(), "kept");
}
