//! What happens to rows without a change in the log.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Mirror, SLOT, rows_of, table};
use crate::support::{Process, json_lines};

const AGAIN: &str = "reading the table again";

const PARTITIONED: &str = "CREATE TYPE mood AS ENUM ('glad');
    CREATE TABLE t (id int PRIMARY KEY, n int, mood mood DEFAULT 'glad') PARTITION BY RANGE (id);
    CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE p2 PARTITION OF t FOR VALUES FROM (10) TO (20);
    CREATE TABLE p3 PARTITION OF t FOR VALUES FROM (20) TO (30); CREATE TABLE p4 PARTITION OF t FOR VALUES FROM (30) TO (40);
    INSERT INTO t SELECT g, g FROM generate_series(1, 39) g";

impl Mirror {
    /// Waits until a target that goes by `id` would be the table. Its rows may have had other columns before.
    #[track_caller]
    fn settle_by_key(&self, run: &mut Process) {
        let by_key = |records: Vec<Value>| {
            let mut rows = BTreeMap::new();
            for mut record in records {
                let kind = record.as_object_mut().unwrap().shift_remove("change").unwrap_or_default();
                let id = record["id"].to_string();
                _ = if kind == "delete" || kind == "update-before" {
                    rows.remove(&id)
                } else {
                    rows.insert(id, record)
                };
            }
            rows
        };
        let table = by_key(json_lines(&self.server.sql("SELECT to_json(t) FROM t")));
        run.wait_until("the table's rows", |_| by_key(self.records()) == table);
    }

    /// Stops the job, and returns how often it has read the table again.
    fn readings(&self, run: Process) -> usize {
        self.job.call("stop job.toml", 0);
        run.finish(0).stderr.matches(AGAIN).count()
    }

    fn deletes(&self) -> usize {
        self.records().iter().filter(|record| record["change"] == "delete").count()
    }
}

#[test]
fn a_column_that_is_new_or_replaced_gets_its_values_and_no_row_is_deleted_for_it() {
    let mirror = Mirror::new(&table(100), "");
    let mut run = mirror.start("--set source.t.columns={id='int64',n='int64'}");
    mirror.settle_on(&mut run, "SELECT id, n FROM t");
    mirror.stop(run);
    for statements in [
        "UPDATE t SET n = 1 WHERE id = 50; DELETE FROM t WHERE id = 1; UPDATE t SET id = -id WHERE id = 100",
        "ALTER TABLE t ADD state text NOT NULL DEFAULT 'new'",
        "UPDATE t SET n = 7; ALTER TABLE t DROP n; ALTER TABLE t ADD n bigint",
    ] {
        mirror.server.sql(statements);
        let mut run = mirror.start("");
        mirror.settle_by_key(&mut run);
        assert_eq!(mirror.readings(run), 1, "{statements}");
    }
    let mut run = mirror.start("");
    mirror.server.sql("INSERT INTO t (id) VALUES (200)");
    mirror.settle_by_key(&mut run);
    mirror.server.sql("ALTER TABLE t ADD paid int; UPDATE t SET paid = id; INSERT INTO t (id) VALUES (201)");
    run.wait_until("the changes", |_| mirror.records().iter().any(|record| record["id"] == 201));
    mirror.stop(run);
    let mut run = mirror.start("");
    mirror.settle_by_key(&mut run);

    mirror.server.sql("ALTER TABLE t ADD next text; UPDATE t SET next = upper(state)");
    mirror.server.sql("ALTER TABLE t DROP state; ALTER TABLE t RENAME next TO state");
    run.finish(1).says(&["column `state` of public.t has been dropped or renamed", "run the job again"]);
    mirror.settle_by_key(&mut mirror.start(""));
    assert_eq!(mirror.deletes(), 2);
}

#[test]
fn a_second_reading_goes_on_through_kills_while_the_table_changes() {
    let mirror = Mirror::new(&table(3000), "");
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    mirror.stop(run);
    mirror.server.sql("ALTER TABLE t ALTER n TYPE bigint USING id");
    for round in 1..=3 {
        mirror.advance(400);
        mirror.server.sql(&format!(
            "DELETE FROM t WHERE id IN ({round}, 2990 + {round}); UPDATE t SET n = -1 WHERE id % 250 = 0;
             UPDATE t SET id = -id WHERE id = 2000 + {round} * 50; UPDATE t SET id = id + 5000 WHERE id = {round} * 50"
        ));
    }
    assert!(mirror.records().len() < 8000, "the reading was over too soon");
    mirror.settle(&mut mirror.start(""));
}

#[test]
fn partitions_that_come_and_go_rewrites_and_renamed_labels_reach_the_job() {
    let mirror = Mirror::new(PARTITIONED, "");
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    for statement in [
        "DROP TABLE p1",
        "ALTER TABLE t DETACH PARTITION p2",
        "TRUNCATE p3; INSERT INTO t VALUES (21, 0)",
        "ALTER TABLE t ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20)",
        "CREATE TABLE p1 (LIKE t); INSERT INTO p1 VALUES (1); ALTER TABLE t ATTACH PARTITION p1 DEFAULT",
        "ALTER TABLE t ALTER n TYPE int USING n * 2",
        "ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'",
    ] {
        mirror.server.sql(statement);
        mirror.settle(&mut run);
    }
    mirror.stop(run);
    mirror.server.sql("TRUNCATE p4");
    mirror.settle(&mut mirror.start(""));
}

#[test]
fn upkeep_does_not_read_the_table_again() {
    let mirror = Mirror::new(PARTITIONED, "");
    let upkeep = |round: usize| {
        let (from, middle, to) = (round * 100, round * 100 + 50, round * 100 + 100);
        for statement in [
            "VACUUM FULL p1".into(),
            "VACUUM ANALYZE t".into(),
            "CREATE INDEX ON t (n); ALTER TABLE t ALTER n SET STATISTICS 50".into(),
            format!("ALTER TYPE mood ADD VALUE 'other {round}'"),
            format!(
                "CREATE TABLE a{round} PARTITION OF t FOR VALUES FROM ({from}) TO ({middle}); INSERT INTO t VALUES ({from})"
            ),
            format!("CREATE TABLE b{round} (LIKE t)"),
            format!("ALTER TABLE t ATTACH PARTITION b{round} FOR VALUES FROM ({middle}) TO ({to})"),
            format!("ALTER TABLE t ADD extra{round} int; INSERT INTO t VALUES ({middle})"),
        ] {
            mirror.server.sql(&statement);
        }
    };
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    upkeep(1);
    mirror.settle_on(&mut run, "SELECT id, n, mood FROM t");
    assert_eq!(mirror.readings(run), 0);
    upkeep(2);
    let mut run = mirror.start("");
    run.wait_until("the last insert", |_| mirror.records().iter().any(|record| record["id"] == 250));
    assert_eq!((mirror.readings(run), mirror.records().len()), (0, 43));
}

#[test]
fn a_source_that_cannot_read_its_table_again_stops() {
    let mirror = Mirror::new(&format!("{PARTITIONED}; ALTER TYPE mood ADD VALUE 'sad'"), "upsert = true");
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    mirror.server.sql("ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'");
    mirror.settle_by_key(&mut run);
    mirror.server.sql("DROP TABLE p1");
    run.finish(1).says(&["a partition of public.t has been dropped or detached", "--fresh"]);
    mirror.start("").finish(1).says(&["without the stored table cannot read them again"]);
    mirror.settle(&mut mirror.start_over());
}

#[test]
fn another_key_or_type_stops_the_job_with_advice_that_works() {
    let mirror = Mirror::new(
        "CREATE TABLE t (id int PRIMARY KEY, part int NOT NULL, price numeric(10,2)); INSERT INTO t VALUES (1, 1, 1.25)",
        "",
    );
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    mirror.server.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, part)");
    mirror.server.sql("INSERT INTO t VALUES (1, 2, 2.25)");
    run.finish(1).says(&[r#"the key of public.t is no longer ("id")"#, "--fresh"]);
    assert_eq!(mirror.records().len(), 1);
    let refusal = mirror.start("").finish(2).stderr;
    assert!(refusal.contains("--fresh") && !refusal.contains("-state"), "{refusal}");
    let mut run = mirror.start_over();
    mirror.settle(&mut run);
    mirror.stop(run);

    mirror.server.sql("ALTER TABLE t ALTER price TYPE numeric(12,2); UPDATE t SET price = 3.25");
    let refusal = mirror.start("").finish(2).stderr;
    assert!(refusal.contains("its old type") && !refusal.contains("--drop-state"), "{refusal}");
    mirror.start("--drop-state t.normalize").finish(2).says(&["`--drop-state` would lose them"]);
    mirror.settle(&mut mirror.start("--set source.t.other-columns=true --set source.t.columns.price=decimal(10,2)"));
}

#[test]
fn a_fresh_start_without_a_snapshot_has_no_earlier_changes() {
    let mirror = Mirror::new(&table(1), "snapshot = false");
    for (id, meanwhile) in [(10, "SELECT".into()), (20, format!("DROP PUBLICATION {SLOT}")), (30, "SELECT".into())] {
        let mut run = mirror.start_over();
        run.wait_until("the stream", |_| mirror.status()["steps"][0]["slot_lag_bytes"].is_u64());
        mirror.server.sql(&format!("INSERT INTO t VALUES ({id})"));
        run.wait_until("the insert", |_| mirror.records().iter().any(|record| record["id"] == json!(id)));
        mirror.stop(run);
        assert_eq!(
            super::added_up(mirror.records()),
            rows_of(&mirror.server, &format!("SELECT * FROM t WHERE id = {id}"))
        );
        mirror.server.sql(&meanwhile);
        mirror.server.sql(&format!("INSERT INTO t VALUES ({id} + 1)"));
    }
}

#[test]
fn errors_name_all_that_mends_them() {
    let mirror = Mirror::new(
        "CREATE TABLE t (id int PRIMARY KEY, until date); INSERT INTO t VALUES (1, 'infinity');
         CREATE SCHEMA app; CREATE TABLE app.t (id int PRIMARY KEY); CREATE ROLE joe",
        "",
    );
    mirror.start("").finish(1).says(&["t.errors", "errors-on-changelog = true"]);
    mirror.server.sql("ALTER DATABASE postgres SET role = joe");
    mirror.job.call("check job.toml --set source.t.table=app.t", 2).says(&["GRANT USAGE ON SCHEMA app TO joe"]);
}
