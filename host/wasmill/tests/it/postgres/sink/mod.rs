//! The Postgres sink, checked with the server's own queries.

mod changes;
mod checks;
mod earlier;
mod faults;
mod retries;
mod rows;

use serde_json::json;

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

/// Keeps the table `t` by the changes in `in.jsonl`: see [`changes`]. Nothing reads its errors.
fn changelog_job(url: &str, rows: &str) -> Folder {
    let job = Folder::with_job(&format!(
        "name = 'job'
         source.in = {{ type = 'file', path = 'in.jsonl', format = 'debezium-json', primary-key = ['id'], \
             columns = {{ id = 'int64', s = 'string' }} }}
         sink.out = {{ input = 'in', type = 'postgres', url = '{url}', table = 't' }}"
    ));
    job.write("in.jsonl", rows);
    job
}

/// A line for each word: `+1=a` inserts the row with the id 1 and the `s` "a", `-1=a` deletes it, and `1=a>b` updates it.
fn changes(words: &str) -> String {
    let event = |word: &str| {
        let (id, values) = word.trim_start_matches(['+', '-']).split_once('=').unwrap();
        let row = |s: &str| json!({"id": id.parse::<u64>().unwrap(), "s": s});
        match values.split_once('>') {
            Some((old, new)) => json!({"op": "u", "before": row(old), "after": row(new)}),
            None if word.starts_with('-') => json!({"op": "d", "before": row(values)}),
            None => json!({"op": "c", "after": row(values)}),
        }
    };
    words.split_whitespace().map(|word| format!("{}\n", event(word))).collect()
}

/// The rows of `t`, as in `1=a 2=b`.
fn contents(server: &Postgres) -> String {
    server.sql("SELECT string_agg(id || '=' || s, ' ' ORDER BY id) FROM t")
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
