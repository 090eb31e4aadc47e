//! Joins whose two inputs come through topics.

use super::Cluster;
use crate::joins::Case;
use crate::kafka::broker::Broker;

#[test]
fn each_form_of_join_agrees_with_duckdb_on_two_workers() {
    for case in [Case::of_streams(), Case::of_tables()] {
        let mut cluster = Cluster::new(Broker::shared().address(), &format!("parallelism = 2\n{}", case.job()));
        case.write_input(&cluster.job);
        ["a", "b"].into_iter().for_each(|worker| cluster.start(worker, ""));
        cluster.finish("finished");
        case.verify(&cluster.job);
    }
}
