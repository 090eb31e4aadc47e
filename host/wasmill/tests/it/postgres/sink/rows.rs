//! What arrives in the table, and what in `errors`.

use serde_json::json;

use super::{count, job, numbered, refused_ids};
use crate::postgres::record;
use crate::postgres::server::Postgres;
use crate::support::Folder;

#[test]
fn every_type_arrives_by_copy_and_by_insert() {
    let server = Postgres::start();
    server.sql(
        r#"CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, b bool, f float8, d numeric(9,2), at timestamptz, day date,
             "a ""s" text, raw bytea, j jsonb, words text[], grid int[], blobs bytea[], listed jsonb, nest json, u uuid,
             twice int GENERATED ALWAYS AS (id * 2) STORED, note text NOT NULL DEFAULT 'usual');
           CREATE ROLE ann LOGIN; GRANT ALL ON SCHEMA public TO ann; GRANT INSERT ON t TO ann"#,
    );
    let columns = "id = 'int64', b = 'bool', f = 'float64', d = 'decimal(9,2)', at = 'timestamp', day = 'date', \
        'a \"s' = 'string', raw = 'bytes', j = 'json', words = 'list<string>', grid = 'list<list<int64>>', \
        blobs = 'list<bytes>', listed = 'list<string>', nest = 'struct<a: string>', u = 'string'";
    let (text, uuid) = ("\\N\t\"é\r\n\\.\n'); --{,}", "0e37df36-f698-11e6-8dd4-cb9ced3df976");
    let full = json!({
        "id": 1, "b": true, "f": 0.1, "d": -12.5, "at": "2024-03-10T01:02:03.000004Z", "day": "2024-02-29", "a \"s": text,
        "raw": "AFwK", "j": {"k": [text]}, "words": [text, null, "NULL", ""], "grid": [[1, 2], [3, null]],
        "blobs": ["XA=="], "listed": [text], "nest": {"a": text}, "u": uuid,
    });
    let mut wanted = full.clone();
    (wanted["at"], wanted["raw"], wanted["blobs"]) =
        (json!("2024-03-10T01:02:03.000004+00:00"), json!("\\x005c0a"), json!(["\\x5c"]));
    (wanted["twice"], wanted["note"]) = (json!(2), json!("usual"));
    for setup in
        ["SELECT", "TRUNCATE t; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t WITH CHECK (id < 3)"]
    {
        server.sql(setup);
        let job = job(&server.url_as("ann", ""), columns, &format!("{full}\n{}", numbered(2..4)), "");
        job.call("run job.toml", 0);
        let found: serde_json::Value = server.sql("SELECT to_json(t) FROM t WHERE id = 1").parse().unwrap();
        assert_eq!(found, wanted);
        assert_eq!(
            server.sql("SELECT jsonb_strip_nulls(to_jsonb(t)) FROM t WHERE id = 2"),
            r#"{"id": 2, "note": "usual", "twice": 4}"#
        );
        assert_eq!(refused_ids(&job), if setup == "SELECT" { vec![] } else { vec![3] });
    }
}

#[test]
fn refused_rows_go_to_errors_and_the_rest_is_written() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE known (id int PRIMARY KEY); INSERT INTO known SELECT g FROM generate_series(0, 3000) g WHERE g <> 7;
         CREATE TABLE t (id int PRIMARY KEY CHECK (id % 500 <> 499) REFERENCES known INITIALLY DEFERRED, s varchar(3), n int2);
         CREATE FUNCTION picky() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
           RAISE INFO '%', repeat('x', 500);
           IF new.id = 8 THEN RAISE 'not eight' USING errcode = 'ZZ001'; END IF; RETURN new; END $$;
         CREATE TRIGGER picky BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION picky()",
    );
    let odd = [
        json!({"id": 2001, "s": "long"}),
        json!({"id": 2002, "n": 40000}),
        json!({"id": 2003, "s": "\0"}),
        json!({"id": 5}),
    ];
    let rows = numbered(0..2000) + &odd.map(|row| format!("{row}\n")).concat();
    let job = job(&server.url(), "id = 'int64', s = 'string', n = 'int64'", &rows, "");
    job.call("run job.toml", 0);
    assert_eq!(refused_ids(&job), [5, 7, 8, 499, 999, 1499, 1999, 2001, 2002, 2003]);
    assert_eq!(count(&server), 1994);
    let errors = job.committed("bad");
    let long = errors.iter().find(|row| record(row)["id"] == 2001).unwrap();
    assert_eq!((&long["kind"], &record(long)), (&json!("refused"), &json!({"id": 2001, "s": "long", "n": null})));
    assert!(long["error"].as_str().unwrap().contains("too long"), "{long}");
    assert_eq!(server.sql("SELECT count(*) FROM wasmill_refused"), "0");
}

#[test]
fn without_a_reader_a_refused_row_fails_the_job_and_is_kept() {
    let server = Postgres::start();
    server.sql("CREATE TABLE t (id int CHECK (id <> 3))");
    let job = job(&server.url(), "id = 'int64'", &numbered(0..10), "");
    let text = std::fs::read_to_string(job.path("job.toml")).unwrap();
    job.write("job.toml", text.split("sink.bad").next().unwrap());
    for _ in 0..2 {
        job.call("run job.toml", 1).says(&["t_id_check", "out.errors"]);
    }
    job.write("job.toml", text);
    job.call("run job.toml", 0);
    assert_eq!((count(&server), refused_ids(&job)), (9, vec![3]));
}

#[test]
fn a_small_share_of_refused_rows_is_within_max_errors_however_many_come_at_once() {
    let server = Postgres::start();
    server.sql("CREATE TABLE t (id int CHECK (id % 50 <> 0))");
    let job = job(&server.url(), "id = 'int64'", &numbered(0..15_000), "");
    let limit = "--set sink.out.max-errors.rows=1000 --set sink.out.max-errors.share";
    job.call(&format!("run job.toml {limit}=0.01"), 1).says(&["max-errors"]);
    job.call(&format!("run job.toml {limit}=0.05"), 0);
    assert_eq!((count(&server), refused_ids(&job).len()), (14_700, 300));
}

#[test]
fn a_changelog_keeps_the_table_by_its_primary_key() {
    let server = Postgres::start();
    server.sql(
        "CREATE DOMAIN short AS varchar(3);
         CREATE TABLE t (s short, id numeric(6,1), shop char(4), own serial, PRIMARY KEY (shop, id))",
    );
    let job = Folder::with_job(&format!(
        "source.in = {{ type = 'file', path = 'in.jsonl', format = 'debezium-json', primary-key = ['id', 'shop'], \
             columns = {{ id = 'int64', shop = 'string', s = 'string' }} }}
         sink.out = {{ input = 'in', type = 'postgres', url = '{}', table = 't', errors-on-changelog = true }}
         sink.bad = {{ input = 'out.errors', type = 'file', path = 'bad' }}",
        server.url()
    ));
    let row = |id: u64, s: &str| json!({"id": id, "shop": "a\tb", "s": s});
    let mut events = Vec::from_iter((1..=5).map(|id| json!({"op": "c", "after": row(id, "0")})));
    let update = |before, after| json!({"op": "u", "before": before, "after": after});
    events.extend((0..500).map(|n| update(row(1, &n.to_string()), row(1, &(n + 1).to_string()))));
    events.push(update(row(2, "0"), row(2, "long")));
    events.push(update(row(3, "0"), row(6, "new")));
    events.extend([4, 5].map(|id| json!({"op": "d", "before": row(id, "0")})));
    events.push(json!({"op": "c", "after": row(5, "\"\\")}));
    job.write("in.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    server.sql("INSERT INTO t VALUES ('old', 1, E'a\\tb', 77), ('old', 4, E'a\\tb', 78)");
    job.call("run job.toml --set parallelism=2", 0);
    assert_eq!(server.sql("SELECT id, s FROM t ORDER BY id"), "1.0|500\n2.0|0\n5.0|\"\\\n6.0|new");
    assert_eq!(server.sql("SELECT own FROM t WHERE id = 1"), "77");
    assert_eq!(refused_ids(&job), [2]);
}

#[test]
fn many_upserts_are_copied_while_their_keys_are_new() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE t (id int PRIMARY KEY, note text);
         CREATE TABLE statements (word text);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN INSERT INTO statements VALUES (split_part(current_query(), ' ', 1)); RETURN NULL; END $$;
         CREATE TRIGGER note AFTER INSERT ON t EXECUTE FUNCTION note()",
    );
    let load = |ids: std::ops::Range<u64>, note: &str| {
        let job = Folder::with_job(&format!(
            "source.in = {{ type = 'file', path = 'in.jsonl', columns = {{ id = 'int64', note = 'string' }} }}
             aggregate.last = {{ input = 'in', key-by = ['id'], aggregate.note = 'max(note)', parallelism = 1 }}
             sink.out = {{ input = 'last', type = 'postgres', url = '{}', table = 't' }}",
            server.url()
        ));
        job.write("in.jsonl", String::from_iter(ids.map(|id| format!("{}\n", json!({ "id": id, "note": note })))));
        job.call("run job.toml --earlier-output keep", 0);
        server.sql("WITH gone AS (DELETE FROM statements RETURNING word) TABLE gone")
    };
    assert_eq!(load(0..2000, "a\t\\N"), "COPY");
    assert_eq!(load(1999..4000, "b"), "INSERT");
    assert_eq!(server.sql(r"SELECT count(*), count(*) FILTER (WHERE note = E'a\t\\N') FROM t"), "4000|1999");
}
