//! A new module on trial: it passes, fails, is rolled back or is interrupted.

use super::Job;

const ON_TRIAL: &str = "swap job.toml totals running-total-v2.wasm --probation 1h";

fn rows_in(job: &Job) -> u64 {
    job.status()["steps"][1]["rows_in"].as_u64().unwrap()
}

/// Starts a job, and lets version 2 work on some rows in a probation that does not end.
fn on_trial(job: &Job) -> crate::support::Process {
    let mut run = job.crawl("");
    job.call(ON_TRIAL, 0);
    let before = rows_in(job);
    run.wait_until("rows on trial", |_| rows_in(job) > before + 10);
    assert_eq!(job.status()["state"], "probation");
    assert!(job.committed("out").iter().all(|row| row["version"] == 1));
    run
}

#[test]
fn a_module_that_passes_has_its_output_committed() {
    let job = Job::totals("");
    let mut run = job.crawl("");
    job.call("swap job.toml totals running-total-v2.wasm --probation 500ms", 0);
    run.wait_until("the verdict", |_| job.swaps() == ["running-total-v2.wasm passed"]);
    job.progress(&mut run);
    drop(run);
    assert!(!job.complete().stderr.contains("probation"));
    job.assert_ran(&[1, 2]);
}

#[test]
fn a_module_that_fails_on_one_row_is_rewound_with_nothing_of_it_committed() {
    let job = Job::totals("[sink.rejected]\ninput = 'totals.errors'\ntype = 'file'\npath = 'rejected'");
    let mut run = job.crawl("");
    // It adds another column, so any row or state of its making would spoil the totals.
    job.edit("{ column = \"dep_delay\" }", "{ column = 'minute', on = 10, how = 'trap' }");
    job.install("misbehave");
    assert!(job.fail_probation("").contains("told to trap on 10"));
    assert_eq!(job.swaps(), ["own.wasm rewound"]);
    assert_eq!(job.status()["steps"][1]["sha256"], job.sha256("running-total.wasm"));
    job.progress(&mut run);
    drop(run);

    // The job file still names the failed module.
    job.complete().says(&["keeps the swapped module"]);
    job.assert_ran(&[1]);
    assert!(job.committed("rejected").is_empty());
}

#[test]
fn a_rollback_in_probation_undoes_a_migration() {
    let job = Job::totals("");
    let mut run = on_trial(&job);
    for request in [ON_TRIAL, "rescale job.toml totals 3", "stop job.toml --drain"] {
        job.call(request, 2).says(&["`totals` is in probation"]);
    }
    job.call("savepoint job.toml saved", 0);
    assert_eq!(job.call("rollback job.toml totals --json", 0).json()["module"], "own.wasm");
    assert_eq!(job.swaps(), ["running-total-v2.wasm rolled-back", "own.wasm applied"]);
    job.progress(&mut run);
    job.stop(run);
    job.complete();
    job.assert_ran(&[1]);
}

#[test]
fn a_probation_starts_over_after_a_crash_and_can_still_be_undone() {
    let job = Job::totals("");
    drop(on_trial(&job));
    let mut run = job.launch("");
    run.printed().says(&["probation of step `totals` was interrupted", "1h"]);
    assert_eq!(job.swaps(), ["running-total-v2.wasm on-probation"]);
    job.call("rollback job.toml totals", 0);
    job.progress(&mut run);
    job.stop(run);
    job.complete();
    job.assert_ran(&[1]);
}

#[test]
fn a_stop_commits_nothing_of_a_probation_which_passes_when_the_input_ends() {
    let job = Job::totals("");
    job.stop(on_trial(&job));
    assert!(job.committed("out").iter().all(|row| row["version"] == 1));
    job.complete().says(&["was interrupted"]);
    job.assert_ran(&[1, 2]);
}

#[test]
fn waiting_for_a_probation_that_the_end_of_the_input_passes_is_a_success() {
    let job = Job::totals("");
    // The input lasts some seconds. Loading the candidate here leaves the swap nothing to compile.
    job.call("check job.toml --set operator.totals.module=running-total-v2.wasm", 0);
    let run = job.launch("--set source.flights.rate=300");
    assert_eq!(job.call(&format!("{ON_TRIAL} --wait --json"), 0).json()["outcome"], "passed");
    run.finish(0);
    assert_eq!(job.exact_versions().last(), Some(&2));
}

#[test]
fn waiting_for_a_probation_that_a_rollback_or_a_stop_cuts_short_is_a_failure() {
    let job = Job::totals("");
    let mut run = job.crawl("");
    for (request, words) in [("rollback job.toml totals", "back"), ("stop job.toml", "starts over")] {
        let waiting = job.start(&format!("{ON_TRIAL} --wait"));
        run.wait_until("the probation", |_| job.status()["state"] == "probation");
        // The swap may not have given up its turn yet.
        run.wait_until(request, |_| job.command(request).output().unwrap().status.success());
        waiting.finish(1).says(&[words]);
    }
    run.finish(0);
}
