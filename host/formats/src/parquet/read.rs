//! Parquet files. The library decodes them, and [`columnar`] makes their values ours.

use std::fs::File;
use std::io::{self, Read as _, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Fields;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::Length;
use wasmill_api::{Batch, Fault, Helpers, Read, SplitReader};
use xxhash_rust::xxh3::xxh3_64;

use super::decoders::Decoders;
use super::leaves;
use super::ranges::Ranges;
pub use super::schema::load_metadata;
use crate::columnar::{self, Finder};
use crate::names::reject;
use crate::parquet::schema;
use crate::position::{self, Kind};
use crate::value::{BatchBuilder, Column};
use crate::{DataFile, Decoding, Whole};

const MAX_BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 4 << 20;
const SHARED_FILE_BYTES: u64 = 1 << 20;
/// Columns differ in cost, so there are more runs of them than cores.
pub(super) const RUNS_A_CORE: usize = 5;
/// A fingerprint covers this much of a split's start, and of the file's end, where its index is.
const CHECKED_BYTES: u64 = 1 << 20;

pub struct ParquetReader {
    name: String,
    ranges: Ranges,
    batches: Decoders,
    /// What is left of the last batch decoded.
    ahead: Option<RecordBatch>,
    /// Each column with the places that lead to it in a decoded batch, if the file has it.
    columns: Vec<(Column, Option<Vec<usize>>)>,
    /// The split's rows and the next of them, counted in the file.
    rows: Range<u64>,
    next_row: u64,
    /// The rows of the last read.
    given: Vec<u64>,
    bytes: u64,
    digest: u64,
}

impl ParquetReader {
    /// Reads the row groups that start within `range`.
    pub fn open(
        named: &dyn DataFile,
        decoding: &Decoding,
        range: Range<u64>,
        position: Option<&[u8]>,
    ) -> Result<Self, Fault> {
        let name = named.name();
        let unreadable = |error| Fault::io(format_args!("cannot read {name}"), &error);
        let (ranges, digest) = match named.open_whole().map_err(unreadable)? {
            Whole::Remote(object) => (Ranges::of_object(name, object.clone()), object.version()),
            Whole::Local(file) => {
                let length = file.metadata().map_err(unreadable)?.len();
                let digest = fingerprint(&file, range.start, length).map_err(unreadable)?;
                (Ranges::File(Arc::new(file)), digest)
            }
        };
        let length = ranges.len();
        let [done, saved] = position.map_or(Ok([0, digest]), |saved| position::decode(Kind::Parquet, saved))?;
        if saved != digest {
            return Err(position::changed(name, "its content is different"));
        }
        let metadata = load_metadata(&ranges, name).map_err(|fault| ranges.explain(fault))?;
        let roots = project(metadata.schema().fields(), decoding, name).map_err(|fault| fault.within(name))?;
        let columns = BatchBuilder::new(&decoding.columns, &decoding.options)?.columns;
        let mask_of = |roots: &[Vec<usize>]| ProjectionMask::leaves(metadata.parquet_schema(), roots.concat());
        let mask = guarded(name, || Ok(mask_of(&roots)))?;
        schema::check_codecs(metadata.metadata().row_groups(), &mask, name)?;
        let (batches, rows) = guarded(name, || {
            let selection = Selection::new(metadata.metadata().row_groups(), &mask, &range, done, length)?;
            // A dictionary stores a value in a few bits.
            let row_bytes = selection.row_bytes.max(8 * columns.len() as u64);
            ranges.expect(metadata.metadata().row_groups(), &selection.groups, &mask);
            // An object is read on a thread of its own already, and a small file is not worth the hand-overs.
            let is_shared = matches!(ranges, Ranges::File(_)) && length >= SHARED_FILE_BYTES;
            let helpers = if is_shared { decoding.helpers.clone() } else { Helpers::default() };
            let run = roots.len().div_ceil(if helpers.cores() > 1 { RUNS_A_CORE * helpers.cores() } else { 1 }).max(1);
            let reader = |roots: &[Vec<usize>]| {
                ParquetRecordBatchReaderBuilder::new_with_metadata(ranges.clone(), metadata.clone())
                    .with_projection(mask_of(roots))
                    .with_row_groups(selection.groups.clone())
                    .with_offset(selection.skip as usize)
                    .with_batch_size((BATCH_BYTES / row_bytes).clamp(1, MAX_BATCH_ROWS) as usize)
                    .build()
            };
            let readers =
                roots.chunks(run).chain(roots.is_empty().then_some(&[][..])).map(reader).collect::<Result<_, _>>()?;
            let batches = Decoders::new(name, readers, helpers);
            Ok((batches, selection.rows))
        })
        .map_err(|fault| ranges.explain(fault))?;
        // What is decoded has fewer fields than the file, so the columns are in other places there.
        let columns = columns.into_iter().zip(paths(&Finder::new(batches.fields()), decoding)?).collect();
        let (next_row, bytes) = (rows.start + done, length.min(range.end).saturating_sub(range.start));
        let name = name.to_owned();
        Ok(Self { name, ranges, batches, ahead: None, columns, rows, next_row, given: Vec::new(), bytes, digest })
    }

    fn place(&self, row: u64) -> String {
        format!("{}, row {}", self.name, row + 1)
    }
}

impl SplitReader for ParquetReader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let decoded = match self.ahead.take() {
            None => self.batches.next().map_err(|fault| self.ranges.explain(fault))?,
            ahead => ahead,
        };
        let Some(decoded) = decoded else {
            let whole = self.next_row == self.rows.end;
            return if whole {
                Ok(Read::End)
            } else {
                Err(damaged(&self.name, "its index counts other rows than it has"))
            };
        };
        let count = decoded.num_rows().min(max_rows.max(1));
        self.ahead = (count < decoded.num_rows()).then(|| decoded.slice(count, decoded.num_rows() - count));
        let decoded = decoded.slice(0, count);
        let mut errors = Vec::new();
        let convert = |(column, path): &mut (Column, Option<Vec<usize>>)| {
            columnar::column(&decoded, count, path.as_deref(), column, &mut errors)
        };
        let mut batch = Batch::new(count, self.columns.iter_mut().map(convert).collect::<Result<_, _>>()?);
        let first = self.next_row;
        self.next_row += count as u64;
        self.given.clear();
        self.given.extend(first..self.next_row);
        if let Some(kept) = columnar::rows_without(&mut errors, count) {
            self.given = kept.iter().map(|&row| first + u64::from(row)).collect();
            batch = batch.take(&kept.into())?;
        }
        let reject =
            |(row, error)| reject(error, self.place(first + row as u64), &columnar::row_as_json(&decoded, row));
        Ok(Read::Rows(batch, errors.into_iter().map(reject).collect()))
    }

    fn position(&self) -> Vec<u8> {
        position::encode(Kind::Parquet, &[self.next_row - self.rows.start, self.digest])
    }

    fn locate(&self, row: usize) -> String {
        self.given.get(row).map_or_else(|| self.name.to_owned(), |&row| self.place(row))
    }

    fn progress(&self) -> u64 {
        let (done, all) = (self.next_row - self.rows.start, self.rows.end - self.rows.start);
        (u128::from(self.bytes) * u128::from(done)).checked_div(all.into()).map_or(self.bytes, |bytes| bytes as u64)
    }
}

/// The places that lead to each column among some fields, if they have it.
fn paths(finder: &Finder<'_>, decoding: &Decoding) -> Result<Vec<Option<Vec<usize>>>, Fault> {
    decoding.columns.iter().map(|column| finder.resolve(column).map_err(Fault::lasting)).collect()
}

/// The leaves to decode, for each top-level field that has any.
fn project(fields: &Fields, decoding: &Decoding, name: &str) -> Result<Vec<Vec<usize>>, Fault> {
    let (finder, Decoding { columns, siblings, .. }) = (Finder::new(fields), decoding);
    let paths = paths(&finder, decoding)?;
    siblings.admit(name, paths.iter().map(Option::is_some), |index| finder.lacks(&columns[index]))?;
    siblings.admit_without(name, finder.absent_field(columns));
    let found =
        paths.iter().zip(columns).filter_map(|(path, column)| Some((path.as_deref()?, column.field.column_type)));
    Ok(leaves::needed(fields, found))
}

/// What is left to read of a split.
struct Selection {
    groups: Vec<usize>,
    /// The rows of the first of them that have been read.
    skip: u64,
    /// All the split's rows, counted in the file.
    rows: Range<u64>,
    /// The greatest mean size of a row in any group.
    row_bytes: u64,
}

impl Selection {
    fn new(
        groups: &[RowGroupMetaData],
        mask: &ProjectionMask,
        range: &Range<u64>,
        done: u64,
        file_bytes: u64,
    ) -> Result<Self, ParquetError> {
        let mut selection = Self { groups: Vec::new(), skip: done, rows: 0..0, row_bytes: 1 };
        let bad = || ParquetError::General("its index points outside the file".to_owned());
        let mut start = 0;
        for (index, group) in groups.iter().enumerate() {
            let mut first = None;
            for chunk in group.columns() {
                let offset = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
                let extent = u64::try_from(offset).ok().zip(u64::try_from(chunk.compressed_size()).ok());
                first.get_or_insert(extent.filter(|(offset, size)| offset + size <= file_bytes).ok_or_else(bad)?.0);
            }
            // Never going back keeps each split's groups together, in whatever order they are stored.
            start = first.unwrap_or(0).max(start);
            let rows = u64::try_from(group.num_rows()).ok().filter(|&rows| rows < 1 << 40).ok_or_else(bad)?;
            if start < range.start {
                selection.rows = selection.rows.end + rows..selection.rows.end + rows;
            } else if start < range.end {
                selection.rows.end += rows;
                if selection.groups.is_empty() && selection.skip >= rows {
                    selection.skip -= rows;
                } else {
                    selection.groups.push(index);
                    let text_bytes = group.columns().iter().filter_map(|chunk| chunk.unencoded_byte_array_data_bytes());
                    // A list's items may take no room in the file.
                    let read = group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
                    let word_bytes =
                        read.map(|(_, chunk)| chunk.num_values().saturating_mul(8)).fold(0, i64::saturating_add);
                    let bytes = group.total_byte_size().max(text_bytes.fold(0, i64::saturating_add)).max(word_bytes);
                    selection.row_bytes = selection.row_bytes.max(bytes.unsigned_abs() / rows.max(1));
                }
            }
        }
        Ok(selection)
    }
}

fn fingerprint(mut file: &File, start: u64, length: u64) -> io::Result<u64> {
    let mut bytes = length.to_le_bytes().to_vec();
    for offset in [start, length.saturating_sub(CHECKED_BYTES)] {
        file.seek(SeekFrom::Start(offset))?;
        file.take(CHECKED_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(xxh3_64(&bytes))
}

/// Calls the library, which may panic on a damaged file.
pub(crate) fn guarded<T>(name: &str, call: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Fault> {
    match columnar::caught(call) {
        Some(Ok(value)) => Ok(value),
        Some(Err(ParquetError::External(ref error)))
            if let Some(error) = error.downcast_ref::<io::Error>()
                && error.raw_os_error().is_some() =>
        {
            Err(Fault::io(format_args!("cannot read {name}"), error))
        }
        Some(Err(error)) => Err(damaged(name, &error.to_string())),
        None => Err(damaged(name, "its data does not fit its index")),
    }
}

pub(super) fn damaged(name: &str, cause: &str) -> Fault {
    Fault::lasting(format!(
        "cannot read {name} as Parquet ({}); if it is damaged or cut short get a whole copy, or else check `format`",
        cause.replace(char::is_control, " ")
    ))
}
