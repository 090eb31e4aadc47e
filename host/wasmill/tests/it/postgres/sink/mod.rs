//! The Postgres sink, checked with the server's own queries.

mod changes;
mod checks;
mod faults;
mod rows;

use super::record;
use super::server::Postgres;
use crate::support::{Folder, Process};

/// Reads `in.jsonl`, whose columns these are, into the table `t`. Refused rows go to `bad`.
fn job(url: &str, columns: &str, rows: &str, more: &str) -> Folder {
    let job = Folder::with_job(&format!(
        "source.in = {{ type = 'file', path = 'in.jsonl', columns = {{ {columns} }} }}
         sink.out = {{ input = 'in', type = 'postgres', url = '{url}', table = 't' }}
         sink.bad = {{ input = 'out.errors', type = 'file', path = 'bad' }}
         {more}"
    ));
    job.write("in.jsonl", rows);
    job
}

/// A line for each id.
fn numbered(ids: std::ops::Range<u64>) -> String {
    ids.map(|id| format!("{{\"id\":{id}}}\n")).collect()
}

fn count(server: &Postgres) -> u64 {
    server.sql("SELECT count(*) FROM t").parse().unwrap()
}

fn await_rows(process: &mut Process, server: &Postgres) {
    let before = count(server);
    process.wait_until("more rows", |_| count(server) > before);
}

/// The `id` of each row in `bad`, sorted.
fn refused_ids(job: &Folder) -> Vec<u64> {
    let id = |error| record(error)["id"].as_u64().unwrap();
    let mut ids = Vec::from_iter(job.committed("bad").iter().map(id));
    ids.sort();
    ids
}
