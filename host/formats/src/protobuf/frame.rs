//! Finds a message's type. In Confluent's framing, indexes after the schema's id lead to it among the file's messages.

use std::sync::Arc;

use prost::encoding::{decode_varint, encode_varint};

use super::config::{Choice, Root};
use super::schema::{MAX_DEPTH, MessageId, Schema};
use super::wire::{unzigzag, zigzag};
use crate::messages::{MessageDecoding, Unread};
use crate::names::quote;
use crate::registry::{SchemaId, Writers, is_framed, push_frame};

/// What comes before each message of a type.
pub fn frame(id: u32, indexes: &[usize]) -> Vec<u8> {
    let mut frame = Vec::new();
    push_frame(id, &mut frame);
    let indexes = if indexes == [0] { &[] } else { indexes };
    [indexes.len()].iter().chain(indexes).for_each(|&number| encode_varint(zigzag(number as i64), &mut frame));
    frame
}

#[inline]
fn take_indexes(frame: &mut &[u8], indexes: &mut Vec<usize>) -> Option<()> {
    let mut next = || usize::try_from(unzigzag(decode_varint(frame).ok()?)).ok();
    indexes.clear();
    match next().filter(|&count| count <= MAX_DEPTH)? {
        0 => indexes.push(0),
        count => (0..count).try_for_each(|_| next().map(|index| indexes.push(index)))?,
    }
    Some(())
}

/// A message without its frame, and the type by which it is read.
pub struct Opened<'a> {
    /// Present if that is the writer's.
    pub id: Option<SchemaId>,
    pub schema: &'a Arc<Schema>,
    pub message: MessageId,
    pub bytes: &'a [u8],
}

/// Opens one topic's keys, or its values.
pub struct Frames {
    pub choice: Choice,
    pub writers: Option<Writers<Schema>>,
    indexes: Vec<usize>,
}

impl Frames {
    /// Absent unless this side has a `.proto` or a registry.
    pub fn new(decoding: &MessageDecoding<'_>) -> Option<Self> {
        let (choice, writers) = (decoding.protos?.of(decoding.side).clone(), decoding.writers(decoding.side));
        (choice.root.is_some() || writers.is_some()).then_some(Self { choice, writers, indexes: Vec::new() })
    }

    /// `header` is the one that may hold the frame. No field starts with a byte that a frame does.
    #[inline]
    pub fn open<'a>(&'a mut self, bytes: &'a [u8], header: Option<&'a [u8]>) -> Result<Opened<'a>, Unread> {
        let Self { choice: Choice { root, name }, writers, indexes } = self;
        let own = |root: &'a Root, bytes| Opened { id: None, schema: &root.schema, message: root.message, bytes };
        if let Some(root) = root.as_deref().filter(|_| !is_framed(bytes, header)) {
            return Ok(own(root, bytes));
        }
        let mut frame = header.unwrap_or(bytes);
        let writer = match writers {
            Some(writers) => Some(writers.take(&mut frame)?),
            None => SchemaId::take(&mut frame).and(None),
        };
        take_indexes(&mut frame, indexes)
            .ok_or_else(|| "the line has no message indexes after its schema's id".to_owned())?;
        let bytes = if header.is_some() { bytes } else { frame };
        let Some((id, schema)) = writer else {
            let root = root.as_deref().filter(|root| root.indexes == *indexes).ok_or_else(|| {
                format!("the line has the message indexes {indexes:?}, which are not those of `message` in its file; set `schema-registry`")
            })?;
            return Ok(own(root, bytes));
        };
        let message = schema
            .message_at(indexes)
            .ok_or_else(|| format!("the line has the message indexes {indexes:?}, which schema {id} lacks"))?;
        let wanted = root.as_deref().map(|root| &root.schema.messages[root.message].name).or(name.as_ref());
        if let Some(wanted) = wanted.filter(|wanted| !schema.messages[message].is_called(wanted)) {
            return Err(
                format!("the line is a {}, not a {}", quote(&schema.messages[message].name), quote(wanted)).into()
            );
        }
        Ok(root.as_deref().map_or(Opened { id: Some(id), schema, message, bytes }, |root| own(root, bytes)))
    }
}
