//! The lookup step through outages, crashes, swaps and rescales.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::{Value, json};

use crate::http::service::{Response, Service};
use crate::observe::metrics::scrape;
use crate::support::{Folder, Process, columns, sorted};

pub const ROWS: i64 = 3_000;

/// Answers a number with its double, once it is up.
pub fn doubling(is_up: &Arc<AtomicBool>) -> Service {
    let is_up = is_up.clone();
    Service::start(move |request| match is_up.load(Relaxed) {
        true => Response::ok(json!({ "double": 2 * request.target()[1..].parse::<i64>().unwrap() }))
            .after(Duration::from_millis(2)),
        false => Response::status(503),
    })
}

/// The steps of a job that keeps a running total of the answers, which is right only if each key's come in order.
pub fn steps(service: &Service) -> String {
    format!(
        "source.in = {{ type = 'file', path = 'in.csv', columns = {{ n = 'int64', key = 'int64' }} }}
         lookup.ask = {{ input = 'in', type = 'http', url = '{}/{{n}}', columns = {{ double = 'int64' }} }}
         operator.totals = {{ input = 'ask', key-by = ['key'], module = '${{SAMPLES}}/running-total.wasm', config.column = 'double' }}
         sink.out = {{ input = 'totals', type = 'file', path = 'out' }}",
        service.url
    )
}

pub fn write_input(job: &Folder) {
    job.write("in.csv", format!("n,key\n{}", String::from_iter((0..ROWS).map(|n| format!("{n},{}\n", n % 5)))));
}

#[track_caller]
pub fn assert_exact(job: &Folder) {
    let expected = (0..ROWS).map(|n| json!([n, (n % 5..=n).step_by(5).sum::<i64>() * 2]));
    assert_eq!(columns(&job.committed("out"), &["n", "total"]), sorted(expected));
}

fn job(service: &Service) -> Folder {
    let job = Folder::with_job(&format!("parallelism = 2\ncheckpoints.interval = '100ms'\n{}", steps(service)));
    write_input(&job);
    job
}

fn status(job: &Folder) -> Value {
    serde_json::from_slice(&job.command("status job.toml --json").output().unwrap().stdout).unwrap_or_default()
}

fn await_outage(job: &Folder, run: &mut Process) {
    run.wait_until("an outage", |_| status(job)["health"]["reasons"][0]["cause"] == "outage");
}

#[test]
fn a_dead_service_shows_in_the_health_and_holds_up_no_swap_rescale_or_stop() {
    let is_up = Arc::new(AtomicBool::new(false));
    let service = doubling(&is_up);
    let job = job(&service);
    let mut run = job.start("run job.toml");
    await_outage(&job, &mut run);
    let Value::Object(health) = &status(&job)["health"] else { panic!() };
    assert_eq!((&health["state"], &health["reasons"][0]["step"]), (&json!("stalled"), &json!("ask")));
    assert!(health["reasons"][0]["text"].as_str().unwrap().contains("503"));

    let series = scrape(&job);
    let [requests, retries] =
        ["requests", "retries"].map(|what| series[&format!(r#"lookup_{what}_total{{step="ask"}}"#)]);
    assert!(requests >= retries && retries >= 32.0, "{series:?}");

    let module = crate::support::samples().join("running-total-v2.wasm");
    job.call(&format!("swap job.toml totals {}", module.display()), 0);
    job.call("rescale job.toml ask 3", 0);
    assert!(job.call("state dump job.toml", 0).rows().iter().any(|entry| entry["state"] == "waiting"));
    job.call("stop job.toml", 0);
    run.finish(0);
    assert!(job.committed("out").is_empty());

    let mut run = job.start("run job.toml");
    await_outage(&job, &mut run);
    is_up.store(true, Relaxed);
    run.finish(0);
    assert_exact(&job);
}

#[test]
fn each_row_is_committed_once_and_in_order_through_kills_and_rescales() {
    let service = doubling(&Arc::new(true.into()));
    let job = job(&service);
    for parallelism in [1, 3, 2, 4] {
        let before = job.committed("out").len();
        let mut run =
            job.start(&format!("run job.toml --set parallelism={parallelism} --set lookup.ask.concurrency=1"));
        run.wait_until("a commit", |_| job.committed("out").len() > before);
    }
    assert!(job.committed("out").len() < ROWS as usize);
    job.call("run job.toml", 0);
    assert_exact(&job);
}
