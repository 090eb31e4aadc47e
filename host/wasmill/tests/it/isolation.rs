//! A guest or a record that goes wrong costs its own row, and no more.

use serde_json::{Value, json};

use crate::support::flights::{self, SOURCE, TOTALS, expected_totals, totals_in};
use crate::support::{Folder, columns};

/// Two flights have this delay.
const POISON: i64 = 379;

const REJECTED: &str = "[sink.rejected]\ninput = 'totals.errors'\ntype = 'file'\npath = 'rejected'\n";

fn misbehaving(how: &str, more: &str) -> Folder {
    let config = format!("config = {{ column = 'dep_delay', on = {POISON}, how = '{how}' }}");
    let limits = "limits = { memory = '64MiB', call-time = '2s', output = '1MiB' }";
    let totals = TOTALS.replace("running-total", "misbehave");
    let totals = totals.replace(r#"config = { column = "dep_delay" }"#, &format!("{config}\n{limits}"));
    Folder::with_job(&["parallelism = 2", SOURCE, &totals, more].concat())
}

fn is_isolated(how: &str, kind: &str) {
    let job = misbehaving(how, REJECTED);
    let summary = job.call("run job.toml --json", 0).json();
    assert_eq!(totals_in(&job.committed("out")), expected_totals(|flight| flight.dep_delay != Some(POISON)));

    let poisoned = flights::all().iter().filter(|flight| flight.dep_delay == Some(POISON)).count();
    assert_eq!((poisoned, &summary["steps"][1]["errors"]), (2, &json!(2)));
    let rejected = job.committed("rejected");
    assert_eq!(columns(&rejected, &["step", "kind"]), vec![json!(["totals", kind]); 2]);
    for row in rejected {
        let record: Value = serde_json::from_str(row["record"].as_str().unwrap()).unwrap();
        assert_eq!(record["dep_delay"], POISON);
    }
}

#[test]
fn an_error_costs_one_row() {
    is_isolated("error", "error");
}

#[test]
fn a_trap_costs_one_row() {
    is_isolated("trap", "trap");
}

#[test]
fn an_endless_loop_costs_one_row() {
    is_isolated("spin", "timeout");
}

#[test]
fn too_much_memory_costs_one_row() {
    is_isolated("hog", "memory");
}

#[test]
fn too_much_output_costs_one_row() {
    is_isolated("flood", "output");
}

#[test]
fn a_failing_row_that_nothing_reads_fails_the_job_and_commits_nothing() {
    let job = misbehaving("trap", "");
    let failed = job.call("run job.toml --json", 1);
    failed.says(&["totals", &format!("told to trap on {POISON}"), "totals.errors"]);
    assert_eq!(failed.json()["outcome"], Value::Null);
    assert!(failed.json()["error"].as_str().unwrap().contains("told to trap"));
    assert_eq!(job.committed("out"), [] as [Value; 0]);
    let pruned = job.call("run job.toml --set sink.out.select=total", 1);
    pruned.says(&["in the columns that the job uses", &format!("\"dep_delay\":{POISON}"), "with all their columns"]);
}

#[test]
fn a_module_that_fails_on_most_rows_cannot_drain_the_input() {
    let job = misbehaving("error", REJECTED);
    job.write(
        "poison.csv",
        format!("carrier,flight,tailnum,dest,dep_delay\n{}", format!("UA,1,N1,SFO,{POISON}\n").repeat(300)),
    );
    let run = "run job.toml --set source.flights.path=poison.csv --set max-errors.rows=100";
    job.call(run, 1).says(&["totals", "max-errors"]);
    assert_eq!(job.committed("rejected").len(), 0);

    job.call(&format!("{run} --set max-errors.share=1.0"), 0);
    assert_eq!(job.committed("rejected").len(), 300);
}

#[test]
fn a_bad_record_costs_one_row_and_is_named_by_file_and_line() {
    let job = Folder::with_job(
        "source.in = { type = 'file', path = 'in.csv', columns.n = 'int64' }
         sink.out = { input = 'in', type = 'file', path = 'out' }",
    );
    job.write("in.csv", "n\n1\n1.5\n3\n");
    job.call("run job.toml", 1).says(&["in.csv:3", "in.errors"]);

    let rejected = job.call("run job.toml --set sink.bad.input=in.errors --set sink.bad.type=stdout", 0).rows();
    assert_eq!(columns(&rejected, &["kind", "location"]), [json!(["decode", "in.csv:3"])]);
    assert_eq!(columns(&job.committed("out"), &["n"]), [json!([1]), json!([3])]);
}
