//! Finds a CSV file's delimiter and header, below any title.

use std::cmp::Reverse;
use std::task::Poll;

use memchr::memchr2;
use wasmill_plan::ReadOptions;

use super::cells::{Cells, Flaw};
use super::{SAMPLE_BYTES, Sample};
use crate::read::message::{find, matches};
use crate::read::value::number::{digits, may_group_by_point};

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
}

struct Record {
    cells: Vec<String>,
    end: usize,
}

impl Record {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn is_comment(&self) -> bool {
        self.cells[0].starts_with('#')
    }
}

/// The first records, as one delimiter divides them.
struct Reading {
    delimiter: u8,
    records: Vec<Record>,
}

impl Reading {
    fn new(sample: Sample<'_>, mut at: usize, delimiter: u8) -> Self {
        let (mut cells, mut records) = (Cells::new(delimiter), Vec::new());
        while at < sample.text.len() && records.len() < MAX_RECORDS {
            let text = &sample.text[at..];
            let lossy = |cell: &[u8]| String::from_utf8_lossy(cell).trim().to_owned();
            let (length, cells) = match cells.split(text, sample.ended, usize::MAX) {
                Ok(length) => (length, (0..cells.count()).map(|index| lossy(cells.get(text, index))).collect()),
                Err(flaw) => match memchr2(b'\n', b'\r', text).or(sample.ended.then_some(text.len())) {
                    Some(length) if flaw != Flaw::Incomplete || !sample.growing => {
                        (length, vec![lossy(&text[..length])])
                    }
                    _ => break,
                },
            };
            let record = Record { cells, end: at + length };
            at = record.end + 1;
            if record.filled() > 0 {
                records.push(record);
            }
        }
        Self { delimiter, records }
    }

    /// The first record that has all the `wanted` names, unless one above it looks like a header too.
    fn header_with(&self, wanted: &[String]) -> Option<usize> {
        let has_all = |record: &Record| wanted.iter().all(|name| !matches(name, &record.cells).is_empty());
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
        self.records.iter().position(|record| usual(&record) && is_full(record)).unwrap_or(0)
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
        Layout { delimiter: self.delimiter, names, length, doubtful_points }
    }

    fn layout_at(&self, header: usize) -> Layout {
        self.layout(self.records[header].cells.clone(), self.records[header].end)
    }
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
    let mut readings: Vec<_> = delimiters.into_iter().map(|delimiter| Reading::new(sample, start, delimiter)).collect();
    readings.retain(|reading| !reading.records.is_empty());
    let Some(seen) = readings.iter().map(|reading| reading.records.len()).max() else {
        return match sample {
            Sample { growing: true, .. } => Ok(Poll::Pending),
            Sample { ended: false, .. } if options.header.is_none() => {
                Err(format!("there is no header line in the first {SAMPLE_BYTES} bytes; check `format`"))
            }
            _ => {
                let blank = Reading { delimiter: options.delimiter.map_or(b',', |one| one as u8), records: Vec::new() };
                let length = if sample.ended { sample.text.len() } else { start };
                Ok(Poll::Ready(blank.layout(options.header.clone().unwrap_or_default(), length)))
            }
        };
    };
    // Sorting is stable, so that among equals a comma wins.
    if let Some(names) = &options.header {
        let fitting = |reading: &Reading| reading.records.iter().filter(|row| row.cells.len() == names.len()).count();
        readings.sort_by_cached_key(|reading| Reverse(fitting(reading)));
        return Ok(Poll::Ready(readings[0].layout(names.clone(), start)));
    }
    if !wanted.is_empty() {
        let headers = readings.iter().filter_map(|reading| Some((reading, reading.header_with(wanted)?)));
        let order = |&(reading, header): &(&Reading, usize)| {
            (reading.records[header].end, Reverse(reading.records[header].cells.len()))
        };
        if let Some((reading, header)) = headers.min_by_key(order) {
            return Ok(Poll::Ready(reading.layout_at(header)));
        }
    }
    if sample.growing && seen < if wanted.is_empty() { 2 } else { MAX_RECORDS } {
        return Ok(Poll::Pending);
    }
    readings.sort_by_cached_key(|reading| Reverse(Some(reading.usual_width()).filter(|&(_, width)| width > 1)));
    Ok(Poll::Ready(readings[0].layout_at(readings[0].header_by_shape())))
}

impl Layout {
    /// The cell that holds the column `name`.
    pub fn place(&self, name: &str) -> Result<usize, String> {
        find(name, &self.names).map_err(|why| {
            if self.names.iter().any(|name| name.contains('\u{fffd}')) {
                format!("{why}. The header is not UTF-8: set `encoding`")
            } else if self.names.len() == 1 {
                format!("{why}. If cells are divided by something other than , ; | or a tab, set `delimiter`")
            } else {
                format!("{why}. For a file without a header line, list its columns in `header`")
            }
        })
    }
}
