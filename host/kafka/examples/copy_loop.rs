//! Copies messages from one topic to another with nothing but rdkafka: the ceiling in `benches/run kafka`.
//!
//! `copy_loop BROKERS FROM TO MESSAGES`

use std::error::Error;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

const PATIENCE: Duration = Duration::from_secs(60);

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [brokers, from, to, messages] = &arguments[..] else {
        return Err("usage: copy_loop BROKERS FROM TO MESSAGES".into());
    };
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "copy-loop")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        // By default it stops fetching for a second whenever its queue is full, which would flatter wasmill.
        .set("fetch.queue.backoff.ms", "5")
        .set("fetch.wait.max.ms", "50")
        .create()?;
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("enable.idempotence", "true")
        .set("partitioner", "murmur2_random")
        .set("queue.buffering.max.messages", "200000")
        .create()?;

    let mut partitions = TopicPartitionList::new();
    for partition in consumer.fetch_metadata(Some(from), PATIENCE)?.topics().iter().flat_map(|it| it.partitions()) {
        partitions.add_partition_offset(from, partition.id(), Offset::Beginning)?;
    }
    consumer.assign(&partitions)?;
    for copied in 0..messages.parse::<u64>()? {
        let message = consumer.poll(PATIENCE).ok_or("the topic has too few messages")??;
        let mut record = BaseRecord::to(to);
        (record.key, record.payload) = (message.key(), message.payload());
        while let Err((error, unsent)) = producer.send(record) {
            if error != KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull) {
                return Err(error.into());
            }
            std::thread::sleep(Duration::from_millis(1));
            producer.poll(Duration::ZERO);
            record = unsent;
        }
        if copied % 128 == 0 {
            producer.poll(Duration::ZERO);
        }
    }
    Ok(producer.flush(PATIENCE)?)
}
