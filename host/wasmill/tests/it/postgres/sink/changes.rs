//! A job that is swapped, rescaled, stopped and replaced while it writes.

use rustix::process::Signal;

use super::{await_rows, count, job, numbered, refused_ids};
use crate::postgres::server::Postgres;
use crate::support::{Folder, Process};

#[test]
fn a_swap_may_add_a_column_that_the_table_has_and_a_rescale_keeps_each_row_once() {
    let server = Postgres::start();
    server.sql("CREATE TABLE t (id int, x int)");
    let job = Folder::with_job(&format!(
        "checkpoints.interval = '100ms'
         source.in = {{ type = 'file', path = 'in.jsonl', columns.id = 'int64', rate = 200 }}
         transform.more = {{ input = 'in', columns.x = '1' }}
         sink.out = {{ input = 'more', type = 'postgres', url = '{}', table = 't' }}",
        server.url()
    ));
    job.write("in.jsonl", numbered(0..50_000));
    let swap = |status| {
        Process::start(job.command("swap job.toml more --config").arg("{ columns = { x = '2', y = '[id]' } }"))
            .finish(status)
    };
    let mut process = job.start("run job.toml");
    await_rows(&mut process, &server);
    swap(2).says(&["no column `y`"]);
    server.sql("ALTER TABLE t ADD y int[]");
    swap(0);
    await_rows(&mut process, &server);
    job.call("rescale job.toml more 3", 0);
    await_rows(&mut process, &server);
    drop(process);
    job.call("run job.toml --set source.in.rate=1e9", 0);
    assert_eq!(server.sql("SELECT count(*), count(DISTINCT id) FROM t"), "50000|50000");
    assert_eq!(server.sql("SELECT DISTINCT x, y = ARRAY[id] FROM t ORDER BY x"), "1|\n2|t");
}

#[test]
fn rows_that_are_refused_at_a_stop_go_to_errors_when_the_job_resumes_and_at_a_drain_at_once() {
    let server = Postgres::start();
    server.sql("CREATE TABLE t (id int CHECK (id % 10 <> 0))");
    let job = job(&server.url(), "id = 'int64'", &numbered(0..100_000), "checkpoints.interval = 'off'");
    let start = || {
        let mut process = job.start("run job.toml --set source.in.rate=200");
        process.wait_until("some rows", |_| {
            let status = serde_json::from_slice(&job.command("status job.toml --json").output().unwrap().stdout);
            status.is_ok_and(|status: serde_json::Value| status["steps"][1]["rows_in"].as_u64() > Some(20))
        });
        process
    };
    let process = start();
    process.signal(Signal::TERM);
    process.finish(0).says(&["wait in public.wasmill_refused"]);
    assert!(count(&server) > 0 && refused_ids(&job).is_empty());
    let process = start();
    job.call("stop job.toml --drain", 0);
    process.finish(0);
    let refused = refused_ids(&job);
    assert_eq!(refused, Vec::from_iter((0..count(&server) + refused.len() as u64).step_by(10)));
}

#[test]
fn output_of_several_parcels_waits_for_a_lost_right_and_is_committed_by_a_fresh_run() {
    let server = Postgres::start();
    server.sql(
        "CREATE ROLE ann LOGIN; GRANT ALL ON SCHEMA public TO ann; CREATE TABLE t (id int CHECK (id <> 150), s text);
         GRANT INSERT ON t TO ann; CREATE TABLE log (id int);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO log VALUES (new.id); RETURN new; END';
         CREATE TRIGGER note BEFORE INSERT ON t FOR EACH ROW WHEN (new.id = 199) EXECUTE FUNCTION note()",
    );
    let rows: String = (0..200).map(|id| format!("{{\"id\":{id},\"s\":\"{}\"}}\n", "x".repeat(100_000))).collect();
    let job = job(&server.url_as("ann", ""), "id = 'int64', s = 'string'", &rows, "checkpoints.interval = 'off'");
    job.call("run job.toml", 1).says(&["permission denied for table log", "keeps this output"]);
    assert_eq!(count(&server), 0);
    server.sql("GRANT INSERT ON log TO ann");
    job.write("in.jsonl", numbered(200..201));
    job.call("run job.toml --fresh", 2).says(&["the output of another run"]);
    job.call("run job.toml --fresh --earlier-output keep", 0).says(&["stay in public.wasmill_refused"]);
    assert_eq!(server.sql("SELECT count(*), count(DISTINCT id), sum(length(s)) FROM t"), "200|200|19900000");
    assert_eq!(server.sql("SELECT record::json -> 'id' FROM wasmill_refused"), "150");
}
