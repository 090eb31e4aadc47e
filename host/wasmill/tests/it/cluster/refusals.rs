//! What a cluster turns away, and by which name.

use serde_json::json;

use super::{COUNTING, Cluster};
use crate::kafka::broker::{Broker, Message};
use crate::support::samples;

#[test]
fn a_worker_or_request_that_does_not_fit_is_refused_and_the_others_go_on() {
    let mut cluster = Cluster::new(Broker::shared().address(), COUNTING);
    cluster.start("a", "");
    let before = cluster.settle(&["a"]);
    let other_module = samples().join("running-total-v2.wasm");
    for (more, parts) in [
        (format!("--set operator.totals.module={}", other_module.display()), &["different job", "step `totals`"][..]),
        ("--set parallelism=3".into(), &["different job", "parallelism of step `totals` is [3] here, and [2]"]),
        ("--set operator.totals.key-by=auction".into(), &["input 1 of step `totals`", "keyed by auction"]),
        ("--set checkpoints.store=elsewhere".into(), &["does not hold the state of the run"]),
        ("--set cluster.prefix=mistyped".into(), &["is not empty", "pointers"]),
        ("--set cluster.session-timeout=1s".into(), &["group.min.session.timeout.ms"]),
        ("--set sensitive=true".into(), &["different job", "`sensitive`"]),
        ("--fresh".into(), &["would take the job from its workers"]),
        ("--from-checkpoint 1".into(), &["--from-checkpoint is not available in a cluster"]),
    ] {
        cluster.job.call(&format!("run job.toml --state-dir b {more}"), 2).says(parts);
    }
    for (command, part) in [
        ("rescale job.toml totals 3", "a rescale is not available"),
        ("savepoint job.toml saved", "a savepoint is not available"),
        ("swap job.toml totals --shadow 1s", "a shadow is not available"),
        ("swap job.toml totals --probation 1s", "probation is not available"),
        ("swap job.toml totals --config {column='auction'}", "columns that cross between stages"),
        ("state ls job.toml", "each task has its own"),
    ] {
        cluster.job.call(&format!("{command} --state-dir a"), 2).says(&[part]);
    }
    let after = cluster.settle(&["a"]);
    assert!(before.iter().zip(&after).all(|(old, new)| old["restore"] == new["restore"] && new["revision"] == 1));
}

#[test]
fn a_cluster_goes_on_with_another_topic_only_on_purpose() {
    let broker = Broker::shared();
    let [first, second] = [1, 2].map(|v| {
        let topic = broker.topic(1);
        broker.produce(&topic, [Message::new(format!(r#"{{"k":"a","v":{v}}}"#))]);
        topic
    });
    let out = broker.topic(1);
    let kafka = format!("type = 'kafka', brokers = '{}'", broker.address());
    let mut cluster = Cluster::new(
        broker.address(),
        &format!(
            "parallelism = 1
            source.rows = {{ {kafka}, topic = '{first}', columns = {{ k = 'string', v = 'int64' }} }}
            operator.totals = {{ input = 'rows', key-by = 'k', module = '${{SAMPLES}}/running-total.wasm', config.column = 'v' }}
            sink.out = {{ input = 'totals', {kafka}, topic = '{out}' }}"
        ),
    );
    let other = format!("--set source.rows.topic={second}");
    for (more, total) in [(String::new(), 1), (format!("{other} --keep-state rows"), 3)] {
        cluster.start("a", &more);
        cluster
            .wait_for_tasks("a", "a total", |_, _| broker.committed(&out).iter().any(|it| it.json()["total"] == total));
        cluster.job.call("stop job.toml --state-dir a", 0);
        cluster.finish("stopped");
        let refused = if more.is_empty() { &*other } else { "" };
        cluster.job.call(&format!("run job.toml {refused}"), 2).says(&[&first, &second, "--keep-state rows"]);
    }
}

#[test]
fn lost_or_newer_records_are_refused() {
    let broker = Broker::shared();
    let mut cluster = Cluster::new(broker.address(), COUNTING);
    cluster.start("a", "");
    cluster.settle(&["a"]);
    cluster.job.call("stop job.toml --state-dir a", 0);
    cluster.finish("stopped");
    let control = format!("{}.control", cluster.name);
    let record =
        broker.settled(&control).into_iter().rfind(|record| record.key.as_deref() == Some(b"job")).unwrap().json();
    let topic = |name: &str| format!("{}.{}.{name}", cluster.name, record["run"].as_str().unwrap());

    broker.produce(&topic("to.totals"), [Message::new("not a frame").on(1)]);
    cluster.job.call("run job.toml", 1).says(&["task totals/1", "is not this job's"]);
    // Of every task, so that none gets as far as that message.
    broker.produce(&topic("tasks"), (0..4).map(|task| Message::tombstone("pointer").on(task)));
    cluster.job.call("run job.toml", 2).says(&["holds snapshots", "has no pointer"]);
    broker.ask(json!({ "do": "delete-topic", "topic": topic("to.totals") }));
    cluster.job.call("run job.toml", 2).says(&[&topic("to.totals"), "is gone"]);

    let mut newer = record;
    newer["checkpoint-format"] = 3.into();
    broker.produce(&control, [Message::new(newer.to_string()).keyed("job")]);
    cluster.job.call("run job.toml", 2).says(&["checkpoint format 3", "this worker has format 2"]);
}

#[test]
fn a_restart_that_the_state_does_not_fit_forgets_no_swap_and_one_that_it_fits_goes_on() {
    let text = COUNTING.replace("type = 'discard'", "type = 'discard', chain = false");
    let mut cluster = Cluster::new(Broker::shared().address(), &text);
    cluster.start("a", "");
    cluster.settle(&["a"]);
    let swap = format!("swap job.toml totals {} --state-dir a", samples().join("running-total-v2.wasm").display());
    cluster.job.call(&swap, 0);
    cluster.settle(&["a"]);
    cluster.job.call("stop job.toml --state-dir a", 0);
    cluster.finish("stopped");
    cluster.job.call("run job.toml --drop-swap totals", 2).says(&["task totals/", "cannot read or migrate"]);

    // The sink begins a stage, so it holds that stage's place in its topic.
    let files = "--set sink.out.type=file --set sink.out.path=out";
    cluster.job.write(
        "other.toml",
        "source.bids = { type = 'bids', events = 1 }\nsink.out = { input = 'bids', type = 'file', path = 'out' }",
    );
    cluster.job.call("run other.toml", 0);
    cluster.job.call(&format!("run job.toml {files}"), 2).says(&["--earlier-output"]);
    cluster.start("a", &format!("{files} --earlier-output keep"));
    cluster.settle(&["a"]);
    cluster.workers["a"].printed().says(&["keeps the swapped module"]);
    assert!(cluster.job.committed("out").len() > 10);
}
