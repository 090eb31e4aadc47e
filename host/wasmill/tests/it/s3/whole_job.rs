//! The job that most users run: Kafka in, a stateful operator, Kafka and Parquet out, checkpoints in the store.

use serde_json::json;

use super::Rig;
use crate::kafka::broker::{Broker, Message};
use crate::support::{columns, sorted};

#[test]
fn kafka_to_kafka_and_parquet_is_exact_after_kills_that_each_lose_the_state_folder() {
    let broker = Broker::shared();
    let (input, output, brokers) = (broker.topic(3), broker.topic(3), broker.address());
    let mut random = fastrand::Rng::with_seed(8);
    let orders: Vec<(usize, u64)> = (0..6000).map(|_| (random.usize(..30), random.u64(..100))).collect();
    let message = |&(user, amount): &(usize, u64)| {
        Message::new(json!({ "user": user, "amount": amount }).to_string()).keyed(user.to_string())
    };
    broker.produce(&input, orders.iter().map(message));
    let rig = Rig::new(&format!(
        "checkpoints = {{ store = 'S3/state', interval = '100ms' }}
         [source.orders]
         type = 'kafka'
         brokers = '{brokers}'
         topic = '{input}'
         start = 'earliest'
         end = 'latest'
         columns = {{ user = 'int64', amount = 'int64' }}
         [operator.totals]
         input = 'orders'
         key-by = 'user'
         module = '${{SAMPLES}}/running-total.wasm'
         config.column = 'amount'
         [sink]
         topic = {{ input = 'totals', type = 'kafka', brokers = '{brokers}', topic = '{output}', key = 'user' }}
         lake = {{ input = 'totals', type = 'file', path = 'S3/out', format = 'parquet' }}"
    ));
    for parallelism in [2, 3, 1] {
        drop(rig.advance(&format!("run job.toml --set source.orders.rate=100 --set parallelism={parallelism}")));
        rig.forget_state_folder();
    }
    rig.job.call("run job.toml", 0).says(&["resumed"]);

    let mut users = [(0, 0); 30];
    let expected = sorted(orders.iter().map(|&(user, amount)| {
        users[user] = (users[user].0 + 1, users[user].1 + amount);
        json!([user, users[user].0, users[user].1])
    }));
    let names = ["user", "count", "total"];
    let in_kafka: Vec<_> = broker.settled(&output).iter().map(Message::json).collect();
    assert!(columns(&in_kafka, &names) == expected, "Kafka has {} rows", in_kafka.len());
    rig.prefix.download("out", &rig.job);
    rig.job.write(
        "read.toml",
        "source.lake = { type = 'file', path = 'out', columns = { user = 'int64', count = 'int64', total = 'int64' } }
         sink.out = { input = 'lake', type = 'stdout', format = 'jsonl' }",
    );
    let in_parquet = rig.job.call("run read.toml", 0).rows();
    assert!(columns(&in_parquet, &names) == expected, "Parquet has {} rows", in_parquet.len());
    assert_eq!(rig.prefix.hidden("out"), [""; 0]);
}
