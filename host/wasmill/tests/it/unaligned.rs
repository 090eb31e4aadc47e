//! Unaligned checkpoints with the real binary, behind a slow sink.

use serde_json::{Value, json};

use crate::support::{Folder, Process, columns, sorted};

const ROWS: i64 = 20_000;
const KEYS: i64 = 50;

fn job() -> Folder {
    let job = Folder::with_job(
        "checkpoints = { interval = '30ms', mode = 'unaligned', during-recovery = true }
         source.rows = { type = 'file', path = 'in.csv', columns = { key = 'int64', n = 'int64' } }
         sink.out = { input = 'rows', key-by = 'key', type = 'file', path = 'out', rate = 500 }",
    );
    job.write("in.csv", (0..ROWS).fold("key,n\n".to_owned(), |text, n| text + &format!("{},{n}\n", n % KEYS)));
    job
}

/// Zero before the first checkpoint.
fn in_flight_bytes(job: &Folder) -> u64 {
    let listed = job.command("state ls job.toml --json").output().unwrap();
    serde_json::from_slice::<Value>(&listed.stdout).map_or(0, |summary| summary["in_flight_bytes"].as_u64().unwrap())
}

/// Runs until more is committed, and rows are in flight.
fn advance(job: &Folder, parallelism: usize) -> Process {
    let goal = job.committed("out").len() + 100;
    let mut run = job.start(&format!("run job.toml --set parallelism={parallelism}"));
    run.wait_until("rows are in flight", |_| job.committed("out").len() > goal && in_flight_bytes(job) > 0);
    run
}

fn finish_exactly(job: &Folder) {
    job.call("run job.toml --set sink.out.rate=10000000", 0);
    let committed = job.committed("out");
    assert_eq!(columns(&committed, &["key", "n"]), sorted((0..ROWS).map(|n| json!([n % KEYS, n]))));
}

#[test]
fn rows_in_flight_survive_kills_and_rescales_and_refuse_another_key() {
    let job = job();
    for parallelism in [3, 1, 4, 2] {
        drop(advance(&job, parallelism));
    }
    // The last checkpoint before a kill need not be the one that was looked at.
    while in_flight_bytes(&job) == 0 {
        drop(advance(&job, 2));
    }
    assert!(job.call("state ls job.toml", 0).stdout.contains("in flight"));
    let refused = job.call("run job.toml --set sink.out.key-by=n", 2);
    refused.says(&["step `out` has rows in flight from `rows`", "from (key) to (n)"]);
    finish_exactly(&job);
}

#[test]
fn a_savepoint_and_a_stop_have_no_rows_in_flight_and_a_live_rescale_loses_none() {
    let job = job();
    let run = advance(&job, 2);
    job.call("savepoint job.toml saved", 0);
    assert_eq!(job.call("state ls saved --json", 0).json()["in_flight_bytes"], 0);
    assert!(job.call("status job.toml --json", 0).json()["checkpoint_seconds"].as_f64() > Some(0.0));
    job.call("rescale job.toml out 3", 0);
    job.call("stop job.toml", 0);
    run.finish(0);
    assert_eq!(job.call("state ls job.toml --json", 0).json()["in_flight_bytes"], 0);
    finish_exactly(&job);
}
