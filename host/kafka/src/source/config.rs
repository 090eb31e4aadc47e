//! A Kafka source, as a job declares it, and the keys that only it has.

use std::path::Path;
use std::time::Duration;

use regex_lite::Regex;
use serde::Serialize;
use wasmill_api::config::Kind::*;
use wasmill_api::config::{Checked, Key, Node, Table};
use wasmill_api::{ColumnType, Endpoints, SourceColumn, SourceSpec, quoted, repeated};
use wasmill_formats::json::connect::is_named;
use wasmill_formats::messages::Side;
use wasmill_formats::protobuf::ProtoConfig;
use wasmill_formats::{Format, ReadOptions, options};

use super::envelope::MessageField::{self, Header, Headers, Offset, Partition, Timestamp, Topic, Whole};
use crate::{KafkaClient, RegistryConfig, keys};

const MAX_TOPICS: usize = 1024;
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_GROUP_BYTES: usize = 249;
const DEFAULT_WATCH: Duration = Duration::from_secs(10);
const STARTS: [(&str, TopicStart); 3] =
    [("earliest", TopicStart::Earliest), ("latest", TopicStart::Latest), ("committed", TopicStart::Committed)];

pub(crate) const KEYS: &[Key] = &[
    Key("topic", List(&Text), "The topic, or a list"),
    Key("topic-pattern", Text, "A regular expression for topics' names"),
    Key("group", Either(&[Text, Flag]), "Where offsets are committed, or false"),
    Key("start", Text, "\"earliest\", \"latest\", \"committed\" or a time"),
    Key("end", Text, "\"latest\" or a time"),
    Key("lost-offsets", OneOf("fail earliest latest committed"), "Where to go on if a saved offset is of no use"),
    Key("watch", Time, "How often to look for new partitions"),
];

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
    /// Where the messages' schemas are kept.
    pub registry: Option<RegistryConfig>,
    /// Present for Protobuf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protobuf: Option<ProtoConfig>,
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

/// [`Topics`], ready to test names.
pub(crate) enum Selection {
    Named(Vec<String>),
    Pattern(Regex),
}

impl Selection {
    /// An error says why the pattern is not a regular expression.
    pub fn new(topics: &Topics) -> Result<Self, String> {
        match topics {
            Topics::Named(names) => Ok(Self::Named(names.clone())),
            // Compiled alone first, so that its own brackets cannot close ours.
            Topics::Pattern(pattern) => {
                let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
                whole.map(Self::Pattern).map_err(|error| error.to_string())
            }
        }
    }

    pub fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| name == topic),
            Self::Pattern(pattern) => !topic.starts_with("__") && pattern.is_match(topic),
        }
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
pub(super) enum MessagePart<'a> {
    /// A field of the value: at this path, or else of the column's name.
    ValueField(Option<&'a str>),
    /// The field of the key at this path.
    KeyField(&'a str),
    /// What is found without a format.
    Envelope(MessageField),
}

impl<'a> MessagePart<'a> {
    /// What a column's `from` stands for. Absent if it starts with `$` and names no part.
    pub fn of(column: &'a SourceColumn, source: &KafkaSource) -> Option<Self> {
        let (from, format) = (column.from.as_deref(), source.format);
        if format.has_changes && wasmill_formats::debezium::in_event(column).is_some() {
            return Some(Self::ValueField(from));
        }
        let Some(part) = from.and_then(|from| from.strip_prefix('$')) else {
            let is_whole = format.sole_column.is_some() && from.is_none();
            return Some(if is_whole { Self::Envelope(Whole(Side::Value)) } else { Self::ValueField(from) });
        };
        Some(match part.split_once('.').map_or((part, None), |(name, path)| (name, Some(path))) {
            (_, Some("")) => return None,
            ("value", None) => Self::Envelope(Whole(Side::Value)),
            ("value", path) => Self::ValueField(path),
            ("key", None) => Self::Envelope(Whole(Side::Key)),
            ("key", Some(path)) => Self::KeyField(path),
            ("headers", None) => Self::Envelope(Headers),
            ("headers", Some(name)) => Self::Envelope(Header(name.into())),
            ("topic", None) => Self::Envelope(Topic),
            ("partition", None) => Self::Envelope(Partition),
            ("offset", None) => Self::Envelope(Offset),
            ("timestamp", None) => Self::Envelope(Timestamp),
            _ => return None,
        })
    }
}

/// `folder` is the job file's.
pub(crate) fn read(step: Table, job: &str, folder: &Path) -> Checked<SourceSpec> {
    let format = step.read("format", |node| Format::read_for_messages(node, |it| it.decoder.is_some()))?;
    let format = format.unwrap_or(Format::JSONL);
    let mut source = source(step, job, format, ReadOptions::read(step, Some(format))?)?;
    let hint = "for whole messages, set `format = \"raw\"`";
    let columns = match (&source.protobuf, step.get("proto"), step.get("columns")) {
        (Some(protobuf), Some(proto), None) => {
            let fields = protobuf.load(folder).and_then(|protos| Ok(protos.columns()?.1));
            options::implied_columns(step, fields.map_err(|fault| proto.place.flaw(fault.message))?)?
        }
        _ => options::columns(step, Some(format), hint, |entry, column| check_column(entry, column, &source))?,
    };
    let (mut of_value, mut of_key) = (Vec::new(), Vec::new());
    for column in &columns {
        match MessagePart::of(column, &source) {
            Some(MessagePart::ValueField(None)) => of_value.push(vec![&*column.field.name]),
            Some(MessagePart::ValueField(Some(path))) => of_value.push(path.split('.').collect()),
            Some(MessagePart::KeyField(path)) => of_key.push(path.split('.').collect()),
            _ => {}
        }
    }
    (source.options.names_envelope, source.options.names_key_envelope) = (is_named(of_value), is_named(of_key));
    if !format.has_changes && step.read("upsert", Node::boolean)? == Some(true) {
        check_tombstones(step, &columns, &source)?;
    }
    Ok(SourceSpec::new(crate::NAME, source, columns))
}

fn source(step: Table, job: &str, format: Format, options: ReadOptions) -> Checked<KafkaSource> {
    let group = step.read("group", group)?.unwrap_or_else(|| Some(format!("wasmill.{job}.{}", step.0.key)));
    let start = step.read("start", start)?.unwrap_or(TopicStart::Earliest);
    let lost_offsets = step.read("lost-offsets", lost_offsets)?.flatten();
    if [Some(start), lost_offsets].contains(&Some(TopicStart::Committed)) && group.is_none() {
        return Err(step
            .need("group")?
            .must_be("a name, for `start = \"committed\"` and `lost-offsets = \"committed\"`"));
    }
    let end = step.read("end", end)?;
    if end.is_some() {
        step.forbid(&["watch"], "beside `end`, which reads the partitions that exist at the start")?;
    }
    if let (TopicStart::TimeMillis(start), Some(TopicEnd::TimeMillis(end))) = (start, end)
        && end <= start
    {
        return Err(step.need("end")?.must_be("later than `start`"));
    }
    let protobuf = ProtoConfig::read(step, format == Format::PROTOBUF, format == Format::PROTOBUF)?;
    Ok(KafkaSource {
        client: keys::client(step)?,
        topics: topics(step)?,
        group,
        start,
        end,
        lost_offsets,
        watch: step.read("watch", Node::period)?.unwrap_or(DEFAULT_WATCH),
        format,
        registry: keys::registry(step, &[(format, protobuf.as_ref().is_some_and(|it| it.proto.is_some()))])?,
        protobuf,
        options,
    })
}

fn topics(step: Table) -> Checked<Topics> {
    if let Some(node) = step.get("topic-pattern") {
        step.forbid(&["topic"], "beside `topic-pattern`")?;
        let pattern = node.name()?.text;
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(node.must_be(format!("at most {MAX_PATTERN_BYTES} bytes long")));
        }
        let topics = Topics::Pattern(pattern);
        let invalid = |why| node.place.flaw(format!("`topic-pattern` is not a regular expression: {why}"));
        return Selection::new(&topics).map(|_| topics).map_err(invalid);
    }
    let node = step.need("topic").map_err(|flaw| flaw.hint("name one or a list, or set `topic-pattern`"))?;
    let names: Vec<String> = node.items(MAX_TOPICS)?.iter().map(keys::topic).collect::<Checked<_>>()?;
    match repeated(&names, |name| name) {
        Some(name) => Err(node.place.flaw(format!("`topic` lists {} twice", quoted(name)))),
        None if names.is_empty() => Err(node.must_be("at least one topic")),
        None => Ok(Topics::Named(names)),
    }
}

fn group(node: &Node) -> Checked<Option<String>> {
    match node.boolean() {
        Ok(false) => Ok(None),
        Err(_) if node.name()?.text.len() <= MAX_GROUP_BYTES => node.owned_string().map(Some),
        _ => Err(node.must_be(format!("a name of at most {MAX_GROUP_BYTES} bytes, or false"))),
    }
}

fn start(node: &Node) -> Checked<TopicStart> {
    node.choice(&STARTS).or_else(|_| time(node, "`earliest`, `latest`, `committed`").map(TopicStart::TimeMillis))
}

fn lost_offsets(node: &Node) -> Checked<Option<TopicStart>> {
    node.choice(&[&[("fail", None)], &STARTS.map(|(word, start)| (word, Some(start)))[..]].concat())
}

fn end(node: &Node) -> Checked<TopicEnd> {
    node.choice(&[("latest", TopicEnd::Latest)]).or_else(|_| time(node, "`latest`").map(TopicEnd::TimeMillis))
}

/// Kafka has no times before 1970: a negative one would stand for either end of a partition.
fn time(node: &Node, words: &str) -> Checked<i64> {
    let time = node.string().ok().and_then(|text| chrono::DateTime::parse_from_rfc3339(text).ok());
    let millis = time.map(|time| time.timestamp_millis()).filter(|millis| *millis >= 0);
    millis.ok_or_else(|| node.must_be(format!("{words} or a time since 1970, such as \"2024-01-31T09:30:00Z\"")))
}

/// Checks that a column names a part of a message, and can hold it.
fn check_column(entry: &Node, column: &SourceColumn, source: &KafkaSource) -> Checked<()> {
    let place = entry.child("from").unwrap_or(entry).place;
    let from = quoted(column.from.as_deref().unwrap_or_default());
    let needed = match MessagePart::of(column, source) {
        None => {
            let hint = "the parts are `$key`, `$value` and `$headers`, which a dot and a name may follow, and `$topic`, \
                        `$partition`, `$offset` and `$timestamp`; a Debezium event also has `$source`, `$op`, \
                        `$ts_ms`, `$ts_us`, `$ts_ns`, `$transaction`, `$before` and `$after`";
            return Err(place.flaw(format!("a message has no part {from}")).hint(hint));
        }
        Some(MessagePart::ValueField(_)) if source.format.sole_column.is_some() => {
            return Err(place.flaw(format!("a `raw` value has no field {from}")).hint("set another `format`"));
        }
        Some(MessagePart::Envelope(Headers)) => ColumnType::Json,
        Some(MessagePart::Envelope(Topic)) => ColumnType::String,
        Some(MessagePart::Envelope(Partition | Offset)) => ColumnType::Int64,
        Some(MessagePart::Envelope(Timestamp)) => ColumnType::Timestamp,
        Some(_) => return Ok(()),
    };
    if column.field.column_type != needed {
        return Err(place.flaw(format!("{from} is {needed}, not {}", column.field.column_type)));
    }
    Table(entry).forbid(&["unit", "pattern"], &format!("to {from}"))
}

/// A tombstone is a delete without a value, so what identifies and times it must come from elsewhere.
fn check_tombstones(step: Table, columns: &[SourceColumn], source: &KafkaSource) -> Checked<()> {
    let Some(key) = step.read("primary-key", Node::key_columns)? else { return Ok(()) };
    let time = step.get("event-time").and_then(|table| table.child("column")).map(Node::name).transpose()?;
    let key = key.into_iter().map(|name| (name, "give it `from = \"$key\"`, or `from = \"$key.FIELD\"`"));
    for (name, hint) in key.chain(time.map(|name| (name, "use a column with `from = \"$timestamp\"`"))) {
        let part = columns.iter().find(|it| it.field.name == name.text).and_then(|it| MessagePart::of(it, source));
        if let Some(MessagePart::Envelope(Whole(Side::Value)) | MessagePart::ValueField(_)) = part {
            return Err(name.place.flaw(format!("{name} comes from the value, which a tombstone lacks")).hint(hint));
        }
    }
    Ok(())
}

/// Refuses a pattern that takes a topic which the job writes, since each message would go round for ever.
pub(crate) fn check_patterns(job: &Endpoints<'_>) -> Checked<()> {
    let sinks = job.sinks_of::<crate::KafkaSink>();
    let mut written: Vec<_> =
        sinks.map(|(step, it)| (&it.client, &it.topic, format!("sink {}", step.name()))).collect();
    if let Some((transport, topics)) = &job.cluster {
        written.extend(topics.iter().filter_map(|topic| Some((transport.get()?, topic, "the cluster".to_owned()))));
    }
    for (step, source) in job.sources_of::<KafkaSource>() {
        let Ok(pattern @ Selection::Pattern(_)) = Selection::new(&source.topics) else { continue };
        let (name, takes) = (step.name(), |topic: &str| pattern.includes(topic));
        let taken = written.iter().find(|(client, topic, _)| client.shares_a_broker(&source.client) && takes(topic));
        if let Some((_, topic, writer)) = taken {
            let message = format!("the `topic-pattern` of {name} takes {}, which {writer} writes", quoted(topic));
            return Err(name.place.flaw(message).hint("narrow the pattern, or the job would read its own output"));
        }
    }
    Ok(())
}
