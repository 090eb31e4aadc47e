//! Each row is written or refused once, whatever fails.

use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;

use super::{await_rows, count, job, numbered, refused_ids};
use crate::postgres::proxy::Proxy;
use crate::postgres::server::Postgres;
use crate::support::{Folder, Process};

const ROWS: u64 = 20_000;
const SLOWLY: &str = "run job.toml --set source.in.rate=200";
/// Part of a statement at each stage of a commit, and whether it reaches the server.
const STAGES: [(&str, bool); 8] = [
    ("BEGIN", false),
    ("BEGIN", true),
    ("COPY ", true),
    ("RELEASE", true),
    ("INSERT INTO public.wasmill_refused", true),
    ("COMMIT", false),
    ("COMMIT", true),
    ("DELETE FROM public.wasmill_refused", true),
];

fn setup(server: &Postgres, url: &str) -> Folder {
    // Only a key would hide a repeated row, so there is none.
    server.sql("CREATE TABLE t (id int CHECK (id % 40 <> 0 OR id > 8000))");
    job(url, "id = 'int64'", &numbered(0..ROWS), "checkpoints.interval = '100ms'")
}

fn finish_and_verify(job: &Folder, server: &Postgres) {
    job.call("run job.toml", 0);
    let refused = Vec::from_iter((0..=8000).step_by(40));
    assert_eq!(refused_ids(job), refused);
    let written = ROWS as usize - refused.len();
    assert_eq!(server.sql("SELECT count(*), count(DISTINCT id) FROM t"), format!("{written}|{written}"));
    assert_eq!(server.sql("SELECT count(*) FROM wasmill_refused"), "0");
}

#[test]
fn kills_at_each_stage_of_a_commit_lose_and_repeat_nothing() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server);
    let job = setup(&server, &proxy.url);
    for (run, (statement, is_delivered)) in STAGES.into_iter().enumerate() {
        let mut process = job.start(&format!("{SLOWLY} --set parallelism={}", 1 + run % 3));
        await_rows(&mut process, &server);
        proxy.set_trap(statement, is_delivered);
        process.wait_until(statement, |_| proxy.has_sprung());
    }
    finish_and_verify(&job, &server);
}

#[test]
fn a_connection_that_is_lost_at_each_stage_is_made_good_without_a_restart() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server);
    let job = setup(&server, &proxy.url);
    let mut process = job.start(SLOWLY);
    for (statement, is_delivered) in STAGES {
        await_rows(&mut process, &server);
        proxy.set_trap(statement, is_delivered);
        process.wait_until(statement, |_| proxy.has_sprung());
        proxy.hang_up();
    }
    await_rows(&mut process, &server);
    process.signal(Signal::TERM);
    let said = process.finish(0).stderr;
    assert!(said.contains("tries again") && !said.contains("restart"), "{said}");
    finish_and_verify(&job, &server);
}

#[test]
fn a_restart_of_the_server_is_waited_out_and_shows_in_the_health() {
    let server = Postgres::start();
    let job = setup(&server, &server.url());
    let mut process = job.start(SLOWLY);
    for stop in [Postgres::stop, Postgres::stop_fast] {
        await_rows(&mut process, &server);
        stop(&server);
        process
            .wait_until("the outage", |_| job.call("status job.toml --json", 0).stdout.contains("cannot connect to"));
        server.resume();
    }
    await_rows(&mut process, &server);
    drop(process);
    finish_and_verify(&job, &server);
}

#[test]
fn a_deadlock_is_tried_again() {
    let server = Postgres::start();
    server.sql("CREATE TABLE t (id int PRIMARY KEY)");
    let job = job(&server.url(), "id = 'int64'", &numbered(1..3), "");
    let mut other = Process::start(server.psql().stdin(Stdio::piped()));
    let mut input = other.child.stdin.take().unwrap();
    writeln!(input, "SET deadlock_timeout = '1h'; BEGIN; INSERT INTO t VALUES (2); SELECT 'holding';").unwrap();
    other.wait_until("its lock", |other| other.printed().stdout.contains("holding"));
    // The sink looks for a deadlock only once, so this must be on its way before then.
    let waits = "DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$";
    writeln!(input, "{waits}; INSERT INTO t VALUES (1); ROLLBACK;").unwrap();
    drop(input);
    job.call("run job.toml", 0).says(&["tries again"]);
    other.finish(0);
    assert_eq!((count(&server), refused_ids(&job)), (2, vec![]));
}

#[test]
fn pending_output_without_its_marker_and_state_older_than_the_table_are_refused() {
    let server = Postgres::start();
    let proxy = Proxy::to(&server);
    let job = setup(&server, &proxy.url);
    let mut process = job.start(&format!("{SLOWLY} --state-dir state"));
    await_rows(&mut process, &server);
    proxy.set_trap("COPY ", false);
    process.wait_until("a commit", |_| proxy.has_sprung());
    drop(process);
    Process::start(job.program("cp").args(["-r", "state", "old"])).finish(0);

    server
        .sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'; DELETE FROM wasmill_markers");
    let said = job.call("run job.toml --state-dir state", 2);
    said.says(&["marker", "--drop-state out"]);
    server.sql(said.stderr.split_once("first run: ").unwrap().1);
    job.call("run job.toml --state-dir state", 0);
    assert_eq!(server.sql("SELECT count(*), count(DISTINCT id) FROM t"), "19799|19799");
    job.call("run job.toml --state-dir old", 2).says(&["older than the output"]);
}

#[test]
fn a_marker_that_goes_back_fails_the_job() {
    let server = Postgres::start();
    let job = setup(&server, &server.url());
    let mut process = job.start(SLOWLY);
    await_rows(&mut process, &server);
    server.sql("UPDATE wasmill_markers SET checkpoint = checkpoint - 1");
    process.finish(1).says(&["may have lost committed rows"]);
}
