//! Writes rows as messages in Confluent's framing.

use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_avro::schema::{FingerprintStrategy, SCHEMA_METADATA_KEY};
use arrow_avro::writer::format::AvroSoeFormat;
use arrow_avro::writer::{EncodedRows, WriterBuilder};
use wasmill_engine::fault::Fault;
use wasmill_plan::Field;

use super::{AvroFormat, Registry};

/// Spells the keys, or the values, of one sink.
pub struct AvroMessages {
    format: AvroFormat,
    registry: Arc<Registry>,
    subject: String,
    id: OnceLock<u32>,
}

impl AvroMessages {
    /// It connects to nothing. The subject is named as Confluent's serializers do by default.
    pub fn new(registry: Arc<Registry>, topic: &str, is_key: bool, fields: &[Field]) -> Result<Self, Fault> {
        let (record, side) = if is_key { ("Key", "key") } else { ("Row", "value") };
        let (format, subject) = (AvroFormat::new(record, fields, None)?, format!("{topic}-{side}"));
        Ok(Self { format, registry, subject, id: OnceLock::new() })
    }

    /// Waits for the schema's id, unless that is known. It must come before any row.
    pub fn register(&self) -> Result<(), Fault> {
        if self.id.get().is_none() {
            let id = self.registry.register(&self.subject, &self.format.schema.metadata()[SCHEMA_METADATA_KEY])?;
            self.id.get_or_init(|| id);
        }
        Ok(())
    }

    /// `columns` are those of the fields that it was made for.
    pub fn encode(&self, columns: &[ArrayRef]) -> Result<EncodedRows, String> {
        let id = *self.id.get().ok_or("the sink's schema is not registered")?;
        let encode = || -> Result<EncodedRows, Box<dyn std::error::Error>> {
            let builder = WriterBuilder::new(self.format.schema.as_ref().clone());
            let mut encoder =
                builder.with_fingerprint_strategy(FingerprintStrategy::Id(id)).build_encoder::<AvroSoeFormat>()?;
            encoder.encode(&RecordBatch::try_new(self.format.schema.clone(), columns.to_vec())?)?;
            Ok(encoder.flush())
        };
        encode().map_err(|error| format!("cannot encode Avro: {error}"))
    }
}
