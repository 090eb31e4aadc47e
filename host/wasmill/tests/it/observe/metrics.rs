//! The routes for monitors, and logs as JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::{Watched, add_probe};
use crate::kafka::broker::{Broker, Message};
use crate::support::{Folder, checkout, json_lines};

/// The status line and the body, without a token.
fn get(job: &Folder, path: &str) -> (String, String) {
    let endpoint: Value = serde_json::from_slice(&fs::read(job.path(".wasmill/job/control.json")).unwrap()).unwrap();
    let address = endpoint["url"].as_str().unwrap().trim_start_matches("http://");
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head.lines().next().unwrap().to_owned(), body.to_owned())
}

/// Each series, without `wasmill_`.
pub fn scrape(job: &Folder) -> BTreeMap<String, f64> {
    let text = get(job, "/metrics").1;
    let samples = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples
        .map(|(series, value)| (series.strip_prefix("wasmill_").unwrap().to_owned(), value.parse().unwrap()))
        .collect()
}

#[test]
fn every_documented_metric_is_served_with_the_value_that_the_job_gives_it() {
    let broker = Broker::shared();
    let topic = broker.topic(1);
    let row = |n: u32| {
        Message::new(format!(
            r#"{{"k":{},"do":"{}","at":{}}}"#,
            n % 50,
            ["count hits", "gauge 7"][n as usize % 2],
            1000 + n
        ))
    };
    broker.produce(
        &topic,
        (0..1000).map(row).chain([Message::new("not JSON"), Message::new(r#"{"k":1,"do":"calls","at":5}"#)]),
    );
    let job = Folder::with_job(&format!(
        "parallelism = 2
         checkpoints.interval = '100ms'
         late = 'drop'
         operator.probe.inputs.rows = {{ from = 'rows', key-by = 'k' }}
         window.counts = {{ input = 'rows', key-by = 'k', tumble = '1m', aggregate.n = 'count' }}
         sink.said = {{ input = 'probe', type = 'discard' }}
         sink.out = {{ input = 'counts', type = 'discard' }}
         sink.bad = {{ input = 'rows.errors', type = 'discard' }}
         source.rows.type = 'kafka'
         source.rows.brokers = '{}'
         source.rows.topic = '{topic}'
         source.rows.parallelism = 1
         source.rows.columns = {{ k = 'int64', do = 'string', at = {{ type = 'timestamp', unit = 's' }} }}
         source.rows.event-time.column = 'at'",
        broker.address()
    ));
    add_probe(&job);
    let mut watched = Watched::start(job, "--set source.rows.rate=5");
    watched.status_when("a checkpoint with rows", |status| status["steps"][0]["rows_in"].as_u64() > Some(2));
    assert!(scrape(&watched.job)[r#"source_lag_messages{step="rows"}"#] > 500.0);
    watched.job.call("stop job.toml", 0);
    watched.run.finish(0);

    let mut watched = Watched::start(watched.job, "--set source.rows.rate=2000");
    let done = |status: &Value| status["steps"][0]["errors"] == 1 && status["steps"][0]["lag_messages"] == 0;
    let read = watched.status_when("the topic's end", done);
    let status =
        watched.status_when("checkpoints", |it| it["checkpoint"].as_u64() > read["checkpoint"].as_u64().map(|n| n + 2));
    let (series, rows) = (scrape(&watched.job), status["steps"][0]["rows_out"].as_f64().unwrap());
    let sum =
        |prefix: &str| series.iter().filter(|(name, _)| name.starts_with(prefix)).map(|(_, value)| value).sum::<f64>();
    for (prefix, value) in [
        (r#"rows_in_total{step="counts""#, rows),
        (r#"edge_rows_total{output="rows",to="counts"}"#, rows),
        (r#"edge_rows_total{output="rows.errors",to="bad"}"#, 1.0),
        (r#"errors_total{step="rows"}"#, 1.0),
        (r#"late_rows_total{step="counts"}"#, 1.0),
        (r#"late_rows_dropped{step="counts"}"#, 1.0),
        (r#"source_progress_ratio{step="rows"}"#, 1.0),
        (r#"job_info{name="job""#, 1.0),
        ("restarts_total", 0.0),
    ] {
        assert_eq!(sum(prefix), value, "{prefix} in {series:#?}");
    }
    assert_eq!(sum(r#"watermark_seconds{step="counts"}"#).round(), 1999.0);
    assert!(sum(r#"edge_bytes_total{output="rows",to="counts"}"#) >= 16.0 * rows);
    for prefix in [
        r#"task_seconds_total{step="probe",subtask="1",state="idle"}"#,
        r#"task_seconds_total{step="probe",subtask="1",state="busy"}"#,
        r#"work_seconds_total{step="probe",phase="guest"}"#,
        r#"state_bytes{step="counts"}"#,
        r#"guest_memory_bytes{step="probe"}"#,
        r#"guest_counter_total{step="probe",name="hits"}"#,
        r#"guest_gauge{step="probe",name="level"}"#,
        "last_checkpoint_duration_seconds",
        "last_checkpoint_bytes",
        "last_restore_duration_seconds",
    ] {
        assert!(sum(prefix) > 0.0, "{prefix} in {series:#?}");
    }

    let page = fs::read_to_string(checkout("docs/operations.md")).unwrap();
    let first_cells = page
        .split("| Metric |")
        .nth(1)
        .unwrap()
        .split("\n\n")
        .next()
        .unwrap()
        .lines()
        .filter_map(|row| row.split('|').nth(1));
    let mut documented: BTreeSet<&str> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    // This job has neither a lookup nor a Postgres source.
    for name in ["lookup_requests_total", "lookup_retries_total", "source_slot_lag_bytes"] {
        assert!(documented.remove(name), "{name}");
    }
    assert_eq!(series.keys().map(|name| name.split('{').next().unwrap()).collect::<BTreeSet<_>>(), documented);
    assert_eq!([get(&watched.job, "/healthz").0, get(&watched.job, "/readyz").0], ["HTTP/1.1 200 OK"; 2]);
}

#[test]
fn a_barrier_behind_a_slow_step_shows_as_alignment_and_its_rows_as_buffers() {
    let mut watched = Watched::of(
        "checkpoints.interval = '100ms'
         source.fast = { type = 'bids', parallelism = 1 }
         source.calm = { type = 'bids', parallelism = 1, events = 1 }
         sink.out = { input = ['fast', 'calm'], type = 'discard', rate = 300 }",
    );
    watched.status_when("a status", |_| true);
    for (name, least) in
        [("last_checkpoint_alignment_seconds", 0.05), (r#"buffer_bytes{step="out",subtask="0"}"#, 1000.0)]
    {
        watched.run.wait_until(name, |_| scrape(&watched.job).get(name).is_some_and(|value| *value > least));
    }
}

#[test]
fn the_series_do_not_grow_with_the_parallelism() {
    let series_at = |parallelism: usize| {
        let mut watched = Watched::of(&format!(
            "max-parallelism = 1024
             source.bids = {{ type = 'bids', events = 1000000, rate = 1000, parallelism = 1 }}
             window.counts = {{ input = 'bids', key-by = 'auction', parallelism = {parallelism}, time = 'processing', tumble = '1h', aggregate.n = 'count' }}
             sink.out = {{ input = 'counts', type = 'discard' }}"
        ));
        watched.status_when("rows", |status| status["steps"][1]["rows_in"] != 0);
        scrape(&watched.job)
    };
    let (few, many) = (series_at(32), series_at(1000));
    assert!(
        many.len() <= few.len() + 2 && many.contains_key(r#"rows_in_total{step="counts",subtask="992-999"}"#),
        "{many:#?}"
    );
}

#[test]
fn a_job_that_waits_for_a_restart_is_alive_but_not_ready() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut watched = Watched::of(&format!(
        "source.rows = {{ type = 'kafka', brokers = '{}', topic = 'rows', columns.n = 'int64' }}
         sink.out = {{ input = 'rows', type = 'discard' }}",
        closed.local_addr().unwrap()
    ));
    let status = watched.status_when("a status", |_| true);
    assert_eq!([&status["state"], &status["verdict"]["cause"]], ["starting"; 2]);
    assert_eq!(get(&watched.job, "/healthz").0, "HTTP/1.1 200 OK");
    assert_eq!(get(&watched.job, "/readyz"), ("HTTP/1.1 503 Service Unavailable".into(), "restoring\n".into()));
}

#[test]
fn with_json_logs_every_line_on_standard_error_is_json() {
    let job = Folder::with_job(
        "parallelism = 1
         source.rows = { type = 'file', path = 'rows.jsonl', columns.do = 'string' }
         operator.probe.inputs.rows = { from = 'rows', key-by = 'do' }
         sink.out = { input = 'probe', type = 'discard' }",
    );
    add_probe(&job);
    job.write("rows.jsonl", r#"{"do":"log say \"hello\""}"#);
    let lines = json_lines(&job.call("run job.toml --log-format json", 0).stderr);
    let said = lines.iter().find(|line| line["step"] == "probe").unwrap();
    assert_eq!(
        (said["level"].as_str(), said["message"].as_str(), said["subtask"].as_u64()),
        (Some("error"), Some("say \"hello\""), Some(0))
    );
    assert!(lines.len() > 2 && lines.iter().all(|line| line["time"].as_str().unwrap().ends_with('Z')));
    let refused = json_lines(&job.call("check absent.toml --log-format json", 2).stderr);
    assert!(refused[0]["level"] == "error" && refused[0]["message"].as_str().unwrap().contains("absent.toml"));
}
