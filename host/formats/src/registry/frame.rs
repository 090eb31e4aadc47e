//! Confluent's framing: the id of the writer's schema in a registry, before a record or in a header.

use std::any::Any;
use std::sync::Arc;
use std::task::Waker;

use super::{Language, Schemas};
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
    pub(crate) fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(match bytes.split_off_first()? {
            0 => Self::Number(u32::from_be_bytes(*bytes.split_off(..4)?.first_chunk()?)),
            1 => Self::Guid(u128::from_be_bytes(*bytes.split_off(..16)?.first_chunk()?)),
            _ => return None,
        })
    }
}

/// Whether these bytes, or their header, name a schema.
pub fn is_framed(bytes: &[u8], header: Option<&[u8]>) -> bool {
    SchemaId::take(&mut header.unwrap_or(bytes)).is_some()
}

#[inline]
pub fn push_frame(id: u32, out: &mut Vec<u8>) {
    out.push(0);
    out.extend(id.to_be_bytes());
}

/// What [`Schemas`] makes of the texts of one language.
pub trait WriterSchema: Any + Send + Sync {
    const LANGUAGE: Language;
}

/// Finds the schemas of one topic's keys, or of its values.
pub struct Writers<S> {
    pub schemas: Arc<Schemas>,
    subject: Arc<str>,
    waker: Waker,
    known: Vec<(SchemaId, Arc<S>)>,
}

impl<S: WriterSchema> Writers<S> {
    /// `waker` is woken when a schema that was [`Unread::Pending`] has come.
    pub fn new(schemas: Arc<Schemas>, subject: &str, waker: &Waker) -> Self {
        Self { schemas, subject: subject.into(), waker: waker.clone(), known: Vec::new() }
    }

    /// Takes an id off the start of `frame`, and gives its schema.
    #[inline]
    pub fn take(&mut self, frame: &mut &[u8]) -> Result<(SchemaId, &Arc<S>), Unread> {
        let id = SchemaId::take(frame).ok_or_else(|| {
            format!(
                "the line is not {} in Confluent's framing, which starts with a zero and a schema's id",
                S::LANGUAGE
            )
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
        Ok((id, &self.known[place].1))
    }
}
