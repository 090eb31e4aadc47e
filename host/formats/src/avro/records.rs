//! Turns the records of one writer's schema into a source's columns.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_avro::reader::{Decoder, DecoderMode, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use arrow_schema::Fields;
use wasmill_api::{Fault, SourceColumn};

use super::schema::Schema;
use super::walk::{Walk, Why};
use crate::ReadOptions;
use crate::columnar::{self, Finder, caught};
use crate::decoding::room_bytes;
use crate::names::{Names, path_in_data};
use crate::value::Column;

/// Why a record was not taken.
pub enum Refusal {
    /// It has a bad value, and has been passed.
    Value(Why),
    /// Where it ends is not known.
    Frame(Why),
}

pub struct Records {
    schema: Arc<Schema>,
    /// For each of its fields, whether a column reads it.
    wanted: Vec<bool>,
    decoder: Decoder,
    /// The decoder's, and then those that are not read.
    fields: Fields,
    /// Each with the places that lead to it, if the schema has it.
    columns: Vec<(Column, Option<Vec<usize>>)>,
    room_bytes: usize,
    /// The wanted fields of the records so far, and where each record ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// What they would decode to.
    pub cost_bytes: usize,
}

impl Records {
    /// An error says why this schema cannot give these columns.
    pub fn new(schema: Arc<Schema>, columns: &[SourceColumn], options: &ReadOptions) -> Result<Self, String> {
        let names: Vec<&str> = schema.fields.iter().map(|(name, _)| name.as_str()).collect();
        let mut wanted = vec![false; names.len()];
        let index = Names::new(names.iter().copied());
        for root in columns.iter().flat_map(|column| [column.name_in_data(), path_in_data(column)[0]]) {
            index.matches(root).iter().for_each(|&place| wanted[place] = true);
        }
        let decoder = decoder(&schema, &wanted)?;
        // The fields that are not read are there so that a message can name the nearest.
        let unread = names.iter().zip(&wanted).filter(|(_, wanted)| !**wanted);
        let unread =
            unread.map(|(name, _)| Arc::new(arrow_schema::Field::new(*name, arrow_schema::DataType::Null, true)));
        let fields: Fields = decoder.schema().fields().iter().cloned().chain(unread).collect();
        let (finder, mut resolved) = (Finder::new(&fields), Vec::new());
        for column in columns {
            let path = finder.resolve(column)?;
            resolved.push((Column::new(column, options).map_err(|fault| fault.message)?, path));
        }
        let (room_bytes, bytes, ends) = (room_bytes(options), Vec::new(), Vec::new());
        Ok(Self { schema, wanted, decoder, fields, columns: resolved, room_bytes, bytes, ends, cost_bytes: 0 })
    }

    /// For each column, whether the schema has it.
    pub fn has(&self) -> impl Iterator<Item = bool> {
        self.columns.iter().map(|(_, path)| path.is_some())
    }

    /// The error for a column that the schema does not have.
    pub fn lacks(&self, column: &SourceColumn) -> String {
        Finder::new(&self.fields).lacks(column)
    }

    /// See [`Finder::absent_field`].
    pub fn absent_field(&self, columns: &[SourceColumn]) -> Option<String> {
        Finder::new(&self.fields).absent_field(columns)
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Takes the record at the start of `input`.
    #[inline]
    pub fn push(&mut self, input: &mut &[u8]) -> Result<(), Refusal> {
        let (mut walk, start) = (Walk::new(&self.schema, input, self.room_bytes), self.bytes.len());
        let mut flaw = None;
        for ((_, id), &wanted) in self.schema.fields.iter().zip(&self.wanted) {
            let mut field = walk.rest;
            if let Err(why) = walk.value(*id, 0) {
                self.bytes.truncate(start);
                return Err(Refusal::Frame(why));
            }
            flaw = flaw.or(walk.flaw.take().filter(|_| wanted));
            if wanted {
                for &after in &walk.gaps {
                    let before;
                    (before, field) = field.split_at(field.len() - after);
                    self.bytes.extend(before.iter().chain(&[0]));
                }
                self.bytes.extend_from_slice(&field[..field.len() - walk.rest.len()]);
            }
            walk.gaps.clear();
        }
        *input = &input[input.len() - walk.rest.len()..];
        self.cost_bytes += self.room_bytes - walk.room;
        if let Some(why) = flaw {
            self.bytes.truncate(start);
            return Err(Refusal::Value(why));
        }
        self.ends.push(self.bytes.len());
        Ok(())
    }

    /// Forgets the last record.
    pub fn pop(&mut self) {
        self.ends.pop();
        self.bytes.truncate(self.ends.last().copied().unwrap_or(0));
    }

    /// The columns of the records so far. A value that does not fit is null, and its row is added to `errors`.
    pub fn finish(&mut self, errors: &mut Vec<(usize, String)>) -> Result<Vec<ArrayRef>, Fault> {
        let rows = self.len();
        let decoded = caught(|| {
            let mut start = 0;
            for &end in &self.ends {
                self.decoder.decode(&self.bytes[std::mem::replace(&mut start, end)..end])?;
            }
            self.decoder.flush()
        });
        let decoded = match decoded {
            Some(Ok(batch)) => batch.unwrap_or_else(|| RecordBatch::new_empty(self.decoder.schema())),
            Some(Err(error)) => return Err(Fault::lasting(format!("cannot decode Avro records: {error}"))),
            None => return Err(Fault::lasting("cannot decode Avro records; this is a bug in wasmill")),
        };
        self.bytes.clear();
        self.ends.clear();
        self.cost_bytes = 0;
        let convert = |(column, path): &mut (Column, Option<Vec<usize>>)| {
            columnar::column(&decoded, rows, path.as_deref(), column, errors)
        };
        self.columns.iter_mut().map(convert).collect()
    }
}

/// Decodes records that have only the `wanted` fields.
pub fn decoder(schema: &Schema, wanted: &[bool]) -> Result<Decoder, String> {
    let plain = AvroSchema::new(schema.plain(wanted)?);
    let built = caught(|| {
        let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
        store.set(Fingerprint::Id(0), plain)?;
        let builder = ReaderBuilder::new().with_writer_schema_store(store).with_batch_size(usize::MAX);
        builder.with_decoder_mode(DecoderMode::UnframedDatum).build_decoder()
    });
    let built = built.ok_or("it is not a valid schema")?;
    built.map_err(|error| error.to_string().replace(char::is_control, " "))
}
