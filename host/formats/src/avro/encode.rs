//! Writes rows as Avro records, in container files and in messages.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, ListArray, RecordBatch, StructArray};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::schema::SCHEMA_METADATA_KEY;
use arrow_avro::writer::format::AvroOcfFormat;
use arrow_avro::writer::{AvroWriter, WriterBuilder};
use arrow_schema::{DataType, SchemaRef};
use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmill_api::{ColumnType, Fault, Field, Values};

use crate::names::check_identifier;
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
        let text = avro_record(name, "wasmill", columns)?.to_string();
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

fn avro_record(name: &str, namespace: &str, fields: &[Field]) -> Result<Value, Fault> {
    let fields: Vec<Value> = fields.iter().map(|field| avro_field(field, namespace)).collect::<Result<_, _>>()?;
    Ok(json!({"type": "record", "name": name, "namespace": namespace, "fields": fields}))
}

fn avro_field(field: &Field, namespace: &str) -> Result<Value, Fault> {
    let name = &field.name;
    check_identifier("Avro", name).map_err(Fault::refused)?;
    // A struct is named for its place, so that it keeps its name when other columns come and go.
    let avro_type = avro_type(field.column_type, &format!("{namespace}.{name}"))?;
    Ok(json!({"name": name, "type": avro_type, "default": null}))
}

fn avro_type(column_type: ColumnType, namespace: &str) -> Result<Value, Fault> {
    let avro_type = match column_type {
        ColumnType::Bool => json!("boolean"),
        ColumnType::Int64 => json!("long"),
        ColumnType::Float64 => json!("double"),
        ColumnType::Decimal { precision, scale } => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        ColumnType::Timestamp => json!({"type": "long", "logicalType": "timestamp-micros"}),
        ColumnType::String | ColumnType::Json => json!("string"),
        ColumnType::Bytes => json!("bytes"),
        ColumnType::Date => json!({"type": "int", "logicalType": "date"}),
        ColumnType::List(item) => json!({"type": "array", "items": avro_type(*item, namespace)?}),
        ColumnType::Struct(fields) => avro_record("Struct", namespace, &fields)?,
    };
    Ok(json!(["null", avro_type]))
}

/// The same values, as arrow-avro can encode them: it reads the wrong items of a list whose booleans are a slice.
pub(super) fn encodable(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::List(_) => {
            let (field, offsets, items, nulls) = column.as_list::<i32>().clone().into_parts();
            let items = match items.as_boolean_opt().filter(|bits| bits.offset() > 0) {
                Some(bits) => Arc::new(BooleanArray::from_iter(bits)),
                None => encodable(&items),
            };
            Arc::new(ListArray::new(field, offsets, items, nulls))
        }
        DataType::Struct(_) => {
            let (fields, columns, nulls) = column.as_struct().clone().into_parts();
            Arc::new(StructArray::new(fields, columns.iter().map(encodable).collect(), nulls))
        }
        _ => column.clone(),
    }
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
        let rows = RecordBatch::try_new(rows.schema(), rows.columns().iter().map(encodable).collect());
        self.writer.write(&rows.map_err(io::Error::other)?).map_err(io::Error::other)?;
        // Taken, so that a file that rests keeps no buffer.
        self.encoded.extend(std::mem::take(&mut *self.made.0.lock()));
        Ok(())
    }
}
