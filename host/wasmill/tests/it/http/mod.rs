//! The HTTP source, sink and lookup, against real sockets on loopback.

pub mod client;
mod keys;
mod lookup;
pub mod service;
mod sink;
mod source;

use serde_json::Value;

use crate::support::Folder;

/// A job whose source `in` reads these rows, which have these columns.
fn job_with(rows: &[Value], columns: &str, rest: &str) -> Folder {
    let job = Folder::with_job(&format!(
        "parallelism = 1
         source.in = {{ type = 'file', path = 'in.jsonl', columns = {{ {columns} }} }}
         {rest}"
    ));
    job.write("in.jsonl", String::from_iter(rows.iter().map(|row| format!("{row}\n"))));
    job
}

/// A sink of a step's `errors`, in the folder of that name.
fn errors_of(step: &str) -> String {
    format!("sink.errors = {{ input = '{step}.errors', type = 'file', path = 'errors' }}")
}

/// Each rejected row, with its cause.
fn refused(job: &Folder) -> Vec<(Value, String)> {
    let entry = |row: Value| {
        assert_eq!(row["kind"], "refused");
        (serde_json::from_str(row["record"].as_str().unwrap()).unwrap(), row["error"].as_str().unwrap().to_owned())
    };
    job.committed("errors").into_iter().map(entry).collect()
}

/// Absent unless the job runs.
fn status(job: &Folder) -> Option<Value> {
    let printed = job.command("status job.toml --json").output().unwrap();
    serde_json::from_slice(&printed.stdout).ok().filter(|_| printed.status.success())
}
