//! One message of a repartition topic. Its key is a [`Head`] in JSON, and its value an Arrow IPC stream.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt8Type};
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, RecordBatchOptions, UInt8Array};
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use wasmill_api::{Batch, Changes, Fault, arrow_type, change};
use wasmill_engine::portion::Message;
use wasmill_plan::Input;
use xxhash_rust::xxh3::xxh3_64;

/// What a frame says beside its rows, in this order, and after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Head {
    /// Which producer and edge.
    pub channel: usize,
    /// The rows are a whole lookup table.
    pub table: bool,
    pub watermark: Option<i64>,
    pub idle: bool,
    pub loaded: bool,
    pub end: bool,
    /// XXH3 of the value.
    pub checksum: u64,
}

impl Head {
    pub fn signals(&self) -> impl Iterator<Item = Message> + use<> {
        let flags = [(self.idle, Message::Idle), (self.loaded, Message::Loaded), (self.end, Message::End)];
        let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, message)| message);
        self.watermark.map(Message::Watermark).into_iter().chain(flags)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub head: Head,
    pub batch: Option<Batch>,
}

/// The Arrow schemas of one input: its columns, then `$time` if it has event time, then perhaps `$change`.
#[derive(Clone)]
pub(crate) struct FrameSchema {
    inserts: SchemaRef,
    changes: SchemaRef,
    is_timed: bool,
    is_upserts: bool,
}

impl FrameSchema {
    pub fn of(input: &Input) -> Self {
        let columns = input.schema.iter().map(|field| Field::new(&field.name, arrow_type(field.column_type), true));
        let mut fields: Vec<Field> =
            columns.chain(input.timed.then(|| Field::new("$time", DataType::Int64, false))).collect();
        let inserts = Arc::new(Schema::new(fields.clone()));
        fields.push(Field::new("$change", DataType::UInt8, false));
        Self {
            inserts,
            changes: Arc::new(Schema::new(fields)),
            is_timed: input.timed,
            is_upserts: input.changes == Changes::Upsert,
        }
    }

    fn encode(&self, batch: &Batch, value: &mut Vec<u8>) -> Result<(), Fault> {
        let schema = if batch.changes.is_some() { &self.changes } else { &self.inserts };
        let times = batch.times.iter().map(|times| Arc::new(Int64Array::new(times.clone(), None)) as ArrayRef);
        let changes = batch.changes.iter().map(|changes| Arc::new(UInt8Array::new(changes.clone(), None)) as ArrayRef);
        let columns = batch.columns.iter().cloned().chain(times).chain(changes).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
        let mut writer = StreamWriter::try_new(value, schema)?;
        writer.write(&RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)?;
        Ok(writer.finish()?)
    }

    fn decode(&self, value: &[u8]) -> Option<Batch> {
        let decoded = StreamDecoder::new().decode(&mut Buffer::from_slice_ref(value)).ok()??;
        let has_changes = decoded.schema() == self.changes;
        if !has_changes && decoded.schema() != self.inserts {
            return None;
        }
        let (rows, mut columns) = (decoded.num_rows(), decoded.columns().to_vec());
        let changes = columns.pop_if(|_| has_changes).map(|column| column.as_primitive::<UInt8Type>().values().clone());
        let times = columns.pop_if(|_| self.is_timed).map(|column| column.as_primitive::<Int64Type>().values().clone());
        let last_kind = if self.is_upserts { change::KEPT } else { change::DELETE };
        let is_known = changes.iter().flatten().all(|&kind| kind <= last_kind);
        (is_known && columns.iter().all(|column| column.len() == rows)).then_some(Batch {
            rows,
            columns,
            times,
            changes,
        })
    }
}

impl Frame {
    /// Returns the key, and leaves the value in `value`.
    pub fn encode(&self, layout: &FrameSchema, value: &mut Vec<u8>) -> Result<Vec<u8>, Fault> {
        value.clear();
        self.batch.iter().try_for_each(|batch| layout.encode(batch, value))?;
        Ok(crate::to_json(&Head { checksum: xxh3_64(value), ..self.head }))
    }

    /// Absent if it is not a frame for one of these channels.
    pub fn decode(key: &[u8], value: &[u8], channels: &[FrameSchema]) -> Option<Self> {
        let head = serde_json::from_slice(key).ok().filter(|head: &Head| head.checksum == xxh3_64(value))?;
        let layout = channels.get(head.channel)?;
        let batch = if value.is_empty() { None } else { Some(layout.decode(value)?) };
        Some(Self { head, batch })
    }
}
