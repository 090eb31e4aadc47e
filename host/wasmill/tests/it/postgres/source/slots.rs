//! When the slot moves, and what happens when it is not where the job left it.

use super::{Mirror, SLOT, table};
use crate::observe::metrics::scrape;
use crate::postgres::server::{Options, Postgres};
use crate::support::{Folder, Process};

/// Writes a megabyte of log that is not about the table, and returns its end.
fn write_elsewhere(server: &Postgres) -> String {
    server.sql("CREATE TABLE IF NOT EXISTS other (n int); INSERT INTO other SELECT generate_series(1, 20000)");
    server.sql("SELECT pg_current_wal_flush_lsn()")
}

#[test]
fn the_slot_moves_only_with_checkpoints_and_also_while_the_table_is_quiet() {
    let mirror = Mirror::new(&table(10), "");
    let mut run = mirror.start("--set checkpoints.interval=1h");
    let source = || mirror.status()["steps"][0].clone();
    run.wait_until("the stream", |_| source()["rows_out"] == 10 && source()["slot_lag_bytes"].is_u64());
    let start = mirror.slot("confirmed_flush_lsn");
    mirror.server.sql("INSERT INTO t VALUES (11)");
    write_elsewhere(&mirror.server);
    run.wait_until("its lag", |_| source()["rows_out"] == 11 && source()["slot_lag_bytes"].as_u64() > Some(1_000_000));
    assert!(scrape(&mirror.job)[r#"source_slot_lag_bytes{step="t"}"#] > 1e6);
    assert_eq!(mirror.slot("confirmed_flush_lsn"), start);
    mirror.stop(run);

    let mut run = mirror.start("");
    let end = write_elsewhere(&mirror.server);
    run.wait_until("the slot", |_| mirror.slot(&format!("confirmed_flush_lsn >= '{end}'")) == "t");
    run.wait_until("less lag", |_| source()["slot_lag_bytes"].as_u64().is_some_and(|bytes| bytes < 100_000));
    mirror.settle(&mut run);
}

#[test]
fn whatever_would_skip_changes_is_refused_and_a_fresh_start_gets_past_it() {
    let server = Postgres::with(Options { secure: false, settings: &["max_slot_wal_keep_size=0"] });
    let mirror = Mirror::on(server, &table(10), "");
    let switch = "INSERT INTO other VALUES (1); SELECT pg_switch_wal();".repeat(3);
    let cases = [
        (format!("SELECT pg_drop_replication_slot('{SLOT}')"), "is gone"),
        (
            format!("SELECT pg_replication_slot_advance('{SLOT}', pg_current_wal_flush_lsn())"),
            "past the job's position",
        ),
        (
            format!("ALTER PUBLICATION {SLOT} DROP TABLE t; ALTER PUBLICATION {SLOT} ADD TABLE t"),
            "may have left public.t out",
        ),
        (format!("DROP TABLE t; DROP PUBLICATION {SLOT}; {}", table(5)), "dropped, renamed or replaced"),
        (switch + "CHECKPOINT", "invalidated"),
    ];
    let mut run = mirror.start("");
    for (statement, reason) in cases {
        mirror.settle(&mut run);
        mirror.stop(run);
        wait_for_release(&mirror);
        write_elsewhere(&mirror.server);
        mirror.server.sql(&statement);
        mirror.start("").finish(2).says(&[reason, "--fresh"]);
        mirror.server.sql("UPDATE t SET n = n + 1");
        run = mirror.start_over();
    }
    mirror.settle(&mut run);
    mirror.server.sql(&format!("ALTER PUBLICATION {SLOT} DROP TABLE t"));
    run.finish(1).says(&["may have left public.t out"]);
}

fn wait_for_release(mirror: &Mirror) {
    let query = format!(
        "DO $$ BEGIN WHILE (SELECT active FROM pg_replication_slots WHERE slot_name = '{SLOT}') LOOP PERFORM pg_sleep(0.01); END LOOP; END $$"
    );
    Process::start(mirror.server.psql().args(["-c", &query])).finish(0);
}

#[test]
fn another_server_and_a_savepoint_that_the_slot_has_passed_are_refused() {
    let mirror = Mirror::new(&table(10), "");
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    mirror.job.call("savepoint job.toml early", 0);
    let end = write_elsewhere(&mirror.server);
    run.wait_until("the slot", |_| mirror.slot(&format!("confirmed_flush_lsn >= '{end}'")) == "t");
    mirror.stop(run);
    mirror.job.call("savepoint job.toml last", 0);
    mirror.start("--from early --earlier-output keep").finish(2).says(&["past the job's position"]);

    let other = Postgres::start();
    other.sql(&table(10));
    mirror.job.write("url", other.url());
    mirror.start("").finish(2).says(&["another system"]);

    mirror.job.write("url", mirror.server.url());
    mirror.server.sql("DELETE FROM t WHERE id = 1");
    mirror.settle(&mut mirror.start("--from last --earlier-output keep"));
}

#[test]
fn a_second_job_does_not_take_the_slot() {
    let mirror = Mirror::new(&table(10), "");
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    let copy = Folder::with_job(&std::fs::read_to_string(mirror.job.path("job.toml")).unwrap());
    copy.write("url", mirror.server.url());
    copy.call("run job.toml", 2).says(&["has no state that goes with it", "pg_drop_replication_slot"]);
    copy.call("run job.toml --fresh", 1).says(&["another job is reading the replication slot"]);
    copy.call("bench job.toml", 2).says(&["would use up the job's replication slot"]);
    mirror.server.sql("DELETE FROM t WHERE id = 1");
    mirror.settle(&mut run);
}

#[test]
fn without_a_snapshot_a_named_slot_is_read_from_where_it_stands() {
    let mirror = Mirror::new(&table(10), "snapshot = false\nslot = 'made'\npublication = 'everything'");
    mirror.server.sql("CREATE PUBLICATION everything FOR ALL TABLES");
    mirror.server.sql("SELECT pg_create_logical_replication_slot('made', 'pgoutput')");
    write_elsewhere(&mirror.server);
    mirror.server.sql("INSERT INTO t VALUES (11); TRUNCATE other; UPDATE t SET n = 1 WHERE id = 1");
    mirror.settle_on(&mut mirror.start(""), "SELECT * FROM t WHERE id IN (1, 11)");
}
