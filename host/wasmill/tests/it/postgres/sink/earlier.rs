//! A new run into a table that has rows.

use super::{changelog_job, changes, contents, count, job, numbered};
use crate::postgres::proxy::Proxy;
use crate::postgres::server::Postgres;

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, s text)";
const DELETING: &str = "run job.toml --fresh --earlier-output delete";

#[test]
fn a_changelogs_earlier_output_is_refused_kept_or_deleted() {
    let server = Postgres::start();
    server.sql(TABLE);
    let job = changelog_job(&server.url(), &changes("+1=a +2=a"));
    job.call("run job.toml", 0);
    job.write("in.jsonl", changes("+2=b +3=b"));
    job.call("run job.toml --fresh", 2).says(&["an earlier run", "--earlier-output delete", "--earlier-output keep"]);
    job.call("run job.toml --fresh --earlier-output keep", 0);
    assert_eq!(contents(&server), "1=a 2=b 3=b");
    job.call(DELETING, 0);
    assert_eq!(contents(&server), "2=b 3=b");
    job.write("in.jsonl", "");
    job.call(DELETING, 0);
    assert_eq!(count(&server), 0);
    job.call("run job.toml --fresh", 0);
}

#[test]
fn earlier_output_goes_with_the_first_commit_and_only_then() {
    let server = Postgres::start();
    server.sql(TABLE);
    let proxy = Proxy::to(&server);
    let job = changelog_job(&proxy.url, &changes("+1=a"));
    job.call("run job.toml", 0);
    job.write("in.jsonl", changes("+2=b"));
    proxy.set_trap("INSERT INTO public.t ", true);
    job.start(DELETING).wait_until("the first commit", |_| proxy.has_sprung());
    assert_eq!(contents(&server), "1=a");
    job.call("run job.toml", 0);
    assert_eq!(contents(&server), "2=b");
}

#[test]
fn rows_that_may_not_be_the_jobs_are_never_deleted() {
    let server = Postgres::start();
    server.sql(&format!("{TABLE}; INSERT INTO t VALUES (9, 'mine')"));
    let job = changelog_job(&server.url(), &changes("+1=a"));
    let assert_refused = |why: &str, rows: &str| {
        job.call(DELETING, 2).says(&[why, "TRUNCATE"]);
        assert_eq!(contents(&server), rows);
    };
    assert_refused("not this job's", "9=mine");
    job.call("run job.toml", 0);
    assert!(!job.call("run job.toml --fresh", 2).says(&["TRUNCATE"]).stderr.contains("output delete"));
    assert_refused("not this job's", "1=a 9=mine");

    server.sql("TRUNCATE t");
    job.call("run job.toml --fresh", 0);
    server.sql("CREATE TABLE child (id int REFERENCES t ON DELETE CASCADE)");
    assert_refused("another table refers to it", "1=a");
    server.sql("DROP TABLE child");
    job.call(DELETING, 0);

    let other = changelog_job(&server.url(), &changes("+2=b"));
    other.call("run job.toml --set name=other --earlier-output keep", 0);
    assert_refused("not this job's", "1=a 2=b");

    server.sql("TRUNCATE t");
    job.call(DELETING, 0);
    server.sql(&format!("DROP TABLE t; {TABLE}; INSERT INTO t VALUES (9, 'mine')"));
    assert_refused("not this job's", "9=mine");
}

#[test]
fn inserted_rows_are_not_repeated_unasked_even_by_a_role_that_cannot_read_them() {
    let server = Postgres::start();
    server.sql(
        "CREATE ROLE ann LOGIN; GRANT ALL ON SCHEMA public TO ann; CREATE TABLE t (id int) PARTITION BY RANGE (id);
         CREATE TABLE rest PARTITION OF t DEFAULT; GRANT INSERT ON t TO ann; INSERT INTO t VALUES (9)",
    );
    let job = job(&server.url_as("ann", ""), "id = 'int64'", &numbered(0..3), "");
    job.call("run job.toml", 0);
    job.call("run job.toml --fresh", 2).says(&["another run", "TRUNCATE"]);
    job.call(DELETING, 2).says(&["only inserts"]);
    assert_eq!(count(&server), 4);
    server.sql("TRUNCATE t");
    job.call("run job.toml --fresh", 0);
    assert_eq!(count(&server), 3);
}
