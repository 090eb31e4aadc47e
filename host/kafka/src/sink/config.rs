//! What a Kafka sink declares, and the keys that only it has. Columns are indices into its input's schema.

use serde::Serialize;
use wasmill_api::config::Kind::*;
use wasmill_api::config::{Checked, Key, Name, Node, Place, Table};
use wasmill_api::{Changes, ColumnType, DeclaredSink, Delivery, Endpoints, SinkInput, repeated};
use wasmill_formats::protobuf::ProtoConfig;
use wasmill_formats::{Format, RegisteredSchema, Spec};

use crate::keys::{self, MAX_HEADERS};
use crate::{KafkaClient, RegistryConfig};

const MAX_ID_BYTES: usize = 200;

pub(crate) const KEYS: &[Key] = &[
    Key("topic", Text, "The topic"),
    Key("value", List(&Text), "The columns of a message's value"),
    Key("key", List(&Text), "The columns of a message's key"),
    Key("key-format", OneOf("raw json avro protobuf"), "How the key is spelled"),
    Key("headers", Either(&[List(&Text), Map(&Text)]), "Columns that become headers"),
    Key("timestamp", Text, "The column that gives a message its time"),
    Key("transactional-id", Text, "One that no other sink or job uses"),
    Key("value-schema", Either(&[Text, Keys(&[SCHEMA])]), "\"latest\", or which schema of the registry to write"),
    Key("key-schema", Either(&[Text, Keys(&[SCHEMA])]), "\"latest\", or which schema of the registry to write"),
];
const SCHEMA: &[Key] = &[Key("subject", Text, "The schema's subject"), Key("version", Count, "The schema's version")];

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
    /// Where the messages' schemas are kept.
    pub registry: Option<RegistryConfig>,
    /// Present if keys or values are Protobuf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protobuf: Option<ProtoConfig>,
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

/// The columns that make up a message, which are not resolved yet.
struct DeclaredMessage {
    value: Option<Vec<Name>>,
    key: Option<Vec<Name>>,
    key_format: Option<(Format, Place)>,
    /// Each header's name and column.
    headers: Vec<(String, Name)>,
    timestamp: Option<Name>,
}

pub(crate) fn read(step: Table, _job: &str) -> Checked<DeclaredSink> {
    let format = step.read("format", |node| Format::read_for_messages(node, |it| it.encoder.is_some()))?;
    let format = format.unwrap_or(Format::JSONL);
    let delivery = step.read("delivery", Node::variant)?.unwrap_or(Delivery::ExactlyOnce);
    let spells_keys = |it: &Spec| it.encoder.is_some() && !it.has_changes;
    let mut message = DeclaredMessage {
        value: step.read("value", Node::key_columns)?,
        key: step.read("key", Node::key_columns)?,
        key_format: step.read("key-format", |node| Ok((Format::read_for_messages(node, spells_keys)?, node.place)))?,
        headers: step.read("headers", headers)?.unwrap_or_default(),
        timestamp: step.read("timestamp", Node::name)?,
    };
    let key_format = message.key_format.map_or(format, |(format, _)| format);
    let protobuf = ProtoConfig::read(step, key_format == Format::PROTOBUF, format == Format::PROTOBUF)?;
    let ProtoConfig { proto, key_proto, .. } = protobuf.clone().unwrap_or_default();
    let sides = [(format, proto.is_some()), (key_format, key_proto.is_some())];
    for ((format, has_proto), [schema, name]) in
        sides.into_iter().zip([["value-schema", "message"], ["key-schema", "key-message"]])
    {
        match (format.needs_registry, has_proto) {
            (false, _) => step.forbid(&[schema], "without `avro` or `protobuf`")?,
            (true, true) => step.forbid(&[schema], "beside a `.proto` file")?,
            (true, false) if step.get(schema).is_none() => {
                step.forbid(&[name], &format!("without `proto` or `{schema}`"))?
            }
            (true, false) => {}
        }
    }
    if let Some(node) = ["key-schema", "key-proto", "key-message"].into_iter().find_map(|key| step.get(key)) {
        message.key_format.get_or_insert((key_format, node.place));
    }
    let sink = KafkaSink {
        transactional_id: step.read("transactional-id", transactional_id)?.map(|id| id.text),
        value_schema: step.read("value-schema", registered_schema)?,
        key_schema: step.read("key-schema", registered_schema)?,
        client: keys::client(step)?,
        topic: keys::topic(step.need("topic")?)?,
        format,
        registry: keys::registry(step, &sides[..1 + usize::from(message.key_format.is_some())])?,
        protobuf,
        value: Vec::new(),
        key: None,
        headers: Vec::new(),
        timestamp: None,
    };
    format.check_keys(step)?;
    Ok(DeclaredSink::new(crate::NAME, delivery, move |input| bind(sink.clone(), &message, input)))
}

fn bind(mut sink: KafkaSink, message: &DeclaredMessage, input: &SinkInput<'_>) -> Checked<KafkaSink> {
    sink.format.check_input(input)?;
    let &SinkInput { name: step, schema, primary_key, find, .. } = input;
    let all = |names: &Vec<Name>| names.iter().map(find).collect::<Checked<Vec<_>>>();
    let is_table = input.changes != Changes::InsertOnly && input.change_column.is_none();
    let columns = match &message.key {
        Some(names) => all(names)?,
        None if is_table && primary_key.is_empty() => {
            let flaw = step.place.flaw(format!("sink {step} writes a changelog, and needs a `key`"));
            return Err(flaw.hint("name the columns that identify a row, or set `change-column = \"NAME\"`"));
        }
        None if is_table => {
            primary_key.iter().filter_map(|name| schema.iter().position(|it| it.name == *name)).collect()
        }
        None => Vec::new(),
    };
    let format = match (message.key_format, columns.len()) {
        (Some((_, place)), 0) => return Err(place.flaw("`key-format` does not apply without a `key`")),
        (Some((format, place)), 2..) if format.sole_column.is_some() => {
            return Err(place.flaw(format!("a `{}` key has one column", format.name)).hint("use `json`"));
        }
        (Some((format, _)), _) => format,
        (None, 1) if !sink.format.has_changes => Format::RAW,
        (None, _) if sink.format.needs_registry && sink.registry.is_some() => sink.format,
        (None, _) => Format::JSONL,
    };
    for (name, column) in &message.headers {
        sink.headers.push(MessageHeader { name: name.clone(), column: find(column)? });
    }
    if let Some(name) = &message.timestamp {
        let found = schema[*sink.timestamp.insert(find(name)?)].column_type;
        if found != ColumnType::Timestamp {
            return Err(name.place.flaw(format!("`timestamp` needs a timestamp, but {name} is {found}")));
        }
    }
    sink.value = message.value.as_ref().map_or_else(|| Ok((0..schema.len()).collect()), all)?;
    if sink.format.sole_column.is_some() {
        if message.value.is_none() && sink.value.len() > 1 {
            let headers = sink.headers.iter().map(|header| header.column);
            let elsewhere: Vec<usize> = headers.chain(sink.timestamp).chain(columns.iter().copied()).collect();
            sink.value.retain(|column| !elsewhere.contains(column));
        }
        if sink.value.len() != 1 {
            let flaw =
                step.place.flaw(format!("sink {step} writes `{}`, so its value is one column", sink.format.name));
            return Err(flaw.hint("name it in `value`"));
        }
    }
    sink.key = (!columns.is_empty()).then_some(MessageKey { columns, format });
    Ok(sink)
}

fn registered_schema(node: &Node) -> Checked<RegisteredSchema> {
    if !node.is_table() {
        let latest = node.choice(&[("latest", ())]).map(|()| RegisteredSchema::default());
        return latest.map_err(|_| node.must_be("`latest`, or a table of `subject` and `version`"));
    }
    let table = node.table(&[SCHEMA])?;
    Ok(RegisteredSchema {
        subject: table.read("subject", Node::name)?.map(|name| name.text),
        version: table.read("version", |node| node.integer(1..=i32::MAX as u32))?,
    })
}

fn headers(node: &Node) -> Checked<Vec<(String, Name)>> {
    if node.is_table() {
        return node
            .some_entries(MAX_HEADERS)?
            .iter()
            .map(|entry| Ok((entry.key.to_string(), entry.name()?)))
            .collect();
    }
    node.items(MAX_HEADERS)?;
    Ok(node.names()?.into_iter().map(|column| (column.text.clone(), column)).collect())
}

fn transactional_id(node: &Node) -> Checked<Name> {
    let id = node.name()?;
    if id.text.len() <= MAX_ID_BYTES && id.text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(id);
    }
    Err(node.must_be(format!("at most {MAX_ID_BYTES} ASCII letters, digits and punctuation marks")))
}

/// Two sinks with one id would fence each other.
pub(crate) fn check_ids(job: &Endpoints<'_>) -> Checked<()> {
    let ids = job.sinks_of::<KafkaSink>().filter_map(|(step, _)| step.get("transactional-id")?.name().ok());
    match repeated(&ids.collect::<Vec<_>>(), |id| &id.text) {
        Some(id) => Err(id.place.flaw(format!("two sinks have the `transactional-id` {id}")).hint("give each its own")),
        None => Ok(()),
    }
}
