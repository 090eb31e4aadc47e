//! The Postgres source. What a job has committed is compared with the server's own queries.

mod changes;
mod columns;
mod drift;
mod setup;
mod slots;
mod snapshots;

use std::collections::BTreeMap;

use serde_json::Value;

use super::server::Postgres;
use crate::support::{Folder, Process, json_lines};

/// The slot and publication of [`Mirror`]'s job.
const SLOT: &str = "wasmill_job_t";

/// A job that writes the changelog of the table `t` to a folder.
struct Mirror {
    server: Postgres,
    job: Folder,
}

impl Mirror {
    fn new(tables: &str, keys: &str) -> Self {
        Self::on(Postgres::start(), tables, keys)
    }

    /// `keys` are the source's, and may go on with other steps.
    fn on(server: Postgres, tables: &str, keys: &str) -> Self {
        server.sql(tables);
        let job = Folder::with_job(&format!(
            "name = 'job'
             checkpoints.interval = '50ms'
             [sink.out]
             input = 't'
             type = 'file'
             path = 'out'
             change-column = 'change'
             [source.t]
             type = 'postgres'
             url = {{ secret-file = 'url' }}
             table = 't'
             {keys}"
        ));
        job.write("url", server.url());
        Self { server, job }
    }

    fn start(&self, more: &str) -> Process {
        self.job.start(&format!("run job.toml {more}"))
    }

    /// The earlier output goes first, so that no wait reads it while the job deletes it.
    fn start_over(&self) -> Process {
        _ = std::fs::remove_dir_all(self.job.path("out"));
        self.start("--fresh --earlier-output delete")
    }

    fn stop(&self, run: Process) {
        self.job.call("stop job.toml", 0);
        run.finish(0);
    }

    fn records(&self) -> Vec<Value> {
        self.job.committed("out")
    }

    /// Waits until the changelog adds up to the table.
    #[track_caller]
    fn settle(&self, run: &mut Process) {
        self.settle_on(run, "SELECT * FROM t");
    }

    #[track_caller]
    fn settle_on(&self, run: &mut Process, query: &str) {
        let table = rows_of(&self.server, query);
        run.wait_until("the table's rows", |_| added_up(self.records()) == table);
    }

    /// Runs the job slowly until it has committed more records, and kills it.
    fn advance(&self, records: usize) {
        let (before, mut run) = (self.records().len(), self.start("--set source.t.rate=1000"));
        run.wait_until("more records", |_| self.records().len() >= before + records);
    }

    fn status(&self) -> Value {
        let output = self.job.command("status job.toml --json").output().unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    fn slot(&self, expression: &str) -> String {
        self.server.sql(&format!("SELECT {expression} FROM pg_replication_slots WHERE slot_name = '{SLOT}'"))
    }
}

/// How often each row is in a changelog's table. One that was retracted but never given counts below zero.
pub fn added_up(records: Vec<Value>) -> BTreeMap<String, i64> {
    let mut counts = BTreeMap::new();
    for mut record in records {
        let kind = record.as_object_mut().unwrap().shift_remove("change").unwrap_or_default();
        *counts.entry(record.to_string()).or_default() +=
            if kind == "delete" || kind == "update-before" { -1 } else { 1 };
    }
    counts.retain(|_, count| *count != 0);
    counts
}

/// Likewise, for a query's result.
pub fn rows_of(server: &Postgres, query: &str) -> BTreeMap<String, i64> {
    added_up(json_lines(&server.sql(&format!("SELECT to_json(q) FROM ({query}) q"))))
}

/// A table of so many rows. Its `body` is stored apart once it is 3,000 bytes long.
fn table(rows: usize) -> String {
    format!(
        "CREATE TABLE t (id int PRIMARY KEY, n bigint, body text);
         ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         INSERT INTO t SELECT g, 0, CASE WHEN g % 50 = 0 THEN repeat(g::text, 1500) END FROM generate_series(1, {rows}) g;"
    )
}
