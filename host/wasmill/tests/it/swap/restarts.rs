//! Which module and config a restart runs, after a swap.

use std::fs;

use wasmill::{JobFile, RunOptions};

use super::Job;
use crate::support::checkout;

/// A stopped job that went over to version 2, which its file's own module cannot read.
fn swapped() -> Job {
    let job = Job::totals("");
    let mut run = job.crawl("");
    job.call("swap job.toml totals running-total-v2.wasm", 0);
    job.progress(&mut run);
    job.stop(run);
    job
}

#[test]
fn the_files_module_wins_once_it_has_changed() {
    let job = Job::totals("");
    let run = job.crawl("");
    job.call("swap job.toml totals misbehave.wasm --config {column='dep_delay',on=9999,how='trap'}", 0);
    job.stop(run);

    job.install("running-total-v2");
    let run = job.crawl("");
    assert_eq!(job.swaps(), ["misbehave.wasm applied"]);
    job.stop(run).says(&["the job file's module has changed since the swap to \"misbehave.wasm\""]);
    assert!(!job.complete().stderr.contains("swap"));
    job.assert_ran(&[1, 2]);
}

#[test]
fn a_changed_module_that_cannot_read_the_state_is_refused_and_the_swap_is_not_lost() {
    let job = swapped();
    job.install("misbehave");
    let config = "--set operator.totals.config={column='day',on=9,how='trap'}";
    job.call(&format!("run job.toml {config}"), 2).says(&["has changed since the swap", "version 2"]);
    job.install("running-total");
    job.complete();
    job.assert_ran(&[1, 2]);
}

#[test]
fn an_edit_of_the_config_alone_goes_to_the_swapped_module() {
    let job = swapped();
    job.edit("column = \"dep_delay\"", "column = \"day\"");
    job.complete().says(&["keeps the swapped module \"running-total-v2.wasm\"", "config, which was edited"]);
    job.assert_added_delays_then_days();
}

#[test]
fn a_job_resumes_though_the_files_own_module_no_longer_plans() {
    let job = Job::totals("");
    let run = job.crawl("");
    job.call("swap job.toml totals misbehave.wasm --config {column='dep_delay',on=9998,how='trap'}", 0);
    job.stop(run);
    job.edit("column = \"dep_delay\"", "column = 'dep_delay', on = 9999, how = 'trap'");
    job.call("check job.toml", 2);
    job.complete();
    job.assert_ran(&[1]);
}

#[test]
fn a_program_that_loads_the_job_first_keeps_the_swap_too() {
    let job = swapped();
    job.edit("${DATA}", checkout("samples/data").to_str().unwrap());
    let loaded = JobFile::read(job.path("job.toml")).unwrap().load().unwrap();
    loaded.prepare(RunOptions::default()).unwrap().complete().unwrap();
    job.assert_ran(&[1, 2]);
}

#[test]
fn a_fresh_start_forgets_swaps() {
    let job = swapped();
    let run = job.launch("--fresh --earlier-output delete");
    assert_eq!(job.swaps(), [""; 0]);
    job.stop(run);
    job.complete();
    job.assert_ran(&[1]);
}

#[test]
fn a_savepoint_carries_its_swaps_into_another_state_folder() {
    let job = swapped();
    let mut run = job.crawl("");
    job.call("savepoint job.toml saved", 0);
    job.call("savepoint job.toml saved", 2).says(&["empty"]);
    job.progress(&mut run);
    job.stop(run);

    let printed = job.call("run job.toml --from saved --state-dir other --set sink.out.path=again", 0);
    printed.says(&["keeps the swapped module \"running-total-v2.wasm\""]);
    let (again, expected) = (job.committed("again"), super::expected_totals(|_| true));
    assert!(!again.is_empty() && again.iter().all(|row| row["version"] == 2));
    assert!(super::totals_in(&again).iter().all(|row| expected.contains(row)));
}

#[test]
fn an_unreadable_start_is_named_though_the_file_does_not_plan_without_its_swap() {
    let job = swapped();
    fs::remove_file(job.path("own.wasm")).unwrap();
    job.call("run job.toml --from-checkpoint 999999", 2).says(&["no readable checkpoint 999999"]);
    job.call("run job.toml --from out", 2).says(&["no checkpoint or savepoint"]);
    for manifest in fs::read_dir(job.path(".wasmill/job/manifests")).unwrap() {
        fs::write(manifest.unwrap().path(), "junk").unwrap();
    }
    job.call("run job.toml", 2).says(&["is damaged", "Nothing was changed"]);
    job.call("run job.toml --fresh", 2).says(&["own.wasm"]);
}

#[test]
fn a_swap_that_makes_the_job_fail_can_be_dropped_with_the_state_kept() {
    let job = Job::totals("");
    let run = job.crawl("");
    // The first such delay comes late in the input.
    job.call("swap job.toml totals misbehave.wasm --config {column='dep_delay',on=162,how='trap'}", 0);
    job.stop(run);
    job.call("run job.toml", 1).says(&["told to trap on 162", "--drop-swap totals"]);
    job.call("run job.toml --drop-swap total", 2).says(&["no step \"total\""]);
    job.stop(job.crawl("--drop-swap totals")).says(&["drops its swap"]);
    assert!(!job.complete().stderr.contains("swap"));
    job.assert_ran(&[1]);
}
