//! What a source decodes, whatever its format.

use std::sync::Arc;

use wasmill_api::{Fault, Helpers, SourceColumn, SourceSpec, Upserts};

use crate::debezium::read::Debezium;
use crate::siblings::Siblings;
use crate::text::input::Input;
use crate::text::{TextReader, stream};
use crate::{Format, ReadOptions, value};

/// Keeps a batch's string offsets within 32 bits.
const MAX_RECORD_LIMIT_BYTES: u64 = 1 << 30;

/// One read of a binary format stops once its records would decode to about this much.
pub const READ_COST_BYTES: usize = 16 << 20;
/// With the above, it keeps a batch's string offsets within 32 bits.
const MAX_RECORD_COST_BYTES: usize = 3 << 29;
/// What one decoded value is taken to cost, beside its own bytes.
pub const VALUE_BYTES: usize = 16;

/// What one record may cost once it is decoded.
pub fn room_bytes(options: &ReadOptions) -> usize {
    (options.max_record_bytes as usize).saturating_mul(16).min(MAX_RECORD_COST_BYTES)
}

#[derive(Clone)]
pub struct Decoding {
    pub columns: Vec<SourceColumn>,
    pub options: ReadOptions,
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub upsert: Option<Upserts>,
    pub siblings: Arc<Siblings>,
    pub helpers: Helpers,
}

impl Decoding {
    pub fn new(spec: &SourceSpec, options: &ReadOptions) -> Result<Self, Fault> {
        Ok(Self { upsert: spec.upsert.clone(), ..Self::of(spec.columns.clone(), options)? })
    }

    pub fn of(columns: Vec<SourceColumn>, options: &ReadOptions) -> Result<Self, Fault> {
        if options.delimiter.is_some_and(|delimiter| !delimiter.is_ascii() || "\"\r\n".contains(delimiter)) {
            return Err(Fault::refused("`delimiter` must be one ASCII character, and not a quote or a line end"));
        }
        if options.decimal_mark.is_some_and(|mark| mark != '.' && mark != ',') {
            return Err(Fault::refused("`decimal-mark` must be \".\" or \",\""));
        }
        if !(1..=MAX_RECORD_LIMIT_BYTES).contains(&options.max_record_bytes) {
            return Err(Fault::refused("`max-record-size` must be from 1 byte to 1GiB"));
        }
        if options.header.as_ref().is_some_and(Vec::is_empty) {
            return Err(Fault::refused("`header` is empty; list all of the file's columns, or leave it out"));
        }
        value::BatchBuilder::new(&columns, options)?;
        let encoding = stream::stated_encoding(options)?;
        Ok(Self {
            columns,
            options: options.clone(),
            encoding,
            upsert: None,
            siblings: Arc::default(),
            helpers: Helpers::default(),
        })
    }

    pub(crate) fn debezium(&self) -> Result<Box<Debezium>, Fault> {
        Debezium::new(&self.columns, self.upsert.clone()).map(Box::new)
    }

    /// Refuses columns that a text format cannot give.
    pub fn check_text(&self, format: Format) -> Result<(), Fault> {
        TextReader::new("", Input::new(Box::new(std::io::empty())), format, self).map(drop)
    }
}
