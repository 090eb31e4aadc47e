//! Sources: files, standard input and generators. docs/sources.md states their rules.

pub(crate) mod columnar;
pub(crate) mod file;
#[cfg(fuzzing)]
pub mod fuzzing;
mod generate;
mod infer;
pub(crate) mod message;
mod parquet;
pub(crate) mod position;
pub(crate) mod siblings;
mod stdin;
pub(crate) mod text;
pub(crate) mod value;

use std::path::Path;
use std::sync::Arc;

use wasmill_api::{Fault, FaultKind, Source};
use wasmill_plan::{Format, ReadOptions, SourceColumn, SourceConnector, SourceSpec, Text, Upserts};

pub use self::infer::infer_columns;
use self::siblings::Siblings;
use self::text::debezium::Debezium;
use self::text::input::Input;
use self::text::{TextReader, stream};
use crate::objects::ObjectStores;

/// Keeps a batch's string offsets within 32 bits.
const MAX_RECORD_LIMIT_BYTES: u64 = 1 << 30;

/// Makes the source that `spec` declares, without reading any data.
///
/// `folder` is the job file's, and `reveal` gives the value of a secret. It is refused if its
/// options are wrong.
pub fn source(
    spec: &SourceSpec,
    folder: &Path,
    stores: &ObjectStores,
    reveal: &dyn Fn(&Text) -> Result<String, Fault>,
) -> Result<Arc<dyn Source>, Fault> {
    Ok(match &spec.connector {
        SourceConnector::File(declared) => {
            let files = file::Files::new(spec, declared, folder, stores, reveal)?;
            match declared.reload {
                Some(interval) => Arc::new(file::Lookup::new(files, interval)?),
                None => Arc::new(file::Tracked::new(files)),
            }
        }
        SourceConnector::Kafka(declared) => Arc::new(crate::kafka::Topics::new(spec, declared, folder, reveal)?),
        SourceConnector::Stdin { format, options } => {
            Arc::new(stdin::Stdin::new(*format, Decoding::new(spec, options)?, Box::new(std::io::stdin()))?)
        }
        SourceConnector::Nexmark { table, events } => Arc::new(generate::nexmark(*table, *events, &spec.columns)?),
        SourceConnector::Bids { events } => Arc::new(generate::bids(*events, &spec.columns)?),
    })
}

/// Refuses what [`source`] refuses, nothing to read, a column that no file has, and properties that do not fit together.
pub fn check_source(
    spec: &SourceSpec,
    folder: &Path,
    stores: &ObjectStores,
    reveal: &dyn Fn(&Text) -> Result<String, Fault>,
) -> Result<(), Fault> {
    source(spec, folder, stores, reveal)?;
    match &spec.connector {
        SourceConnector::File(declared) => {
            file::Files::new(spec, declared, folder, stores, reveal)?.check().map_err(refusal)
        }
        SourceConnector::Kafka(declared) => crate::kafka::Topics::new(spec, declared, folder, reveal)?.check(),
        _ => Ok(()),
    }
}

/// The same fault, met before anything has changed. One that may pass stays so, for a cluster's task to try again.
pub(crate) fn refusal(fault: Fault) -> Fault {
    if fault.kind == FaultKind::Passing { fault } else { Fault::refused(fault.message) }
}

/// What a source decodes, whatever its format.
#[derive(Clone)]
pub(crate) struct Decoding {
    columns: Vec<SourceColumn>,
    options: ReadOptions,
    encoding: Option<&'static encoding_rs::Encoding>,
    upsert: Option<Upserts>,
    siblings: Arc<Siblings>,
}

impl Decoding {
    fn new(spec: &SourceSpec, options: &ReadOptions) -> Result<Self, Fault> {
        Ok(Self { upsert: spec.upsert.clone(), ..Self::of(spec.columns.clone(), options)? })
    }

    fn of(columns: Vec<SourceColumn>, options: &ReadOptions) -> Result<Self, Fault> {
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
        value::Rows::new(&columns, options)?;
        let encoding = stream::stated_encoding(options)?;
        Ok(Self { columns, options: options.clone(), encoding, upsert: None, siblings: Arc::default() })
    }

    fn debezium(&self) -> Result<Box<Debezium>, Fault> {
        Debezium::new(&self.columns, self.upsert.clone()).map(Box::new)
    }

    /// Refuses columns that a text format cannot give.
    fn check_text(&self, format: Format) -> Result<(), Fault> {
        TextReader::new("", Input::new(Box::new(std::io::empty())), format, self).map(drop)
    }
}

#[cfg(test)]
mod tests;
