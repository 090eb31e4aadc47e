//! A cluster on brokers as they are deployed.

use std::collections::BTreeMap;

use super::Cluster;
use crate::kafka::broker::{Broker, Message};
use crate::kafka::debezium::{UNITS, apply, random_events};
use crate::kafka::http::Issuer;
use crate::kafka::managed::{assert_lines, managed, oauth, under_quota};
use crate::kafka::protobuf::{FILES, PROTO};
use crate::kafka::registry::Registry;
use crate::kafka::source::{WINDOWED, numbered};
use crate::support::{Folder, Process};

fn kafka(broker: &Broker, topic: &str) -> String {
    format!("type = 'kafka'\nbrokers = '{}'\ntopic = '{topic}'", broker.address())
}

#[test]
fn it_runs_with_oauth_under_a_policy_on_topics_and_takes_long_timeouts() {
    let (managed, issuer, folder) = (managed(), Issuer::start(600), Folder::new());
    let keys =
        managed.keys(&folder, &format!("{}, socket.timeout.ms = 90000, delivery.timeout.ms = 30000", oauth(&issuer)));
    let (events, expected) = random_events(3000);
    folder.write("in", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    folder.write(
        "job.toml",
        format!(
            "parallelism = 2\ncheckpoints.store = 'store'\n[cluster]\n{keys}
            [source.in]\ntype = 'file'\npath = 'in'\n{UNITS}
            [sink.out]\ninput = 'in'\ntype = 'file'\npath = 'out'\nchange-column = 'change'"
        ),
    );
    let run = |prefix: &str| {
        Process::start(
            folder.command(&format!("run job.toml --set cluster.prefix={prefix}")).env("SECRET", "open-sesame"),
        )
    };
    run("forbidden").finish(2).says(&["`forbidden.control`", "policy", "max.message.bytes=8388608"]);
    run("allowed").finish(0);
    let mut table = BTreeMap::new();
    apply(&mut table, folder.committed("out"));
    assert!(table == expected && !table.is_empty());
}

#[test]
fn output_and_shuffles_commit_under_a_quota() {
    let broker = Broker::shared();
    let runs = ["", "chain = false"].map(|chain| {
        let topic = broker.topic(1);
        let text = under_quota(broker, &topic);
        let sink = if chain.is_empty() {
            kafka(broker, &topic) + "\nformat = 'raw'"
        } else {
            "type = 'file'\npath = 'out'".into()
        };
        // A sink keeps pace with the brokers. A shuffle has a fixed backlog, which needs the default.
        let timeout = if chain.is_empty() { ", transaction.timeout.ms = 50000" } else { "" };
        let folder = Folder::with_job(&format!(
            "parallelism = 1\nrestart.attempts = 0\ncheckpoints.store = 'store'
            cluster = {{ brokers = '{}', prefix = '{topic}', properties = {{ client.id = '{topic}'{timeout} }} }}
            source.rows = {{ type = 'file', path = 'in.txt', format = 'lines' }}
            [sink.out]\ninput = 'rows'\n{sink}\n{chain}",
            broker.address()
        ));
        folder.write("in.txt", &text);
        (folder.start("run job.toml"), topic, text, folder)
    });
    let [(carried, topic, text, _kept), (shuffled, .., folder)] = runs;
    carried.finish(0);
    assert_lines(broker, &topic, &text);
    shuffled.finish(0);
    assert!(folder.committed("out").iter().map(|row| row["line"].as_str().unwrap()).eq(text.lines()));
}

#[test]
fn lost_offsets_are_passed_and_the_state_is_kept() {
    let broker = Broker::shared();
    let [input, out] = [1, 1].map(|partitions| broker.topic(partitions));
    let send = |amounts: &[i64]| {
        broker.produce(&input, amounts.iter().map(|v| Message::new(format!(r#"{{"k":"a","v":{v}}}"#))))
    };
    let mut cluster = Cluster::new(
        broker.address(),
        &format!(
            "parallelism = 1
            operator.totals = {{ input = 'rows', key-by = 'k', module = '${{SAMPLES}}/running-total.wasm', config.column = 'v' }}
            [source.rows]\n{}\ncolumns = {{ k = 'string', v = 'int64' }}\n[sink.out]\ninput = 'totals'\n{}",
            kafka(broker, &input),
            kafka(broker, &out)
        ),
    );
    let mut run_to = |more: &str, total: i64| {
        cluster.start("a", more);
        cluster
            .wait_for_tasks("a", "a total", |_, _| broker.committed(&out).iter().any(|it| it.json()["total"] == total));
        cluster.job.call("stop job.toml --state-dir a", 0);
        cluster.finish("stopped");
        if more.is_empty() {
            send(&[10, 100]);
            broker.delete_records(&input, 0, 2);
            cluster.job.call("run job.toml", 1).says(&["no longer has offset 1", "`lost-offsets`"]);
        }
    };
    send(&[1]);
    run_to("", 1);
    run_to("--set source.rows.lost-offsets=earliest", 101);
}

#[test]
fn the_first_rows_of_a_new_partition_in_an_idle_task_are_not_late() {
    let broker = Broker::shared();
    let [input, out] = [1, 1].map(|partitions| broker.topic(partitions));
    broker.produce(&input, numbered(0..11, 1));
    let sink = format!("[sink.out]\ninput = 'tens'\n{}", kafka(broker, &out));
    let text = format!("parallelism = 2\n{sink}\n[source.in]\n{}\nwatch = '1h'\n{WINDOWED}", kafka(broker, &input));
    let mut cluster = Cluster::new(broker.address(), &text);
    cluster.start("a", "");
    cluster.wait_for_tasks("a", "a window", |_, _| broker.committed(&out).len() == 1);
    broker.grow_topic(&input, 2);
    broker.produce(&input, numbered(11..41, 2));
    cluster.wait_for_tasks("a", "more windows", |_, _| broker.committed(&out).len() == 3);
    assert_eq!(Vec::from_iter(broker.committed(&out).iter().map(|it| it.json()["n"].take())), [10; 3]);
}

#[test]
fn protobuf_is_read_and_written_by_two_workers() {
    let (broker, registry) = (Broker::shared(), Registry::start());
    let (input, output) = (broker.topic(2), broker.topic(2));
    broker.produce(&input, (1..100).map(|id| Message::new([0x08, id]).on(i32::from(id % 2))));
    let mut cluster = Cluster::new(
        broker.address(),
        &format!(
            "parallelism = 2\n[source.in]\n{}\n{PROTO}
            [sink.out]\ninput = 'in'\nselect = ['id']\n{}\nformat = 'protobuf'\nschema-registry = '{}'",
            kafka(broker, &input),
            kafka(broker, &output),
            registry.url
        ),
    );
    FILES.iter().for_each(|(name, text)| cluster.job.write(name, text));
    cluster.start("a", "");
    cluster.start("b", "");
    cluster.settle(&["a", "b"]);
    let mut values: Vec<Vec<u8>> = broker.settled(&output).into_iter().map(|it| it.value.unwrap()).collect();
    values.sort_by_key(|value| value.last().copied());
    // The stand-in may give an id to each of two tasks that register at once.
    let schemas = registry.state().schemas.clone();
    assert!(schemas.iter().all(|schema| *schema == schemas[0]), "{schemas:?}");
    assert!(values.iter().map(|value| &value[5..]).eq((1..100).map(|id| [0, 0x08, id])), "{values:?}");
}
