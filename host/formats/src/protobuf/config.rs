//! The keys that name a step's `.proto` files and messages, and what is loaded by them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;
use wasmill_api::config::Kind::{List, Text};
use wasmill_api::config::{Checked, Key, MAX_COLUMNS, Node, Table};
use wasmill_api::{Fault, quoted};

use super::compile::Compiled;
use super::schema::{MessageId, Role, Schema};
use super::types::natural_columns;
use crate::messages::Side;
use crate::names::{Names, quote};
use crate::registry::SchemaText;

const MAX_FOLDERS: usize = 64;

pub const KEYS: &[Key] = &[
    Key("proto", Text, "A .proto file"),
    Key("message", Text, "The Protobuf message of a value"),
    Key("key-proto", Text, "The .proto file of a key, if that is another"),
    Key("key-message", Text, "The Protobuf message of a key"),
    Key("proto-path", List(&Text), "More folders in which imports lie"),
];

/// Paths are relative to the job file's folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ProtoConfig {
    /// The file of values, if they are Protobuf and have one.
    pub proto: Option<String>,
    pub message: Option<String>,
    /// Likewise, for keys.
    pub key_proto: Option<String>,
    pub key_message: Option<String>,
    pub proto_path: Vec<String>,
}

/// What a [`ProtoConfig`] names, for keys and for values.
#[derive(Default)]
pub struct Protos([Choice; 2]);

#[derive(Clone, Default)]
pub(super) struct Choice {
    /// Present if the side has a `.proto`.
    pub root: Option<Arc<Root>>,
    pub name: Option<String>,
}

/// The type of whole messages.
pub(super) struct Root {
    pub schema: Arc<Schema>,
    pub message: MessageId,
    /// They lead to it in its own file.
    pub indexes: Vec<usize>,
    /// That file, after its imports.
    pub texts: Vec<SchemaText>,
}

impl ProtoConfig {
    /// Absent unless keys may be Protobuf, or values are.
    pub fn read(step: Table, of_keys: bool, of_values: bool) -> Checked<Option<Self>> {
        if !of_keys && !of_values {
            return step.forbid_all(KEYS, "without `protobuf`").map(|()| None);
        }
        for (applies, keys) in [(of_keys, &["key-proto", "key-message"][..]), (of_values, &["message"])] {
            step.forbid(if applies { &[] } else { keys }, "to another format than `protobuf`")?;
        }
        let text = |key: &str| step.read(key, |node| Ok(node.name()?.text));
        let (proto, key_message) = (text("proto")?, text("key-message")?);
        let key_proto = text("key-proto")?.or(proto.clone().filter(|_| key_message.is_some() || !of_values));
        if proto.is_none() && key_proto.is_none() {
            step.forbid(&["proto-path"], "without `proto`")?;
        }
        let folders = |node: &Node| node.items(MAX_FOLDERS)?.iter().map(|it| Ok(it.name()?.text)).collect();
        let proto_path = step.read("proto-path", folders)?.unwrap_or_default();
        Ok(Some(Self {
            proto: proto.filter(|_| of_values),
            message: text("message")?,
            key_proto,
            key_message,
            proto_path,
        }))
    }

    /// Compiles the files. `folder` is the job file's.
    pub fn load(&self, folder: &Path) -> Result<Protos, Fault> {
        let choice = |proto: &Option<String>, name: &Option<String>, key: &str| {
            let root = proto.as_deref().map(|proto| self.root(folder, proto, name.as_deref(), key)).transpose()?;
            Ok::<_, Fault>(Choice { root: root.map(Arc::new), name: name.clone() })
        };
        Ok(Protos([
            choice(&self.key_proto, &self.key_message, "key-message")?,
            choice(&self.proto, &self.message, "message")?,
        ]))
    }

    fn root(&self, folder: &Path, proto: &str, message: Option<&str>, key: &str) -> Result<Root, Fault> {
        let refused = |why: String| Fault::refused(format!("{}: {why}", quoted(proto)));
        let path = Path::new(proto);
        folder.join(path).metadata().map_err(|error| refused(format!("cannot read it: {error}")))?;
        let name = path.file_name().and_then(|name| name.to_str()).ok_or_else(|| refused("it is not a file".into()))?;
        // Imports usually start from a folder above the file.
        let mut folders: Vec<PathBuf> = path.ancestors().skip(1).map(|it| folder.join(it)).collect();
        folders.splice(1..1, self.proto_path.iter().map(|it| folder.join(it)));
        let compiled = Compiled::of_file(name, folders).map_err(refused)?;
        Root::new(&compiled, |schema| match (message, &schema.tops[..]) {
            (Some(name), _) => find_message(schema, name),
            (None, &[only]) => Ok(only),
            (None, []) => Err("it declares no message".into()),
            (None, tops) => {
                let names = tops.iter().take(8).map(|&id| quote(&schema.messages[id].name)).join(", ");
                Err(format!("it has several messages, so `{key}` must name one, such as {names}"))
            }
        })
        .map_err(refused)
    }
}

/// The message of this full name, or else the only one whose name ends so.
pub(super) fn find_message(schema: &Schema, name: &str) -> Result<MessageId, String> {
    let all = || schema.messages.iter().enumerate().filter(|(_, message)| message.role != Role::Entry);
    let exact = all().find(|(_, message)| message.name == name.trim_start_matches('.'));
    match exact.map_or_else(|| all().filter(|(_, it)| it.is_called(name)).at_most_one(), |exact| Ok(Some(exact))) {
        Ok(Some((id, _))) => Ok(id),
        Ok(None) => {
            Err(format!("it has no message {}{}", quote(name), Names::new(all().map(|(_, it)| &it.name)).nearest(name)))
        }
        Err(_) => Err(format!("it has several messages {}; add the package", quote(name))),
    }
}

impl Root {
    pub fn new(compiled: &Compiled, choose: impl FnOnce(&Schema) -> Result<MessageId, String>) -> Result<Self, String> {
        let schema = Schema::new(compiled);
        let message = choose(&schema)?;
        let descriptor = compiled.file.parent_pool().get_message_by_name(&schema.messages[message].name);
        let descriptor = descriptor.ok_or("it is not a valid schema")?;
        // A descriptor's path has the number of a field before each index.
        let indexes = descriptor.path().iter().skip(1).step_by(2).map(|&index| index as usize).collect();
        Ok(Self { schema: Arc::new(schema), message, indexes, texts: compiled.texts_of(&descriptor.parent_file()) })
    }
}

impl Protos {
    pub(super) fn of(&self, side: Side) -> &Choice {
        &self.0[side as usize]
    }

    /// Has values be the first message of a file with this text, for the fuzzer and tests.
    #[cfg(any(fuzzing, test))]
    pub fn of_text(text: &str) -> Result<Self, String> {
        let first = |schema: &Schema| schema.tops.first().copied().ok_or_else(|| "it declares no message".into());
        let root = Root::new(&Compiled::of_texts(&[text.to_owned().into()])?, first)?;
        Ok(Self([Choice::default(), Choice { root: Some(Arc::new(root)), name: None }]))
    }

    /// The full name of the values' message, and a column for each of its fields.
    pub fn columns(&self) -> Result<(&str, wasmill_api::Schema), Fault> {
        let root = self.of(Side::Value).root.as_ref().ok_or_else(|| Fault::refused("there is no `proto`"))?;
        let message = &root.schema.messages[root.message];
        if !(1..=MAX_COLUMNS).contains(&message.fields.len()) {
            let count = message.fields.len();
            return Err(Fault::refused(format!(
                "{} has {count} fields, and a source 1 to {MAX_COLUMNS} columns",
                message.name
            )));
        }
        Ok((&message.name, natural_columns(&root.schema, root.message)))
    }
}
