//! Two jobs go through every fault and a swap, and must give what one process gives.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::Cluster;
use crate::kafka::broker::{Broker, Message};
use crate::s3::Rig;
use crate::s3::proxy::Fate;
use crate::support::{columns, samples, sorted};

/// At the rate of [`SLOWLY`] they outlast any test.
const EVENTS: u64 = 40_000;
const SLOWLY: &str = "--set source.events.rate=60";

fn time(second: u64) -> String {
    format!("2024-01-01T{:02}:{:02}:{:02}Z", second / 3600, second / 60 % 60, second % 60)
}

/// The table of a source. A flight's events are in one partition, which fixes their order.
fn events(broker: &Broker) -> String {
    let (topic, mut random) = (broker.topic(4), fastrand::Rng::with_seed(10));
    let event = |second| {
        let flight = random.i32(0..40);
        let row = json!({ "flight": flight, "carrier": "AA", "origin": random.u8(..7), "dep_delay": random.u8(..100), "at": time(second) });
        Message::new(row.to_string()).on(flight % 4)
    };
    broker.produce(&topic, (0..EVENTS).map(event));
    format!(
        "parallelism = 3
         [source.events]
         type = 'kafka'
         brokers = '{}'
         topic = '{topic}'
         end = 'latest'
         columns = {{ flight = 'int64', carrier = 'string', origin = 'int64', dep_delay = 'int64', at = 'timestamp' }}
         event-time.column = 'at'\n",
        broker.address()
    )
}

/// `changes` runs commands on the cluster once the first faults are over.
fn go_through_every_fault(cluster: &mut Cluster, broker: &mut Broker, changes: impl FnOnce(&mut Cluster)) {
    ["a", "b"].into_iter().for_each(|worker| cluster.start(worker, SLOWLY));
    let before = cluster.settle(&["a", "b"]);

    cluster.start("c", SLOWLY);
    let after = cluster.settle(&["a", "b", "c"]);
    let stayed: Vec<_> = before.iter().zip(&after).filter(|(old, new)| old["worker"] == new["worker"]).collect();
    assert!(stayed.len() >= before.len() / 2, "{before:?}\n{after:?}");
    // A task that had started again would have a restore of its own.
    assert!(stayed.iter().all(|(old, new)| old["restore"] == new["restore"]), "{}", cluster.logs());

    drop(cluster.take("a"));
    cluster.settle(&["b", "c"]);
    cluster.start("a", SLOWLY);
    cluster.settle(&["a", "b", "c"]);

    cluster.workers["b"].signal(Signal::STOP);
    cluster.settle(&["a", "c"]);
    // The frozen worker misses these, and must follow when it wakes.
    changes(cluster);
    cluster.workers["b"].signal(Signal::CONT);
    cluster.settle(&["a", "b", "c"]);
    cluster.workers["b"].printed().says(&["session has expired"]);

    broker.restart();
    cluster.settle(&["a", "b", "c"]);

    let failures = |cluster: &Cluster| cluster.logs().matches("a checkpoint failed").count();
    let earlier = failures(cluster);
    cluster.proxy.rule(|_| Fate::Cut);
    cluster.wait_for_tasks("a", "a failed checkpoint", |cluster, _| failures(cluster) > earlier);
    cluster.proxy.mend();
    cluster.settle(&["a", "b", "c"]);

    assert_eq!(cluster.job.call("stop job.toml --state-dir c --json", 0).json()["finished"], false);
    cluster.finish("stopped");
    ["a", "b", "c"].into_iter().for_each(|worker| cluster.start(worker, ""));
    cluster.finish("finished");
}

fn committed(broker: &Broker, topic: &str) -> Vec<Value> {
    sorted(broker.settled(topic).iter().map(Message::json))
}

#[test]
fn a_keyed_windowed_job_is_exact() {
    let mut broker = Broker::private(&[]);
    let (source, brokers, topics) = (events(&broker), broker.address().to_owned(), [(); 2].map(|()| broker.topic(2)));
    let job = |topic: &str| {
        format!(
            "{source}
             [operator.totals]
             input = 'events'
             key-by = 'flight'
             module = '${{SAMPLES}}/running-total.wasm'
             config.column = 'dep_delay'
             [window.delays]
             input = 'totals'
             key-by = 'origin'
             tumble = '1m'
             aggregate = {{ departures = 'count', worst = 'max(total)' }}
             [sink]
             topic = {{ input = 'delays', type = 'kafka', brokers = '{brokers}', topic = '{topic}', key = 'origin' }}
             lake = {{ input = 'totals', type = 'file', path = 'S3/out' }}"
        )
    };
    let mut cluster = Cluster::new(&brokers, &job(&topics[0]));
    go_through_every_fault(&mut cluster, &mut broker, |cluster| {
        let swap = format!("swap job.toml totals {} --state-dir c", samples().join("running-total-v2.wasm").display());
        assert!(cluster.job.call(&swap, 0).stdout.contains("migrates from version 1 to 2"));
        cluster.job.call("rollback job.toml totals --state-dir c", 2).says(&["has moved on"]);
    });
    let alone = Rig::new(&job(&topics[1]));
    alone.job.call("run job.toml", 0);

    let [found, expected] = topics.map(|topic| committed(&broker, &topic));
    assert!(found == expected && found.len() > 4000, "{} windows, not {}", found.len(), expected.len());
    let [found, expected] = [&cluster.rig, &alone].map(|rig| {
        rig.prefix.download("out", &rig.job);
        rig.job.committed("out")
    });
    let names = ["flight", "at", "count", "total"];
    assert!(
        columns(&found, &names) == columns(&expected, &names) && found.len() as u64 == EVENTS,
        "{} totals",
        found.len()
    );
    assert_eq!(cluster.prefix.hidden("out"), [""; 0]);

    let mut versions: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for row in &found {
        versions
            .entry(row["flight"].as_u64())
            .or_default()
            .insert(row["count"].as_u64(), row["version"].as_u64().unwrap());
    }
    for (flight, by_count) in versions {
        let mut runs: Vec<u64> = by_count.into_values().collect();
        runs.dedup();
        assert_eq!(runs, [1, 2], "flight {flight:?} switches once");
    }
}

#[test]
fn a_job_with_two_inputs_is_exact() {
    let mut broker = Broker::private(&[]);
    let (source, brokers, topics) = (events(&broker), broker.address().to_owned(), [(); 2].map(|()| broker.topic(2)));
    let job = |topic: &str| {
        format!(
            "{source}
             [source.weather]
             type = 'file'
             path = 'S3/weather'
             columns = {{ origin = 'int64', temp = 'float64', wind_speed = 'float64', since = 'timestamp' }}
             event-time.column = 'since'
             [operator.joined]
             inputs.flights = {{ from = 'events', key-by = 'origin' }}
             inputs.weather = {{ from = 'weather', key-by = 'origin' }}
             module = '${{SAMPLES}}/interval-join.wasm'
             config = {{ before = '1m', after = '1m' }}
             [sink]
             topic = {{ input = 'joined', type = 'kafka', brokers = '{brokers}', topic = '{topic}' }}"
        )
    };
    let (mut cluster, alone) = (Cluster::new(&brokers, &job(&topics[0])), Rig::new(&job(&topics[1])));
    for (rig, file) in [&cluster.rig, &alone].into_iter().flat_map(|rig| (0..4).map(move |file| (rig, file))) {
        let lines: String =
            (file..EVENTS / 25).step_by(4).map(|n| format!("{},{n},0.5,{}\n", n % 7, time(n * 25))).collect();
        rig.prefix.put(&format!("weather/{file}.csv"), format!("origin,temp,wind_speed,since\n{lines}"));
    }
    go_through_every_fault(&mut cluster, &mut broker, |cluster| {
        cluster.job.call("swap job.toml joined --state-dir a --config {before='60s',after='60s'}", 0);
        cluster
            .wait_for_tasks("c", "the swap's news", |cluster, _| cluster.status("c").unwrap()["swaps"][0].is_object());
        cluster.job.call("rollback job.toml joined --state-dir c", 0);
    });
    alone.job.call("run job.toml", 0);

    let [found, expected] = topics.map(|topic| committed(&broker, &topic));
    assert!(found == expected && found.len() > 20_000, "{} rows, not {}", found.len(), expected.len());
}
