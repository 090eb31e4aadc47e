//! The sink: every row is delivered or in `errors`, whatever befalls the service or the job.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::service::{Message, Response, Service};
use super::{errors_of, job_with, refused, status};
use crate::support::{Folder, Process, json_lines};

fn numbers(count: i64) -> Vec<Value> {
    (0..count).map(|n| json!({ "n": n })).collect()
}

fn sink(rows: &[Value], url: &str, more: &str) -> Folder {
    let steps = format!("checkpoints.interval = '50ms'\n{}\n[sink.out]\ninput = 'in'\ntype = 'http'", errors_of("out"));
    job_with(rows, "n = 'int64'", &format!("{steps}\nurl = '{url}'\n{more}"))
}

fn key(request: &Message) -> String {
    request.header("idempotency-key").unwrap().into()
}

/// The bodies that a service would act on if it went by their keys.
#[track_caller]
fn taken(requests: &[Message]) -> Vec<Value> {
    let mut seen = BTreeMap::new();
    let is_new = |request: &&Message| {
        let earlier = seen.insert(key(request), request.json());
        assert!(earlier.as_ref().is_none_or(|body| *body == request.json()), "one key has two bodies");
        earlier.is_none()
    };
    requests.iter().filter(is_new).map(Message::json).collect()
}

/// Answers with a status that a test can change, and gives the requests that have got 200.
fn switchable(first: u16) -> (Service, Arc<AtomicU16>, Arc<Mutex<Vec<Message>>>) {
    let (status, accepted) = (Arc::new(AtomicU16::new(first)), Arc::<Mutex<Vec<Message>>>::default());
    let (own, log) = (status.clone(), accepted.clone());
    let service = Service::start(move |request| {
        let status = own.load(SeqCst);
        log.lock().extend((status == 200).then(|| request.clone()));
        Response::status(status)
    });
    (service, status, accepted)
}

fn wait_for_checkpoints(job: &Folder, run: &mut Process) {
    let completed = || status(job).and_then(|status| status["checkpoint"].as_u64()).unwrap_or(0);
    run.wait_until("a checkpoint", |_| completed() > 0);
    let before = completed();
    run.wait_until("checkpoints", |_| completed() > before + 2);
}

#[test]
fn equal_rows_have_keys_of_their_own_and_a_retry_keeps_its_key() {
    let seen = Mutex::new(BTreeSet::new());
    let service = Service::start(move |request| {
        let mut seen = seen.lock();
        match seen.insert(key(request)).then_some(seen.len() % 4) {
            Some(0) => Response::status(429).header("retry-after", "1"),
            Some(1) => Response::hang_up(),
            Some(2) => Response::status(500),
            _ => Response::status(202).after(Duration::from_millis(5)),
        }
    });
    let rows = vec![json!({"n": 1}); 12];
    sink(&rows, &service.url, "concurrency = 3").call("run job.toml", 0);
    let requests = service.requests();
    assert_eq!((taken(&requests), requests.len()), (rows, 21));
    assert!(service.most_at_once() <= 3);
    assert_eq!((requests[0].method(), requests[0].header("content-type")), ("POST", Some("application/json")));
}

#[test]
fn a_refused_row_is_found_among_many_and_the_others_keep_their_order() {
    let accepted = Arc::<Mutex<Vec<Value>>>::default();
    let log = accepted.clone();
    let service = Service::start(move |request| {
        let rows = match request.header("content-type") {
            Some("application/json") => request.json().as_array().unwrap().clone(),
            _ => json_lines(str::from_utf8(&request.body).unwrap()),
        };
        assert!(rows.len() <= 10);
        if rows.contains(&json!({"n": 13})) {
            return Response::new(400, "unlucky");
        }
        log.lock().extend(rows);
        Response::status(200)
    });
    for format in ["json", "jsonl"] {
        let mut rows = numbers(45);
        let job = sink(&rows, &service.url, &format!("batch = 10\nconcurrency = 1\nformat = '{format}'"));
        job.call("run job.toml", 0);
        assert_eq!(refused(&job), [(rows.remove(13), format!("{} answers 400 Bad Request: unlucky", service.url))]);
        assert_eq!(std::mem::take(&mut *accepted.lock()), rows);
    }
}

#[test]
fn a_row_fills_the_url_and_headers_or_goes_to_errors() {
    let service = Service::start(|request| Response::status(if request.target() == "/items/2" { 404 } else { 200 }));
    let rows = [json!({"n": 1}), json!({"n": null}), json!({"n": 2})];
    let more = "method = 'PUT'\nconcurrency = 1\nheaders.Idempotency-Key = 'item-{n}'";
    let job = sink(&rows, &format!("{}/items/{{n}}", service.url), more);
    job.call("run job.toml", 0);
    let first = &service.requests()[0];
    assert_eq!((first.method(), first.target(), &*key(first)), ("PUT", "/items/1", "item-1"));
    let refused = refused(&job);
    assert!(refused[0].1.contains("`n` is null") && refused[1].1.contains("404"), "{refused:?}");
}

#[test]
fn a_wrong_token_or_url_stops_the_job_and_loses_nothing() {
    let (service, answer, accepted) = switchable(200);
    let job = sink(&numbers(20), &service.url, "concurrency = 1");
    for status in [401, 404, 302] {
        answer.store(status, SeqCst);
        job.call("run job.toml", 1).says(&[&format!("answers {status}")]);
    }
    answer.store(200, SeqCst);
    job.call("run job.toml", 0);
    assert_eq!((taken(&accepted.lock()), refused(&job)), (numbers(20), Vec::new()));
}

#[test]
fn checkpoints_and_a_stop_pass_a_dead_service_whose_rows_are_kept() {
    let (service, answer, accepted) = switchable(503);
    let job = sink(&numbers(600), &service.url, "concurrency = 1\n");
    let mut run = job.start("run job.toml --set source.in.rate=300");
    run.wait_until("ill health", |_| status(&job).is_some_and(|it| it["health"].to_string().contains("503")));
    wait_for_checkpoints(&job, &mut run);
    job.call("stop job.toml", 0);
    run.finish(0);
    answer.store(200, SeqCst);
    job.call("run job.toml", 0);
    assert_eq!(Vec::from_iter(accepted.lock().iter().map(Message::json)), numbers(600));
    assert_eq!(taken(&service.requests()), numbers(600));
}

#[test]
fn a_refusal_that_comes_after_its_checkpoint_and_a_crash_reaches_errors_once() {
    let (service, answer, _) = switchable(503);
    let job = sink(&numbers(3), &service.url, "concurrency = 1");
    let mut run = job.start("run job.toml");
    run.wait_until("a request", |_| service.count() > 0);
    wait_for_checkpoints(&job, &mut run);
    drop(run);
    // Nothing is read again, so the rows can come only from the checkpoint.
    answer.store(400, SeqCst);
    job.call("run job.toml", 0);
    assert_eq!(Vec::from_iter(refused(&job).into_iter().map(|(row, _)| row)), numbers(3));
}

#[test]
fn rows_that_are_given_again_after_crashes_have_the_same_keys() {
    for interval in ["off", "150ms"] {
        let (service, rows) =
            (Service::start(|_| Response::status(200)), Vec::from_iter((0..600).map(|n| json!({"n": n % 3}))));
        let job = sink(&rows, &service.url, "concurrency = 1");
        for _ in 0..3 {
            let before = service.count();
            let mut run =
                job.start(&format!("run job.toml --set source.in.rate=200 --set checkpoints.interval={interval}"));
            run.wait_until("requests", |_| service.count() > before + 50);
        }
        job.call("run job.toml", 0);
        assert!(interval != "off" || service.count() > 750);
        assert_eq!(taken(&service.requests()), rows);
    }
}

#[test]
fn a_changelog_keeps_each_keys_order_through_a_stop_and_another_concurrency() {
    let (service, answer, accepted) = switchable(503);
    let steps = format!(
        "aggregate.counts = {{ input = 'in', key-by = ['n'], aggregate.rows = 'count' }}
         sink.out = {{ input = 'counts', type = 'http', url = '{}', change-column = 'change' }}",
        service.url
    );
    let job = job_with(&Vec::from_iter((0..400).map(|n| json!({"n": n % 10}))), "n = 'int64'", &steps);
    let mut run = job.start("run job.toml --set source.in.rate=100 --set checkpoints.interval=50ms");
    run.wait_until("requests", |_| service.count() > 12);
    job.call("stop job.toml", 0);
    run.finish(0);
    answer.store(200, SeqCst);
    job.call("run job.toml --set source.in.rate=500 --set sink.out.concurrency=3 --set parallelism=2", 0);
    let mut table = BTreeMap::new();
    for row in taken(&accepted.lock()) {
        let (key, rows) = (row["n"].as_i64().unwrap(), row["rows"].as_i64().unwrap());
        match row["change"].as_str().unwrap() {
            "insert" | "update-after" => assert_eq!(table.insert(key, rows), None),
            _ => assert_eq!(table.remove(&key), Some(rows)),
        }
    }
    assert_eq!(table, (0..10).map(|key| (key, 40)).collect());
}

#[test]
fn a_swap_that_adds_a_column_keeps_the_requests_that_wait() {
    let (service, answer, accepted) = switchable(503);
    let steps = format!(
        "transform.shape = {{ input = 'in', columns.twice = 'n * 2' }}
         sink.out = {{ input = 'shape', type = 'http', url = '{}', concurrency = 1 }}",
        service.url
    );
    let job = job_with(&numbers(150), "n = 'int64'", &steps);
    let mut run = job.start("run job.toml --set source.in.rate=100");
    run.wait_until("a request", |_| service.count() > 0 && status(&job).is_some());
    job.call("swap job.toml shape --config {columns={twice='n*2',thrice='n*3'}}", 0);
    answer.store(200, SeqCst);
    run.finish(0);
    let rows = Vec::from_iter(accepted.lock().iter().map(Message::json));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| json!({"n": row["n"]}))), numbers(150));
    assert_eq!((rows[0].get("thrice"), &rows[149]["thrice"]), (None, &json!(447)));
}
