//! Several worker processes, on a real broker and a real S3 server.

mod aggregates;
mod faults;
mod health;
mod http;
mod joins;
mod kafka;
mod large_rows;
mod lookups;
mod operations;
mod postgres_sink;
mod postgres_source;
mod refusals;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::s3::Rig;
use crate::support::Process;

/// An endless job with two stages of two tasks, and no Kafka but the cluster's.
const COUNTING: &str = "
    parallelism = 2
    source.bids = { type = 'bids', rate = 400 }
    operator.totals = { input = 'bids', key-by = 'bidder', module = '${SAMPLES}/running-total.wasm', config.column = 'price' }
    sink.out = { input = 'totals', select = ['bidder', 'count'], type = 'discard' }
";

/// A job, and its workers by name. Each has a state folder of that name.
struct Cluster {
    rig: Rig,
    /// That of the job's topics.
    name: String,
    workers: BTreeMap<&'static str, Process>,
}

impl Deref for Cluster {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Cluster {
    fn new(brokers: &str, text: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("cluster-{}", MADE.fetch_add(1, Ordering::Relaxed));
        let rig = Rig::new(&format!(
            "cluster = {{ brokers = '{brokers}', prefix = '{name}', session-timeout = '6s' }}
             checkpoints = {{ store = 'S3/state', interval = '300ms' }}
             restart = {{ attempts = 100, max-delay = '1s' }}
             {text}"
        ));
        Self { rig, name, workers: BTreeMap::new() }
    }

    fn start(&mut self, worker: &'static str, more: &str) {
        self.workers.insert(worker, self.job.start(&format!("run job.toml --state-dir {worker} {more}")));
    }

    /// Kills it, unless the result is kept.
    fn take(&mut self, worker: &str) -> Process {
        self.workers.remove(worker).unwrap()
    }

    fn logs(&self) -> String {
        self.workers.iter().map(|(name, process)| format!("== {name}\n{}", process.printed().stderr)).collect()
    }

    fn status(&self, through: &str) -> Option<Value> {
        serde_json::from_slice(
            &self.job.command(&format!("status job.toml --json --state-dir {through}")).output().unwrap().stdout,
        )
        .ok()
    }

    /// Waits for the tasks, as `through` sees them, to be in some state. No worker may end meanwhile.
    #[track_caller]
    fn wait_for_tasks(&mut self, through: &str, what: &str, holds: impl Fn(&Self, &[Value]) -> bool) -> Vec<Value> {
        let mut last = Vec::new();
        for _ in 0..2400 {
            let has_ended = self.workers.values_mut().any(|worker| worker.child.try_wait().unwrap().is_some());
            assert!(!has_ended, "a worker ended before {what}:\n{}", self.logs());
            last = self
                .status(through)
                .map_or(Vec::new(), |status| status["cluster"]["tasks"].as_array().unwrap().clone());
            if !last.is_empty() && holds(self, &last) {
                return last;
            }
            thread::sleep(Duration::from_millis(100));
        }
        panic!("gave up waiting for {what}: {last:?}\n{}", self.logs());
    }

    /// The name of a task's worker, if that still runs.
    fn owner(&self, task: &Value) -> Option<&'static str> {
        let id = task["worker"].as_str()?.rsplit(':').next()?;
        self.workers.iter().find(|(_, process)| process.child.id().to_string() == id).map(|(name, _)| *name)
    }

    /// Waits until exactly these workers share the tasks, and each task has then committed a few times.
    #[track_caller]
    fn settle(&mut self, workers: &[&'static str]) -> Vec<Value> {
        let is_shared = |cluster: &Self, tasks: &[Value]| {
            let open = tasks.iter().filter(|task| task["finished"] == false);
            open.map(|task| cluster.owner(task)).collect::<BTreeSet<_>>() == workers.iter().copied().map(Some).collect()
        };
        let before = self.wait_for_tasks(workers[0], "a sharing of the tasks", is_shared);
        self.wait_for_tasks(workers[0], "commits of every task", |cluster, tasks| {
            let has_moved_on = |(now, then): (&Value, &Value)| {
                now["finished"] == true
                    || now["checkpoint"].as_u64() > then["checkpoint"].as_u64().map(|number| number + 3)
            };
            is_shared(cluster, tasks) && tasks.iter().zip(&before).all(has_moved_on)
        })
    }

    /// Every worker must end well, and say this.
    #[track_caller]
    fn finish(&mut self, words: &str) {
        std::mem::take(&mut self.workers).into_values().for_each(|worker| _ = worker.finish(0).says(&[words]));
    }
}
