//! Swaps that take effect, their trials, and rollbacks.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{Job, SOURCE, TOTALS};

#[test]
fn a_swap_migrates_at_one_cut_and_outlives_a_crash() {
    let job = Job::totals("");
    let mut run = job.crawl("");
    let answer = job.call("swap job.toml totals running-total-v2.wasm --json", 0).json();
    assert_eq!(answer["migration"], json!({ "from": [1], "to": 2 }));
    assert_eq!(answer["sha256"], job.sha256("running-total-v2.wasm"));
    assert!(answer["pause_seconds"].as_f64().unwrap() > 0.0);
    assert_eq!(job.status()["swaps"][0]["checkpoint"], answer["checkpoint"]);
    job.progress(&mut run);
    drop(run);

    fs::remove_file(job.path("running-total-v2.wasm")).unwrap();
    job.complete().says(&["keeps the swapped module \"running-total-v2.wasm\""]);
    job.assert_ran(&[1, 2]);
}

#[test]
fn a_swap_is_durable_as_soon_as_it_is_answered() {
    let job = Job::totals("");
    let run = job.crawl("");
    job.call("swap job.toml totals running-total-v2.wasm", 0);
    drop(run);
    job.complete();
    job.assert_ran(&[1, 2]);
}

#[test]
fn a_config_is_swapped_alone_and_kept_by_a_restart() {
    let job = Job::totals("");
    let run = job.crawl("");
    job.call("swap job.toml totals --config {column='day'}", 0);
    job.stop(run);
    job.complete().says(&["keeps the swapped module \"own.wasm\"", "and its config"]);
    job.assert_added_delays_then_days();
}

#[test]
fn without_a_module_a_swap_takes_only_that_steps_module_and_config_from_the_file() {
    let job = Job::totals("");
    let mut run = job.crawl("");
    job.edit("own.wasm", "running-total-v2.wasm");
    job.edit("column = \"dep_delay\"", "column = \"day\"");
    job.edit("path = \"out\"", "path = \"elsewhere\"");
    job.call("swap job.toml totals", 0);
    job.progress(&mut run);
    job.stop(run);
    assert!(!job.path("elsewhere").exists());

    job.edit("elsewhere", "out");
    assert!(!job.complete().stderr.contains("swapped"));
    job.assert_added_delays_then_days();
    assert!(job.committed("out").iter().any(|row| row["version"] == 2));
}

#[test]
fn other_steps_keep_their_running_modules_though_the_files_are_gone() {
    let twin = "[operator.twin]\ninput = 'totals'\nmodule = 'threshold.wasm'\nconfig = { column = 'count', above = 0 }";
    let job = Job::new(&[SOURCE, &TOTALS.replace("input = \"totals\"", "input = \"twin\""), twin].concat());
    let mut run = job.crawl("");
    fs::rename(job.path("threshold.wasm"), job.path("away")).unwrap();
    fs::remove_file(job.path("own.wasm")).unwrap();
    job.call("swap job.toml totals running-total-v2.wasm", 0);
    job.progress(&mut run);
    job.stop(run);

    fs::rename(job.path("away"), job.path("threshold.wasm")).unwrap();
    job.complete().says(&["\"own.wasm\" does not exist", "keeps the swapped module"]);
    job.assert_ran(&[1, 2]);
}

#[test]
fn a_rollback_returns_to_the_module_and_config_before_even_after_a_restart() {
    let job = Job::totals("");
    let run = job.crawl("");
    job.call("rollback job.toml totals", 2).says(&["no swap to roll back"]);
    job.call("swap job.toml totals misbehave.wasm --config {column='dep_delay',on=9999,how='trap'}", 0);
    job.stop(run);

    job.edit("own.wasm", "gone.wasm");
    let mut run = job.crawl("");
    assert_eq!(job.call("rollback job.toml totals --json", 0).json()["sha256"], job.sha256("own.wasm"));
    assert_eq!(job.swaps(), ["misbehave.wasm rolled-back", "own.wasm applied"]);
    job.progress(&mut run);
    job.stop(run);
    job.complete().says(&["keeps the swapped module \"own.wasm\""]);
    job.assert_ran(&[1]);
}

#[test]
fn a_rollback_past_a_migration_names_a_savepoint_that_runs_the_old_module() {
    let job = Job::totals("");
    let mut run = job.crawl("");
    let answer = job.call("swap job.toml totals running-total-v2.wasm --json", 0).json();
    let savepoint = answer["savepoint"].as_str().unwrap();
    job.call("rollback job.toml totals", 2).says(&["has moved on", "cannot read version 2", savepoint]);
    job.progress(&mut run);
    job.stop(run);

    job.call(&format!("run job.toml --from {savepoint} --set sink.out.path=again"), 0);
    let (again, expected) = (job.committed("again"), super::expected_totals(|_| true));
    assert!(again.len() < expected.len() && again.iter().all(|row| row["version"] == 1));
    assert!(super::totals_in(&again).iter().all(|row| expected.contains(row)));
}

#[test]
fn only_the_three_latest_savepoints_are_kept() {
    let job = Job::totals("");
    let mut run = job.crawl("");
    let savepoint = |_| {
        let answer = job.call("swap job.toml totals running-total-v2.wasm --probation 1h --json", 0).json();
        job.call("rollback job.toml totals", 0);
        answer["savepoint"].as_str().unwrap().to_owned()
    };
    let savepoints = [(); 4].map(savepoint);
    assert_eq!(savepoints.map(|folder| Path::new(&folder).is_dir()), [false, true, true, true]);
    job.progress(&mut run);
}

#[test]
fn a_dry_run_reports_and_changes_nothing() {
    let job = Job::totals("");
    let run = job.crawl("");
    let report = job.call("swap job.toml totals running-total-v2.wasm --dry-run --json", 0).json();
    let state = &report["states"][0];
    assert!(state["migrated"].as_u64().unwrap() > 0 && state["migrated"] == state["entries"]["1"], "{report}");
    job.call("swap job.toml totals silence.wasm --dry-run", 2);
    assert_eq!(job.swaps(), [""; 0]);
    job.stop(run);
    job.complete();
    job.assert_ran(&[1]);
}

#[test]
fn swaps_at_once_are_each_applied_whole_or_refused() {
    let job = Job::totals("");
    let mut run = job.crawl("");
    let swap = |_| job.command("swap job.toml totals running-total-v2.wasm").output().unwrap();
    let answers =
        std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(move || swap(()))).map(|it| it.join().unwrap()));
    let (applied, refused): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status.success());
    for answer in refused {
        assert_eq!(answer.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&answer.stderr).contains("busy with a swap"), "{answer:?}");
    }
    assert_eq!(job.swaps().len(), applied.len());
    job.progress(&mut run);
    job.stop(run);
    job.complete();
    job.assert_ran(&[1, 2]);
}

#[test]
fn a_swapped_module_saves_its_failed_calls() {
    let job = Job::totals("[sink.rejected]\ninput = 'totals.errors'\ntype = 'discard'");
    let mut run = job.crawl("");
    job.call("swap job.toml totals misbehave.wasm --config {column='minute',on=10,how='error'}", 0);
    let saved = || fs::read_dir(job.path(".wasmill/job/failed-calls")).into_iter().flatten().flatten();
    run.wait_until("a saved call", |_| saved().any(|file| file.path().extension() == Some("call".as_ref())));
}
