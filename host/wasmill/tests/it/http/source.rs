//! The source: what is acknowledged is in the job exactly once, and nothing else is.

use std::net::TcpListener;
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::client::{Connection, address, post, try_post};
use super::service::Message;
use super::status;
use crate::support::{Folder, Process};

/// It takes no periodic checkpoint, so each is one that the source has asked for.
fn source(more: &str) -> Folder {
    Folder::with_job(&format!(
        "checkpoints.interval = 'off'
         transform.shape = {{ input = 'in', columns.v = '1' }}
         sink.out = {{ input = 'shape', type = 'file', path = 'out', parallelism = 1 }}
         [source.in]
         type = 'http'
         listen = '127.0.0.1:0'
         columns.n = 'int64'
         checkpoint-every = '5ms'
         {more}"
    ))
}

fn start(job: &Folder) -> (Process, String) {
    let mut run = Process::start(job.command("run job.toml").env("TOKEN", "open-sesame"));
    let address = address(&mut run);
    (run, address)
}

fn numbers(job: &Folder) -> Vec<i64> {
    let mut numbers = Vec::from_iter(job.committed("out").iter().map(|row| row["n"].as_i64().unwrap()));
    numbers.sort();
    numbers
}

#[track_caller]
fn assert_refused(answer: Message, status: u16, words: &str) {
    assert!(answer.status() == status && answer.json()["error"].as_str().unwrap().contains(words), "{}", answer.json());
}

fn wait_for_rows(job: &Folder, run: &mut Process, rows: u64) {
    run.wait_until("rows", |_| status(job).is_some_and(|status| status["steps"][0]["rows_out"] == rows));
}

#[test]
fn rows_are_committed_before_their_answer_and_a_bad_body_gives_none() {
    let job = source("max-body-size = '1KiB'");
    let (_run, address) = start(&job);
    let mut connection = Connection::open(&address).unwrap();
    let mut count = 0;
    for (body, rows) in [
        ("{\n  \"n\": 0\n}", 1),
        (r#"[{"n": 1}, {"n": 2, "other": true}]"#, 2),
        ("{\"n\": 3}\r\n\n{\"n\": 4}\n", 2),
        ("[]", 0),
    ] {
        assert_eq!(connection.post(&[], body).answer().unwrap().json(), json!({ "rows": rows }));
        count += rows;
        assert_eq!(numbers(&job), Vec::from_iter(0..count));
    }
    for (body, words) in [
        ("", "the body is empty"),
        ("n=9", "the body is not a JSON object"),
        (r#"[{"n": 9}, {"n": "nine"}]"#, "item 2"),
        (r#"[{"n": 9}, "#, "the body is not valid JSON"),
        ("{\"n\": 9}\n\n{\"n\": ", "line 3 is not valid JSON"),
    ] {
        assert_refused(connection.post(&[], body).answer().unwrap(), 400, words);
    }
    let large = "{\"n\": 9}\n".repeat(200);
    assert_refused(post(&address, &[], &large), 413, "`max-body-size`, 1KiB");
    let ask = |text: &str| Connection::open(&address).unwrap().send(text).answer().unwrap();
    let head = "/ HTTP/1.1\r\nhost: localhost\r\n";
    assert_refused(
        ask(&format!("POST {head}transfer-encoding: chunked\r\n\r\n{:x}\r\n{large}\r\n", large.len())),
        413,
        "1KiB",
    );
    assert_refused(ask(&format!("GET {head}\r\n")), 405, "POST");
    assert_refused(post(&address, &["content-encoding: gzip"], "{}"), 415, "Content-Encoding");
    assert_eq!(ask("GET /healthz HTTP/1.1\r\n\r\n").status(), 200);
    post(&address, &[], r#"{"n": 5}"#);
    assert_eq!(numbers(&job), Vec::from_iter(0..6));
}

#[test]
fn only_a_token_or_a_program_on_this_machine_gets_in() {
    let (open, guarded) = (source(""), source("token.secret = 'TOKEN'"));
    let (_run, address) = start(&open);
    assert_refused(post(&address, &["origin: https://shop.example"], r#"{"n": 1}"#), 403, "web page");
    let rebound = "POST / HTTP/1.1\r\nhost: shop.example\r\ncontent-length: 2\r\n\r\n{}";
    assert_refused(Connection::open(&address).unwrap().send(rebound).answer().unwrap(), 403, "Host");

    let (_run, address) = start(&guarded);
    for headers in [&[][..], &["authorization: Bearer open-sesam"], &["authorization: Basic open-sesame"]] {
        assert_refused(post(&address, headers, r#"{"n": 1}"#), 401, "token");
    }
    assert_eq!(post(&address, &["authorization: Bearer open-sesame"], r#"{"n": 2}"#).status(), 200);
    assert_eq!((numbers(&open), numbers(&guarded)), (vec![], vec![2]));
}

#[test]
fn a_key_is_known_after_a_crash_until_newer_ones_replace_it() {
    let job = source("remember-keys = 2");
    let send = |address: &str, key: &str, n: i64| {
        post(address, &[&format!("idempotency-key: {key}")], &json!({"n": n}).to_string())
    };
    let (killed, address) = start(&job);
    assert_eq!(send(&address, "a", 1).json(), json!({"rows": 1}));
    drop(killed);
    let (_run, address) = start(&job);
    assert_eq!(send(&address, "a", 1).json(), json!({"rows": 0}));
    assert_refused(send(&address, "a", 2), 422, "another body");
    for (key, n) in [("b", 1), ("c", 3), ("a", 4)] {
        assert_eq!(send(&address, key, n).json(), json!({"rows": 1}));
    }
    assert_eq!(numbers(&job), [1, 1, 3, 4]);
}

#[test]
fn clients_that_retry_have_each_row_taken_once_through_kills_and_stops() {
    const CLIENTS: i64 = 6;
    const EACH: i64 = 40;
    let (job, current, acknowledged) = (source(""), Mutex::new(String::new()), Mutex::new(0));
    thread::scope(|scope| {
        for client in 0..CLIENTS {
            let (current, acknowledged) = (&current, &acknowledged);
            scope.spawn(move || {
                for request in client * EACH..(client + 1) * EACH {
                    let (key, body) =
                        (format!("idempotency-key: {request}"), json!([{"n": 2 * request}, {"n": 2 * request + 1}]));
                    // The address is given up before its job ends, so no request goes to a port that is another's.
                    let attempt = || {
                        let connection =
                            Some(current.lock()).filter(|it| !it.is_empty()).and_then(|it| Connection::open(&it));
                        connection?.post(&[&key], &body.to_string()).answer()
                    };
                    while attempt().is_none_or(|answer| answer.status() != 200) {
                        thread::sleep(std::time::Duration::from_millis(5));
                    }
                    *acknowledged.lock() += 1;
                }
            });
        }
        for (round, goal) in [20, 50, 80, 110, 140, CLIENTS * EACH].into_iter().enumerate() {
            let (mut run, address) = start(&job);
            *current.lock() = address;
            run.wait_until("answers", |_| *acknowledged.lock() >= goal);
            current.lock().clear();
            if round % 3 == 2 {
                run.signal(rustix::process::Signal::TERM);
                run.finish(0);
            }
        }
    });
    assert_eq!(numbers(&job), Vec::from_iter(0..2 * CLIENTS * EACH));
}

/// Begins a probation, and sends a request that it holds.
fn on_trial(job: &Folder, run: &mut Process, address: &str) -> Connection {
    run.wait_until("a status", |_| status(job).is_some());
    job.call("swap job.toml shape --config {columns={v='2'}} --probation 1h", 0);
    let mut connection = Connection::open(address).unwrap();
    connection.post(&[], &format!("{:<600}", json!({"n": 1}).to_string()));
    wait_for_rows(job, run, 1);
    connection
}

#[test]
fn a_probation_holds_answers_and_a_rewind_reads_their_requests_again() {
    let job = source("max-body-size = '1KiB'\nmax-waiting-size = '1KiB'");
    let (mut run, address) = start(&job);
    let mut held = on_trial(&job, &mut run, &address);
    let turned_away = post(&address, &[], &format!("{:<600}", json!({"n": 2}).to_string()));
    assert_eq!((turned_away.status(), turned_away.header("retry-after")), (429, Some("1")));
    job.call("rollback job.toml shape", 0);
    assert_eq!(held.answer().unwrap().status(), 200);
    assert_eq!(job.committed("out"), [json!({"n": 1, "v": 1})]);
}

#[test]
fn a_stop_in_a_probation_acknowledges_nothing() {
    let job = source("");
    let (mut run, address) = start(&job);
    let mut held = on_trial(&job, &mut run, &address);
    job.call("stop job.toml", 0);
    run.finish(0);
    assert_refused(held.answer().unwrap(), 503, "send the request again");
    assert_eq!(job.committed("out"), [] as [Value; 0]);
}

#[test]
fn a_swap_that_reads_another_column_and_a_rescale_keep_connections_and_keys() {
    let job = Folder::with_job(
        "source.in = { type = 'http', listen = '127.0.0.1:0', columns = { n = 'int64', m = 'int64' } }
         transform.shape = { input = 'in', columns.v = 'n' }
         sink.out = { input = 'shape', select = ['v'], type = 'file', path = 'out' }",
    );
    let (mut run, address) = start(&job);
    let mut connection = Connection::open(&address).unwrap();
    let mut send = |key: &str| connection.post(&[key], r#"{"n": 1, "m": 2}"#).answer().unwrap().json()["rows"].clone();
    assert_eq!(send("idempotency-key: a"), 1);
    run.wait_until("a status", |_| status(&job).is_some());
    job.call("swap job.toml shape --config {columns={v='m'}}", 0);
    assert_eq!(send("idempotency-key: a"), 0);
    job.call("rescale job.toml shape 3", 0);
    assert_eq!([send("idempotency-key: a"), send("idempotency-key: b")], [0, 1]);
    job.call("stop job.toml --drain", 0);
    run.finish(0);
    assert_eq!(crate::support::sorted(job.committed("out")), [json!({"v": 1}), json!({"v": 2})]);
}

#[test]
fn a_silent_client_loses_its_place_to_the_next() {
    let job = source("max-connections = 1");
    let (_run, address) = start(&job);
    let mut silent = Connection::open(&address).unwrap();
    silent.send("POST / HT");
    assert_eq!(try_post(&address, &[], r#"{"n": 1}"#).unwrap().status(), 200);
    assert!(silent.answer().is_none());
}

#[test]
fn a_port_that_is_taken_is_refused() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let run = format!("run job.toml --set source.in.listen={}", taken.local_addr().unwrap());
    source("").call(&run, 2).says(&["cannot listen on"]);
}

#[test]
fn a_row_that_would_be_all_nulls_or_has_no_usable_time_is_not_acknowledged() {
    let job = source("columns.at = 'timestamp'\nevent-time.column = 'at'");
    let (_run, address) = start(&job);
    for (body, words) in [
        (r#"{"events": [{"n": 1}]}"#, "the body has none of the fields `at`"),
        (r#"[{"n": 1, "at": "2024-01-01T00:00:00Z"}, {"n": 2}]"#, "item 2 has no event time in `at`"),
        (r#"{"n": 3, "at": "2999-01-01T00:00:00Z"}"#, "too far ahead"),
    ] {
        assert_refused(post(&address, &[], body), 400, words);
    }
    assert_eq!(post(&address, &[], r#"{"other": 0, "n": 4, "at": "2024-01-01T00:00:00Z"}"#).status(), 200);
    assert_eq!(numbers(&job), [4]);
}
