//! What the targets in `fuzz/` call.

use std::io::Cursor;

use wasmill_api::{Fault, SourceColumn, SplitReader};

pub use crate::avro::{Records, Refusal, Schema};
pub use crate::csv::cells::Cells;
pub use crate::json::read::Json;
use crate::text::TextReader;
use crate::text::input::Input;
pub use crate::value::{BatchBuilder, Column};
use crate::{Decoding, Format, ReadOptions};

/// Reads `text` from its start, or from a saved position.
pub fn csv_reader(
    text: &[u8],
    columns: &[SourceColumn],
    options: &ReadOptions,
    position: Option<&[u8]>,
) -> Result<Box<dyn SplitReader>, Fault> {
    let open = || Input::new(Box::new(Cursor::new(text.to_vec())));
    let mut reader = TextReader::new("input", open(), Format::CSV, &Decoding::of(columns.to_vec(), options)?)?;
    if let Some(position) = position {
        reader.resume(position, || Ok(open()))?;
    }
    Ok(Box::new(reader))
}
