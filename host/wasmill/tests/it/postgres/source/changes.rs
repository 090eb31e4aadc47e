//! Each kind of change, after the snapshot.

use serde_json::json;

use super::{Mirror, added_up, rows_of, table};
use crate::postgres::server::{Options, Postgres};
use crate::support::{columns, sorted};

#[test]
fn the_default_replica_identity_gives_a_whole_changelog_over_tls() {
    let mirror = Mirror::on(Postgres::with(Options { secure: true, settings: &[] }), &table(100), "");
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    for statement in [
        "UPDATE t SET n = 1 WHERE id IN (1, 50)",
        "UPDATE t SET id = 1000, n = 2 WHERE id = 50",
        "UPDATE t SET body = NULL WHERE id = 100",
        "UPDATE t SET body = '__debezium_unavailable_value' WHERE id = 1000",
        "BEGIN; INSERT INTO t VALUES (-1); ROLLBACK; DELETE FROM t WHERE id = 1",
        "INSERT INTO t VALUES (-2); TRUNCATE t; INSERT INTO t VALUES (1, 3, 'again')",
    ] {
        mirror.server.sql(statement);
        mirror.settle(&mut run);
    }
    let of_key =
        |id| columns(&Vec::from_iter(mirror.records().into_iter().filter(|it| it["id"] == id)), &["change", "n"]);
    let expected =
        [json!(["insert", 0]), json!(["update-before", 0]), json!(["update-after", 1]), json!(["delete", 1])];
    assert_eq!(sorted(of_key(50)), sorted(expected));
}

#[test]
fn large_keys_and_arrays_of_floats_keep_their_values() {
    let mirror = Mirror::new(
        "CREATE TABLE t (id text PRIMARY KEY, n int, vector float8[]);
         ALTER TABLE t ALTER id SET STORAGE EXTERNAL, ALTER vector SET STORAGE EXTERNAL;
         INSERT INTO t SELECT repeat('k', 2500), 0, array_agg(g + 0.5) FROM generate_series(1, 1000) g",
        "",
    );
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    mirror.server.sql("UPDATE t SET n = 1; UPDATE t SET id = 'short'");
    mirror.settle(&mut run);
}

#[test]
fn a_large_transaction_is_exact_through_kills() {
    let mirror = Mirror::new(&table(1), "");
    mirror.settle(&mut mirror.start(""));
    let mut copy = mirror.server.psql();
    assert!(copy.args(["-c", r"\copy t (id) FROM PROGRAM 'seq 2 5000'"]).status().unwrap().success());
    (0..3).for_each(|_| mirror.advance(200));
    assert!(mirror.records().len() < 5000, "the transaction was over too soon");
    mirror.settle(&mut mirror.start(""));
    assert_eq!(mirror.records().len(), 5000);
}

#[test]
fn a_job_that_is_held_back_keeps_its_stream() {
    let server = Postgres::with(Options { secure: false, settings: &["wal_sender_timeout=2s"] });
    let mirror = Mirror::on(server, &table(1), "rate = 40\ndrop = ['body']");
    let mut run = mirror.start("");
    mirror.settle_on(&mut run, "SELECT id, n FROM t");
    mirror.server.sql("INSERT INTO t SELECT g, 0, repeat('x', 100000) FROM generate_series(2, 220) g");
    mirror.settle_on(&mut run, "SELECT id, n FROM t");
    assert!(!mirror.server.log().contains("replication timeout"));
}

#[test]
fn a_partitioned_table_is_one_table_and_several_tables_have_a_slot_each() {
    let mirror = Mirror::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100);
         CREATE TABLE high (n int, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high DEFAULT;
         INSERT INTO t SELECT g, 0 FROM generate_series(1, 200) g;
         CREATE SCHEMA \"Odd one\"; CREATE TABLE \"Odd one\".\"it's\" (\"a \"\"key\" int NOT NULL UNIQUE);
         ALTER TABLE \"Odd one\".\"it's\" REPLICA IDENTITY FULL; INSERT INTO \"Odd one\".\"it's\" VALUES (1)",
        r#"[source.other]
           type = 'postgres'
           url = { secret-file = 'url' }
           table = "\"Odd one\".\"it's\""
           publication = "It's \"ours\""
           [sink.more]
           input = 'other'
           type = 'file'
           path = 'more'
           change-column = 'change'"#,
    );
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    mirror.server.sql(
        r#"UPDATE t SET id = id + 1000 WHERE id < 5; UPDATE t SET n = 1 WHERE id % 9 = 0;
           INSERT INTO "Odd one"."it's" VALUES (2); DELETE FROM "Odd one"."it's" WHERE "a ""key" = 1"#,
    );
    mirror.settle(&mut run);
    let other = rows_of(&mirror.server, r#"TABLE "Odd one"."it's""#);
    run.wait_until("the other table", |_| added_up(mirror.job.committed("more")) == other);
    assert_eq!(mirror.server.sql("SELECT count(*) FROM pg_replication_slots"), "2");
    mirror.job.call("check job.toml --set source.other.slot=wasmill_job_t", 2).says(&["have the same slot"]);
}

#[test]
fn upserts_that_need_the_stored_table_fail_the_job() {
    let mirror = Mirror::new(&table(50), "upsert = true");
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    mirror.server.sql("DELETE FROM t WHERE id = 1");
    run.wait_until("the delete", |_| {
        mirror.records().contains(&json!({"change": "delete", "id": 1, "n": null, "body": null}))
    });
    mirror.server.sql("UPDATE t SET n = 1 WHERE id = 50");
    run.finish(1).says(&["left out the large value of `body`", "REPLICA IDENTITY FULL"]);
}

#[test]
fn without_a_snapshot_only_a_keyed_sink_gets_the_deletes_of_older_rows() {
    let mirror = Mirror::new(
        &(table(9) + "CREATE TABLE copy (LIKE t INCLUDING ALL); INSERT INTO copy TABLE t"),
        "snapshot = false
         [sink.copy]
         input = 't'
         type = 'postgres'
         url = { secret-file = 'url' }
         table = 'copy'",
    );
    let text = std::fs::read_to_string(mirror.job.path("job.toml")).unwrap();
    let change = |id: usize, more: &str| {
        let mut run = mirror.start(more);
        run.wait_until("the stream", |_| mirror.status()["steps"][0]["slot_lag_bytes"].is_u64());
        mirror.server.sql(&format!(
            "DELETE FROM t WHERE id IN ({id}, {id} + 1); INSERT INTO t VALUES ({id}); UPDATE t SET id = -id WHERE id = {id} + 2"
        ));
        let table = rows_of(&mirror.server, "TABLE t");
        run.wait_until("the copy", |_| rows_of(&mirror.server, "TABLE copy") == table);
        mirror.stop(run);
    };
    change(1, "");
    change(4, "--set parallelism=2");
    assert_eq!(added_up(mirror.records()), rows_of(&mirror.server, "SELECT * FROM t WHERE id IN (1, -3, 4, -6)"));
    // As the only reader.
    let (out, source) = (text.find("[sink.out]").unwrap(), text.find("[source.t]").unwrap());
    mirror.job.write("job.toml", [&text[..out], &text[source..]].concat());
    change(7, "--drop-state out");
    assert!(mirror.job.call("plan job.toml", 0).stdout.contains("t.normalize"));
}
