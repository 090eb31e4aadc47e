//! Turns a file's records into rows: each into one, or each as a Debezium event into its changes.

use std::sync::Arc;

use wasmill_api::{Batch, Fault, SourceColumn};

use super::json::spell;
use super::records::{Records, Refusal};
use super::schema::Schema;
use super::walk::Why;
use crate::ReadOptions;
use crate::debezium::read::Debezium;
use crate::decoding::{READ_COST_BYTES, room_bytes};
use crate::value::BatchBuilder;

pub enum Decoder {
    Records(Box<Records>),
    Events {
        schema: Arc<Schema>,
        room_bytes: usize,
        debezium: Box<Debezium>,
        rows: BatchBuilder,
        text: Vec<u8>,
        cost_bytes: usize,
    },
}

impl Decoder {
    pub fn of_events(
        schema: Schema,
        debezium: Box<Debezium>,
        columns: &[SourceColumn],
        options: &ReadOptions,
    ) -> Result<Self, Fault> {
        if ["op", "before", "after"].iter().any(|wanted| schema.fields.iter().all(|(name, _)| name != wanted)) {
            return Err(Fault::lasting("its records are not Debezium's events; for plain rows use `avro`"));
        }
        let mut rows = Debezium::rows(columns, options)?;
        debezium.mean(&schema.meanings(), &mut rows);
        Ok(Self::Events {
            schema: Arc::new(schema),
            room_bytes: room_bytes(options),
            debezium,
            rows,
            text: Vec::new(),
            cost_bytes: 0,
        })
    }

    /// The rows so far.
    pub fn len(&self) -> usize {
        match self {
            Self::Records(records) => records.len(),
            Self::Events { rows, .. } => rows.count,
        }
    }

    /// What they would decode to.
    pub fn cost_bytes(&mut self) -> &mut usize {
        match self {
            Self::Records(records) => &mut records.cost_bytes,
            Self::Events { cost_bytes, .. } => cost_bytes,
        }
    }

    /// Whether one read should end with them.
    pub fn is_full(&self) -> bool {
        match self {
            Self::Records(records) => records.cost_bytes >= READ_COST_BYTES,
            Self::Events { cost_bytes, rows, .. } => *cost_bytes >= READ_COST_BYTES || rows.is_full(),
        }
    }

    /// Takes the record at the start of `input`. After the outer error it is not known where that ends.
    #[inline]
    pub fn push(&mut self, input: &mut &[u8]) -> Result<Result<(), String>, Why> {
        let pushed = match self {
            Self::Records(records) => records.push(input).map(Ok),
            Self::Events { schema, room_bytes, debezium, rows, text, cost_bytes } => {
                let spelled = spell(schema, *room_bytes, input, |field| debezium.reads(field), text);
                *cost_bytes += text.len();
                spelled.map(|()| debezium.decode(text, rows).map(drop))
            }
        };
        match pushed {
            Err(Refusal::Frame(why)) => Err(why),
            Err(Refusal::Value(why)) => Ok(Err(format!("the record {why}"))),
            Ok(outcome) => Ok(outcome),
        }
    }

    /// Forgets every row after the first `count`.
    pub fn truncate(&mut self, count: usize) {
        match self {
            Self::Records(records) => (count..records.len()).for_each(|_| records.pop()),
            Self::Events { rows, .. } => rows.truncate(count),
        }
    }

    /// Takes the rows so far. Those with a value that does not fit its column are added to `errors`.
    pub fn finish(&mut self, errors: &mut Vec<(usize, String)>) -> Result<Batch, Fault> {
        *self.cost_bytes() = 0;
        match self {
            Self::Records(records) => Ok(Batch::new(records.len(), records.finish(errors)?)),
            Self::Events { rows, .. } => rows.finish(),
        }
    }
}
