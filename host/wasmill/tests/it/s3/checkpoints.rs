//! Checkpoints and savepoints in the store: restores, the fence and outages.

use std::collections::HashSet;

use rustix::process::Signal;

use super::proxy::Fate;
use super::{Rig, SERVER, SLOWLY};
use crate::support::Process;
use crate::support::events::{self, advance, assert_exact};

fn events_rig(settings: &str) -> Rig {
    Rig::in_folder(events::job(), &format!("{settings}\n{}", events::JOB))
}

#[test]
fn state_is_exact_after_kills_that_each_lose_the_state_folder() {
    let rig = events_rig("checkpoints.store = 'S3/state'");
    for parallelism in [3, 1, 4] {
        drop(advance(&rig.job, &format!("--set parallelism={parallelism}")));
        rig.forget_state_folder();
    }
    assert!(rig.job.call("state dump job.toml --step totals", 0).rows().len() > 10);
    rig.job.call("run job.toml", 0).says(&["resumed"]);
    assert_exact(&rig.job);
    assert!(rig.prefix.names("state/manifests").len() <= 3, "old checkpoints are deleted");
}

#[test]
fn savepoints_of_a_running_and_of_a_stopped_job_are_written_read_and_restored() {
    let rig = events_rig("");
    let [early, late] = ["early", "late"].map(|name| rig.prefix.url(name));
    let run = advance(&rig.job, "--set parallelism=3");
    let saved = rig.job.call(&format!("savepoint job.toml {early} --json"), 0).json();
    rig.job.call(&format!("savepoint job.toml {early}"), 2).says(&["not empty"]);
    run.signal(Signal::TERM);
    run.finish(0);
    rig.job.call(&format!("savepoint job.toml {late}"), 0);

    let look = |arguments: String| {
        let mut command = rig.job.command(&arguments);
        command.env("AWS_ENDPOINT_URL_S3", format!("http://{}", SERVER.at.address)).env_remove("AWS_SESSION_TOKEN");
        command.env("AWS_ACCESS_KEY_ID", &SERVER.at.key_id).env("AWS_SECRET_ACCESS_KEY", &SERVER.at.secret);
        Process::start(&mut command).finish(0)
    };
    assert_eq!(look(format!("state ls {early} --json")).json()["checkpoint"], saved["checkpoint"]);
    let [copy, original] = [look(format!("state dump {late}")), rig.job.call("state dump job.toml", 0)];
    assert!(!copy.rows().is_empty());
    assert_eq!(crate::support::sorted(copy.rows()), crate::support::sorted(original.rows()));

    rig.forget_state_folder();
    rig.job.call(&format!("run job.toml --from {}", rig.prefix.url("none")), 2).says(&["no checkpoint or savepoint"]);
    rig.job.call(&format!("run job.toml --from {late} --set parallelism=2"), 0).says(&["from the savepoint"]);
    assert_exact(&rig.job);
}

#[test]
fn a_stale_process_stops_and_neither_commits_nor_deletes() {
    let rig = Rig::numbers();
    let mut stale = rig.advance(SLOWLY);
    rig.proxy.rule(|request| if is_manifest_write(request) { Fate::Cut } else { Fate::Pass });
    stale.wait_until("it tries to publish", |_| rig.proxy.has_dealt(Fate::Cut));
    stale.signal(Signal::STOP);

    let elsewhere = format!("--state-dir elsewhere --set object-store.endpoint=http://{}", SERVER.at.address);
    let successor = rig.advance(&format!("{SLOWLY} {elsewhere}"));
    rig.proxy.take_requests();
    rig.proxy.mend();
    stale.signal(Signal::CONT);
    stale.finish(1).says(&["another process has written to", &rig.prefix.url("state/manifests")]);
    for (request, _) in rig.proxy.take_requests() {
        assert!(!request.starts_with("delete") && !request.contains("x-amz-copy-source"), "{request}");
    }
    successor.signal(Signal::TERM);
    successor.finish(0);
    rig.job.call("run job.toml", 0);
    rig.assert_each_number_once();
    assert_eq!(rig.prefix.hidden("out"), [""; 0]);
}

fn is_manifest_write(request: &str) -> bool {
    request.starts_with("put") && request.contains("/manifests/")
}

#[test]
fn a_write_whose_answer_is_lost_is_not_taken_for_a_rivals() {
    let (rig, mut seen) = (Rig::numbers(), HashSet::new());
    rig.proxy.rule(move |request| {
        let is_first = seen.insert(request.lines().next().unwrap().to_owned());
        if is_first && request.starts_with(['p', 'd']) { Fate::LoseAnswer } else { Fate::Pass }
    });
    let summary = rig.job.call("run job.toml --json --set source.numbers.rate=5000 --set checkpoints.interval=50ms", 0);
    assert_eq!(summary.json()["restarts"], 0, "{}", summary.stderr);
    let requests = rig.proxy.take_requests();
    assert!(requests.iter().any(|(request, fate)| is_manifest_write(request) && *fate == Fate::LoseAnswer));
    rig.assert_each_number_once();
}

#[test]
fn a_store_that_ignores_conditional_writes_is_refused() {
    let rig = Rig::numbers();
    rig.proxy.rule(|request| if request.contains("if-none-match: *") { Fate::Answer(200) } else { Fate::Pass });
    rig.job.call("run job.toml", 2).says(&["ignores conditional writes", "If-None-Match"]);
    assert!(!rig.proxy.take_requests().iter().any(|(request, _)| is_manifest_write(request)));
}

#[test]
fn outages_are_retried_with_their_reason_and_lose_nothing() {
    let rig = Rig::numbers();
    let mut run = rig.advance(SLOWLY);
    // The first passes within a request's own retries, and the second outlasts them.
    for (fate, said) in [(Fate::Answer(503), "status 503; trying again"), (Fate::Cut, "restart 1 of")] {
        rig.proxy.rule(move |_| fate);
        run.wait_until(said, |run| run.printed().stderr.contains(said));
        let before = rig.prefix.visible("out").len();
        rig.proxy.mend();
        run.wait_until("it goes on", |_| rig.prefix.visible("out").len() > before + 2);
    }
    run.signal(Signal::TERM);
    run.finish(0).says(&["cannot reach s3://"]);
    rig.job.call("run job.toml", 0);
    rig.assert_each_number_once();
}
