//! Jobs give exactly what a plain loop gives.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::flights::{self, SOURCE, TOTALS, expected_totals, totals_in};
use crate::support::{Folder, Process, build_probe, columns, sorted};

const LATE: &str = r#"
[operator.late]
input = "flights"
module = "${SAMPLES}/threshold.wasm"
config = { column = "dep_delay", above = 15 }
"#;

const FROM_STDIN: &str = r#"
source.lines = { type = "stdin", format = "jsonl", columns = { user = "string", n = "int64" } }
operator.totals = { input = "lines", key-by = ["user"], module = "${SAMPLES}/running-total.wasm", config.column = "n" }
sink.out = { input = "totals", type = "stdout" }
"#;

#[test]
fn a_filter_and_a_keyed_total_are_exact_at_any_parallelism() {
    let expected = expected_totals(|flight| flight.is_later_than(15));
    for parallelism in [1, 2, 7, 64] {
        let job = Folder::with_job(&[SOURCE, LATE, TOTALS].concat());
        job.call(&format!("run job.toml --set operator.totals.input=late --set parallelism={parallelism}"), 0);
        assert_eq!(totals_in(&job.committed("out")), expected, "at parallelism {parallelism}");
    }
}

#[test]
fn what_one_job_writes_another_reads_back_in_each_format() {
    let expected = sorted(flights::all().iter().map(|it| json!([it.carrier, it.flight, it.dep_delay])));
    for (format, compression) in [("csv", "gzip"), ("jsonl", "zstd"), ("parquet", "none")] {
        let sink = format!(
            "[sink.copy]\ninput='flights'\ntype='file'\npath='copy'\nformat='{format}'\ncompression='{compression}'"
        );
        let job = Folder::with_job(&[SOURCE, &sink].concat());
        job.call("run job.toml", 0);
        job.write("back.toml", [SOURCE, "[sink.out]\ninput='flights'\ntype='stdout'"].concat());
        let rows = job.call("run back.toml --set source.flights.path=copy", 0).rows();
        assert_eq!(columns(&rows, &["carrier", "flight", "dep_delay"]), expected, "in {format}");
    }
}

#[test]
fn a_row_from_standard_input_is_answered_before_the_next_is_sent() {
    let job = Folder::with_job(FROM_STDIN);
    let mut run = Process::start(job.command("run job.toml").stdin(Stdio::piped()));
    let mut input = run.child.stdin.take().unwrap();
    for (sent, (user, n)) in [("ada", 2), ("grace", 10), ("ada", 3)].into_iter().enumerate() {
        writeln!(input, "{}", json!({ "user": user, "n": n })).unwrap();
        run.wait_until("the row's answer", |run| run.printed().stdout.matches('\n').count() > sent);
    }
    drop(input);
    let rows = run.finish(0).rows();
    assert_eq!(columns(&rows, &["user", "total"]), [json!(["ada", 2]), json!(["ada", 5]), json!(["grace", 10])]);
}

#[test]
fn paths_are_relative_to_the_job_file_and_not_to_the_current_folder() {
    let folder = Folder::new();
    folder.write("my jobs/in.csv", "n\n7\n");
    folder.write(
        "my jobs/copy.toml",
        "source.in = { type = 'file', path = 'in.csv', columns.n = 'int64' }
         sink.out = { input = 'in', type = 'file', path = 'out' }",
    );
    Process::start(folder.command("run").arg("my jobs/copy.toml")).finish(0);
    assert_eq!(folder.committed("my jobs/out"), [json!({ "n": 7 })]);
    assert!(folder.path("my jobs/.wasmill/copy").is_dir());
}

#[test]
fn a_filtered_changelog_reads_back_and_upserts_stay_upserts() {
    let job = Folder::with_job(
        "source.in = { type = 'file', path = 'in.jsonl', format = 'debezium-json', columns = { id = 'int64', n = 'int64' }, primary-key = 'id' }
         operator.large = { input = 'in', module = '${SAMPLES}/threshold.wasm', config = { column = 'n', above = 10 } }
         sink.out = { input = 'large', type = 'stdout', format = 'debezium-json' }",
    );
    let row = |n: Option<i64>| n.map(|n| json!({ "id": 1, "n": n }));
    let event = |before, after, op| json!({ "before": row(before), "after": row(after), "op": op });
    let run = |events: &[Value], arguments: &str| {
        job.write("in.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
        job.call(&format!("run job.toml --fresh {arguments}"), 0).rows()
    };
    let changes = [(None, 5, "c"), (Some(5), 20, "u"), (Some(20), 30, "u"), (Some(30), 1, "u")];
    let filtered = [event(None, Some(20), "c"), event(Some(20), Some(30), "u"), event(Some(30), None, "d")];
    assert_eq!(run(&changes.map(|(before, after, op)| event(before, Some(after), op)), ""), filtered);
    assert_eq!(run(&filtered, ""), filtered);
    let upserts = [event(None, Some(5), "c"), event(None, Some(20), "u")];
    assert_eq!(run(&upserts, "--set source.in.upsert=true --set sink.out.input=in"), upserts);
}

#[test]
fn one_instance_sees_all_rows_of_a_file_although_its_step_is_slow_and_cores_are_idle() {
    let job = Folder::with_job(
        "parallelism = 2
        source.rows = { type = 'file', path = 'rows.csv', columns.do = 'string' }
        operator.probe = { input = 'rows', module = 'probe.wasm', config.stateless = true }
        sink.out = { input = 'probe', type = 'file', path = 'out' }",
    );
    job.write("rows.csv", format!("do\n{}", "slow-calls\n".repeat(200_000)));
    build_probe(&job);
    job.call("run job.toml", 0);
    let mut calls =
        Vec::from_iter(job.committed("out").iter().map(|row| row["said"].as_str().unwrap().parse::<usize>().unwrap()));
    calls.sort_unstable();
    assert!(calls.len() > 10);
    assert_eq!(calls, Vec::from_iter(1..=calls.len()));
}
