//! `rescale` and `stop --drain`.

use serde_json::Value;
use wasmill_control::{Client, Controlled, Endpoint};
use wasmill_plan::PlanFormat;

use super::Job;

fn parallelism(job: &Job) -> Vec<Value> {
    job.status()["steps"].as_array().unwrap().iter().map(|step| step["parallelism"].clone()).collect()
}

#[test]
fn a_rescale_keeps_swaps_and_lasts_through_later_ones_until_a_restart() {
    let job = Job::totals("");
    let mut run = job.crawl("");
    job.call("rescale job.toml totals 129", 2).says(&["`max-parallelism`, which is 128"]);
    job.call("rescale job.toml nothing 2", 2).says(&["no step \"nothing\""]);
    job.call("rescale job.toml totals 5", 0);
    job.progress(&mut run);
    job.call("swap job.toml totals running-total-v2.wasm", 0);
    assert_eq!(parallelism(&job), [2, 5, 5]);
    let client = Client::new(Endpoint::find(&job.path(".wasmill/job")).unwrap().unwrap()).unwrap();
    assert!(client.plan(PlanFormat::Text).unwrap().contains("running-total-v2.wasm"));
    job.progress(&mut run);
    job.call("rescale job.toml totals 1", 0);
    assert_eq!(parallelism(&job), [2, 1, 1]);
    job.progress(&mut run);
    drop(run);

    let run = job.crawl("");
    assert_eq!(parallelism(&job), [2, 2, 2]);
    job.stop(run);
    job.complete();
    job.assert_ran(&[1, 2]);
}

#[test]
fn a_drain_fires_open_windows_and_ends_the_job_for_good() {
    let job = Job::totals(
        "[window.all]\ninput = 'flights'\ntumble = '36500d'\ntime = 'processing'\naggregate.rows = 'count'
         [sink.windows]\ninput = 'all'\ntype = 'file'\npath = 'windows'",
    );
    job.stop(job.crawl(""));
    assert!(job.committed("windows").is_empty());

    let run = job.crawl("");
    assert_eq!(job.call("stop job.toml --drain --json", 0).json()["finished"], true);
    let rows = job.committed("out").len();
    assert_eq!(crate::support::columns(&job.committed("windows"), &["rows"]), [serde_json::json!([rows])]);
    run.finish(0);
    job.complete().says(&["already finished"]);
    assert!(job.committed("out").len() == rows && rows < 2000);
}
