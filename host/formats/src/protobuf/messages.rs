//! Finds the type in which a sink writes its keys or its values, and that type's id in a registry.

use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use wasmill_api::{Fault, Field};

use super::compile::Compiled;
use super::config::{Choice, Root, find_message};
use super::derive::derive;
use super::encode::Encoder;
use super::frame::frame;
use super::schema::Schema;
use crate::messages::{Bound, MessageEncoder, MessageEncoding, RegisteredSchema, Side, unwritable};
use crate::registry::Language::Protobuf;
use crate::registry::{Fetched, SchemaRegistry, SchemaText};

pub struct ProtoMessages {
    registry: Option<Arc<dyn SchemaRegistry>>,
    side: Side,
    subject: String,
    fields: Vec<Field>,
    choice: Choice,
    existing: Option<RegisteredSchema>,
    encoder: OnceLock<Encoder>,
}

impl ProtoMessages {
    /// Refuses the columns that it can without the registry.
    pub fn new(encoding: &MessageEncoding<'_>) -> Result<Self, Fault> {
        let messages = Self {
            registry: encoding.registry.cloned(),
            side: encoding.side,
            subject: encoding.subject(),
            fields: encoding.fields.to_vec(),
            choice: encoding.protos.map(|protos| protos.of(encoding.side).clone()).unwrap_or_default(),
            existing: encoding.schema.cloned(),
            encoder: OnceLock::new(),
        };
        match (&messages.choice.root, &messages.registry) {
            (Some(root), None) => _ = messages.encoder.set(messages.encoder(root).map_err(Fault::refused)?),
            (Some(root), Some(_)) => _ = messages.encoder(root).map_err(Fault::refused)?,
            (None, None) => return Err(Fault::refused("Protobuf messages need a `proto` or a `schema-registry`")),
            (None, Some(_)) if messages.existing.is_none() => _ = messages.derived(None).map_err(Fault::refused)?,
            (None, Some(_)) => {}
        }
        Ok(messages)
    }

    fn encoder(&self, root: &Root) -> Result<Encoder, String> {
        Encoder::new(root.schema.clone(), root.message, &self.fields)
    }

    /// The chosen message of a schema, or its first.
    fn root(&self, texts: &[SchemaText]) -> Result<Root, String> {
        Root::new(&Compiled::of_texts(texts)?, |schema| match &self.choice.name {
            Some(name) => find_message(schema, name),
            None => schema.tops.first().copied().ok_or_else(|| "it declares no message".into()),
        })
    }

    fn derived(&self, earlier: Option<&Schema>) -> Result<Root, String> {
        let text = derive(if self.side == Side::Key { "Key" } else { "Row" }, &self.fields, earlier)?;
        self.root(&[text.into()]).map_err(|why| format!("the columns make no Protobuf schema: {why}"))
    }
}

impl MessageEncoder for ProtoMessages {
    fn register(&self) -> Result<(), Fault> {
        let (Some(registry), None, subject) = (&self.registry, self.encoder.get(), &self.subject) else {
            return Ok(());
        };
        let (id, root) = match (&self.existing, &self.choice.root) {
            (Some(existing), _) => {
                let (id, texts) = registry.fetch_version(Protobuf, subject, existing.version)?;
                let root = self.root(&texts).and_then(|root| match root.schema.message_at(&root.indexes) {
                    Some(message) if message == root.message => Ok(root),
                    _ => Err("its message is one that it only imports".into()),
                });
                (id, Arc::new(root.map_err(|why| unwritable(id, subject, &why))?))
            }
            (None, Some(root)) => (registry.register(Protobuf, subject, &root.texts)?, root.clone()),
            (None, None) => {
                let earlier = match registry.fetch_latest(Protobuf, subject)? {
                    Fetched::Texts(texts) => Schema::parse(&texts).ok(),
                    Fetched::Unusable(_) | Fetched::Nothing => None,
                };
                let root = self.derived(earlier.as_ref()).map_err(Fault::lasting)?;
                (registry.register(Protobuf, subject, &root.texts)?, Arc::new(root))
            }
        };
        let encoder = self.encoder(&root).map_err(|why| unwritable(id, subject, &why))?;
        self.encoder.get_or_init(|| encoder.framed(frame(id, &root.indexes)));
        Ok(())
    }

    fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> Bound<'a> {
        match self.encoder.get() {
            Some(encoder) => encoder.bind(columns),
            None => Bound::new(None, |_, _| Err("the sink's schema is not registered".into())),
        }
    }
}
