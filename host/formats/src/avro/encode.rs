//! Writes rows as Avro records, in container files and in messages.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_avro::compression::CompressionCodec;
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::format::AvroOcfFormat;
use arrow_avro::writer::{AvroWriter, WriterBuilder};
use arrow_schema::SchemaRef;
use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmill_api::{ColumnType, Fault, Field, Values};

use crate::{Compression, Container, ContainerFile};

/// The size of a block before it is compressed, unless one row is larger.
const BLOCK_BYTES: usize = 256 << 10;

/// The Avro schema of some columns. Each is a field that may be null, and is by default, so one can be added or removed.
pub struct AvroFormat {
    /// Arrow's, with Avro's in its metadata.
    pub(super) schema: SchemaRef,
    codec: Option<CompressionCodec>,
}

impl AvroFormat {
    /// `name` is the record's.
    pub fn new(name: &str, columns: &[Field], compression: Option<Compression>) -> Result<Self, Fault> {
        let fields: Vec<Value> = columns.iter().map(avro_field).collect::<Result<_, _>>()?;
        let text = json!({"type": "record", "name": name, "namespace": "wasmill", "fields": fields}).to_string();
        let schema = crate::arrow_schema(columns);
        let codec = compression.map(|compression| match compression {
            Compression::Gzip => CompressionCodec::Deflate,
            Compression::Zstd => CompressionCodec::ZStandard,
        });
        Ok(Self { schema: Arc::new(schema.with_metadata([(SCHEMA_METADATA_KEY.to_owned(), text)])), codec })
    }
}

impl Container for AvroFormat {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn file(&self) -> io::Result<Box<dyn ContainerFile>> {
        let made = Made::default();
        let builder = WriterBuilder::new(self.schema.as_ref().clone()).with_compression(self.codec);
        let writer = builder.build::<_, AvroOcfFormat>(made.clone()).map_err(io::Error::other)?;
        let encoded = std::mem::take(&mut *made.0.lock());
        Ok(Box::new(AvroFile { writer, made, encoded }))
    }
}

fn avro_field(field: &Field) -> Result<Value, Fault> {
    let name = &field.name;
    if name.starts_with(|first: char| first.is_ascii_digit())
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Err(Fault::refused(format!(
            "Avro cannot name a field {name:?}: it takes ASCII letters, digits and `_`, with no digit first. Rename the \
             column, or leave it out with `drop`"
        )));
    }
    let avro_type = match field.column_type {
        ColumnType::Bool => json!("boolean"),
        ColumnType::Int64 => json!("long"),
        ColumnType::Float64 => json!("double"),
        ColumnType::Decimal { precision, scale } => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        ColumnType::Timestamp => json!({"type": "long", "logicalType": "timestamp-micros"}),
        ColumnType::String | ColumnType::Json => json!("string"),
        ColumnType::Bytes => json!("bytes"),
        _ => todo!("TODO(types)"),
    };
    Ok(json!({"name": name, "type": ["null", avro_type], "default": null}))
}

/// The library does not lend out what it writes to.
#[derive(Clone, Default)]
struct Made(Arc<Mutex<Vec<u8>>>);

impl Write for Made {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A container file that is being written. It is whole after every write, so it can be cut back to any of them.
pub struct AvroFile {
    writer: AvroWriter<Made>,
    made: Made,
    /// What its owner has not yet taken.
    pub encoded: Vec<u8>,
}

impl ContainerFile for AvroFile {
    fn encoded(&mut self) -> &mut Vec<u8> {
        &mut self.encoded
    }

    fn finish(self: Box<Self>) -> io::Result<Vec<u8>> {
        Ok(self.encoded)
    }

    fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        let count = rows.num_rows();
        if count > 1 && rows.columns().iter().map(|column| Values::of(column).bytes()).sum::<usize>() > BLOCK_BYTES {
            self.write(&rows.slice(0, count / 2))?;
            return self.write(&rows.slice(count / 2, count - count / 2));
        }
        self.writer.write(rows).map_err(io::Error::other)?;
        // Taken, so that a file that rests keeps no buffer.
        self.encoded.extend(std::mem::take(&mut *self.made.0.lock()));
        Ok(())
    }
}
