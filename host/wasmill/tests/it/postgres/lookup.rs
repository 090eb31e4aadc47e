//! Lookups in a table.

use serde_json::json;

use super::server::Postgres;
use crate::support::{Folder, columns};

fn job(url: &str, lookup: &str, rows: impl IntoIterator<Item = serde_json::Value>) -> Folder {
    let job = Folder::with_job(&format!(
        "parallelism = 1
         source.in = {{ type = 'file', path = 'in.jsonl', columns = {{ n = 'int64', shop = 'string' }} }}
         lookup.shops = {{ input = 'in', type = 'postgres', url = '{url}', table = 'shops', {lookup} }}
         sink.out = {{ input = 'shops', type = 'file', path = 'out' }}
         sink.bad = {{ input = 'shops.errors', type = 'file', path = 'bad' }}"
    ));
    job.write("in.jsonl", rows.into_iter().map(|row| format!("{row}\n")).collect::<String>());
    job
}

#[test]
fn rows_get_their_match_or_nulls_and_a_bad_key_goes_to_errors() {
    let server = Postgres::start();
    server.sql(
        r#"CREATE TABLE shops (id int, name varchar(9), rate numeric(4,1), tags text[]);
           INSERT INTO shops VALUES (1, '"'');\{,', 1.5, '{a,NULL}'), (2, 'NULL', NULL, '{}'), (3, 'two', 1, NULL),
             (3, 'two', 2, NULL), (4, 'nan', 'NaN', NULL), (5, '123456789', 5, NULL)"#,
    );
    let keys =
        [(1, "\"');\\{,"), (2, "NULL"), (3, "two"), (4, "nan"), (5, "1234567890"), (6, "\0"), (1_i64 << 40, "x")];
    let rows = keys.iter().map(|(n, shop)| json!({"n": n, "shop": shop})).chain([json!({"n": 2})]);
    let job = job(&server.url(), "on = { n = 'id', shop = 'name' }", rows);
    job.call("run job.toml", 0);
    let found = Vec::from_iter(job.committed("out").iter().map(|row| json!([row["n"], row["rate"], row["tags"]])));
    let wanted =
        json!([[1, 1.5, ["a", null]], [2, null, []], [5, null, null], [1_i64 << 40, null, null], [2, null, null]]);
    assert_eq!(json!(found), wanted);
    let mut errors = job.committed("bad");
    errors.sort_by_key(|row| super::record(row)["n"].as_i64());
    assert_eq!(errors.len(), 3);
    for (row, cause) in errors.iter().zip(["several rows", "NaN", "0x00"]) {
        assert!(row["error"].as_str().unwrap().contains(cause), "{row}");
    }
}

#[test]
fn a_float_finds_the_real_that_it_rounds_to() {
    let server = Postgres::start();
    server.sql("CREATE TABLE shops (n real, name text); INSERT INTO shops VALUES (0.1, 'tenth'), (0, 'none')");
    let job = job(&server.url(), "on = 'n'", [0.1, 0.0, 0.2, 1e300, 1e-300].map(|n| json!({"n": n})));
    job.call("run job.toml --set source.in.columns.n=float64", 0);
    let names = Vec::from_iter(job.committed("out").iter().map(|row| row["name"].clone()));
    assert_eq!(json!(names), json!(["tenth", "none", null, null, null]));
}

#[test]
fn an_answer_that_is_too_large_is_asked_for_in_parts() {
    let server = Postgres::start();
    server.sql(
        "CREATE VIEW shops AS SELECT n, repeat('x', CASE n WHEN 0 THEN 40 ELSE 9 END << 20) AS body FROM generate_series(0, 4) n",
    );
    let job = job(&server.url(), "on = 'n', timeout = '2m'", (0..5).map(|n| json!({"n": n})));
    job.call("run job.toml --set sink.out.select=[\"n\"]", 0);
    assert_eq!(columns(&job.committed("out"), &["n"]), [1, 2, 3, 4].map(|n| json!([n])));
    assert!(job.committed("bad")[0]["error"].as_str().unwrap().contains("limit"));
}

#[test]
fn a_slow_query_and_a_restart_of_the_server_only_hold_rows_back() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE speed (pause float8); INSERT INTO speed VALUES (0);
         CREATE VIEW shops AS SELECT n, n * 2 AS twice FROM generate_series(0, 999) n, speed, pg_sleep(pause)",
    );
    let job =
        job(&server.url(), "on = 'n', columns = ['twice'], timeout = '500ms'", (0..1000).map(|n| json!({"n": n})));
    let mut process = job.start("run job.toml --set source.in.rate=100 --set checkpoints.interval=100ms");
    let status = || job.call("status job.toml --json", 0).stdout;
    process.wait_until("some rows", |_| !job.committed("out").is_empty());
    server.sql("UPDATE speed SET pause = 60");
    process.wait_until("the time-out", |_| status().contains("statement timeout"));
    server.sql("UPDATE speed SET pause = 0");
    server.restart();
    process.finish(0);
    let wanted = crate::support::sorted((0..1000).map(|n| json!([n, n * 2])));
    assert_eq!(columns(&job.committed("out"), &["n", "twice"]), wanted);
}

#[test]
fn check_refuses_what_no_key_could_be_answered_with() {
    let server = Postgres::start();
    server.sql("CREATE TABLE shops (id uuid, name text); CREATE ROLE ann LOGIN");
    for (user, keys, cause) in [
        ("postgres", "on = { shop = 'nme' }", "no column `nme`"),
        ("postgres", "on = { shop = 'id' }, columns = { x = 'string' }", "no column `x`"),
        ("postgres", "on = { n = 'id' }", "cannot be matched"),
        ("ann", "on = { shop = 'id' }", "needs SELECT on public.shops"),
    ] {
        job(&server.url_as(user, ""), keys, []).call("check job.toml", 2).says(&[cause]);
    }
}
