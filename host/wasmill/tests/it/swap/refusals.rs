//! A refused swap says why, and changes nothing.

use std::fs;
use std::process::Stdio;

use super::{CRAWL, Job, SOURCE, TOTALS};
use crate::support::Process;

/// Each line of `cases` is the arguments after the job's, then ` => `, then part of the refusal.
#[track_caller]
fn assert_each_refused(job: &Job, cases: &str) {
    for case in cases.trim().lines() {
        let (arguments, expected) = case.trim().split_once(" => ").unwrap();
        job.call(&format!("swap job.toml {arguments}"), 2).says(&[expected]);
    }
    assert_eq!(job.swaps(), [""; 0]);
}

#[test]
fn a_module_that_does_not_fit_is_refused_and_the_job_goes_on() {
    let job = Job::totals("");
    let whole = fs::read(job.path("own.wasm")).unwrap();
    job.write("half.wasm", &whole[..whole.len() / 2]);
    job.write("text.wasm", "not a module");
    let mut run = job.crawl("");
    assert_each_refused(
        &job,
        r#"
        totals text.wasm => "text.wasm" is not a WebAssembly component
        totals half.wasm => "half.wasm" is not a valid component
        total running-total.wasm => no step "total"; its steps are `flights`, `totals`, `out`
        out running-total.wasm => `out` is no transform and has no module to swap
        totals distinct-count.wasm --config {column='dest'} => is an aggregate
        totals --config {colum='day'} => colum
        totals --config {column='nowhere'} => nowhere
        totals threshold.wasm --config {column='day',above=0} => has no such state
        "#,
    );
    job.edit("own.wasm", "lost.wasm");
    assert_each_refused(&job, "totals => does not exist");
    job.edit("lost.wasm", "own.wasm");
    job.progress(&mut run);
    job.stop(run);
    assert!(!job.path(".wasmill/job/savepoints").exists());
    assert!(!job.complete().stderr.contains("swapped"));
    job.assert_ran(&[1]);
}

#[test]
fn a_module_must_still_give_what_later_steps_read() {
    for (select, expected) in [("select = ['day']", "day"), ("", "it writes the int64 column `flight`")] {
        let job = Job::totals("");
        job.edit("path = \"out\"", &format!("path = \"out\"\n{select}"));
        let _run = job.crawl("");
        let bare = "misbehave.wasm --config {column='day',on=0,how='error',bare=true}";
        assert_each_refused(&job, &format!("totals {bare} => {expected}"));
    }
}

#[test]
fn a_module_that_cannot_read_the_state_is_refused() {
    let job = Job::totals("");
    job.install("running-total-v2");
    let _run = job.crawl("");
    assert_each_refused(&job, "totals running-total.wasm => can neither read nor migrate");
}

#[test]
fn the_steps_reads_and_limits_bind_a_new_module() {
    let job = Job::totals("reads = ['dep_delay']\nlimits.memory = '64MiB'");
    let mut run = job.crawl("");
    assert_each_refused(&job, "totals --config {column='day'} => `reads`");
    assert!(job.fail_probation("misbehave.wasm --config {column='dep_delay',on=-5,how='hog'}").contains("64MiB"));
    job.progress(&mut run);
}

#[test]
fn a_pin_binds_an_upload_and_moves_only_with_the_job_file() {
    let job = Job::totals("sha256 = 'PIN'");
    let (old, new) = (job.sha256("own.wasm"), job.sha256("running-total-v2.wasm"));
    job.edit("PIN", &old);
    let _run = job.crawl("");
    assert_each_refused(&job, &format!("totals running-total-v2.wasm => the step's `sha256` is {old}"));
    job.install("running-total-v2");
    assert_each_refused(&job, &format!("totals => the step's `sha256` is {old}"));
    job.edit(&old, &new);
    job.call("swap job.toml totals", 0);
    job.call("swap job.toml totals own.wasm", 0);
    job.call("swap job.toml totals misbehave.wasm", 2).says(&[&format!("the step's `sha256` is {new}")]);
}

#[test]
fn a_config_reaches_only_the_secrets_that_the_job_file_gives_the_step() {
    let job = Job::totals("variables.COLUMN = { secret-file = 'given' }");
    job.write("given", "day");
    job.write("private", "hunter2");
    let run = job.crawl("");
    for (config, expected) in [
        ("{column={secret-file='private'}}", "the secret \"private\", which the job file does not give"),
        ("{column=[{a={secret='DATA'}}]}", "the secret \"DATA\", which the job file does not give"),
        ("{column='$${DATA}'}", "${DATA}"),
    ] {
        assert_each_refused(&job, &format!("totals --config {config} => {expected}"));
    }
    job.call("swap job.toml totals --config {column={secret-file='given'}}", 0);
    job.stop(run);

    let grant = "variables.COLUMN = { secret-file = 'given' }";
    job.edit(grant, "# none");
    job.call("run job.toml", 2).says(&["the secret \"given\", which the job file does not give"]);
    job.edit("# none", grant);
    job.complete();
    job.assert_added_delays_then_days();
}

#[test]
fn probation_needs_a_sink_that_holds_back_and_a_source_that_replays() {
    let job = Job::totals("[sink.shown]\ninput = 'totals'\ntype = 'stdout'");
    let _run = job.crawl("");
    assert_each_refused(&job, "totals running-total-v2.wasm --probation 1s => `shown` writes its rows at once");

    let stdin = SOURCE.replace("\"file\"", "\"stdin\"").replace("path = \"${DATA}/flights.csv\"", "format = 'jsonl'");
    let job = Job::new(&[&stdin, TOTALS].concat());
    let mut run = Process::start(job.command(&format!("run job.toml {CRAWL}")).stdin(Stdio::piped()));
    job.wait_for_status(&mut run);
    assert_each_refused(&job, "totals running-total-v2.wasm --probation 1s => cannot read standard input again");
}
