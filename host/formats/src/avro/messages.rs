//! Writes rows as messages in Confluent's framing.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_avro::schema::{FingerprintStrategy, SCHEMA_METADATA_KEY};
use arrow_avro::writer::format::AvroSoeFormat;
use arrow_avro::writer::{EncodedRows, WriterBuilder};
use wasmill_api::text::Cells;
use wasmill_api::{Fault, Field};

use super::conform::Conformer;
use super::encode::encodable;
use super::schema::Schema;
use super::{AvroFormat, no_registry};

use crate::messages::{Bound, MessageEncoder, MessageEncoding, Side, unwritable};
use crate::registry::{Language, SchemaRegistry, push_frame};

/// Spells the keys, or the values, of one sink.
pub struct AvroMessages {
    registry: Arc<dyn SchemaRegistry>,
    subject: String,
    fields: Vec<Field>,
    /// The schema that is made of the columns; or else which version the subject has of one, if not its latest.
    own: Result<AvroFormat, Option<u32>>,
    registered: OnceLock<(u32, Option<Conformer>)>,
}

impl AvroMessages {
    /// It connects to nothing.
    pub fn new(encoding: &MessageEncoding<'_>) -> Result<Self, Fault> {
        let &MessageEncoding { side, fields, registry, schema: chosen, .. } = encoding;
        let (record, registry) =
            (if side == Side::Key { "Key" } else { "Row" }, registry.ok_or_else(no_registry)?.clone());
        let own = match chosen {
            Some(chosen) => Err(chosen.version),
            None => Ok(AvroFormat::new(record, fields, None)?),
        };
        Ok(Self { registry, subject: encoding.subject(), fields: fields.to_vec(), own, registered: OnceLock::new() })
    }
}

impl MessageEncoder for AvroMessages {
    fn register(&self) -> Result<(), Fault> {
        let registered = match &self.own {
            _ if self.registered.get().is_some() => return Ok(()),
            Ok(own) => {
                let text = own.schema.metadata()[SCHEMA_METADATA_KEY].clone();
                (self.registry.register(Language::Avro, &self.subject, &[text.into()])?, None)
            }
            Err(version) => {
                let (id, texts) = self.registry.fetch_version(Language::Avro, &self.subject, *version)?;
                let schema = Schema::parse(&texts).and_then(|schema| match schema.is_bare_bytes() {
                    true => Err("it is plain bytes".to_owned()),
                    false => Conformer::new(schema, &self.fields),
                });
                (id, Some(schema.map_err(|why| unwritable(id, &self.subject, &why))?))
            }
        };
        self.registered.get_or_init(|| registered);
        Ok(())
    }

    fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> Bound<'a> {
        let encode = |own: &AvroFormat, id| -> Result<EncodedRows, Box<dyn std::error::Error>> {
            let builder = WriterBuilder::new(own.schema.as_ref().clone());
            let mut encoder =
                builder.with_fingerprint_strategy(FingerprintStrategy::Id(id)).build_encoder::<AvroSoeFormat>()?;
            encoder.encode(&RecordBatch::try_new(own.schema.clone(), columns.iter().map(encodable).collect())?)?;
            Ok(encoder.flush())
        };
        let encoded = match (self.registered.get(), &self.own) {
            (Some((id, Some(conformer))), _) => {
                let (cells, text) = (Cells::all(&self.fields, columns), RefCell::default());
                return Bound::new(None, move |row, out| {
                    push_frame(*id, out);
                    conformer.push(&cells, row, &mut text.borrow_mut(), out)
                });
            }
            (Some((id, _)), Ok(own)) => encode(own, *id).map_err(|error| format!("cannot encode Avro: {error}")),
            _ => Err("the sink's schema is not registered".into()),
        };
        Bound::new(None, move |row, out| {
            let rows = encoded.as_ref().map_err(String::clone)?;
            out.extend_from_slice(&rows.bytes()[rows.offsets()[row]..rows.offsets()[row + 1]]);
            Ok(())
        })
    }
}
