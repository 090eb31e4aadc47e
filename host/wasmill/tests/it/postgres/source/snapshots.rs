//! A snapshot goes on after any interruption, while its table changes.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Stdio;

use super::{Mirror, added_up, rows_of, table};
use crate::support::{Folder, Process, sorted};

/// A session with a transaction open, once it has run these statements.
fn open_transaction(mirror: &Mirror, statements: &str) -> Process {
    let mut session = Process::start_with(&mut mirror.server.psql(), |psql| _ = psql.stdin(Stdio::piped()));
    writeln!(session.child.stdin.as_mut().unwrap(), "BEGIN; {statements}; SELECT 'open';").unwrap();
    session.wait_until("its statements", |session| session.printed().stdout.contains("open"));
    session
}

fn commit(mut session: Process) {
    writeln!(session.child.stdin.take().unwrap(), "COMMIT;").unwrap();
    session.finish(0);
}

#[test]
fn a_snapshot_that_is_killed_again_and_again_gives_each_row_once() {
    let mirror = Mirror::new(&table(6000), "");
    for round in 1..=5 {
        mirror.advance(150);
        // Keys move both ways past the place that it has reached, with large values that the log leaves out.
        mirror.server.sql(&format!(
            "UPDATE t SET n = n + 1 WHERE id % 100 = 0 OR id % 97 = {round};
             UPDATE t SET id = -id WHERE id IN (5000 + {round} * 100, 5001 + {round} * 100);
             UPDATE t SET id = id - 1000, n = 7 WHERE id = -5000 - {round} * 100;
             UPDATE t SET id = -id WHERE id = 4000 + {round} * 50; DELETE FROM t WHERE id = -4000 - {round} * 50;
             UPDATE t SET id = id + 10000 WHERE id = {round} * 50;
             DELETE FROM t WHERE id % 499 = {round};
             INSERT INTO t VALUES (-{round}, 1, 'early'), (20000 + {round}, 1, 'late')"
        ));
    }
    assert!(mirror.records().len() < 5000, "the snapshot was over too soon");
    mirror.settle(&mut mirror.start(""));
    let mut records = BTreeMap::<i64, usize>::new();
    mirror.records().iter().for_each(|record| *records.entry(record["id"].as_i64().unwrap()).or_default() += 1);
    let untouched = mirror.server.sql("SELECT id FROM t WHERE n = 0 AND id BETWEEN 1 AND 6000");
    assert!(untouched.lines().all(|id| records[&id.parse().unwrap()] == 1));
    assert_eq!(mirror.server.sql("SELECT count(*) FROM pg_replication_slots"), "1");
}

#[test]
fn a_resumed_snapshot_goes_by_the_servers_order_of_keys_and_needs_no_stored_table() {
    let mirror = Mirror::new(
        r#"CREATE TABLE t (n int, name text COLLATE "und-x-icu", part numeric, PRIMARY KEY (name, part));
           ALTER TABLE t REPLICA IDENTITY FULL;
           INSERT INTO t SELECT 0, (ARRAY['a', 'B', 'é', 'F', 'it''s', E'z\t\\'])[1 + g % 6], g FROM generate_series(1, 3000) g"#,
        "upsert = false",
    );
    for _ in 0..3 {
        mirror.advance(400);
        mirror.server.sql("UPDATE t SET n = n + 1 WHERE part % 25 = 0; UPDATE t SET name = 'A' WHERE part % 301 = 0");
    }
    mirror.settle_on(&mut mirror.start(""), "SELECT n, name, part::text FROM t");
}

#[test]
fn transactions_that_are_open_as_a_snapshot_begins_or_goes_on_count_once() {
    let mirror = Mirror::new(&table(3000), "");
    let is_waiting = |_: &Process| mirror.server.sql("SELECT count(*) FROM pg_locks WHERE NOT granted") != "0";
    let first = open_transaction(&mirror, "UPDATE t SET n = 1 WHERE id IN (1, 2999)");
    // Killed while the slot is being made, and then while it has one and nothing else.
    mirror.start("").wait_until("the wait for the slot", is_waiting);
    commit(first);
    mirror.advance(100);
    let second = open_transaction(&mirror, "UPDATE t SET n = n + 2 WHERE id IN (1, 2999)");
    let mut run = mirror.start("");
    run.wait_until("word of the wait", |_| mirror.status()["health"].to_string().contains("its open transactions"));
    mirror.server.sql("UPDATE t SET n = 5 WHERE id IN (2, 2998)");
    commit(second);
    mirror.settle(&mut run);
    assert_eq!(mirror.records().iter().filter(|record| record["id"] == 2999).count(), 1);
}

#[test]
fn a_truncate_during_a_snapshot_empties_what_it_has_given() {
    let mirror = Mirror::new(&table(3000), "");
    mirror.advance(100);
    mirror.server.sql("TRUNCATE t; INSERT INTO t VALUES (1, 9, 'again'), (2999, 9, 'new')");
    mirror.settle(&mut mirror.start(""));
}

#[test]
fn a_restart_of_the_server_is_waited_out_in_the_snapshot_and_after_it() {
    let tables = table(4000) + "UPDATE t SET body = repeat('x', 2500) WHERE body IS NULL";
    let mirror = Mirror::new(&tables, "rate = 1500\nselect = ['id', 'n', 'body']");
    let mut run = mirror.start("");
    run.wait_until("the first rows", |_| !mirror.records().is_empty());
    mirror.server.restart();
    mirror.server.sql("UPDATE t SET n = 1 WHERE id % 500 = 1");
    mirror.settle(&mut run);

    mirror.server.stop_fast();
    run.wait_until("an outage", |_| mirror.status()["health"].to_string().contains("Postgres at"));
    mirror.server.resume();
    mirror.server.sql("DELETE FROM t WHERE id % 500 = 2");
    mirror.settle(&mut run);
    run.wait_until("health", |_| mirror.status()["health"]["state"] == "healthy");
    assert!(!run.printed().stderr.contains("restart"), "{}", run.printed().stderr);
}

#[test]
fn a_source_that_does_not_follow_ends_and_leaves_nothing_on_the_server() {
    let mirror = Mirror::new(&(table(2000) + "CREATE VIEW v AS SELECT n, body FROM t"), "follow = false");
    let text = std::fs::read_to_string(mirror.job.path("job.toml")).unwrap();
    mirror.job.write("job.toml", text.replace("change-column = 'change'", "drop = ['id']"));
    mirror.advance(100);
    mirror.start("").finish(0);
    assert_eq!(added_up(mirror.records()), rows_of(&mirror.server, "TABLE v"));
    let left = "SELECT (SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication)";
    assert_eq!(mirror.server.sql(left), "0");

    let view = Folder::with_job(&format!(
        "source.v = {{ type = 'postgres', url = '{}', table = 'v', follow = false }}
         sink.out = {{ input = 'v', type = 'stdout' }}",
        mirror.server.url()
    ));
    assert_eq!(sorted(view.call("run job.toml", 0).rows()), sorted(mirror.records()));
}

#[test]
fn an_interrupted_snapshot_of_a_table_without_a_key_is_an_error() {
    let tables =
        "CREATE TABLE t AS SELECT g % 7 AS n FROM generate_series(1, 3000) g; ALTER TABLE t REPLICA IDENTITY FULL";
    let mirror = Mirror::new(tables, "");
    mirror.advance(100);
    mirror.start("").finish(1).says(&["was interrupted", "--fresh"]);
    let mut run = mirror.start_over();
    mirror.server.sql("UPDATE t SET n = 8 WHERE n = 1; DELETE FROM t WHERE n = 2");
    mirror.settle(&mut run);
}
