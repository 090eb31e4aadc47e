//! Turns messages in Confluent's framing into a source's columns.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, new_null_array};
use wasmill_api::{Batch, Fault, SourceColumn, arrow_type};

use super::frame::Frames;
use super::no_registry;
use super::records::{Records, Refusal};
use super::schema::{Kind, SOLE_FIELD, Schema, TypeId};
use super::walk::long;
use crate::ReadOptions;
use crate::decoding::READ_COST_BYTES;
use crate::messages::{FieldReader, Message, MessageDecoding, Side, Unread};
use crate::names::path_in_data;
use crate::registry::SchemaId;

/// A batch ends at this many schemas, and their decoders are then let go.
const MAX_WRITERS: usize = 32;

struct Writer {
    id: SchemaId,
    /// The schema's own type, or one branch of a union of records.
    root: TypeId,
    /// Or why its records cannot give the columns.
    records: Result<Records, String>,
}

/// Decodes the keys or the values of one partition, whose schemas may differ from one to the next.
pub struct Framed {
    side: Side,
    frames: Frames,
    columns: Vec<SourceColumn>,
    options: ReadOptions,
    writers: Vec<Writer>,
    /// For each row so far, its writer and its place among that one's records. Absent for a row of nulls.
    rows: Vec<Option<(usize, usize)>>,
    cost_bytes: usize,
}

impl Writer {
    /// A branch's fields are columns as a record's are. The whole of it is still the field `value`, unless it has one.
    #[cold]
    fn new(id: SchemaId, root: TypeId, schema: &Schema, columns: &[SourceColumn], options: &ReadOptions) -> Self {
        let own = Schema::at(schema.types.clone(), root, false);
        let is_whole = |column: &SourceColumn| path_in_data(column)[0] == SOLE_FIELD;
        let is_wrapped = root != schema.root
            && columns.iter().any(is_whole)
            && own.fields.iter().all(|(name, _)| name != SOLE_FIELD);
        let within = |column: &SourceColumn| match is_wrapped && !is_whole(column) {
            true => SourceColumn { from: Some(format!("{SOLE_FIELD}.{}", column.name_in_data())), ..column.clone() },
            false => column.clone(),
        };
        let schema = Arc::new(Schema::at(own.types, root, is_wrapped));
        let records = Records::new(schema, &Vec::from_iter(columns.iter().map(within)), options);
        Self { id, root, records: records.map_err(|why| format!("schema {id} cannot be read: {why}")) }
    }
}

impl Framed {
    pub fn new(decoding: &MessageDecoding<'_>) -> Result<Self, Fault> {
        let &MessageDecoding { side, columns, options, .. } = decoding;
        let frames = decoding.frames(side).ok_or_else(no_registry)?;
        crate::value::BatchBuilder::new(columns, options)?;
        let (columns, options) = (columns.to_vec(), options.clone());
        Ok(Self { side, frames, columns, options, writers: Vec::new(), rows: Vec::new(), cost_bytes: 0 })
    }

    /// Adds a row: of nulls, if there are no bytes. `header` is the one that may hold the schema's id.
    #[inline]
    fn push_record(&mut self, message: Option<&[u8]>, header: Option<&[u8]>) -> Result<(), Unread> {
        let Some(message) = message else {
            self.rows.push(None);
            return Ok(());
        };
        let (id, schema, mut rest) = self.frames.open(message, header)?;
        let is_record = |id: &TypeId| matches!(schema.types[*id].kind, Kind::Record(_));
        let root = match &schema.types[schema.root].kind {
            Kind::Union(branches) if branches.iter().any(is_record) => {
                let branch = long(&mut rest).ok().and_then(|index| branches.get(usize::try_from(index).ok()?));
                *branch.ok_or_else(|| id.refuse("has a branch that its union lacks"))?
            }
            _ => schema.root,
        };
        let known = self.writers.iter().position(|writer| (writer.id, writer.root) == (id, root));
        let writer = known.unwrap_or_else(|| {
            self.writers.push(Writer::new(id, root, schema, &self.columns, &self.options));
            self.writers.len() - 1
        });
        let records = self.writers[writer].records.as_mut().map_err(|why| why.clone())?;
        let cost_before = records.cost_bytes;
        let (pushed, goes_on) = (records.push(&mut rest), !rest.is_empty());
        self.cost_bytes += records.cost_bytes - cost_before;
        if known.is_none() {
            let column = records.has().position(|has| !has).map(|absent| records.lacks(&self.columns[absent]));
            let field = || records.absent_field(&self.columns).map(|field| format!("there is no field {field}"));
            column.or_else(field).iter().for_each(|why| self.frames.writers.schemas.warn_once(id, why));
        }
        match pushed {
            Err(Refusal::Value(why) | Refusal::Frame(why)) => Err(id.refuse(why)),
            Ok(()) if goes_on => {
                records.pop();
                Err(id.refuse("goes on after its schema has ended"))
            }
            Ok(()) => {
                self.rows.push(Some((writer, records.len() - 1)));
                Ok(())
            }
        }
    }
}

impl FieldReader for Framed {
    fn push(&mut self, message: &dyn Message, bytes: Option<&[u8]>, _: bool) -> Result<usize, (Side, Unread)> {
        self.push_record(bytes, message.schema_id(self.side)).map(|()| 1).map_err(|unread| (self.side, unread))
    }

    fn rejects_late(&self) -> bool {
        true
    }

    fn is_full(&self) -> bool {
        self.cost_bytes >= READ_COST_BYTES || self.writers.len() > MAX_WRITERS
    }

    /// Forgets every row after the first `count`.
    fn truncate(&mut self, count: usize) {
        for (writer, _) in self.rows.drain(count.min(self.rows.len())..).flatten() {
            self.writers[writer].records.iter_mut().for_each(Records::pop);
        }
    }

    /// Takes the rows so far. Those with a value that does not fit its column are added to `errors`.
    fn finish(&mut self, errors: &mut Vec<(usize, String)>) -> Result<Batch, Fault> {
        // The first part is the row of nulls.
        let null = |column: &SourceColumn| new_null_array(&arrow_type(column.field.column_type), 1);
        let mut parts: Vec<Vec<ArrayRef>> = vec![self.columns.iter().map(null).collect()];
        let mut part_of = vec![0; self.writers.len()];
        for (index, writer) in self.writers.iter_mut().enumerate() {
            let Ok(records) = &mut writer.records else { continue };
            if records.len() == 0 {
                continue;
            }
            let mut own_errors = Vec::new();
            part_of[index] = parts.len();
            parts.push(records.finish(&mut own_errors)?);
            if !own_errors.is_empty() {
                let is_own = |row: &usize| self.rows[*row].is_some_and(|(writer, _)| writer == index);
                let own_rows: Vec<usize> = (0..self.rows.len()).filter(is_own).collect();
                errors.extend(own_errors.into_iter().map(|(record, error)| (own_rows[record], error)));
            }
        }
        let columns = if parts.len() == 2 && !self.rows.contains(&None) {
            parts.swap_remove(1)
        } else {
            let place = |row: &Option<(usize, usize)>| row.map_or((0, 0), |(writer, record)| (part_of[writer], record));
            let places: Vec<_> = self.rows.iter().map(place).collect();
            let merge = |column: usize| {
                let arrays: Vec<&dyn Array> = parts.iter().map(|part| &*part[column]).collect();
                arrow_select::interleave::interleave(&arrays, &places)
            };
            (0..self.columns.len()).map(merge).collect::<Result<_, _>>()?
        };
        let batch = Batch::new(self.rows.len(), columns);
        self.rows.clear();
        self.cost_bytes = 0;
        if self.writers.len() > MAX_WRITERS {
            self.writers.clear();
        }
        Ok(batch)
    }
}
