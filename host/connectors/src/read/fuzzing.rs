//! What the targets in `fuzz/` call.

use std::io::Cursor;

use wasmill_api::{Fault, SplitReader};
use wasmill_plan::{Format, ReadOptions, SourceColumn};

use super::Decoding;
pub use super::file::fuzzing::*;
use super::text::TextReader;
pub use super::text::cells::Cells;
use super::text::input::Input;
pub use super::text::json::Json;
pub use super::value::{Column, Rows};
pub use crate::avro::{Records, Refusal, Schema};

/// Reads `text` from its start, or from a saved position.
pub fn csv_reader(
    text: &[u8],
    columns: &[SourceColumn],
    options: &ReadOptions,
    position: Option<&[u8]>,
) -> Result<Box<dyn SplitReader>, Fault> {
    let open = || Input::new(Box::new(Cursor::new(text.to_vec())));
    let mut reader = TextReader::new("input", open(), Format::Csv, &Decoding::of(columns.to_vec(), options)?)?;
    if let Some(position) = position {
        reader.resume(position, || Ok(open()))?;
    }
    Ok(Box::new(reader))
}
