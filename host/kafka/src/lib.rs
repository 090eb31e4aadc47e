//! Kafka as a source, a sink and a cluster's transport. docs/kafka.md states the rules.
//!
//! Its clients are public for a cluster's workers.

mod client;
mod config;
mod context;
mod http;
mod keys;
mod oauth;
mod registry;
mod report;
mod sink;
mod source;

use std::path::Path;

use wasmill_api::{Connector, Connectors, Factory};
use wasmill_formats::options::DECODING;
use wasmill_formats::{ENCODING, protobuf};

pub use self::client::{Client, Connection, PlainConsumer};
pub use self::config::*;
pub use self::context::Context;
pub use self::report::Reporter;
pub use self::sink::config::{KafkaSink, MessageHeader, MessageKey};
pub use self::sink::{SendBuffer, Transactor};
pub use self::source::config::{KafkaSource, TopicEnd, TopicStart, Topics};
pub use self::source::{Fetcher, Item, Message, OLDEST, Partition, Queue};

const NAME: &str = "kafka";

/// Lets jobs use it. `folder` is the job file's.
pub fn register(connectors: &mut Connectors, folder: &Path) {
    let (client, registry) = (keys::CLIENT, keys::SCHEMA_REGISTRY);
    let source_keys = [client, registry, protobuf::KEYS, source::config::KEYS, DECODING];
    let folder = folder.to_owned();
    connectors
        .sources
        .push(Factory::new(NAME, &source_keys, move |step, job| source::config::read(step, job, &folder)));
    connectors.sinks.push(Factory::new(
        NAME,
        &[client, registry, protobuf::KEYS, sink::config::KEYS, ENCODING],
        sink::config::read,
    ));
    connectors.checks.extend([sink::config::check_ids, source::config::check_patterns]);
    connectors.transport = Some(Factory::new(NAME, &[client], |cluster, _| {
        let client = keys::client(cluster)?;
        cluster.read("prefix", keys::topic)?;
        Ok(Connector::new(NAME, client, |client| client as _))
    }));
}
