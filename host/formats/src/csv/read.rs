//! CSV records into rows.

use std::sync::Arc;
use std::task::Poll;

use wasmill_api::{ColumnType, Fault};

use super::cells::{Cells, Flaw};
use super::header::{self, Layout};
use crate::names::Names;
use crate::siblings::Siblings;
use crate::text::{Decoded, Record, RecordDecoder, Sample};
use crate::value::number::Mark;
use crate::value::{BatchBuilder, is_null_word};
use crate::{Decoding, QuotedEmpty, Quotes, ReadOptions};

/// The place of a column that the file lacks.
const ABSENT: usize = usize::MAX;
const QUOTED_NULL: &str = "\"\" was read as null, which the file spells in no other way; set `quoted-empty` to \"null\", \
                           or to \"string\" for the empty string";

#[derive(smart_default::SmartDefault)]
pub struct Csv {
    options: ReadOptions,
    notices: Notices,
    wanted: Vec<String>,
    #[default(Cells::new(b',', None))]
    cells: Cells,
    /// The cell of each column.
    places: Vec<usize>,
    /// A record may leave out the unnamed cells at the header's end, and no others.
    #[default(1)]
    min_cells: usize,
    #[default(1)]
    max_cells: usize,
    /// These are as in [`Layout`].
    header: Vec<u8>,
    ends_in_delimiter: bool,
    /// Absent if neither the job nor the file says.
    quoted_empty: Option<QuotedEmpty>,
    trims: bool,
    /// The last row so far looks like the line of totals under a spreadsheet's table.
    pub ends_in_totals: bool,
}

/// Says how the doubtful forms in a file were read.
#[derive(Default)]
struct Notices {
    file: String,
    siblings: Arc<Siblings>,
    /// Spares each further row the lock that all readers share.
    given: Vec<&'static str>,
}

impl Notices {
    #[cold]
    fn give(&mut self, notice: &'static str) {
        if !self.given.contains(&notice) {
            self.given.push(notice);
            self.siblings.warn_once(notice, format_args!("{}: {notice}", self.file));
        }
    }
}

impl Csv {
    pub fn new(name: &str, decoding: &Decoding) -> Result<Self, Fault> {
        let options = decoding.options.clone();
        let wanted: Vec<_> = decoding.columns.iter().map(|column| column.name_in_data().to_owned()).collect();
        if let Some(names) = options.header.as_ref().map(Names::new) {
            for name in &wanted {
                names.need(name).map_err(|why| Fault::refused(why).within("`header`"))?;
            }
        }
        let notices = Notices { file: name.to_owned(), siblings: decoding.siblings.clone(), given: Vec::new() };
        Ok(Self { options, notices, wanted, ..Self::default() })
    }

    fn places_in(&self, layout: &Layout) -> Result<Vec<usize>, Fault> {
        let (names, Notices { file, siblings, .. }) = (Names::new(&layout.names), &self.notices);
        let places: Result<Vec<_>, _> = self.wanted.iter().map(|name| names.find(name)).collect();
        let places = places.map_err(|why| Fault::lasting(layout.advise(why)))?;
        let lacks = |index: usize| layout.advise(names.lacks(&self.wanted[index]));
        if let Some(absent) = places.iter().position(Option::is_none) {
            // Any line would do as the header of a file whose columns are all null, so it must share a name.
            let first = layout.names.iter().find(|name| !name.is_empty()).map_or("", String::as_str);
            if !layout.is_utf8() || (places.iter().all(Option::is_none) && !siblings.is_neighbour(first)?) {
                return Err(Fault::lasting(lacks(absent)));
            }
        }
        siblings.admit(file, places.iter().map(Option::is_some), lacks)?;
        Ok(places.into_iter().map(|place| place.unwrap_or(ABSENT)).collect())
    }

    /// Decodes the record at the start of `text`, and gives its length. One that is malformed
    /// counts as its first line only, so that a stray quote takes no other record with it.
    #[inline]
    pub fn decode(
        &mut self,
        text: &[u8],
        line_length: usize,
        ended: bool,
        rows: &mut BatchBuilder,
    ) -> Poll<(usize, Result<(), String>)> {
        let (line, delimiter) = (&text[..line_length], self.cells.delimiter);
        let is_blank = line.iter().all(|&byte| byte == delimiter || byte.is_ascii_whitespace());
        if (is_blank && self.skips_blank(line))
            || (line.first() == self.header.first() && line == self.header && self.skips_header())
        {
            return Poll::Ready((line_length, Ok(())));
        }
        let most = self.max_cells + usize::from(self.ends_in_delimiter);
        let unquoted = self.cells.split_unquoted(line);
        let split = if unquoted { Ok(line_length) } else { self.cells.split(text, ended, most) };
        let error = match split {
            Ok(length) if length > line_length && self.may_be_records(&text[..length]) => {
                "a quote opens a cell of several lines, but each of them may be a record; if no cell is quoted set \
                 quotes = \"none\", and otherwise quotes = \"doubled\""
                    .to_owned()
            }
            Ok(length) if (self.min_cells..=self.max_cells).contains(&self.cells.count()) || self.has_spare(text) => {
                let outcome = self.push(text, rows);
                self.ends_in_totals = (is_blank && self.ends_in_totals)
                    || matches!(line, [b'T' | b't' | b'G' | b'g' | b'"', ..])
                        && outcome.is_ok()
                        && is_label_of_totals(self.cells.get(text, 0, true));
                return Poll::Ready((length, outcome));
            }
            Err(Flaw::Incomplete) => return Poll::Pending,
            Err(Flaw::Quote) => format!("a quote is not closed, or text follows the closing quote; {}", self.quoting()),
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

    /// What to do about a quote that is out of place.
    pub fn quoting(&self) -> &'static str {
        match self.options.quotes {
            Some(Quotes::Backslash) => "write a quote within a cell as \\\", or correct `quotes`",
            _ => {
                "write a quote within a cell as \"\", or set `quotes` to \"backslash\" if it is written \\\", or to \
                 \"none\" if no cell is quoted"
            }
        }
    }

    /// A line of only delimiters and padding is a row if it has the header's cells.
    #[cold]
    fn skips_blank(&mut self, line: &[u8]) -> bool {
        let cells = 1 + memchr::memchr_iter(self.cells.delimiter, line).count();
        let skips = self.trims || cells != self.max_cells + usize::from(self.ends_in_delimiter);
        if !skips && self.options.trim.is_none() {
            self.notices
                .give("a line of only empty cells was read as a row; set `trim` to false, or to true to drop it");
        }
        skips
    }

    /// Files that were joined have the header again. A list of words, though, may well hold its own name.
    #[cold]
    fn skips_header(&mut self) -> bool {
        match self.max_cells {
            _ if self.header.is_empty() => return false,
            1 => {
                self.notices.give("a line that repeats the header was read as a value, since there is only one column")
            }
            _ => self.notices.give("a line that repeats the header was skipped"),
        }
        self.max_cells > 1
    }

    /// Whether the last record is as wide as it should be, but for the delimiter at its end.
    fn has_spare(&self, text: &[u8]) -> bool {
        self.ends_in_delimiter
            && self.cells.count() == self.max_cells + 1
            && self.cells.raw(text, self.max_cells).trim_ascii().is_empty()
    }

    /// Whether each line of a record is a whole record if quotes are text. Many who write tabs or bars never quote,
    /// and text seldom holds those. Commas are in any address.
    #[cold]
    fn may_be_records(&self, record: &[u8]) -> bool {
        let delimiter = self.cells.delimiter;
        let mut lines = record.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
        let widths = self.max_cells..=self.max_cells + usize::from(self.ends_in_delimiter);
        self.options.quotes.is_none()
            && !matches!(delimiter, b',' | b';')
            && self.max_cells > 1
            && lines.all(|line| widths.contains(&(1 + memchr::memchr_iter(delimiter, line).count())))
    }

    #[inline]
    fn push(&mut self, text: &[u8], rows: &mut BatchBuilder) -> Result<(), String> {
        for (column, &place) in rows.columns.iter_mut().zip(&self.places) {
            if place == ABSENT {
                column.push_null();
                continue;
            }
            if column.takes_integers()
                && self.options.nulls.is_empty()
                && let Some(value) = self.cells.integer(text, place)
                && column.push_integer(value)
            {
                continue;
            }
            let is_string = column.column_type == ColumnType::String;
            let cell = self.cells.get(text, place, self.trims || !is_string);
            if cell.is_empty() {
                let is_text = is_string || column.column_type == ColumnType::Bytes;
                match self.quoted_empty {
                    _ if !is_text || !self.cells.is_quoted(text, place) => column.push_null(),
                    Some(QuotedEmpty::String) => column.push_raw(b"")?,
                    Some(QuotedEmpty::Null) => column.push_null(),
                    None => {
                        self.notices.give(QUOTED_NULL);
                        column.push_null();
                    }
                }
            } else if (!is_string && is_null_word(cell))
                || self.options.nulls.iter().any(|null| null.as_bytes() == cell)
            {
                column.push_null();
            } else {
                column.push_cell(cell).map_err(|why| column.refusal(cell, why))?;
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

impl RecordDecoder for Csv {
    /// Reads the header, and gives the length of all before the first record.
    fn start(&mut self, sample: Sample<'_>, rows: &mut BatchBuilder) -> Result<Poll<usize>, Fault> {
        let Poll::Ready(layout) = header::detect(sample, &self.wanted, &self.options).map_err(Fault::lasting)? else {
            return Ok(Poll::Pending);
        };
        if !layout.names.is_empty() {
            self.places = self.places_in(&layout)?;
        }
        self.cells = Cells::new(layout.delimiter, self.options.quotes);
        self.max_cells = layout.names.len();
        let named = layout.names.iter().rposition(|name| !name.is_empty());
        let read = self.places.iter().copied().filter(|&place| place != ABSENT);
        self.min_cells = read.chain(named).max().map_or(1, |last| last + 1);
        self.ends_in_delimiter = layout.ends_in_delimiter;
        self.quoted_empty = self.options.quoted_empty.or((!layout.may_quote_nulls).then_some(QuotedEmpty::String));
        (self.trims, self.header) = (self.options.trim.unwrap_or(layout.is_padded), layout.line);
        if layout.doubtful_points && self.options.decimal_mark.is_none() {
            rows.columns.iter_mut().for_each(|column| column.mark = Mark::Doubtful);
        }
        Ok(Poll::Ready(layout.length))
    }

    fn record(&mut self, record: Record<'_>, rows: &mut BatchBuilder) -> Decoded {
        let Record { text, line, ended, passed_bytes, follows_return } = record;
        if line.is_empty() && follows_return {
            return Poll::Ready((0, Ok(())));
        }
        match (self.decode(text, line.len(), ended, rows), passed_bytes) {
            (Poll::Pending, Some(bytes)) => {
                let error = format!(
                    "a quote is not closed within {bytes} bytes; raise `max-record-size`, or {}",
                    self.quoting()
                );
                Poll::Ready((line.len(), Err(error)))
            }
            (decoded, _) => decoded,
        }
    }

    /// Such a row may be real data, so it has been read like any other.
    fn end(&mut self, name: &str) {
        if std::mem::take(&mut self.ends_in_totals) {
            tracing::warn!(
                "{name}: the last row looks like a line of totals, and was read as data; if it is one, remove it"
            );
        }
    }
}
