//! Encodes Parquet into a buffer that its owner drains.

use std::io;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression as Codec;
use parquet::file::properties::WriterProperties;
use wasmill_engine::batch::{Batch, arrow_type};
use wasmill_engine::fault::Fault;
use wasmill_plan::{Compression, Field};

const ROW_GROUP_ROWS: usize = 128 << 10;
const ROW_GROUP_BYTES: usize = 16 << 20;

/// A file ends at this many row groups, because its footer grows in memory with each.
pub(super) const MAX_ROW_GROUPS: usize = 256;

pub(super) struct ParquetFormat {
    schema: SchemaRef,
    properties: WriterProperties,
}

impl ParquetFormat {
    pub fn new(schema: &[Field], compression: Option<Compression>) -> Self {
        let field = |field: &Field| arrow_schema::Field::new(&field.name, arrow_type(field.column_type), true);
        let codec = match compression {
            None => Codec::SNAPPY,
            Some(Compression::Gzip) => Codec::GZIP(Default::default()),
            Some(Compression::Zstd) => Codec::ZSTD(Default::default()),
        };
        let properties = WriterProperties::builder()
            .set_compression(codec)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .build();
        Self { schema: Arc::new(arrow_schema::Schema::new(schema.iter().map(field).collect::<Vec<_>>())), properties }
    }

    pub fn encoder(&self) -> io::Result<ArrowWriter<Vec<u8>>> {
        Ok(ArrowWriter::try_new(Vec::new(), self.schema.clone(), Some(self.properties.clone()))?)
    }

    /// Some rows of a batch, as the encoder takes them. `rows` ascends.
    pub fn rows(&self, batch: &Batch, rows: &[u32]) -> Result<RecordBatch, Fault> {
        let columns =
            if rows.len() == batch.rows { batch.columns.clone() } else { batch.take(&rows.to_vec().into())?.columns };
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}
