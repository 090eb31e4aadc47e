//! State that outgrows its budget: on the real disk through kills and changes of back end, and in memory.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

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

/// They have no names, so that they go with the process.
fn files_in_use(run: &Process) -> usize {
    let links = fs::read_dir(format!("/proc/{}/fd", run.child.id())).unwrap().flatten();
    links
        .filter_map(|link| fs::read_link(link.path()).ok())
        .filter(|to| to.parent().is_some_and(|it| it.ends_with(WORKING_FOLDER)))
        .count()
}

#[test]
fn every_kind_of_state_is_exact_through_kills_and_changes_of_back_end_and_parallelism() {
    let job = job();
    for (arguments, parallelism, rows) in [(ON_DISK, 2, 1_200), ("", 3, 2_200), (ON_DISK, 1, 3_200)] {
        let run = run_until(&job, &format!("{arguments} --set parallelism={parallelism}"), rows);
        assert!(arguments.is_empty() || files_in_use(&run) > 0, "no state has gone to disk");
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

/// The step, the kind and the length of the key of each row in a sink of errors.
fn rejected_keys(job: &Folder, sink: &str) -> Vec<Value> {
    sorted(job.committed(sink).iter().map(|row| {
        let record: Value = serde_json::from_str(row["record"].as_str().unwrap()).unwrap();
        json!([row["step"], row["kind"], record["user"].as_str().unwrap().len()])
    }))
}

#[test]
fn a_key_too_long_for_the_disk_costs_only_its_row() {
    let job = Folder::with_job(&format!(
        "{}rejected = {{ input = ['totals.errors', 'quiet.errors', 'visits.errors', 'hops.errors'], type = 'file', path = 'rejected' }}",
        JOB.replace("user = \"int64\"", "user = \"string\", n = \"int64\"")
            .replace("column = \"user\"", "column = \"n\"")
    ));
    // A text takes 5 bytes more as a key, and `quiet` has map keys of 8.
    let lengths = [1, 70_000, 64_995, 64_996, 64_987, 1];
    job.write(
        "in.csv",
        format!("user,n,at\n{}", lengths.map(|length| format!("{},1,0\n", "x".repeat(length))).concat()),
    );
    job.call("run job.toml --set state.backend=disk --set state.memory=1MiB --set parallelism=2", 0);
    let of_all = ["totals", "quiet", "visits", "hops"].into_iter().flat_map(|step| [(step, 70_000), (step, 64_996)]);
    let expected = of_all.chain([("quiet", 64_995)]).map(|(step, length)| json!([step, "key", length]));
    assert_eq!(rejected_keys(&job, "rejected"), sorted(expected));
    assert_eq!(columns(&job.committed("totals"), &["count"]), sorted([1, 1, 1, 2].map(|count| json!([count]))));
    assert_eq!(columns(&job.committed("visits"), &["rows"]), sorted([1, 1, 2].map(|rows| json!([rows]))));
    assert_eq!(job.committed("quiet").len(), 2);
}

#[test]
fn an_upsert_whose_key_is_too_long_for_the_disk_goes_to_its_sources_errors() {
    let text = "
        state.backend = 'disk'
        operator.all = { input = 'users', module = '${SAMPLES}/threshold.wasm', config = { column = 'n', above = 0 } }
        sink.out = { input = 'all', type = 'file', path = 'out', change-column = 'change' }
        [source.users]
        type = 'file'
        path = 'in.jsonl'
        format = 'debezium-json'
        upsert = true
        primary-key = ['user']
        errors-on-changelog = true
        columns = { user = 'string', n = 'int64' }
        ";
    let job = Folder::with_job(text);
    let change = |(length, n): (usize, i64)| {
        format!("{}\n", json!({ "op": "c", "after": { "user": "x".repeat(length), "n": n } }))
    };
    job.write("in.jsonl", [(1, 1), (70_000, 2), (1, 3)].map(change).concat());
    job.call("run job.toml", 1).says(&["the key takes 70005 bytes", "allows 65000", "\"users.errors\""]);
    job.write(
        "job.toml",
        format!("sink.rejected = {{ input = 'users.errors', type = 'file', path = 'rejected' }}{text}"),
    );
    job.call("run job.toml --fresh", 0);
    assert_eq!(rejected_keys(&job, "rejected"), [json!(["users", "key", 70_000])]);
    let changes = [json!(["insert", 1]), json!(["update-before", 1]), json!(["update-after", 3])];
    assert_eq!(columns(&job.committed("out"), &["change", "n"]), sorted(changes));
}
