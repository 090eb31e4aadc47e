//! Transforms and aggregates whose rows, with lists in them, come through topics.

use serde_json::json;

use super::Cluster;
use crate::kafka::broker::Broker;
use crate::support::columns;

#[test]
fn an_aggregate_of_an_aggregate_is_exact_through_a_takeover() {
    let mut cluster = Cluster::new(
        Broker::shared().address(),
        "parallelism = 2
         source.in = { type = 'file', path = 'in.csv', columns = { n = 'int64' } }
         transform.pairs = { input = 'in', columns = { shop = 'n % 7', pair = '[n % 700, 0]' } }
         aggregate.shops = { input = 'pairs', key-by = ['shop'], aggregate = { rows = 'count', pairs = 'count(distinct pair)' } }
         aggregate.all = { input = 'shops', aggregate = { rows = 'sum(rows)', least = 'min(rows)', pairs = 'sum(pairs)' } }
         sink.out = { input = 'all', type = 'file', path = 'out', change-column = 'change' }",
    );
    cluster.job.write("in.csv", format!("n\n{}", String::from_iter((0..70_000).map(|n| format!("{n}\n")))));
    ["a", "b"].into_iter().for_each(|worker| cluster.start(worker, "--set source.in.rate=100"));
    cluster.settle(&["a", "b"]);
    drop(cluster.take("a"));
    cluster.settle(&["b"]);
    cluster.job.call("stop job.toml --state-dir b", 0);
    cluster.finish("stopped");
    cluster.start("a", "");
    cluster.finish("finished");
    let last = cluster.job.committed("out").into_iter().max_by_key(|row| row["rows"].as_i64()).unwrap();
    assert_eq!(columns(&[last], &["rows", "least", "pairs"]), [json!([70_000, 10_000, 700])]);
}
