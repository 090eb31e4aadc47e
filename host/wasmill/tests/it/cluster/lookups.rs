//! A lookup whose waiting rows move to another worker.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Cluster;
use crate::kafka::broker::Broker;
use crate::lookups::{assert_exact, doubling, steps, write_input};

#[test]
fn rows_that_wait_in_an_outage_are_exact_through_a_takeover() {
    let is_up = Arc::new(AtomicBool::new(false));
    let service = doubling(&is_up);
    // One stage looks up as it reads, and the next what comes through a topic.
    let again = "lookup.again = { input = 'ask', key-by = ['key'], prefix = 'a_', type = 'http', url = 'URL/{key}', columns.double = 'int64' }";
    let steps = steps(&service).replace("input = 'ask'", "input = 'again'");
    let mut cluster = Cluster::new(
        Broker::shared().address(),
        &format!("parallelism = 2\n{steps}\n{}", again.replace("URL", &service.url)),
    );
    write_input(&cluster.job);
    ["a", "b"].into_iter().for_each(|worker| cluster.start(worker, ""));
    cluster.settle(&["a", "b"]);
    drop(cluster.take("a"));
    cluster.settle(&["b"]);
    let cause = |cluster: &Cluster| Some(cluster.status("b")?["health"]["reasons"][0]["cause"].clone());
    cluster.wait_for_tasks("b", "an outage", |cluster, _| cause(cluster).is_some_and(|cause| cause == "outage"));
    is_up.store(true, Relaxed);
    cluster.finish("finished");
    assert_exact(&cluster.job);
}
