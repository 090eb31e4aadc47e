//! Decodes the columns of a file side by side, a batch ahead of its reader.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{Fields, Schema, SchemaRef};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use wasmill_api::{Fault, Helpers, Piece};

use super::read::{damaged, guarded};

type Decoded = (ParquetRecordBatchReader, Result<Option<RecordBatch>, Fault>);

pub(super) struct Decoders {
    name: Arc<str>,
    schema: SchemaRef,
    helpers: Helpers,
    /// For each run of columns, in order.
    ahead: Vec<Piece<Decoded>>,
}

impl Decoders {
    pub fn new(name: &str, readers: Vec<ParquetRecordBatchReader>, helpers: Helpers) -> Self {
        let fields = Vec::from_iter(readers.iter().flat_map(|reader| reader.schema().fields().to_vec()));
        let mut decoders =
            Self { name: name.into(), schema: Arc::new(Schema::new(fields)), helpers, ahead: Vec::new() };
        readers.into_iter().for_each(|reader| decoders.offer(reader));
        decoders
    }

    /// Those of its batches.
    pub fn fields(&self) -> &Fields {
        self.schema.fields()
    }

    fn offer(&mut self, mut reader: ParquetRecordBatchReader) {
        let name = self.name.clone();
        self.ahead.push(self.helpers.offer(move || {
            let decoded = guarded(&name, || Ok(reader.next().transpose()?));
            (reader, decoded)
        }));
    }

    pub fn next(&mut self) -> Result<Option<RecordBatch>, Fault> {
        let (readers, parts): (Vec<_>, Vec<_>) = Piece::wait_all(std::mem::take(&mut self.ahead)).unzip();
        let mut parts: Vec<Option<RecordBatch>> = parts.into_iter().collect::<Result<_, _>>()?;
        if parts.iter().all(Option::is_none) {
            return Ok(None);
        }
        readers.into_iter().for_each(|reader| self.offer(reader));
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let columns = parts.iter().flatten().flat_map(RecordBatch::columns).cloned().collect();
        RecordBatch::try_new(self.schema.clone(), columns)
            .map(Some)
            .map_err(|_| damaged(&self.name, "its columns differ in length"))
    }
}
