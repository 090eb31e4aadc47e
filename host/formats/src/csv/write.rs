//! CSV: exact for programs, or without formulas for spreadsheets.

use wasmill_api::text::Cells;
use wasmill_api::{Batch, ColumnType, Schema};

use crate::{Records, TextEncoder};

/// Without it Excel reads a file in the machine's own code page.
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) struct CsvEncoder {
    pub schema: Schema,
    pub for_spreadsheets: bool,
}

impl TextEncoder for CsvEncoder {
    fn push_header(&self, out: &mut Vec<u8>) {
        if self.for_spreadsheets {
            out.extend_from_slice(BYTE_ORDER_MARK.as_bytes());
        }
        for (index, field) in self.schema.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            let start = out.len();
            out.extend_from_slice(field.name.as_bytes());
            self.disarm(start, out);
            quote(start, out);
        }
        out.push(b'\n');
    }

    fn records<'a>(&'a self, batch: &'a Batch, rows: &'a [u32]) -> Records<'a> {
        let columns = Cells::all(&self.schema, &batch.columns);
        Records::new(rows, move |row, _, out| self.push_row(&columns, row, out))
    }
}

impl CsvEncoder {
    /// Appends a record, less its line feed.
    pub fn push_row(&self, columns: &[Cells<'_>], row: usize, out: &mut Vec<u8>) {
        let record_start = out.len();
        for (index, (field, cells)) in self.schema.iter().zip(columns).enumerate() {
            if index > 0 {
                out.push(b',');
            }
            if cells.is_null(row) {
                continue;
            }
            let start = out.len();
            cells.push_plain(row, out);
            match field.column_type {
                ColumnType::String
                | ColumnType::Json
                | ColumnType::Bytes
                | ColumnType::List(_)
                | ColumnType::Struct(_) => {
                    self.disarm(start, out);
                    quote(start, out);
                }
                ColumnType::Timestamp => {
                    pad_fraction(out);
                    self.disarm(start, out);
                }
                ColumnType::Date => self.disarm(start, out),
                // polars takes a column with `Infinity` for text.
                ColumnType::Float64 if out.ends_with(b"Infinity") => {
                    out.truncate(out.len() - b"Infinity".len());
                    out.extend_from_slice(b"inf");
                    self.disarm(start, out);
                }
                ColumnType::Bool | ColumnType::Int64 | ColumnType::Float64 | ColumnType::Decimal { .. } => {}
            }
        }
        // A lone null would be a blank line, which readers skip.
        if out.len() == record_start {
            out.extend_from_slice(b"\"\"");
        }
    }

    #[inline]
    fn disarm(&self, start: usize, out: &mut Vec<u8>) {
        if self.for_spreadsheets {
            let cell = out.split_off(start);
            push_without_formulas(&String::from_utf8_lossy(&cell), out);
        }
    }
}

/// Puts `'` wherever a formula could start. That is also within the text, because a spreadsheet that divides cells at
/// `;` or at tabs sees none of our quotes as the start of a cell.
fn push_without_formulas(text: &str, out: &mut Vec<u8>) {
    let is_skipped = |it: char| it.is_whitespace() || it.is_control() || matches!(it, '"' | '\u{feff}');
    let is_formula =
        |text: &str| text.trim_start_matches(is_skipped).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    for (index, stretch) in text.split_inclusive([';', '\t', '\r', '\n']).enumerate() {
        if is_formula(stretch) || (index == 0 && (is_formula(text) || text.starts_with(['\t', '\r']))) {
            out.push(b'\'');
        }
        out.extend_from_slice(stretch.as_bytes());
    }
}

/// Gives the time that ends `out` six digits of fraction, since pandas wants one spelling for a whole column.
fn pad_fraction(out: &mut Vec<u8>) {
    let end: &[u8] = match out[..] {
        [.., b'.', _, _, _, _, _, _, _] => return,
        [.., b'.', _, _, _, _] => b"000Z",
        _ => b".000000Z",
    };
    out.pop();
    out.extend_from_slice(end);
}

/// Quotes the cell that runs from `start` to the end of `out`, if a reader could mistake it.
fn quote(start: usize, out: &mut Vec<u8>) {
    let cell = &out[start..];
    let special = cell.iter().fold(false, |found, byte| found | matches!(byte, b',' | b'"' | b'\n' | b'\r'));
    let empty_or_padded = [cell.first(), cell.last()].iter().any(|end| end.is_none_or(u8::is_ascii_whitespace));
    if !special && !empty_or_padded {
        return;
    }
    let end = out.len();
    out.push(b'"');
    for at in start..end {
        let byte = out[at];
        if byte == b'"' {
            out.push(byte);
        }
        out.push(byte);
    }
    out.push(b'"');
    out.drain(start..end);
}
