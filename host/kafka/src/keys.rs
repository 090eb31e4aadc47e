//! Reads the keys that a Kafka source and a Kafka sink share.

use std::collections::BTreeMap;

use wasmill_api::config::Kind::{self, Either, Keys, List, Map, Object, Secret};
use wasmill_api::config::{Checked, Key, Node, Place, Table, Value};
use wasmill_api::{Text, quoted};
use wasmill_formats::Format;

use crate::{KafkaClient, RegistryConfig, RegistryLogin};

const MAX_BROKERS: usize = 256;
const MAX_PROPERTIES: usize = 256;
pub(crate) const MAX_HEADERS: usize = 64;
/// Kafka's own limit.
const MAX_TOPIC_CHARS: usize = 249;

pub(crate) const CLIENT: &[Key] =
    &[Key("brokers", List(&Secret), "Kafka's HOST:PORT"), Key("properties", Object, "librdkafka's properties")];
pub(crate) const SCHEMA_REGISTRY: &[Key] =
    &[Key("schema-registry", Either(&[Secret, Keys(&[REGISTRY])]), "The registry's URL, or a table")];
const LOGIN: &str = "A part of the registry's credentials";
const REGISTRY: &[Key] = &[
    Key("url", Secret, "The registry's URL"),
    Key("user", Secret, LOGIN),
    Key("password", Secret, LOGIN),
    Key("token", Secret, LOGIN),
    Key("token-url", Secret, LOGIN),
    Key("client-id", Secret, LOGIN),
    Key("client-secret", Secret, LOGIN),
    Key("scope", Secret, LOGIN),
    Key("ca-file", Kind::Text, "A PEM file of more authorities to trust"),
    Key("certificate-file", Kind::Text, "A PEM file of the client's certificate"),
    Key("key-file", Kind::Text, "A PEM file of its key"),
    Key("headers", Map(&Secret), "More headers for each request"),
];

/// The properties that a job may not set, each group with the reason.
const RESERVED: &[(&[&str], &str)] = &[
    (&["bootstrap.servers", "metadata.broker.list"], "set `brokers`"),
    (&["group.id", "group.instance.id", "group.protocol"], "no group is joined; a source's `group` names its offsets"),
    (&["auto.offset.reset"], "a source's `start` and `lost-offsets` say where to begin"),
    (
        &["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store", "offset.store.method"],
        "offsets are kept in checkpoints, and committed after each",
    ),
    (&["isolation.level"], "only committed messages are read"),
    (&["enable.partition.eof", "topic.blacklist"], "a source must see all of its partitions, and their ends"),
    (&["transactional.id"], "a sink's `delivery` decides on transactions"),
    (
        &["enable.idempotence", "acks", "request.required.acks", "queuing.strategy", "delivery.report.only.error"],
        "a sink could then lose, repeat or reorder messages",
    ),
    (&["partitioner"], "keys go to the same partitions as with Java's client"),
    (&["enabled_events", "log.queue", "statistics.interval.ms"], "wasmill handles the client's events itself"),
    (&["plugin.library.paths", "ssl.engine.location"], "it would load native code into the job"),
];

/// How the names of the properties that hold a credential end.
const CREDENTIALS: &[&str] = &[".password", ".secret", ".passphrase", ".key.pem", ".oauthbearer.config"];

/// Reads `brokers` and `properties`.
pub(crate) fn client(step: Table) -> Checked<KafkaClient> {
    let mut properties = BTreeMap::new();
    for entry in step.read("properties", Node::entries)?.unwrap_or_default() {
        property(step, entry.key.to_string(), entry, &mut properties)?;
    }
    Ok(KafkaClient { brokers: brokers(step.need("brokers")?)?, properties })
}

fn brokers(node: &Node) -> Checked<Text> {
    if node.is_table() {
        return node.text();
    }
    let lists: Vec<&str> = node.items(MAX_BROKERS)?.iter().map(Node::string).collect::<Checked<_>>()?;
    let brokers: Vec<&str> = lists.iter().flat_map(|list| list.split(',')).map(str::trim).collect();
    let is_address = |broker: &&str| {
        let is_host = |host: &str| host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:[]%".contains(&byte));
        let parts = broker.rsplit_once(':');
        parts
            .is_some_and(|(host, port)| !host.is_empty() && is_host(host) && port.parse::<u16>().is_ok_and(|it| it > 0))
    };
    if brokers.is_empty() || !brokers.iter().all(is_address) {
        let hint = "TLS and SASL are chosen with `security.protocol` under `properties`";
        return Err(node.must_be("`HOST:PORT`, or a list of these").hint(hint));
    }
    Ok(Text::Plain(brokers.join(",")))
}

/// TOML takes the dots of a name without quotes for tables, so those are joined again.
fn property(step: Table, name: String, node: &Node, all: &mut BTreeMap<String, Text>) -> Checked<()> {
    let is_credential = CREDENTIALS.iter().any(|end| name.ends_with(end));
    let is_secret = node.is_secret() && node.entries()?[0].string().is_ok();
    let value = match &node.value {
        Value::Table(entries) if !is_secret => {
            return entries.iter().try_for_each(|entry| property(step, format!("{name}.{}", entry.key), entry, all));
        }
        _ if is_credential => credential(step, &name, node)?,
        Value::Integer(number) => Text::Plain(number.to_string()),
        Value::Float(number) => Text::Plain(number.to_string()),
        Value::Bool(flag) => Text::Plain(flag.to_string()),
        _ => node.text()?,
    };
    // librdkafka also takes a topic's properties with this prefix.
    let is_named = |reserved: &&str| *reserved == name || Some(*reserved) == name.strip_prefix("topic.");
    if let Some((_, reason)) = RESERVED.iter().find(|(names, _)| names.iter().any(is_named)) {
        return Err(node.key_place.flaw(format!("the property {} cannot be set", quoted(&name))).hint(*reason));
    }
    if all.len() == MAX_PROPERTIES {
        return Err(node.key_place.flaw(format!("a step may have at most {MAX_PROPERTIES} properties")));
    }
    match all.insert(name.clone(), value) {
        Some(_) => Err(node.key_place.flaw(format!("the property {} is set twice", quoted(&name)))),
        None => Ok(()),
    }
}

/// A secret, and nothing else: the plan is printed and stored. The flaw has no line, which would show the value.
fn credential(step: Table, name: &str, node: &Node) -> Checked<Text> {
    if node.is_table() {
        return node.text();
    }
    let flaw = Place::Job.flaw(format!("{} of step {} must be a secret", quoted(name), quoted(&step.0.key)));
    Err(flaw
        .hint("write `{ secret = \"VAR\" }` or `{ secret-file = \"PATH\" }`, so that it is never printed or stored"))
}

/// Reads `schema-registry`. Each of the step's `formats` comes with whether it has a `.proto`, which may do instead.
pub(crate) fn registry(step: Table, formats: &[(Format, bool)]) -> Checked<Option<RegistryConfig>> {
    if !formats.iter().any(|(format, _)| format.needs_registry) {
        return step.forbid(&["schema-registry"], "without `avro` or `protobuf`").map(|()| None);
    }
    let hint = match formats.iter().find(|(format, has_proto)| format.needs_registry && !has_proto) {
        None if step.get("schema-registry").is_none() => return Ok(None),
        Some((format, _)) if *format != Format::PROTOBUF => "an Avro message holds only its schema's id",
        _ => "or name a `.proto` file in `proto`, and for a key its `key-message`",
    };
    let node = step.need("schema-registry").map_err(|flaw| flaw.hint(hint))?;
    if !node.is_table() || node.is_secret() {
        let (url, headers) = (url(step, node)?, BTreeMap::new());
        return Ok(Some(RegistryConfig { url, login: None, ca_file: None, identity: None, headers }));
    }
    let table = node.table(&[REGISTRY])?;
    let has = |keys: &[&str]| keys.iter().any(|key| table.get(key).is_some());
    let secret = |key: &str| credential(step, &format!("schema-registry.{key}"), table.need(key)?);
    let (basic, issued) = (["user", "password"], ["token-url", "client-id", "client-secret", "scope"]);
    let login = if has(&["token"]) {
        table.forbid(&[&basic[..], &issued].concat(), "beside `token`")?;
        Some(RegistryLogin::Token(secret("token")?))
    } else if has(&issued) {
        table.forbid(&basic, "beside `token-url`")?;
        Some(RegistryLogin::Issued {
            client_secret: secret("client-secret")?,
            token_url: url(step, table.need("token-url")?)?,
            client_id: table.need("client-id")?.text()?,
            scope: table.read("scope", Node::text)?,
        })
    } else if has(&basic) {
        Some(RegistryLogin::Basic { password: secret("password")?, user: table.need("user")?.text()? })
    } else {
        None
    };
    let file = |key: &str| Ok(table.need(key)?.name()?.text);
    let identity = has(&["certificate-file", "key-file"]).then(|| Ok([file("certificate-file")?, file("key-file")?]));
    let header = |entry: &Node| {
        let is_login = entry.key.eq_ignore_ascii_case("authorization");
        let value = if is_login { credential(step, "schema-registry.headers", entry) } else { entry.text() };
        Ok((entry.key.to_string(), value?))
    };
    let headers = table.read("headers", |node| node.some_entries(MAX_HEADERS)?.iter().map(header).collect())?;
    Ok(Some(RegistryConfig {
        url: url(step, table.need("url")?)?,
        login,
        ca_file: has(&["ca-file"]).then(|| file("ca-file")).transpose()?,
        identity: identity.transpose()?,
        headers: headers.unwrap_or_default(),
    }))
}

fn url(step: Table, node: &Node) -> Checked<Text> {
    let url = node.text()?;
    let Text::Plain(plain) = &url else { return Ok(url) };
    if plain.contains('@') {
        let flaw = Place::Job.flaw(format!("the `schema-registry` of step {} holds a login", quoted(&step.0.key)));
        return Err(flaw.hint("write `{ url = \"URL\", user = \"NAME\", password = { secret = \"VAR\" } }`"));
    }
    match plain.split_once("://") {
        Some(("http" | "https", rest)) if !rest.is_empty() => Ok(url),
        _ => Err(node.must_be("a URL that starts with `http://` or `https://`")),
    }
}

/// The name of one topic.
pub(crate) fn topic(node: &Node) -> Checked<String> {
    let name = node.string()?;
    let is_legal = (1..=MAX_TOPIC_CHARS).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_legal {
        return Ok(name.to_owned());
    }
    let flaw = node.place.flaw(format!("{} cannot be the name of a topic", quoted(name)));
    Err(flaw.hint(format!("use 1 to {MAX_TOPIC_CHARS} ASCII letters, digits, `.`, `_` and `-`")))
}
