//! Proposes `columns` for a data file.

mod guess;
mod json;

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::task::Poll;

use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Fields};
use jiter::Jiter;
use wasmill_api::{Batch, Fault, Read, SplitReader};
use wasmill_plan::{ColumnType, Field, Format, QuotedEmpty, ReadOptions, SourceColumn, Upserts};

use self::guess::Guess;
use super::file::Named;
use super::message::{Names, quote};
use super::text::connect::Envelope;
use super::text::{BOM, SAMPLE_BYTES, Sample, TextReader, count_line_ends, header, stream};
use super::value::is_null_word;
use super::value::meaning::Meanings;
use super::value::number::{self, Mark};
use super::value::time::Times;
use super::{Decoding, columnar, parquet, refusal};

/// Types are inferred from this many records, or this much of their values.
const MAX_RECORDS: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;
/// Objects that lie deeper stay `json` columns.
const MAX_LEVELS: usize = 6;

/// The columns of a data file, each with the narrowest type that loses nothing of its first records.
///
/// Without `format` the extension tells. A nested field gets a flat name and a `from`. Every
/// fault is a refusal.
pub fn infer_columns(path: &Path, format: Option<Format>, options: &ReadOptions) -> Result<Vec<SourceColumn>, Fault> {
    let file = Named::new(path);
    let decoding = Decoding::of(Vec::new(), options)?;
    match path.metadata() {
        Ok(kind) if kind.is_file() => {}
        Ok(_) => return Err(Fault::refused(format!("{} is not a file; name one data file", file.name))),
        Err(error) => return Err(Fault::refused(format!("cannot read {}: {error}", file.name))),
    }
    let times = Times::new(None, None, options).map_err(Fault::refused)?;
    let found = match file.format(format)? {
        Format::Csv | Format::ExcelCsv => in_csv(&file, decoding, &times),
        Format::Parquet => in_parquet(&file),
        Format::Avro => in_avro(&file, options.avro_events),
        Format::Raw => Err(Fault::refused("`raw` is a format of messages, not of files")),
        Format::Lines => in_lines(&file, decoding),
        format @ (Format::Jsonl | Format::DebeziumJson) => in_json(&file, format, decoding, &times),
    };
    let found = found.map_err(refusal)?;
    if found.is_empty() {
        return Err(Fault::refused(format!("{} has no columns: it is empty, or `format` is wrong", file.name)));
    }
    // A top-level name cannot give way, since it may have a dot that `from` cannot spell.
    let mut taken: HashSet<_> =
        found.iter().filter(|found| !found.is_nested()).map(|found| found.path[0].clone()).collect();
    let column = |found: Found| {
        let mut name = found.path.join("_");
        while found.is_nested() && !taken.insert(name.clone()) {
            name.push('_');
        }
        if let Some(why) = found.ambiguity {
            tracing::warn!("the column {name:?} is left as text, because {why}");
        }
        SourceColumn { from: found.is_nested().then(|| found.path.join(".")), ..plain(&name, found.column_type) }
    };
    Ok(found.into_iter().map(column).collect())
}

/// A column, and the names that lead to it.
struct Found {
    path: Vec<String>,
    column_type: ColumnType,
    ambiguity: Option<&'static str>,
}

impl Found {
    fn new(path: &[&str], column_type: ColumnType, ambiguity: Option<&'static str>) -> Self {
        Self { path: path.iter().map(|&key| key.to_owned()).collect(), column_type, ambiguity }
    }

    fn is_nested(&self) -> bool {
        self.path.len() > 1
    }
}

fn plain(name: &str, column_type: ColumnType) -> SourceColumn {
    SourceColumn { field: Field::new(name, column_type), from: None, unit: None, pattern: None }
}

/// Shows the file's first batches to `observe`, and fails with the first reject if there was no row.
fn scan(file: &Named, format: Format, decoding: &Decoding, mut observe: impl FnMut(&Batch)) -> Result<(), Fault> {
    let mut reader = TextReader::new(&file.name, file.input(decoding, 0)?, format, decoding)?;
    let (mut rows, mut records, mut bytes, mut first_reject) = (0, 0, 0, None);
    while records < MAX_RECORDS
        && bytes < MAX_BYTES
        && let Read::Rows(batch, rejects) = reader.read(4096)?
    {
        observe(&batch);
        (rows, records, bytes) = (rows + batch.rows, records + batch.rows + rejects.len(), bytes + batch.bytes());
        first_reject = first_reject.or(rejects.into_iter().next());
    }
    match first_reject {
        Some(reject) if rows == 0 => Err(Fault::refused(reject.error).within(reject.location.unwrap_or_default())),
        Some(reject) if format == Format::Csv => {
            let (place, count) = (reject.location.unwrap_or_default(), records - rows);
            tracing::warn!("{count} of the first {records} records cannot be read, such as {place}: {}", reject.error);
            Ok(())
        }
        _ => Ok(()),
    }
}

fn in_csv(file: &Named, mut decoding: Decoding, times: &Times) -> Result<Vec<Found>, Fault> {
    let mut input = file.input(&decoding, 0)?;
    while input.data().len() < SAMPLE_BYTES && !input.ended {
        input.fill().map_err(|error| stream::fault(&file.name, &error))?;
    }
    let text = input.data().strip_prefix(BOM).unwrap_or(input.data());
    let layout = header::detect(Sample { text, ended: input.ended, growing: false }, &[], &decoding.options);
    let Poll::Ready(layout) = layout.map_err(|why| Fault::refused(why).within(&file.name))? else {
        return Ok(Vec::new());
    };
    let names: Vec<_> = layout.names.iter().filter(|name| !name.is_empty()).collect();
    if names.len() > json::MAX_KEYS {
        return Err(too_many_columns(file));
    }
    let all = Names::new(&layout.names);
    let repeated = names.iter().find_map(|name| all.find(name).err()).map(|why| layout.advise(why));
    if let Some(why) =
        repeated.or_else(|| (!layout.is_utf8()).then(|| "the header is not UTF-8; set `encoding`".into()))
    {
        return Err(Fault::refused(why).within(&file.name));
    }
    warn_of_doubts(file, &layout, text, &decoding.options);
    // No type depends on these, so their warnings would be noise.
    (decoding.options.quoted_empty, decoding.options.trim) = (Some(QuotedEmpty::Null), Some(true));
    let mark = match Mark::of(&decoding.options) {
        Mark::Unstated if layout.doubtful_points => Mark::Doubtful,
        mark => mark,
    };
    decoding.columns = names.iter().map(|name| plain(name, ColumnType::String)).collect();
    let mut guesses: Vec<Guess> = names.iter().map(|_| Guess::default()).collect();
    scan(file, Format::Csv, &decoding, |batch| {
        for (guess, column) in guesses.iter_mut().zip(&batch.columns) {
            let cells = column.as_string::<i32>().iter().flatten().map(|cell| cell.as_bytes().trim_ascii());
            for cell in cells.filter(|cell| !cell.is_empty() && !is_null_word(cell)) {
                if cell.eq_ignore_ascii_case(b"true") || cell.eq_ignore_ascii_case(b"false") {
                    guess.boolean();
                } else if !number::canonical(cell, mark, false).is_ok_and(|number| {
                    // Spaces may group a phone number as well as thousands.
                    (number == cell || mark != Mark::Unstated) && guess.number(&number)
                }) && !guess.ambiguous_number(cell, mark)
                {
                    guess.time(cell, times);
                }
            }
        }
    })?;
    let found = |(name, guess): (&String, Guess)| {
        Found::new(&[name], guess.column_type().unwrap_or(ColumnType::String), guess.ambiguity())
    };
    Ok(names.into_iter().zip(guesses).map(found).collect())
}

/// Without the job's columns to go by, another line could be the header.
fn warn_of_doubts(file: &Named, layout: &header::Layout, text: &[u8], options: &ReadOptions) {
    let name = &file.name;
    let below = text[layout.length..].trim_ascii_start().split(|byte| matches!(byte, b'\n' | b'\r')).next();
    if layout.has_title {
        let line = 1 + count_line_ends(&text[..layout.length - layout.line.len()]);
        tracing::warn!("{name}: line {line} was taken for the header, and what is above it for a title");
    } else if let ([_], None, None) = (&layout.names[..], options.delimiter, &options.header)
        && let Some(&other) = below.unwrap_or_default().iter().find(|byte| b";|\t".contains(byte))
    {
        let other = char::from(other).escape_default();
        tracing::warn!(
            "{name}: the first line was taken for the header of one column; if it is a title, pass `--delimiter '{other}'`"
        );
    }
}

fn in_lines(file: &Named, mut decoding: Decoding) -> Result<Vec<Found>, Fault> {
    decoding.columns = vec![plain("line", ColumnType::Bytes)];
    let mut is_text = true;
    scan(file, Format::Lines, &decoding, |batch| is_text &= lines(batch).all(|line| str::from_utf8(line).is_ok()))?;
    Ok(vec![Found::new(&["line"], if is_text { ColumnType::String } else { ColumnType::Bytes }, None)])
}

fn lines(batch: &Batch) -> impl Iterator<Item = &[u8]> {
    batch.columns[0].as_binary::<i32>().iter().flatten()
}

fn in_json(file: &Named, format: Format, mut decoding: Decoding, times: &Times) -> Result<Vec<Found>, Fault> {
    decoding.upsert = Some(Upserts { is_normalized: true, ..Upserts::default() });
    // This is for its refusals: of an array, and of a file without one good record.
    scan(file, format, &decoding, |_| {})?;
    decoding.columns = vec![plain("line", ColumnType::Bytes)];
    let (mut root, mut envelope) = (json::Field::default(), Envelope::default());
    scan(file, Format::Lines, &decoding, |batch| {
        for line in lines(batch) {
            let line = envelope.open(line).map_or(line, |(payload, _)| payload);
            let records =
                if format == Format::Jsonl { [Some(line), None] } else { super::text::debezium::images(line) };
            for record in records.into_iter().flatten().filter(|record| record.trim_ascii_start().starts_with(b"{")) {
                // A bad record says nothing more about the columns.
                _ = root.observe(&mut Jiter::new(record).with_allow_inf_nan(), 0, times);
            }
        }
    })?;
    if root.has_too_many_keys() {
        return Err(too_many_columns(file));
    }
    let mut found = Vec::new();
    root.columns(&[], &mut found);
    Ok(as_meant(found, &envelope.meanings, (format == Format::DebeziumJson).then_some("after")))
}

fn in_avro(file: &Named, has_events: bool) -> Result<Vec<Found>, Fault> {
    let (fields, meanings) = crate::avro::file_fields(file)?;
    match fields.find("after").map(|(_, field)| field.data_type()) {
        _ if !has_events => Ok(in_fields(&fields)),
        Some(DataType::Struct(row)) => Ok(as_meant(in_fields(row), &meanings, Some("after"))),
        _ => Err(Fault::refused(format!("{} has no record `after`, so it does not hold Debezium's events", file.name))),
    }
}

/// Gives fields the types that their schema does, in which the row lies at `within`.
fn as_meant(mut found: Vec<Found>, meanings: &Meanings, within: Option<&str>) -> Vec<Found> {
    for (path, meaning) in
        meanings.iter().filter(|(path, _)| within.is_none_or(|it| path.first().is_some_and(|first| first == it)))
    {
        let path = &path[usize::from(within.is_some())..];
        let Some(column_type) = meaning.column_type().filter(|_| !path.is_empty()) else { continue };
        for field in found.iter_mut().filter(|field| field.path.starts_with(path)) {
            (field.path, field.column_type, field.ambiguity) = (path.to_vec(), column_type, None);
        }
    }
    found.dedup_by(|a, b| a.path == b.path);
    found
}

fn too_many_columns(file: &Named) -> Fault {
    Fault::refused(format!("{} has more than {} columns; declare those that you need", file.name, json::MAX_KEYS))
}

fn in_parquet(named: &Named) -> Result<Vec<Found>, Fault> {
    let file =
        File::open(&named.path).map_err(|error| Fault::io(format_args!("cannot read {}", named.name), &error))?;
    Ok(in_fields(parquet::load_metadata(&file, &named.name)?.schema().fields()))
}

fn in_fields(fields: &Fields) -> Vec<Found> {
    fn add(fields: &Fields, path: &[&str], found: &mut Vec<Found>) {
        for field in fields {
            let path = [path, &[field.name()]].concat();
            match field.data_type() {
                DataType::Struct(inner) if !inner.iter().chain([field]).any(|field| field.name().contains('.')) => {
                    add(inner, &path, found);
                }
                _ if let Some(natural) = columnar::natural_type(field) => found.push(Found::new(&path, natural, None)),
                other => {
                    let (name, held) = (quote(path.join(".")), quote(other.to_string()));
                    tracing::warn!("the column {name} is left out, because wasmill has no type for {held}");
                }
            }
        }
    }
    let mut found = Vec::new();
    add(fields, &[], &mut found);
    found
}
