//! `run --watch`.

use std::fs;

use super::Job;

#[test]
fn a_changed_file_is_swapped_in_and_a_bad_one_is_only_reported() {
    let job = Job::totals("");
    let mut run = job.crawl("--watch");
    let whole = fs::read(job.path("running-total-v2.wasm")).unwrap();
    job.write("own.wasm", &whole[..whole.len() / 2]);
    run.wait_until("a warning", |run| run.printed().stderr.contains("is not a valid component"));
    job.install("silence");
    run.wait_until("a refusal", |run| run.printed().stderr.contains("unknown field `column`"));
    assert_eq!(job.swaps(), [""; 0]);

    fs::remove_file(job.path("own.wasm")).unwrap();
    job.progress(&mut run);
    job.write("own.wasm", &whole);
    run.wait_until("the swap", |run| run.printed().stderr.contains("now runs \"own.wasm\""));
    job.progress(&mut run);
    assert_eq!(job.swaps(), ["own.wasm applied"]);
    job.stop(run);
    job.complete();
    job.assert_ran(&[1, 2]);
}

#[test]
fn a_file_that_has_not_changed_undoes_no_swap() {
    let job = Job::totals("");
    let run = job.crawl("--watch");
    job.call("swap job.toml totals running-total-v2.wasm", 0);
    job.stop(run);
    let mut run = job.crawl("--watch");
    job.install("running-total");
    (0..3).for_each(|_| job.progress(&mut run));
    assert!(!job.stop(run).stderr.contains("has changed"));
}
