//! Types, and columns that come and go.

use serde_json::{Value, json};

use super::{Mirror, table};
use crate::support::columns;

#[test]
fn the_usual_types_read_alike_in_the_snapshot_and_in_changes() {
    let cases: &[(&str, &str, Value)] = &[
        ("bool", "true", json!(true)),
        ("smallint", "-7", json!(-7)),
        ("bigint", "-9223372036854775808", json!(i64::MIN)),
        ("real", "0.1", json!(0.1)),
        ("float8", "'-Infinity'", json!("-Infinity")),
        ("float8", "1.5e-300", json!(1.5e-300)),
        ("numeric(10,2)", "-12.25", json!(-12.25)),
        ("numeric(2,-3)", "12345", json!(12000)),
        ("numeric", "'NaN'", json!("NaN")),
        ("price", "3.5", json!(3.5)),
        ("text", r"E' a\tb\nc\\N é '", json!(" a\tb\nc\\N é ")),
        ("text", "''", json!("")),
        ("text", "NULL", json!(null)),
        ("bytea", r"'\x00ff'", json!("AP8=")),
        ("date", "'1969-12-31'", json!("1969-12-31")),
        ("timestamp", "'2024-02-29 01:02:03.000004'", json!("2024-02-29T01:02:03.000004Z")),
        ("timestamptz", "'2024-01-01 05:30+05:30'", json!("2024-01-01T00:00:00Z")),
        ("interval", "'1 day 2 hours'", json!("1 day 02:00:00")),
        ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'", json!("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")),
        ("mood", "'glad'", json!("glad")),
        ("jsonb", r#"'{"a": [1, "\n"]}'"#, json!({"a": [1, "\n"]})),
        ("int[]", "'[0:2]={1,NULL,3}'", json!([1, null, 3])),
        ("text[]", r#"ARRAY['', 'NULL', NULL, 'a,"b"\{']"#, json!(["", "NULL", null, "a,\"b\"\\{"])),
        ("price[]", "'{}'", json!([])),
        ("bytea[]", r"ARRAY['\x01'::bytea]", json!(["AQ=="])),
        ("jsonb[]", r#"ARRAY['{"a": 1}'::jsonb]"#, json!([{"a": 1}])),
        ("timestamptz[]", "'{2024-01-01}'", json!(["2024-01-01T00:00:00Z"])),
    ];
    let each = |part: &dyn Fn(usize) -> String| Vec::from_iter((0..cases.len()).map(part)).join(", ");
    let insert = |id| format!("INSERT INTO t VALUES ({id}, {})", each(&|at| cases[at].1.into()));
    let tables = format!(
        "CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(5,1);
         CREATE TABLE t (id int PRIMARY KEY, {}, twice int GENERATED ALWAYS AS (id * 2) STORED); {};
         ALTER DATABASE postgres SET DateStyle = 'German'; ALTER DATABASE postgres SET TimeZone = 'Asia/Tokyo'",
        each(&|at| format!("c{at} {}", cases[at].0)),
        insert(1)
    );
    let mirror = Mirror::new(&tables, "");
    let mut run = mirror.start("");
    run.wait_until("the snapshot", |_| mirror.records().len() == 1);
    mirror.server.sql(&format!("SET TimeZone = UTC; {}", insert(2)));
    run.wait_until("the insert", |_| mirror.records().len() == 2);
    for record in mirror.records() {
        cases
            .iter()
            .enumerate()
            .for_each(|(at, (kind, _, value))| assert_eq!(&record[format!("c{at}")], value, "{kind}"));
        assert!(record.get("twice").is_none());
    }
    mirror.job.call("check job.toml --set source.t.columns.twice=int64", 2).says(&["is generated"]);
}

#[test]
fn columns_are_retyped_and_renamed_and_a_value_that_does_not_fit_is_an_error() {
    let mirror = Mirror::new(
        "CREATE TABLE t (id int PRIMARY KEY, amount numeric, grid int[], until date);
         INSERT INTO t VALUES (1, 1.5, '{{1,2},{3,4}}', NULL), (2, 1, NULL, 'infinity')",
        "other-columns = true
         errors-on-changelog = true
         columns = { sum = { type = 'decimal(5,1)', from = 'amount' }, grid = 'list<list<int64>>' }
         [sink.bad]
         input = 't.errors'
         type = 'file'
         path = 'bad'",
    );
    let mut run = mirror.start("");
    let errors = || columns(&mirror.job.committed("bad"), &["error"]);
    run.wait_until("the snapshot's error", |_| errors().len() == 1);
    mirror.server.sql("INSERT INTO t VALUES (3, 'NaN'); UPDATE t SET until = NULL WHERE id = 2");
    mirror.settle_on(&mut run, "SELECT id, amount::numeric(5,1) AS sum, grid, until FROM t WHERE id < 3");
    run.wait_until("the insert's error", |_| errors().len() == 2);
    let text = json!(errors()).to_string();
    assert!(
        text.contains("infinity") && text.contains("declare the column as a string") && text.contains("NaN"),
        "{text}"
    );
}

#[test]
fn a_job_goes_on_after_a_column_is_added_dropped_or_renamed() {
    let mirror = Mirror::new(&table(1), "");
    let has = |record: Value| mirror.records().contains(&record);
    let mut run = mirror.start("");
    mirror.settle(&mut run);
    mirror.server.sql("ALTER TABLE t ADD extra int; INSERT INTO t VALUES (2, 0, NULL, 5)");
    mirror.settle_on(&mut run, "SELECT id, n, body FROM t");
    mirror.stop(run);

    mirror.server.sql("INSERT INTO t VALUES (3); ALTER TABLE t ADD later int; UPDATE t SET later = 6 WHERE id = 1");
    let mut run = mirror.start("");
    let updated = json!({"change": "update-after", "id": 1, "n": 0, "body": null, "extra": null, "later": 6});
    run.wait_until("the new columns", |_| has(updated.clone()));

    mirror.server.sql("ALTER TABLE t DROP body, DROP extra, DROP later; INSERT INTO t VALUES (4, 4)");
    run.finish(1).says(&["column `body` of public.t has been dropped or renamed", "run the job again"]);
    let mut run = mirror.start("");
    run.wait_until("the rest", |_| has(json!({"change": "insert", "id": 4, "n": 4})));
    mirror.stop(run);

    mirror.server.sql("INSERT INTO t VALUES (5, 5); ALTER TABLE t RENAME n TO m; UPDATE t SET m = 9 WHERE id = 4");
    mirror
        .start("")
        .finish(2)
        .says(&["column `n` of public.t is now `m`", r#"columns.n = { type = "int64", from = "m" }"#]);
    let mut run = mirror.start("--set source.t.other-columns=true --set source.t.columns.n={type='int64',from='m'}");
    run.wait_until("the old name", |_| has(json!({"change": "update-after", "id": 4, "n": 9})));
    assert!(
        has(json!({"change": "insert", "id": 5, "n": 5})) && has(json!({"change": "update-before", "id": 4, "n": 4}))
    );
}

#[test]
fn a_swap_plans_with_the_same_columns_and_the_slot_goes_on() {
    let mirror =
        Mirror::new(&table(3), "[transform.some]\ninput = 't'\ncolumns.value = 'id'\nselect = ['id', 'value']");
    let text =
        std::fs::read_to_string(mirror.job.path("job.toml")).unwrap().replacen("input = 't'", "input = 'some'", 1);
    mirror.job.write("job.toml", &text);
    let mut run = mirror.start("");
    mirror.settle_on(&mut run, "SELECT id, id AS value FROM t");
    mirror.server.sql("ALTER TABLE t ADD extra int");
    // A probation confirms nothing, so its rewind finds the change in the slot.
    mirror.job.write("job.toml", text.replace("value = 'id'", "value = 'id / 0'"));
    let trial = mirror.job.start("swap job.toml some --probation 1h --wait");
    run.wait_until("the probation", |_| mirror.status()["state"] == "probation");
    mirror.server.sql("INSERT INTO t VALUES (5)");
    trial.finish(1).says(&["zero"]);
    mirror.settle_on(&mut run, "SELECT id, id AS value FROM t");
    mirror.job.write("job.toml", text.replace("value = 'id'", "value = 'id * 10'"));
    mirror.job.call("swap job.toml some", 0);
    let end = mirror.server.sql("INSERT INTO t VALUES (4); SELECT pg_current_wal_insert_lsn()");
    run.wait_until("the new expression", |_| {
        mirror.records().contains(&json!({"change": "insert", "id": 4, "value": 40}))
    });
    run.wait_until("the slot", |_| {
        mirror.slot(&format!("confirmed_flush_lsn >= '{}'", end.lines().last().unwrap())) == "t"
    });
}
