//! CSV records into rows.

use std::task::Poll;

use wasmill_engine::fault::Fault;
use wasmill_plan::{ColumnType, ReadOptions};

use super::cells::{Cells, Flaw};
use super::{Sample, header};
use crate::read::Decoding;
use crate::read::message::{find, name_in_data};
use crate::read::value::number::Mark;
use crate::read::value::{Rows, is_null_word};

pub struct Csv {
    options: ReadOptions,
    wanted: Vec<String>,
    cells: Cells,
    /// The cell of each column.
    places: Vec<usize>,
    /// A record may leave out the unnamed cells at the header's end, and no others.
    min_cells: usize,
    max_cells: usize,
    /// `""` is the empty string. It is null where a writer had no other way to spell that.
    has_empty_strings: bool,
    /// The last row so far looks like the line of totals under a spreadsheet's table.
    pub ends_in_totals: bool,
}

impl Csv {
    pub fn new(decoding: &Decoding) -> Result<Self, Fault> {
        let options = decoding.options.clone();
        let wanted: Vec<_> = decoding.columns.iter().map(|column| name_in_data(column).to_owned()).collect();
        if let Some(names) = &options.header {
            for name in &wanted {
                find(name, names).map_err(|why| Fault::refused(why).within("`header`"))?;
            }
        }
        Ok(Self {
            options,
            wanted,
            cells: Cells::new(b','),
            places: Vec::new(),
            min_cells: 1,
            max_cells: 1,
            has_empty_strings: false,
            ends_in_totals: false,
        })
    }

    /// Reads the header, and gives the length of all before the first record.
    pub fn start(&mut self, sample: Sample<'_>, rows: &mut Rows) -> Result<Poll<usize>, String> {
        let Poll::Ready(layout) = header::detect(sample, &self.wanted, &self.options)? else {
            return Ok(Poll::Pending);
        };
        if !layout.names.is_empty() {
            self.places = self.wanted.iter().map(|name| layout.place(name)).collect::<Result<_, _>>()?;
        }
        self.cells = Cells::new(layout.delimiter);
        self.max_cells = layout.names.len();
        // A writer that quotes its header quotes every cell.
        let quotes_all = sample.text[..layout.length].trim_ascii_end().ends_with(b"\"");
        self.has_empty_strings = layout.names.len() > 1 && !quotes_all;
        let named = layout.names.iter().rposition(|name| !name.is_empty());
        self.min_cells = self.places.iter().copied().chain(named).max().map_or(1, |last| last + 1);
        if layout.doubtful_points && self.options.decimal_mark.is_none() {
            rows.columns.iter_mut().for_each(|column| column.mark = Mark::Doubtful);
        }
        Ok(Poll::Ready(layout.length))
    }

    /// Decodes the record at the start of `text`, and gives its length. One that is malformed
    /// counts as its first line only, so that a stray quote takes no other record with it.
    #[inline]
    pub fn decode(
        &mut self,
        text: &[u8],
        line_length: usize,
        ended: bool,
        rows: &mut Rows,
    ) -> Poll<(usize, Result<(), String>)> {
        let (line, delimiter) = (&text[..line_length], self.cells.delimiter());
        if line.iter().all(|&byte| byte == delimiter || byte.is_ascii_whitespace()) {
            return Poll::Ready((line_length, Ok(())));
        }
        let unquoted = self.cells.split_unquoted(line);
        let split = if unquoted { Ok(line_length) } else { self.cells.split(text, ended, self.max_cells) };
        let error = match split {
            Ok(length) if (self.min_cells..=self.max_cells).contains(&self.cells.count()) => {
                let outcome = self.push(text, rows);
                self.ends_in_totals = matches!(line[0], b'T' | b't' | b'G' | b'g' | b'"')
                    && outcome.is_ok()
                    && is_label_of_totals(self.cells.get(text, 0));
                return Poll::Ready((length, outcome));
            }
            Err(Flaw::Incomplete) => return Poll::Pending,
            Err(Flaw::Quote) => {
                "a quote is not closed, or text follows the closing quote; write a quote within a cell as \"\""
                    .to_owned()
            }
            Ok(_) if self.cells.count() < self.min_cells => {
                format!("the record has only {} of the header's {} cells", self.cells.count(), self.max_cells)
            }
            Ok(_) | Err(Flaw::Wide) => format!(
                "the record has more cells than the header's {}; put quotes around a cell that holds {:?}",
                self.max_cells, delimiter as char
            ),
        };
        Poll::Ready((line_length, Err(error)))
    }

    #[inline]
    fn push(&mut self, text: &[u8], rows: &mut Rows) -> Result<(), String> {
        for (column, &place) in rows.columns.iter_mut().zip(&self.places) {
            if column.takes_integers()
                && self.options.nulls.is_empty()
                && let Some(value) = self.cells.integer(text, place)
                && column.push_integer(value)
            {
                continue;
            }
            let cell = self.cells.get(text, place);
            if cell.is_empty() {
                let is_text = matches!(column.column_type, ColumnType::String | ColumnType::Bytes);
                if is_text && self.has_empty_strings && self.cells.is_quoted(text, place) {
                    column.push_raw(b"")?;
                } else {
                    column.push_null();
                }
            } else if (column.column_type != ColumnType::String && is_null_word(cell))
                || self.options.nulls.iter().any(|null| null.as_bytes() == cell)
            {
                column.push_null();
            } else {
                column.push_text(cell).map_err(|why| column.refusal(cell, why))?;
            }
        }
        rows.count += 1;
        Ok(())
    }
}

fn is_label_of_totals(cell: &[u8]) -> bool {
    let label = cell.strip_suffix(b":").unwrap_or(cell);
    ["total", "totals", "grand total"].iter().any(|word| label.eq_ignore_ascii_case(word.as_bytes()))
}
