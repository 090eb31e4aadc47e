//! A source's and a sink's use of the format, without a broker.

mod files;
mod oracle;
mod rules;

use std::task::Waker;

use serde_json::Value;
use wasmill_api::text::row_json;
use wasmill_api::{Batch, Field, SourceColumn};

use super::Protos;
use crate::messages::{Message, MessageDecoding, MessageEncoding, Side, Unread};
use crate::{Format, ReadOptions};

struct Bare;

impl Message for Bare {
    fn side(&self, _: Side) -> Option<&[u8]> {
        None
    }

    fn schema_id(&self, _: Side) -> Option<&[u8]> {
        None
    }
}

/// Each is `NAME: TYPE`, where the name is also its `from`.
fn columns(spelled: &[&str]) -> Vec<SourceColumn> {
    let column = |spelled: &&str| {
        let (name, column_type) = spelled.split_once(": ").unwrap();
        SourceColumn { from: Some(name.into()), ..Field::new(name, column_type.parse().unwrap()).into() }
    };
    spelled.iter().map(column).collect()
}

fn fields(columns: &[SourceColumn]) -> Vec<Field> {
    columns.iter().map(|column| column.field.clone()).collect()
}

/// The batch of the good messages, and each message's row or error.
type Decoded = (Batch, Vec<Result<Value, String>>);

fn decode(protos: &Protos, columns: &[SourceColumn], messages: &[impl AsRef<[u8]>]) -> Result<Decoded, String> {
    let (options, protos, waker) = (&ReadOptions::default(), Some(protos), Waker::noop());
    let decoding =
        MessageDecoding { side: Side::Value, columns, options, upsert: None, topic: "", schemas: None, protos, waker };
    let mut reader = Format::PROTOBUF.decoder.unwrap()(&decoding).map_err(|fault| fault.message)?;
    let (mut count, mut outcomes) = (0, Vec::new());
    for message in messages {
        outcomes.push(match reader.push(&Bare, Some(message.as_ref()), false) {
            Ok(_) => Ok(count),
            Err((_, Unread::Bad(error))) => Err(error),
            Err(_) => panic!("no registry is asked"),
        });
        count += usize::from(outcomes[outcomes.len() - 1].is_ok());
        reader.truncate(count);
    }
    let batch = reader.finish(&mut Vec::new()).unwrap();
    let row = |row| serde_json::from_str(&row_json(&fields(columns), &batch.columns, row)).unwrap();
    let rows = outcomes.into_iter().map(|outcome| outcome.map(row)).collect();
    Ok((batch, rows))
}

/// Each row's message or error.
fn encode(protos: &Protos, fields: &[Field], batch: &Batch) -> Result<Vec<Result<Vec<u8>, String>>, String> {
    let encoding =
        MessageEncoding { side: Side::Value, fields, topic: "", registry: None, schema: None, protos: Some(protos) };
    let encoder = Format::PROTOBUF.encoder.unwrap()(&encoding).map_err(|fault| fault.message)?;
    let bound = encoder.bind(&batch.columns);
    let message = |row| {
        let mut out = Vec::new();
        bound.push(row, &mut out).map(|()| out)
    };
    Ok((0..batch.rows).map(message).collect())
}

/// A batch of these JSON objects.
fn batch(columns: &[SourceColumn], rows: &[Value]) -> Batch {
    let mut json = crate::json::read::Json::new(columns, false).unwrap();
    let mut builder = crate::value::BatchBuilder::new(columns, &ReadOptions::default()).unwrap();
    rows.iter().for_each(|row| json.decode(row.to_string().as_bytes(), &mut builder).unwrap());
    builder.finish().unwrap()
}

#[track_caller]
fn assert_says<T>(outcome: &Result<T, String>, words: &str) {
    let error = outcome.as_ref().err().unwrap_or_else(|| panic!("no error, so none that says {words:?}"));
    assert!(error.contains(words), "{error:?} does not say {words:?}");
}
