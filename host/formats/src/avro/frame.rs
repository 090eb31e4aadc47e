//! Confluent's framing: the id of the writer's schema in a registry, before a record or in a header.

use std::sync::Arc;
use std::task::Waker;

use super::schema::Schema;
use super::schemas::Schemas;
use super::walk::push_long;
use crate::messages::Unread;

/// Of a zero and a number.
pub const FRAME_BYTES: usize = 5;
const MAX_KNOWN: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, Hash, derive_more::Display)]
pub enum SchemaId {
    Number(u32),
    #[display("{}", uuid::Uuid::from_u128(*_0))]
    Guid(u128),
}

impl SchemaId {
    /// Takes it off the start of `bytes`.
    #[inline]
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(match bytes.split_off_first()? {
            0 => Self::Number(u32::from_be_bytes(*bytes.split_off(..4)?.first_chunk()?)),
            1 => Self::Guid(u128::from_be_bytes(*bytes.split_off(..16)?.first_chunk()?)),
            _ => return None,
        })
    }

    /// The error for a record of this schema. `why` goes on from "the record".
    pub fn refuse(self, why: &str) -> Unread {
        format!("the line, an Avro record of schema {self}, {why}").into()
    }
}

/// Finds the schemas of one topic's keys, or of its values.
#[derive(Clone)]
pub struct Frames {
    pub(super) schemas: Arc<Schemas>,
    subject: Arc<str>,
    waker: Waker,
    known: Vec<(SchemaId, Arc<Schema>)>,
    /// Bare bytes, after their length.
    counted: Vec<u8>,
}

impl Frames {
    /// `waker` is woken when a schema that was [`Unread::Pending`] has come.
    pub fn new(schemas: Arc<Schemas>, subject: &str, waker: &Waker) -> Self {
        Self { schemas, subject: subject.into(), waker: waker.clone(), known: Vec::new(), counted: Vec::new() }
    }

    /// Whether these bytes, or their header, name a schema.
    pub fn is_framed(bytes: &[u8], header: Option<&[u8]>) -> bool {
        SchemaId::take(&mut header.unwrap_or(bytes)).is_some()
    }

    /// The schema of a key or a value, and its record. `header` is the one that may hold the id.
    #[inline]
    pub(super) fn open<'a>(
        &'a mut self,
        mut bytes: &'a [u8],
        header: Option<&[u8]>,
    ) -> Result<(SchemaId, &'a Arc<Schema>, &'a [u8]), Unread> {
        let id = match header {
            Some(mut header) => SchemaId::take(&mut header),
            None => SchemaId::take(&mut bytes),
        };
        let id = id.ok_or_else(|| {
            "the line is not Avro in Confluent's framing, which starts with a zero and a schema's id".to_owned()
        })?;
        let place = match self.known.iter().position(|(known, _)| *known == id) {
            Some(place) => place,
            None => {
                let schema = self.schemas.get(id, &self.subject, &self.waker)?;
                self.known.truncate(MAX_KNOWN);
                self.known.insert(0, (id, schema));
                0
            }
        };
        let schema = &self.known[place].1;
        if schema.is_bare_bytes() {
            self.counted.clear();
            push_long(bytes.len() as i64, &mut self.counted);
            self.counted.extend_from_slice(bytes);
            bytes = &self.counted;
        }
        Ok((id, schema, bytes))
    }
}
