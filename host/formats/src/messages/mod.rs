//! What a format does with the keys and values of messages.

mod whole;

use std::sync::Arc;
use std::task::Waker;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use serde::Serialize;
use wasmill_api::{Batch, Fault, Field, SourceColumn, Upserts};

pub use self::whole::*;
use crate::ReadOptions;
use crate::avro::{AsJson, Frames};
use crate::json::read::NOT_AN_OBJECT;
use crate::names::quote;
use crate::protobuf::Protos;
use crate::registry::{SchemaRegistry, Schemas, WriterSchema, Writers};
use crate::value::NOT_UTF8;

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Side {
    Key,
    Value,
}

pub trait Message {
    fn side(&self, side: Side) -> Option<&[u8]>;

    /// The id of a side's schema, if that lies in a header.
    fn schema_id(&self, side: Side) -> Option<&[u8]>;
}

/// Why a message has given no row.
#[derive(derive_more::From)]
pub enum Unread {
    /// Its schema is being fetched.
    Pending,
    /// It goes to `errors`. The text starts with "the line", as the text formats' do.
    #[from]
    Bad(String),
    Fault(Fault),
}

/// The text decoders speak of lines and files.
pub fn reworded(error: &str, side: &str) -> String {
    let error = error.replace(NOT_AN_OBJECT, "the line is not a JSON object").replace(NOT_UTF8, "is not UTF-8 text");
    error.strip_prefix("the line").map_or_else(|| error.clone(), |rest| format!("the {side}{rest}"))
}

/// What is read of one side of a topic's messages.
#[derive(Clone, Copy)]
pub struct MessageDecoding<'a> {
    pub side: Side,
    pub columns: &'a [SourceColumn],
    pub options: &'a ReadOptions,
    /// Its key is an index into `columns`.
    pub upsert: Option<&'a Upserts>,
    pub topic: &'a str,
    pub schemas: Option<&'a Arc<Schemas>>,
    /// Present if the format is Protobuf.
    pub protos: Option<&'a Protos>,
    /// Woken when a schema that was [`Unread::Pending`] has come.
    pub waker: &'a Waker,
}

impl MessageDecoding<'_> {
    pub(crate) fn writers<S: WriterSchema>(&self, side: Side) -> Option<Writers<S>> {
        Some(Writers::new(self.schemas?.clone(), &usual_subject(self.topic, side), self.waker))
    }

    /// Absent unless the format is Avro.
    pub(crate) fn frames(&self, side: Side) -> Option<Frames> {
        self.writers(side).filter(|_| self.protos.is_none()).map(Frames::new)
    }

    pub(crate) fn as_json(&self, side: Side) -> Option<AsJson> {
        self.frames(side).map(|frames| AsJson::new(frames, self.options))
    }
}

/// Reads the fields of one side of messages.
pub trait FieldReader: Send {
    /// Returns how many rows it has added. Absent bytes give a row of nulls. `follows_gap` says that messages before
    /// this one are missing, as after a compaction.
    fn push(&mut self, message: &dyn Message, bytes: Option<&[u8]>, follows_gap: bool)
    -> Result<usize, (Side, Unread)>;

    fn truncate(&mut self, count: usize);

    /// Rows whose values turn out not to fit their columns are added to `errors`.
    fn finish(&mut self, errors: &mut Vec<(usize, String)>) -> Result<Batch, Fault>;

    /// Whether there may be such rows.
    fn rejects_late(&self) -> bool {
        false
    }

    fn is_full(&self) -> bool {
        false
    }

    /// Tells it whether the topic has no other partition.
    fn set_alone(&mut self, _is_alone: &dyn Fn() -> bool) {}
}

/// A schema that a registry has already.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RegisteredSchema {
    /// Absent: `TOPIC-value` or `TOPIC-key`.
    pub subject: Option<String>,
    /// Absent: the latest.
    pub version: Option<u32>,
}

/// What is written to one side of a topic's messages, or to a header.
pub struct MessageEncoding<'a> {
    pub side: Side,
    pub fields: &'a [Field],
    pub topic: &'a str,
    pub registry: Option<&'a Arc<dyn SchemaRegistry>>,
    /// Absent: one is made of the fields, and registered.
    pub schema: Option<&'a RegisteredSchema>,
    /// Present if a side is Protobuf.
    pub protos: Option<&'a Protos>,
}

impl MessageEncoding<'_> {
    pub(crate) fn subject(&self) -> String {
        self.schema.and_then(|it| it.subject.clone()).unwrap_or_else(|| usual_subject(self.topic, self.side))
    }
}

/// As Confluent's serializers name it by default.
fn usual_subject(topic: &str, side: Side) -> String {
    format!("{topic}-{side}")
}

/// The fault of a sink whose columns do not fit the registry's schema.
pub(crate) fn unwritable(id: u32, subject: &str, why: &str) -> Fault {
    Fault::lasting(format!("cannot write in schema {id}, of {}: {why}", quote(subject)))
}

pub trait MessageEncoder: Send + Sync {
    /// Does what may wait for a server. It must come before any row.
    fn register(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// `columns` are those of the fields that it was made for.
    fn bind<'a>(&'a self, columns: &'a [ArrayRef]) -> Bound<'a>;
}

type Push<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), String> + 'a>;

/// An encoder with the columns of one batch.
pub struct Bound<'a>(Option<&'a NullBuffer>, Push<'a>);

impl<'a> Bound<'a> {
    pub(crate) fn new(
        absent: Option<&'a NullBuffer>,
        push: impl Fn(usize, &mut Vec<u8>) -> Result<(), String> + 'a,
    ) -> Self {
        Self(absent, Box::new(push))
    }

    /// Whether the row has no bytes at all, which is not the same as zero bytes.
    #[inline]
    pub fn is_absent(&self, row: usize) -> bool {
        self.0.is_some_and(|nulls| nulls.is_null(row))
    }

    /// Appends a row that is not absent. An error rejects the row, and must not quote it.
    #[inline]
    pub fn push(&self, row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        (self.1)(row, out)
    }
}
