//! A Postgres source whose task moves between workers.

use super::Cluster;
use crate::kafka::broker::Broker;
use crate::postgres::server::Postgres;
use crate::postgres::source::{added_up, rows_of};

#[test]
fn totals_follow_a_table_through_a_takeover_in_its_snapshot() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE t (id int PRIMARY KEY, shop int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
         INSERT INTO t SELECT g, g % 7, repeat('x', g % 3000) FROM generate_series(1, 4000) g",
    );
    let text = format!(
        "parallelism = 2
         source.t = {{ type = 'postgres', url = '{}', table = 't', rate = 300 }}
         aggregate.shops = {{ input = 't', key-by = ['shop'], aggregate = {{ n = 'count', size = 'sum(length(body))' }} }}
         sink.out = {{ input = 'shops', type = 'file', path = 'out', change-column = 'change' }}",
        server.url()
    );
    let mut cluster = Cluster::new(Broker::shared().address(), &text);
    cluster.start("a", "");
    cluster.wait_for_tasks("a", "the first totals", |cluster, _| !cluster.job.committed("out").is_empty());
    cluster.take("a").printed().says(&[r#"give its source `select = ["id", "shop", "body"]`"#]);
    server.sql("ALTER TABLE t ADD extra int; UPDATE t SET id = -id, shop = 9 WHERE id % 10 = 0; DELETE FROM t WHERE id % 31 = 0");
    ["b", "c"].into_iter().for_each(|worker| {
        cluster.start(worker, "--set source.t.rate=100000 --set source.t.select=['id','shop','body']")
    });
    for change in ["SELECT", "UPDATE t SET shop = 8 WHERE id % 13 = 0", "TRUNCATE t; INSERT INTO t VALUES (1, 1, 'x')"]
    {
        server.sql(change);
        let totals = rows_of(&server, "SELECT shop, count(*) AS n, sum(length(body)) AS size FROM t GROUP BY shop");
        cluster
            .wait_for_tasks("b", "the table's totals", |cluster, _| added_up(cluster.job.committed("out")) == totals);
    }
    let confirmed = format!(
        "SELECT confirmed_flush_lsn >= '{}' FROM pg_replication_slots",
        server.sql("SELECT pg_current_wal_flush_lsn()")
    );
    cluster.wait_for_tasks("b", "the slot", |cluster, _| {
        server.sql(&confirmed) == "t" && cluster.status("c").is_some_and(|it| it["steps"][0]["slot_lag_bytes"].is_u64())
    });
}
