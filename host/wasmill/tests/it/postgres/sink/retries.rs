//! Refused rows that the table takes later.

use serde_json::json;

use super::{changelog_job, changes, contents, count, job, refused_ids};
use crate::postgres::server::Postgres;

const ONE_COMMIT: &str = "run job.toml --set checkpoints.interval=off";

#[test]
fn values_of_a_unique_column_pass_between_the_keys_of_several_subtasks() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE t (id int PRIMARY KEY, s text UNIQUE); INSERT INTO t SELECT g, 'v' || g FROM generate_series(0, 39) g",
    );
    let moves = (0..40).map(|n| format!("+{n}=v{n} -{n}=v{n} +{}=v{n} ", n + 100));
    // Every other key moves on again, which its first change must not undo.
    let later = (0..40).step_by(2).map(|n| format!("{}=v{n}>w{n} ", n + 100));
    let job = changelog_job(&server.url(), &changes(&String::from_iter(moves.chain(later))));
    job.call(&format!("{ONE_COMMIT} --set parallelism=4"), 0);
    let wanted = Vec::from_iter((0..40).map(|n| format!("{}={}{n}", n + 100, ["w", "v"][n % 2])));
    assert_eq!(contents(&server), wanted.join(" "));
}

#[test]
fn a_change_that_waits_is_written_in_its_turn_and_never_after_a_later_one() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE t (id int PRIMARY KEY, s text UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')",
    );
    // Each of the first three waits for the next, and 5 has moved on by the time that "d" is free.
    let job = changelog_job(&server.url(), &changes("+4=d 1=a>b 2=b>c +5=d 3=c>z 5=d>e -4=d"));
    job.call(&format!("{ONE_COMMIT} --set parallelism=1"), 0);
    assert_eq!(contents(&server), "1=b 2=c 3=z 5=e");
}

#[test]
fn a_row_may_refer_to_one_in_a_later_parcel_and_one_that_never_comes_gets_advice() {
    let server = Postgres::start();
    server.sql("CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t, s text)");
    let row = |id: u64| json!({"id": id, "parent": if id == 7 { 999 } else { 119 }, "s": "x".repeat(100_000)});
    let rows = String::from_iter((0..120).map(|id| format!("{}\n", row(id))));
    let job = job(&server.url(), "id = 'int64', parent = 'int64', s = 'string'", &rows, "");
    job.call(ONE_COMMIT, 0);
    assert_eq!((count(&server), refused_ids(&job)), (119, vec![7]));
    assert!(job.committed("bad")[0]["error"].as_str().unwrap().contains("drop the foreign key"));
}

#[test]
fn a_row_may_refer_to_one_of_a_later_commit_or_of_another_sink() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE u (id int PRIMARY KEY, parent int);
         CREATE TABLE t (id int PRIMARY KEY REFERENCES u, parent int REFERENCES t)",
    );
    let rows =
        String::from_iter((0..60).map(|id| format!("{}\n", json!({"id": id, "parent": (id < 5).then_some(59)}))));
    let other = format!("sink.other = {{ input = 'in', type = 'postgres', url = '{}', table = 'u' }}", server.url());
    let job = job(&server.url(), "id = 'int64', parent = 'int64'", &rows, &other);
    job.call("run job.toml --set source.in.rate=40 --set checkpoints.interval=200ms", 0);
    assert_eq!((count(&server), refused_ids(&job)), (60, vec![]));
}

#[test]
fn a_start_writes_the_refused_rows_that_a_mended_table_takes() {
    let server = Postgres::start();
    server.sql(
        "CREATE TABLE known (s text PRIMARY KEY); INSERT INTO known VALUES ('a'), ('b'), ('longer');
         CREATE TABLE t (id int PRIMARY KEY, s varchar(3) REFERENCES known)",
    );
    let job = changelog_job(&server.url(), &changes("+1=a +2=long +3=long 3=long>b +4=long 4=long>longer"));
    job.call("run job.toml", 1).says(&["too long"]);
    server.sql("ALTER TABLE t ALTER s TYPE text");
    job.call("run job.toml", 1).says(&["t_s_fkey", "drop the foreign key"]);
    server.sql("ALTER TABLE t DROP CONSTRAINT t_s_fkey");
    job.call("run job.toml", 0);
    assert_eq!(contents(&server), "1=a 2=long 3=b 4=longer");
    assert_eq!(server.sql("SELECT count(*) FROM wasmill_refused"), "0");
}

#[test]
fn a_refused_row_is_not_written_over_the_change_of_a_later_commit() {
    let server = Postgres::start();
    server.sql("CREATE TABLE t (id int PRIMARY KEY, s varchar(3))");
    let filler = String::from_iter((10..210).map(|id| format!("+{id}=a ")));
    let job = changelog_job(&server.url(), &changes(&format!("+1=long +2=long +3=long {filler} 1=long>new -2=long")));
    let mut process = job.start(&format!("{ONE_COMMIT} --set source.in.rate=20"));
    process.wait_until("some rows", |_| {
        let status = serde_json::from_slice(&job.command("status job.toml --json").output().unwrap().stdout);
        status.is_ok_and(|status: serde_json::Value| status["steps"][1]["rows_in"].as_u64() > Some(3))
    });
    job.call("stop job.toml", 0);
    process.finish(0);
    // They are out of sight for one run, as when they wait behind a page of others.
    let turn = "UPDATE wasmill_refused SET number = -number";
    server.sql(turn);
    job.call(ONE_COMMIT, 0);
    server.sql(&format!("{turn}; ALTER TABLE t ALTER s TYPE text; DELETE FROM t WHERE id >= 10"));
    job.write("more.jsonl", "");
    job.call(&format!("{ONE_COMMIT} --set source.in.path=more.jsonl --keep-state in"), 0);
    assert_eq!(contents(&server), "1=new 3=long");
    assert_eq!(server.sql("SELECT count(*) FROM wasmill_refused"), "0");
}
