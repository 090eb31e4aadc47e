//! The Kafka sink. Its input comes from files, so that nothing here depends on the Kafka source.

mod changelogs;
mod crashes;
mod messages;
mod runs;

use std::collections::BTreeMap;

use super::broker::{Broker, Message};
use super::proxy::{Api, Proxy, Stage};
use crate::support::{Folder, Process};

/// A checkpoint is complete, and the broker knows nothing of its output.
const CHECKPOINTED: Stage = Stage::Before(Api::AddPartitionsToTxn);
/// Reads the rest of the input at once.
const TO_THE_END: &str = "run job.toml --set source.rows.rate=1000000000";

/// The rows in each file. The first is read to its end before the first checkpoint.
const FILE_ROWS: [usize; 3] = [2, 3000, 3000];

/// The start of a sink `out`.
fn sink(input: &str, brokers: impl std::fmt::Display, topic: &str) -> String {
    format!("[sink.out]\ninput = '{input}'\ntype = 'kafka'\nbrokers = '{brokers}'\ntopic = '{topic}'\n")
}

/// A slow job that writes numbered rows, through a proxy, to a topic of its own.
struct Rig {
    folder: Folder,
    proxy: Proxy,
    topic: String,
}

impl Rig {
    fn new(broker: &Broker) -> Self {
        let (proxy, topic) = (Proxy::new(broker), broker.topic(3));
        let folder = Folder::with_job(&format!(
            "parallelism = 3
            checkpoints.interval = '100ms'
            restart = {{ attempts = 100, max-delay = '500ms' }}
            source.rows = {{ type = 'file', path = 'in', rate = 50, columns = {{ file = 'int64', number = 'int64' }} }}
            {}key = 'file'",
            sink("rows", proxy.address, &topic)
        ));
        for (file, rows) in FILE_ROWS.into_iter().enumerate() {
            let lines: String = (0..rows).map(|number| format!("{file},{number}\n")).collect();
            folder.write(&format!("in/{file}.csv"), format!("file,number\n{lines}"));
        }
        Self { folder, proxy, topic }
    }

    /// Runs a command until its transaction of this number is at `stage`.
    #[track_caller]
    fn run_to(&self, command: &str, stage: Stage, transaction: usize) -> Process {
        self.proxy.hold(stage, transaction);
        let mut job = self.folder.start(command);
        job.wait_until(&format!("{stage:?}"), |_| self.proxy.is_holding());
        job
    }

    /// Likewise, and then kills it.
    #[track_caller]
    fn kill_at(&self, command: &str, stage: Stage, transaction: usize) {
        drop(self.run_to(command, stage, transaction));
        self.proxy.cut();
    }

    /// The entries of pending output in the latest checkpoint.
    fn pending(&self) -> u64 {
        let listed = self.folder.call("state ls job.toml --json", 0).json();
        listed["steps"].as_array().unwrap().iter().map(|step| step["pending_output"].as_u64().unwrap()).sum()
    }
}

/// Each file's numbers, in the order of the topic.
fn numbers(messages: &[Message]) -> BTreeMap<usize, Vec<usize>> {
    let mut files = BTreeMap::<_, Vec<_>>::new();
    for row in messages.iter().map(Message::json) {
        let [file, number] = ["file", "number"].map(|column| row[column].as_u64().unwrap() as usize);
        files.entry(file).or_default().push(number);
    }
    files
}

/// Asserts that each file's first rows are there, once and in order, and returns how many.
#[track_caller]
fn assert_prefixes(messages: &[Message]) -> usize {
    for (file, numbers) in numbers(messages) {
        let wrong = numbers.iter().enumerate().find(|(place, number)| place != *number);
        assert_eq!(wrong, None, "(place, number) in file {file}");
    }
    messages.len()
}

#[track_caller]
fn assert_exactly_once(messages: &[Message]) {
    assert_eq!(assert_prefixes(messages), FILE_ROWS.iter().sum::<usize>());
}

/// Rows may be repeated, but none comes before all that precede it have.
#[track_caller]
fn assert_at_least_once(messages: &[Message]) {
    let mut next = [0; FILE_ROWS.len()];
    for (file, numbers) in numbers(messages) {
        for number in numbers {
            assert!(number <= next[file], "file {file} skips from {} to {number}", next[file]);
            next[file] = next[file].max(number + 1);
        }
    }
    assert_eq!(next, FILE_ROWS);
}
