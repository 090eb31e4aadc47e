//! A Kafka source, as a job declares it.

use std::time::Duration;

use regex_lite::Regex;
use serde::Serialize;
use wasmill_api::SourceColumn;
use wasmill_formats::{Format, ReadOptions};

use crate::{KafkaClient, RegistryConfig};

/// A source that reads Kafka topics.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct KafkaSource {
    /// The cluster.
    pub client: KafkaClient,
    /// Which of its topics.
    pub topics: Topics,
    /// The group to which offsets are committed after each checkpoint.
    pub group: Option<String>,
    /// Where the partitions of a job without state begin.
    pub start: TopicStart,
    /// Absent: it never ends.
    pub end: Option<TopicEnd>,
    /// Where a partition goes on whose saved offset is of no use. Absent: the job fails. It is never a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_offsets: Option<TopicStart>,
    /// How often to look for new partitions.
    pub watch: Duration,
    /// How values, and keys that have fields, are spelled.
    pub format: Format,
    /// Present for Avro.
    pub registry: Option<RegistryConfig>,
    /// The format's details.
    pub options: ReadOptions,
}

/// The topics that a source reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topics {
    /// These, each of which must exist.
    Named(Vec<String>),
    /// Those whose whole name fits this regular expression.
    Pattern(String),
}

impl Topics {
    /// A test of topics' names.
    ///
    /// # Errors
    /// Why the pattern is not a regular expression.
    pub fn matcher(&self) -> Result<impl Fn(&str) -> bool + Send + Sync + use<>, String> {
        let (names, pattern) = match self {
            Self::Named(names) => (names.clone(), None),
            // Compiled alone first, so that its own brackets cannot close ours.
            Self::Pattern(pattern) => {
                let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
                (Vec::new(), Some(whole.map_err(|error| error.to_string())?))
            }
        };
        Ok(move |topic: &str| match &pattern {
            Some(pattern) => !topic.starts_with("__") && pattern.is_match(topic),
            None => names.iter().any(|name| name == topic),
        })
    }
}

/// Where a partition begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TopicStart {
    /// At its oldest message.
    Earliest,
    /// After its newest.
    Latest,
    /// At the group's offset, or at the oldest message if there is none.
    Committed,
    /// At its first message of this time or later, in milliseconds since 1970.
    TimeMillis(i64),
}

/// Where a partition ends. It is fixed when the job first starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TopicEnd {
    /// After its newest message, once the transactions that are open there have ended.
    Latest,
    /// Before its first message of this time or later, in milliseconds since 1970.
    TimeMillis(i64),
}

/// The part of a message that a column of a Kafka source holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MessagePart<'a> {
    /// A field of the value: at this path, or else of the column's name.
    ValueField(Option<&'a str>),
    /// The field of the key at this path.
    KeyField(&'a str),
    /// The value's bytes.
    Value,
    /// The key's bytes.
    Key,
    /// All headers, as a JSON object.
    Headers,
    /// The last header of this name.
    Header(&'a str),
    /// The topic's name.
    Topic,
    /// The partition's number.
    Partition,
    /// The offset.
    Offset,
    /// The time that the producer or the broker gave it.
    Timestamp,
}

impl<'a> MessagePart<'a> {
    /// What a column's `from` stands for. Absent if it starts with `$` and names no part.
    pub fn of(column: &'a SourceColumn, source: &KafkaSource) -> Option<Self> {
        let (from, format) = (column.from.as_deref(), source.format);
        if format.has_changes && wasmill_formats::debezium::in_event(column).is_some() {
            return Some(Self::ValueField(from));
        }
        let Some(part) = from.and_then(|from| from.strip_prefix('$')) else {
            return Some(if format.sole_column.is_some() && from.is_none() {
                Self::Value
            } else {
                Self::ValueField(from)
            });
        };
        Some(match part.split_once('.').map_or((part, None), |(name, path)| (name, Some(path))) {
            (_, Some("")) => return None,
            ("value", None) => Self::Value,
            ("value", path) => Self::ValueField(path),
            ("key", None) => Self::Key,
            ("key", Some(path)) => Self::KeyField(path),
            ("headers", None) => Self::Headers,
            ("headers", Some(name)) => Self::Header(name),
            ("topic", None) => Self::Topic,
            ("partition", None) => Self::Partition,
            ("offset", None) => Self::Offset,
            ("timestamp", None) => Self::Timestamp,
            _ => return None,
        })
    }
}
