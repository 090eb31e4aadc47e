//! Seeded events in the folder `in`, a job with each kind of state over them, and its results from plain loops.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Folder, Process, columns, sorted};

const EVENTS: u32 = 6000;
const FILES: u32 = 3;
const GAP_SECONDS: u32 = 60;

pub const JOB: &str = r#"
[source.events]
type = "file"
path = "in"
columns = { user = "int64", amount = "int64", at = "timestamp" }
event-time.column = "at"

[operator.totals]
input = "events"
key-by = ["user"]
module = "${SAMPLES}/running-total.wasm"
config.column = "amount"

[operator.quiet]
input = "events"
key-by = ["user"]
module = "${SAMPLES}/silence.wasm"
config.gap = "60s"

[window.visits]
input = "events"
key-by = ["user"]
session = "60s"
aggregate = { events = "count", spent = "sum(amount)" }

[sink]
totals-out = { input = "totals", type = "file", path = "totals" }
quiet-out = { input = "quiet", type = "file", path = "quiet" }
visits-out = { input = "visits", type = "file", path = "visits" }
"#;

#[derive(Clone, Copy)]
struct Event {
    user: u32,
    amount: u32,
    second: u32,
}

fn events() -> impl Iterator<Item = Event> {
    let mut random = fastrand::Rng::with_seed(4);
    (0..EVENTS).map(move |second| Event { user: random.u32(..40), amount: random.u32(..100), second })
}

fn time(second: u32) -> String {
    format!("2024-01-01T{:02}:{:02}:{:02}Z", second / 3600, second / 60 % 60, second % 60)
}

/// [`JOB`] and its input. Each user is in one file, so that the order of a user's events is fixed.
pub fn job() -> Folder {
    let job = Folder::with_job(JOB);
    for file in 0..FILES {
        let events = events().filter(|event| event.user % FILES == file);
        let lines: String =
            events.map(|event| format!("{},{},{}\n", event.user, event.amount, time(event.second))).collect();
        job.write(&format!("in/{file}.csv"), format!("user,amount,at\n{lines}"));
    }
    job
}

/// Starts [`job`] slowly enough to be caught, and waits until it has committed 100 more totals.
#[track_caller]
pub fn advance(job: &Folder, arguments: &str) -> Process {
    let before = job.committed("totals").len();
    let slowly = "--set source.events.rate=500 --set checkpoints.interval=30ms";
    let mut run = job.start(&format!("run job.toml {slowly} {arguments}"));
    run.wait_until("a commit", |_| job.committed("totals").len() >= before + 100);
    run
}

/// Asserts that each sink of [`job`] has committed each of its rows once.
#[track_caller]
pub fn assert_exact(job: &Folder) {
    let mut users: BTreeMap<u32, Vec<Event>> = BTreeMap::new();
    events().for_each(|event| users.entry(event.user).or_default().push(event));
    let spent = |events: &[Event]| events.iter().map(|event| event.amount).sum::<u32>();
    let (mut totals, mut quiet, mut visits) = (Vec::<Value>::new(), Vec::new(), Vec::new());
    for (user, events) in users {
        totals.extend((1..=events.len()).map(|count| json!([user, count, spent(&events[..count])])));
        for visit in events.chunk_by(|earlier, later| later.second - earlier.second <= GAP_SECONDS) {
            let (first, last) = (visit[0].second, visit[visit.len() - 1].second);
            quiet.push(json!([user, time(last)]));
            visits.push(json!([user, time(first), time(last + GAP_SECONDS), visit.len(), spent(visit)]));
        }
    }
    assert_eq!(columns(&job.committed("totals"), &["user", "count", "total"]), sorted(totals));
    assert_eq!(columns(&job.committed("quiet"), &["user", "last_seen"]), sorted(quiet));
    let names = ["user", "window_start", "window_end", "events", "spent"];
    assert_eq!(columns(&job.committed("visits"), &names), sorted(visits));
}
