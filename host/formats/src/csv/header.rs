//! Finds a CSV file's delimiter and header, below any title.

use std::cmp::Reverse;
use std::task::Poll;

use memchr::memchr2;

use super::cells::{Cells, Flaw};
use crate::names::Names;
use crate::text::{SAMPLE_BYTES, Sample};
use crate::value::number::{digits, may_group_by_point};
use crate::{Quotes, ReadOptions};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header is among this many records, not counting blank ones.
const MAX_RECORDS: usize = 100;

/// How a CSV file is laid out.
pub struct Layout {
    pub delimiter: u8,
    /// Empty if the file is.
    pub names: Vec<String>,
    /// The bytes before the first record, less the line end that follows them.
    pub length: usize,
    /// Semicolons suggest a country where points group thousands, and no number says otherwise.
    pub doubtful_points: bool,
    /// The header as it is written. Empty if the file has none.
    pub line: Vec<u8>,
    /// There is text above the header.
    pub has_title: bool,
    /// The header has a space beside each delimiter, so its writer pads cells.
    pub is_padded: bool,
    /// The records have a delimiter after their last cell, and the header has none.
    pub ends_in_delimiter: bool,
    /// The writer may have had no way to spell null but `""`.
    pub may_quote_nulls: bool,
}

struct Record {
    cells: Vec<String>,
    start: usize,
    end: usize,
    is_padded: bool,
    /// One of its cells has no quotes.
    has_bare_cell: bool,
}

impl Record {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#')
    }

    /// Whether it is a record of `width` cells with a delimiter after the last.
    fn ends_in_delimiter(&self, width: usize) -> bool {
        self.cells.len() == width + 1 && self.cells[width].is_empty()
    }

    fn has_number(&self) -> bool {
        self.cells.iter().any(|cell| cell.starts_with(|first: char| first.is_ascii_digit()))
    }
}

/// The first records, as one delimiter divides them.
struct Reading<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// Those that are not blank.
    records: Vec<Record>,
    /// Where the last empty line starts, and the last line of only delimiters.
    last_empty_line: usize,
    last_empty_row: usize,
}

impl<'a> Reading<'a> {
    fn new(sample: Sample<'a>, mut at: usize, delimiter: u8, quotes: Option<Quotes>) -> Self {
        let mut cells = Cells::new(delimiter, quotes);
        let (mut records, mut last_empty_line, mut last_empty_row) = (Vec::new(), 0, 0);
        while at < sample.text.len() && records.len() < MAX_RECORDS {
            let text = &sample.text[at..];
            let lossy = |cell: &[u8]| String::from_utf8_lossy(cell).trim().to_owned();
            let record = match cells.split(text, sample.ended, usize::MAX) {
                Ok(length) => Record {
                    cells: (0..cells.count()).map(|index| lossy(cells.get(text, index, true))).collect(),
                    start: at,
                    end: at + length,
                    is_padded: cells.are_padded(text),
                    has_bare_cell: !cells.are_all_quoted(text),
                },
                Err(flaw) => match memchr2(b'\n', b'\r', text).or(sample.ended.then_some(text.len())) {
                    Some(length) if flaw != Flaw::Incomplete || !sample.growing => {
                        let cells = vec![lossy(&text[..length])];
                        Record { cells, start: at, end: at + length, is_padded: false, has_bare_cell: false }
                    }
                    _ => break,
                },
            };
            at = record.end + 1 + usize::from(sample.text[record.end..].starts_with(b"\r\n"));
            if record.filled() > 0 {
                records.push(record);
            } else if record.cells.len() > 1 && record.has_bare_cell {
                last_empty_row = record.start;
            } else if record.start == record.end && sample.text[..record.start].ends_with(b"\n") {
                last_empty_line = record.start;
            }
        }
        Self { text: sample.text, delimiter, records, last_empty_line, last_empty_row }
    }

    /// The first record that has all the `wanted` names, unless one above it looks like a header too.
    fn header_with(&self, wanted: &[String]) -> Option<usize> {
        let has_all = |record: &Record| {
            let names = Names::new(&record.cells);
            wanted.iter().all(|name| !names.matches(name).is_empty())
        };
        let place = self.records.iter().position(has_all)?;
        let header = &self.records[place];
        let is_title = |above: &Record| {
            above.is_comment() || above.cells.len() != header.cells.len() || above.filled() < header.filled()
        };
        self.records[..place].iter().all(is_title).then_some(place)
    }

    /// How many records have the commonest number of cells, and that number.
    fn usual_width(&self) -> (usize, usize) {
        let widths = || self.records.iter().filter(|record| !record.is_comment()).map(|record| record.cells.len());
        widths().map(|width| (widths().filter(|&other| other == width).count(), width)).max().unwrap_or((0, 0))
    }

    /// The first record that is as wide as most and not mostly empty, as a title is.
    fn header_by_shape(&self) -> usize {
        let (_, width) = self.usual_width();
        let usual = |record: &&Record| record.cells.len() == width;
        let fullest = self.records.iter().filter(usual).map(Record::filled).max().unwrap_or(0);
        // An index column has no name.
        let is_full = |record: &Record| (record.filled() + usize::from(record.cells[0].is_empty())) * 2 > fullest;
        let width = match width.saturating_sub(1) {
            short if self.records.iter().filter(usual).all(|record| record.ends_in_delimiter(short)) => short..=width,
            _ => width..=width,
        };
        self.records.iter().position(|record| width.contains(&record.cells.len()) && is_full(record)).unwrap_or(0)
    }

    /// Whether something shows that the record at `header` is one, and not a value below the first line.
    fn shows_header(&self, header: usize) -> bool {
        let (above, rest) = self.records.split_at(header);
        above.iter().all(Record::is_comment) || (!rest[0].has_number() && rest.iter().any(Record::has_number))
    }

    fn layout(&self, names: Vec<String>, length: usize) -> Layout {
        let shows_point = |cell: &String| match digits(cell.trim_start_matches('-').as_bytes()) {
            ([_, ..], [b'.', rest @ ..]) => {
                matches!(digits(rest), ([_, ..], [])) && !may_group_by_point(cell.as_bytes())
            }
            _ => false,
        };
        let doubtful_points =
            self.delimiter == b';' && !self.records.iter().flat_map(|row| &row.cells).any(shows_point);
        Layout {
            delimiter: self.delimiter,
            length,
            doubtful_points,
            line: Vec::new(),
            has_title: false,
            is_padded: false,
            ends_in_delimiter: mostly_end_in_delimiter(&self.records, names.len()),
            may_quote_nulls: names.len() == 1,
            names,
        }
    }

    /// It waits for the first record below the header, which tells how records end.
    fn layout_at(&self, place: usize, sample: Sample<'_>) -> Poll<Layout> {
        let (header, below) = (&self.records[place], &self.records[place + 1..]);
        if below.is_empty() && sample.growing && self.records.len() < MAX_RECORDS {
            return Poll::Pending;
        }
        let may_quote_nulls = match header.cells.len() {
            1 => self.last_empty_line < header.end,
            _ => self.last_empty_row < header.end && !self.records[place..].iter().any(|record| record.has_bare_cell),
        };
        Poll::Ready(Layout {
            line: self.text[header.start..header.end].to_vec(),
            has_title: !self.records[..place].iter().all(Record::is_comment),
            is_padded: header.is_padded,
            ends_in_delimiter: mostly_end_in_delimiter(below, header.cells.len()),
            may_quote_nulls,
            ..self.layout(header.cells.clone(), header.end)
        })
    }
}

/// Where only a few do, a cell may hold a delimiter that lacks its quotes.
fn mostly_end_in_delimiter(records: &[Record], width: usize) -> bool {
    records.iter().filter(|record| record.ends_in_delimiter(width)).count() * 2 > records.len()
}

/// The layout of the file that starts with `sample`. Its header may lack some of the `wanted` names.
pub fn detect(sample: Sample<'_>, wanted: &[String], options: &ReadOptions) -> Result<Poll<Layout>, String> {
    let (hint, start) = match sample.text {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter @ (b'\t' | b' '..=b'~'), b'\n' | b'\r', ..]
            if *delimiter != b'"' =>
        {
            (Some(*delimiter), 5)
        }
        _ => (None, 0),
    };
    let delimiters = options.delimiter.map(|stated| stated as u8).or(hint).map_or(DELIMITERS.to_vec(), |one| vec![one]);
    let read = |delimiter| Reading::new(sample, start, delimiter, options.quotes);
    let mut readings: Vec<_> = delimiters.into_iter().map(read).collect();
    readings.retain(|reading| !reading.records.is_empty());
    let Some(seen) = readings.iter().map(|reading| reading.records.len()).max() else {
        return match sample {
            Sample { growing: true, .. } => Ok(Poll::Pending),
            Sample { ended: false, .. } if options.header.is_none() => {
                Err(format!("there is no header line in the first {SAMPLE_BYTES} bytes; check `format`"))
            }
            _ => {
                let blank = read(options.delimiter.map_or(b',', |one| one as u8));
                let length = if sample.ended { sample.text.len() } else { start };
                Ok(Poll::Ready(blank.layout(options.header.clone().unwrap_or_default(), length)))
            }
        };
    };
    // Sorting is stable, so that among equals a comma wins.
    if let Some(names) = &options.header {
        let fits = |row: &&Record| row.cells.len() == names.len() || row.ends_in_delimiter(names.len());
        let fitting = |reading: &Reading<'_>| reading.records.iter().filter(fits).count();
        readings.sort_by_cached_key(|reading| Reverse(fitting(reading)));
        return Ok(Poll::Ready(readings[0].layout(names.clone(), start)));
    }
    if !wanted.is_empty() {
        let headers = readings.iter().filter_map(|reading| Some((reading, reading.header_with(wanted)?)));
        let order = |&(reading, header): &(&Reading<'_>, usize)| {
            (reading.records[header].end, Reverse(reading.records[header].cells.len()))
        };
        if let Some((reading, header)) = headers.min_by_key(order) {
            return Ok(reading.layout_at(header, sample));
        }
    }
    if sample.growing && seen < if wanted.is_empty() { 2 } else { MAX_RECORDS } {
        return Ok(Poll::Pending);
    }
    readings.sort_by_cached_key(|reading| Reverse(Some(reading.usual_width()).filter(|&(_, width)| width > 1)));
    let (best, header) = (&readings[0], readings[0].header_by_shape());
    // No writer of commas puts quotes around a value for its semicolons, so a title may be one column's header.
    let is_one_column = |reading: &&Reading<'_>| {
        reading.delimiter == b',' && best.delimiter != b',' && reading.records.iter().all(|row| row.cells.len() == 1)
    };
    Ok(match readings.iter().find(is_one_column) {
        Some(column) if !best.shows_header(header) => column.layout_at(0, sample),
        _ => best.layout_at(header, sample),
    })
}

impl Layout {
    pub fn is_utf8(&self) -> bool {
        !self.names.iter().any(|name| name.contains('\u{fffd}'))
    }

    /// Adds what may help to an error about a name.
    pub fn advise(&self, why: String) -> String {
        if !self.is_utf8() {
            format!("{why}. The header is not UTF-8: set `encoding`")
        } else if self.names.len() == 1 {
            format!("{why}. If cells are divided by something other than , ; | or a tab, set `delimiter`")
        } else {
            format!("{why}. For a file without a header line, list its columns in `header`")
        }
    }
}
