//! Jobs against a real S3 server, and against a mock of what only the clouds do.

mod access;
mod checkpoints;
mod clouds;
pub mod logins;
mod mock;
pub mod proxy;
pub mod server;
mod sink;
mod source;
mod whole_job;

use std::fs;

use serde_json::json;

use self::proxy::Proxy;
use self::server::{Prefix, SERVER};
use crate::support::{Folder, Process, columns, sorted};

const NUMBERS: usize = 5000;
/// Reads slowly enough to be caught, with frequent checkpoints.
const SLOWLY: &str = "run job.toml --set source.numbers.rate=50 --set checkpoints.interval=50ms";

/// A job that reaches a prefix of its own through a proxy of its own.
pub struct Rig {
    pub job: Folder,
    pub prefix: Prefix,
    pub proxy: Proxy,
}

impl Rig {
    /// In `text`, `S3/` stands for the prefix's URL.
    pub fn new(text: &str) -> Self {
        Self::in_folder(Folder::with_job(text), text)
    }

    fn in_folder(job: Folder, text: &str) -> Self {
        let rig = Self { job, prefix: Prefix::new(), proxy: Proxy::new() };
        rig.job.write("key", &SERVER.at.secret);
        rig.write_job(text);
        rig
    }

    pub fn write_job(&self, text: &str) {
        let table = format!(
            "\n[object-store]\nendpoint = 'http://{}'\naccess-key-id = '{}'\nsecret-access-key.secret-file = 'key'\n",
            self.proxy.address, SERVER.at.key_id
        );
        self.job.write("job.toml", text.replace("S3/", &self.prefix.url("")) + &table);
    }

    /// Copies [`NUMBERS`] from `in` to `out`, with checkpoints in `state`, all in the store.
    fn numbers() -> Self {
        let rig = Self::new(
            "parallelism = 2
             checkpoints.store = 'S3/state'
             source.numbers = { type = 'file', path = 'S3/in', columns.n = 'int64' }
             sink.out = { input = 'numbers', type = 'file', path = 'S3/out' }",
        );
        for file in 0..2 {
            let lines: String = (file..NUMBERS).step_by(2).map(|n| format!("{n}\n")).collect();
            rig.prefix.put(&format!("in/{file}.csv"), format!("n\n{lines}"));
        }
        rig
    }

    /// Runs a command until more files are committed to `out`.
    #[track_caller]
    fn advance(&self, command: &str) -> Process {
        let before = self.prefix.visible("out").len();
        let mut run = self.job.start(command);
        run.wait_until("a commit", |_| self.prefix.visible("out").len() >= before + 2);
        run
    }

    fn forget_state_folder(&self) {
        fs::remove_dir_all(self.job.path(".wasmill")).unwrap();
    }

    #[track_caller]
    fn assert_each_number_once(&self) {
        self.prefix.download("out", &self.job);
        let (found, expected) = (columns(&self.job.committed("out"), &["n"]), sorted((0..NUMBERS).map(|n| json!([n]))));
        assert!(found == expected, "{} rows are not the {NUMBERS} numbers", found.len());
    }
}
