//! Writes rows as messages in Confluent's framing.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_avro::schema::{FingerprintStrategy, SCHEMA_METADATA_KEY};
use arrow_avro::writer::format::AvroSoeFormat;
use arrow_avro::writer::{EncodedRows, WriterBuilder};
use wasmill_api::Fault;
use wasmill_api::text::Cells;
use wasmill_plan::{Field, KafkaSink};

use super::conform::Conformer;
use super::schema::Schema;
use super::{AvroFormat, Registry};
use crate::read::message::quote;

/// Spells the keys, or the values, of one sink.
pub struct AvroMessages {
    registry: Arc<Registry>,
    subject: String,
    fields: Vec<Field>,
    /// The schema that is made of the columns; or else which version the subject has of one, if not its latest.
    own: Result<AvroFormat, Option<u32>>,
    registered: OnceLock<(u32, Option<Conformer>)>,
}

/// The rows of one batch.
pub enum BoundAvro<'a> {
    Encoded(EncodedRows),
    Conforming { id: u32, conformer: &'a Conformer, cells: Vec<Cells<'a>>, text: RefCell<Vec<u8>> },
}

impl AvroMessages {
    /// It connects to nothing. The subject is named as Confluent's serializers do by default.
    pub fn new(registry: Arc<Registry>, sink: &KafkaSink, is_key: bool, fields: &[Field]) -> Result<Self, Fault> {
        let (record, side, chosen) =
            if is_key { ("Key", "key", &sink.key_schema) } else { ("Row", "value", &sink.value_schema) };
        let subject =
            chosen.as_ref().and_then(|it| it.subject.clone()).unwrap_or_else(|| format!("{}-{side}", sink.topic));
        let own = match chosen {
            Some(chosen) => Err(chosen.version),
            None => Ok(AvroFormat::new(record, fields, None)?),
        };
        Ok(Self { registry, subject, fields: fields.to_vec(), own, registered: OnceLock::new() })
    }

    /// Waits for the schema's id, unless that is known. It must come before any row.
    pub fn register(&self) -> Result<(), Fault> {
        let registered = match &self.own {
            _ if self.registered.get().is_some() => return Ok(()),
            Ok(own) => (self.registry.register(&self.subject, &own.schema.metadata()[SCHEMA_METADATA_KEY])?, None),
            Err(version) => {
                let (id, texts) = self.registry.fetch_version(&self.subject, *version)?;
                let schema = Schema::parse(&texts).and_then(|schema| match schema.is_bare_bytes() {
                    true => Err("it is plain bytes".to_owned()),
                    false => Conformer::new(schema, &self.fields),
                });
                let unfit =
                    |why| Fault::lasting(format!("cannot write in schema {id}, of {}: {why}", quote(&self.subject)));
                (id, Some(schema.map_err(unfit)?))
            }
        };
        self.registered.get_or_init(|| registered);
        Ok(())
    }

    /// `columns` are those of the fields that it was made for.
    pub fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> Result<BoundAvro<'a>, String> {
        let encode = |own: &AvroFormat, id| -> Result<EncodedRows, Box<dyn std::error::Error>> {
            let builder = WriterBuilder::new(own.schema.as_ref().clone());
            let mut encoder =
                builder.with_fingerprint_strategy(FingerprintStrategy::Id(id)).build_encoder::<AvroSoeFormat>()?;
            encoder.encode(&RecordBatch::try_new(own.schema.clone(), columns.to_vec())?)?;
            Ok(encoder.flush())
        };
        match (self.registered.get(), &self.own) {
            (Some((id, Some(conformer))), _) => Ok(BoundAvro::Conforming {
                id: *id,
                conformer,
                cells: Cells::all(&self.fields, columns),
                text: RefCell::default(),
            }),
            (Some((id, _)), Ok(own)) => {
                encode(own, *id).map(BoundAvro::Encoded).map_err(|error| format!("cannot encode Avro: {error}"))
            }
            _ => Err("the sink's schema is not registered".into()),
        }
    }
}

impl BoundAvro<'_> {
    /// Appends one row, after the id of its schema.
    #[inline]
    pub fn push(&self, row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        match self {
            Self::Encoded(rows) => out.extend_from_slice(&rows.bytes()[rows.offsets()[row]..rows.offsets()[row + 1]]),
            Self::Conforming { id, conformer, cells, text } => {
                out.push(0);
                out.extend(id.to_be_bytes());
                conformer.push(cells, row, &mut text.borrow_mut(), out)?;
            }
        }
        Ok(())
    }
}
