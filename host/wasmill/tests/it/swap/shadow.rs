//! A candidate beside the running module, which must not notice it.

use serde_json::{Value, json};

use super::Job;

/// Shadows the step `totals`, and returns the report.
fn shadow(job: &Job, module: &str, status: i32) -> Value {
    job.call(&format!("swap job.toml totals {module} --shadow 2s --json"), status).json()
}

/// Has `misbehave` do as `how` says on nearly every row, since the first flights share their day.
fn misbehaving(job: &Job, how: &str, status: i32) -> Value {
    let (own, bad) = ("{ column = \"dep_delay\" }", format!("{{ column = 'day', on = 1, how = '{how}' }}"));
    job.edit(own, &bad);
    job.install("misbehave");
    let report = shadow(job, "", status);
    job.edit(&bad, own);
    job.install("running-total");
    report
}

#[track_caller]
fn assert_unharmed(job: &Job, run: crate::support::Process) {
    assert!(job.swaps().is_empty());
    assert!(!job.stop(run).stderr.contains("told to"));
    job.complete();
    job.assert_ran(&[1]);
}

#[test]
fn a_module_matches_itself_and_its_second_version_differs_in_one_column() {
    let job = Job::totals("");
    let run = job.crawl("");
    let same = job.call("swap job.toml totals running-total.wasm --shadow 2s", 0).stdout;
    for part in ["matches the running module", "rows that differ: 0", "times as long"] {
        assert!(same.contains(part), "{same}");
    }

    let report = shadow(&job, "running-total-v2.wasm", 0);
    let rows = report["rows_in"].as_u64().unwrap();
    assert!(rows > 0 && report["rows_differing"] == rows && report["candidate"]["rows_out"] == rows, "{report}");
    assert_eq!(report["columns_differing"], json!({ "version": rows }));
    assert!(report["differences"][0]["new"].as_str().unwrap().contains("\"version\":2"), "{report}");
    assert_unharmed(&job, run);
}

#[test]
fn a_candidate_that_spins_or_traps_is_reported_and_leaves_no_trace() {
    let job = Job::totals("limits.call-time = '1s'");
    let run = job.crawl("");
    for (how, kind) in [("spin", "timeout"), ("trap", "trap")] {
        let report = misbehaving(&job, how, 2);
        assert_eq!(report["candidate"]["error_examples"][0]["kind"], kind, "{report}");
        assert_eq!((&report["running"]["errors"], &report["ending"]), (&json!(0), &json!("duration")));
    }
    assert_unharmed(&job, run);
    assert!(job.contents().iter().all(|(path, _)| !path.to_string_lossy().contains("failed-calls")));
}

#[test]
fn a_flood_of_rows_is_counted_and_goes_nowhere() {
    let job = Job::totals("");
    let run = job.crawl("");
    let report = misbehaving(&job, "flood", 0);
    assert!(report["candidate"]["rows_out"].as_u64().unwrap() >= 200_000, "{report}");
    assert_unharmed(&job, run);
}

#[test]
fn a_shadow_ends_when_the_job_is_stopped() {
    let job = Job::totals("");
    let mut run = job.crawl("");
    let shadow = job.start("swap job.toml totals running-total.wasm --shadow 1h");
    job.progress(&mut run);
    run.wait_until("the shadow", |_| {
        let refused = job.command("rollback job.toml totals").output().unwrap();
        String::from_utf8_lossy(&refused.stderr).contains("a shadow")
    });
    job.progress(&mut run);
    job.stop(run);
    assert!(shadow.finish(0).stdout.contains("the job ended"));
}
