//! What a Kafka sink declares. Columns are indices into its input's schema.

use serde::Serialize;
use wasmill_formats::{Format, RegisteredSchema};

use crate::{KafkaClient, RegistryConfig};

/// A sink that writes to one topic.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct KafkaSink {
    /// How to reach the cluster.
    pub client: KafkaClient,
    /// The topic, which must exist.
    pub topic: String,
    /// Absent: made of the names of the job, the step and the topic.
    pub transactional_id: Option<String>,
    /// How a message's value is spelled.
    pub format: Format,
    /// Where Avro's schemas are kept.
    pub registry: Option<RegistryConfig>,
    /// The registry's schema in which values are written. Absent: one is made of the columns, and registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_schema: Option<RegisteredSchema>,
    /// The same for keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_schema: Option<RegisteredSchema>,
    /// The columns of the value; exactly one for [`Format::RAW`].
    pub value: Vec<usize>,
    /// Of a changelog without a change column, it is the primary key.
    pub key: Option<MessageKey>,
    /// Each message's headers, in order.
    pub headers: Vec<MessageHeader>,
    /// A timestamp column. Absent: the time of sending.
    pub timestamp: Option<usize>,
}

/// The key of a sink's messages.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MessageKey {
    /// At least one; exactly one for [`Format::RAW`].
    pub columns: Vec<usize>,
    /// How they are spelled.
    pub format: Format,
}

/// One header of a sink's messages.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MessageHeader {
    /// The header's name.
    pub name: String,
    /// Where its value comes from.
    pub column: usize,
}
