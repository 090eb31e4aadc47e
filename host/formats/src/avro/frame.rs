//! Finds a message's record, and its writer's schema.

use std::sync::Arc;

use super::schema::Schema;
use super::walk::push_long;
use crate::messages::Unread;
use crate::registry::{Language, SchemaId, WriterSchema, Writers};

impl WriterSchema for Schema {
    const LANGUAGE: Language = Language::Avro;
}

impl SchemaId {
    /// The error for a record of this schema. `why` goes on from "the record".
    pub(super) fn refuse(self, why: &str) -> Unread {
        format!("the line, an Avro record of schema {self}, {why}").into()
    }
}

/// Opens one topic's keys, or its values.
pub struct Frames {
    pub(super) writers: Writers<Schema>,
    /// Bare bytes, after their length.
    counted: Vec<u8>,
}

impl Frames {
    pub(crate) fn new(writers: Writers<Schema>) -> Self {
        Self { writers, counted: Vec::new() }
    }

    /// The schema of a key or a value, and its record. `header` is the one that may hold the id.
    #[inline]
    pub(super) fn open<'a>(
        &'a mut self,
        mut bytes: &'a [u8],
        header: Option<&[u8]>,
    ) -> Result<(SchemaId, &'a Arc<Schema>, &'a [u8]), Unread> {
        let (id, schema) = match header {
            Some(mut header) => self.writers.take(&mut header)?,
            None => self.writers.take(&mut bytes)?,
        };
        if schema.is_bare_bytes() {
            self.counted.clear();
            push_long(bytes.len() as i64, &mut self.counted);
            self.counted.extend_from_slice(bytes);
            bytes = &self.counted;
        }
        Ok((id, schema, bytes))
    }
}
