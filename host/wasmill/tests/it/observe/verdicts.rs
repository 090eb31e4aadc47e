//! For each verdict, a job that is built to have its cause.

use serde_json::{Value, json};

use super::Watched;
use crate::kafka::broker::{Broker, Message};
use crate::support::Folder;

const DISCARD: &str = "\nsink.out = { input = 'work', type = 'discard' }";

/// A verdict must hold over a whole window, since a job's first moments may look like anything.
#[track_caller]
fn verdict(watched: &mut Watched, cause: &str, step: Option<&str>) -> Value {
    let first = watched.status_when("a checkpoint", |status| status["checkpoint"].as_u64() > Some(1));
    watched.status_when(cause, |status| {
        let is_later = status["checkpoint"].as_u64() >= first["checkpoint"].as_u64().map(|number| number + 2);
        is_later && status["verdict"]["cause"] == cause && status["verdict"]["step"] == json!(step)
    })
}

#[track_caller]
fn says(status: &Value, parts: &[&str]) {
    let text = status["verdict"]["text"].as_str().unwrap();
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

fn job(text: &str) -> Folder {
    Folder::with_job(&format!("checkpoints.interval = '500ms'\n{text}"))
}

/// Each row makes the module spin until its time limit, and is set aside.
fn spinning(key: &str, lines: impl Iterator<Item = String>) -> Folder {
    let job = job(&format!(
        "parallelism = 2
         max-errors.share = 1
         source.rows = {{ type = 'file', path = 'rows.csv', columns = {{ user = 'string', n = 'int64' }} }}
         sink.failed = {{ input = 'work.errors', type = 'discard' }}{DISCARD}
         [operator.work]
         input = 'rows'
         key-by = '{key}'
         module = '${{SAMPLES}}/misbehave.wasm'
         config = {{ column = 'n', on = 1, how = 'spin' }}
         limits.call-time = '5ms'"
    ));
    job.write("rows.csv", lines.fold("user,n\n".to_owned(), |text, line| text + &line));
    job
}

#[test]
fn a_slow_module_is_named_and_its_source_is_only_backpressured() {
    let mut watched = Watched::start(spinning("user", (0..200_000).map(|n| format!("user-{n},1\n"))), "");
    let status = verdict(&mut watched, "guest", Some("work"));
    says(&status, &["`work` is the bottleneck", "its module"]);
    assert!(
        status["steps"][1]["load"]["busy"].as_f64() > Some(0.7)
            && status["steps"][1]["work"]["guest"].as_f64() > Some(0.0)
    );
    let shown = watched.job.call("status job.toml", 0).stdout;
    assert!(["backpressured", "rows/s", "own work"].iter().all(|title| shown.contains(title)), "{shown}");
}

#[test]
fn skew_comes_with_the_hottest_key_as_text_unless_the_job_is_sensitive() {
    let lines = || {
        (0..200_000)
            .map(|n| if n % 10 == 0 { format!("user-{n},0\n") } else { "\u{1b}[2J\u{202e}celebrity,1\n".into() })
    };
    let mut watched = Watched::start(spinning("user", lines()), "");
    verdict(&mut watched, "skew", Some("work"));
    let status =
        watched.status_when("a hot key", |status| status["verdict"]["text"].as_str().unwrap().contains("celebrity"));
    assert!(
        status["steps"][1]["work_skew"].as_f64() > Some(1.3)
            && status["steps"][1]["hot_keys"][0]["share"].as_f64() > Some(0.5)
    );
    let shown = watched.job.call("status job.toml", 0).stdout;
    assert!(shown.contains("celebrity") && !shown.contains(['\u{1b}', '\u{202e}']), "{shown:?}");
    drop(watched);

    let mut watched = Watched::start(spinning("user", lines()), "--set sensitive=true");
    let status = verdict(&mut watched, "skew", Some("work"));
    says(&status, &["withheld"]);
    assert!(!status.to_string().contains("celebrity"));
}

#[test]
fn many_windows_are_state() {
    let text = "parallelism = 1
        source.bids = { type = 'bids', event-time.column = 'ts' }
        window.work = { input = 'bids', key-by = 'bidder', session = '1h', aggregate.n = 'count' }";
    let status = verdict(&mut Watched::start(job(&[text, DISCARD].concat()), ""), "state", Some("work"));
    assert!(status["steps"][1]["state_bytes"].as_u64() > Some(1000) && status["steps"][1]["watermark"].is_string());
}

#[test]
fn a_wide_shuffle_is_exchange() {
    let text = "parallelism = 4
        source.bids = { type = 'bids', parallelism = 1 }
        sink.out = { input = 'bids', type = 'discard', key-by = ['auction', 'bidder', 'price', 'ts'] }";
    verdict(&mut Watched::start(job(text), ""), "exchange", Some("bids"));
}

#[test]
fn costly_encoding_is_the_sink() {
    let text = "parallelism = 1
        source.bids.type = 'bids'
        sink.out = { input = 'bids', type = 'file', path = 'out', compression = 'gzip' }";
    verdict(&mut Watched::start(job(text), ""), "sink", Some("out"));
}

#[test]
fn costly_rows_are_the_source() {
    let text = "parallelism = 1
        source.people = { type = 'nexmark', table = 'person' }
        sink.out = { input = 'people', type = 'discard' }";
    verdict(&mut Watched::start(job(text), ""), "source", Some("people"));
}

#[test]
fn a_rate_is_named_and_what_waits_for_it_is_backpressured() {
    let text = "parallelism = 1
        source.bids.type = 'bids'
        sink.out = { input = 'bids', type = 'discard', rate = 500, chain = false }";
    let status = verdict(&mut Watched::start(job(text), ""), "rate", Some("out"));
    says(&status, &["`rate` of 500 rows"]);
    assert!(status["steps"][0]["load"]["backpressured"].as_f64() > Some(0.5), "{status}");
}

#[test]
fn a_quiet_partition_is_named_until_it_catches_up() {
    let broker = Broker::shared();
    let topic = broker.topic(3);
    let at = |partition, minute: u8| {
        Message::new(json!({ "at": format!("2024-01-01T00:{minute:02}:00Z") }).to_string()).on(partition)
    };
    broker.produce(&topic, [at(0, 30), at(1, 5), at(2, 30)]);
    let mut watched = Watched::start(
        job(&format!(
            "parallelism = 2
             source.rows = {{ type = 'kafka', brokers = '{}', topic = '{topic}', columns.at = 'timestamp', event-time.column = 'at' }}
             window.work = {{ input = 'rows', tumble = '10m', aggregate.n = 'count' }}{DISCARD}",
            broker.address()
        )),
        "",
    );
    let status = verdict(&mut watched, "watermark", Some("rows"));
    says(
        &status,
        &[&format!("\"{topic}/1\""), "`work` waits", "2024-01-01T00:05:00Z", "2024-01-01T00:30:00Z", "idle-after"],
    );
    assert_eq!((&status["steps"][0]["lag_messages"], &status["steps"][1]["rows_out"]), (&json!(0), &json!(0)));
    broker.produce(&topic, [at(1, 30)]);
    watched.status_when("the first window", |status| status["steps"][1]["rows_out"] == 1);
    says(&verdict(&mut watched, "none", None), &["keeps up"]);
}
