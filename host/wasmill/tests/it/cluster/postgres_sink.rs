//! Postgres sinks whose tasks move between workers.

use rustix::process::Signal;

use super::Cluster;
use crate::kafka::broker::Broker;
use crate::postgres::server::Postgres;

#[test]
fn rows_and_totals_are_written_once_through_a_kill_and_a_freeze() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE t (id int CHECK (id % 100 <> 99), shop int); CREATE TABLE totals (shop int PRIMARY KEY, n int);
         CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END';
         CREATE TRIGGER dawdle AFTER INSERT ON totals EXECUTE FUNCTION dawdle()",
    );
    let text = format!(
        "parallelism = 2
         source.in = {{ type = 'file', path = 'in/*.jsonl', columns = {{ id = 'int64', shop = 'int64' }}, rate = 40 }}
         aggregate.shops = {{ input = 'in', key-by = ['shop'], aggregate.n = 'count' }}
         sink.rows = {{ input = 'in', type = 'postgres', url = '{url}', table = 't' }}
         sink.totals = {{ input = 'shops', type = 'postgres', url = '{url}', table = 'totals' }}
         sink.bad = {{ input = 'rows.errors', type = 'file', path = 'bad' }}",
        url = server.url()
    );
    let mut cluster = Cluster::new(Broker::shared().address(), &text);
    for file in 0..8 {
        let lines = (file * 1000..(file + 1) * 1000).map(|id| format!("{{\"id\":{id},\"shop\":{}}}\n", id % 10));
        cluster.job.write(&format!("in/{file}.jsonl"), lines.collect::<String>());
    }
    let is_writing = || server.sql("SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "t";
    cluster.start("a", "");
    cluster.wait_for_tasks("a", "a commit", |_, _| is_writing());
    drop(cluster.take("a"));
    cluster.start("b", "");
    cluster.settle(&["b"]);
    cluster.wait_for_tasks("b", "a commit", |_, _| is_writing());
    // It keeps its transaction open, and with that its locks.
    let frozen = cluster.take("b");
    frozen.signal(Signal::STOP);
    cluster.start("c", "");
    cluster.settle(&["c"]);
    frozen.signal(Signal::CONT);
    cluster.workers.insert("b", frozen);
    cluster.settle(&["b", "c"]);
    cluster.workers.clear();
    cluster.start("c", "--set source.in.rate=100000");
    cluster.take("c").finish(0);
    assert_eq!(server.sql("SELECT count(*), count(DISTINCT id) FROM t"), "7920|7920");
    assert_eq!(server.sql("SELECT count(*), min(n), max(n) FROM totals"), "10|800|800");
    assert_eq!(cluster.job.committed("bad").len(), 80);
}

#[test]
fn one_task_deletes_the_earlier_output_and_none_the_others_rows() {
    let server = Postgres::start();
    server.sql("CREATE TABLE totals (shop int PRIMARY KEY, n int)");
    let text = format!(
        "parallelism = 3
         source.in = {{ type = 'file', path = 'in.jsonl', columns.shop = 'int64' }}
         aggregate.shops = {{ input = 'in', key-by = ['shop'], aggregate.n = 'count' }}
         sink.totals = {{ input = 'shops', type = 'postgres', url = '{}', table = 'totals' }}",
        server.url()
    );
    let cluster = Cluster::new(Broker::shared().address(), &text);
    let shops = |first: u64| String::from_iter((first..first + 100).map(|shop| format!("{{\"shop\":{shop}}}\n")));
    cluster.job.write("in.jsonl", shops(0));
    cluster.job.call("run job.toml", 0);
    cluster.job.write("in.jsonl", shops(50));
    cluster.job.call("run job.toml --fresh", 2).says(&["--earlier-output delete"]);
    cluster.job.call("run job.toml --earlier-output delete", 0);
    assert_eq!(server.sql("SELECT count(*), min(shop), max(n) FROM totals"), "100|50|1");
}
