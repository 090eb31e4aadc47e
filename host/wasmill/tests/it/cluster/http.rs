//! An HTTP source and sink whose tasks move between workers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::json;

use super::Cluster;
use crate::http::client::{last_address, post};
use crate::http::service::{Response, Service};
use crate::kafka::broker::Broker;

#[test]
fn acknowledged_rows_reach_a_service_that_was_down_while_their_worker_died() {
    let (is_up, delivered) = (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new(BTreeMap::new())));
    let (own, log) = (is_up.clone(), delivered.clone());
    let service = Service::start(move |request| {
        if !own.load(Ordering::SeqCst) {
            return Response::status(503);
        }
        log.lock().insert(request.header("idempotency-key").unwrap().to_owned(), request.json()["n"].as_i64().unwrap());
        Response::status(200)
    });
    let mut cluster = Cluster::new(
        Broker::shared().address(),
        &format!(
            "parallelism = 2
             source.in = {{ type = 'http', listen = '127.0.0.1:0', columns.n = 'int64' }}
             sink.out = {{ input = 'in', key-by = ['n'], type = 'http', url = '{}' }}",
            service.url
        ),
    );
    let send = |cluster: &Cluster, worker: &str, first: i64| {
        let body = String::from_iter((first..first + 20).map(|n| format!("{}\n", json!({ "n": n }))));
        let address = last_address(&cluster.workers[worker]).unwrap();
        post(&address, &[&format!("idempotency-key: {first}")], &body).json()["rows"].clone()
    };
    cluster.start("a", "");
    cluster.settle(&["a"]);
    assert_eq!(send(&cluster, "a", 0), 20);
    cluster.wait_for_tasks("a", "requests", |_, _| service.count() >= 16);
    cluster.start("b", "");
    cluster.settle(&["a", "b"]);
    drop(cluster.take("a"));
    cluster.settle(&["b"]);
    assert_eq!([send(&cluster, "b", 0), send(&cluster, "b", 20)], [0, 20]);
    is_up.store(true, Ordering::SeqCst);
    cluster.job.call("stop job.toml --drain --state-dir b", 0);
    cluster.finish("finished");
    let mut numbers = Vec::from_iter(delivered.lock().values().copied());
    numbers.sort();
    assert_eq!(numbers, Vec::from_iter(0..40));
}
