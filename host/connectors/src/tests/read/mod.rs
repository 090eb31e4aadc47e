//! Tests of the sources, through real files.

mod avro;
mod codecs;
mod csv;
mod files;
mod generators;
mod helpers;
mod infer;
mod json;
mod local_time;
mod nested;
mod parquet;
mod resume;
mod round_trip;
mod siblings;
mod stdin;
mod values;

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use tempfile::TempDir;
use wasmill_api::{
    Batch, Environment, Fault, FaultKind, Field, Read, Reject, Source, SourceColumn, SourceConfig, SourceSpec,
    SplitReader, SplitState, Text, TimeUnit, change,
};
use wasmill_formats::{Format, ReadOptions};

use crate::files::FileSource;

/// Columns from `name:type` or `name:type:from`, with spaces between. The type `millis` is a timestamp with a unit.
fn columns(declared: &str) -> Vec<SourceColumn> {
    let column = |text: &str| {
        // A struct has colons of its own.
        let (name, rest) = text.split_once(':').unwrap();
        let end = rest.rfind('>').map(|last| last + 1).or(rest.find(':')).unwrap_or(rest.len());
        let (declared, from) = rest.split_at(end);
        SourceColumn {
            zone: None,
            field: Field::new(name, declared.replace("millis", "timestamp").parse().unwrap()),
            from: from.strip_prefix(':').map(str::to_owned),
            unit: (declared == "millis").then_some(TimeUnit::Ms),
            pattern: None,
        }
    };
    declared.split_whitespace().map(column).collect()
}

fn reveal(_: &Text) -> Result<String, Fault> {
    Ok("hidden-place".to_owned())
}

/// A file source in a folder of its own.
struct Job {
    folder: TempDir,
    file: FileSource,
    columns: Vec<SourceColumn>,
    upsert: Option<wasmill_api::Upserts>,
}

impl Job {
    fn new(path: &str, declared: &str) -> Self {
        let file = FileSource::plain(path);
        Self { folder: TempDir::new().unwrap(), file, columns: columns(declared), upsert: None }
    }

    fn with(name: &str, content: impl AsRef<[u8]>, declared: &str) -> Self {
        let job = Self::new(name, declared);
        job.write(name, content);
        job
    }

    fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    fn spec(&self) -> SourceSpec {
        SourceSpec { upsert: self.upsert.clone(), ..SourceSpec::new("file", self.file.clone(), self.columns.clone()) }
    }

    fn source(&self) -> Result<Arc<dyn Source>, Fault> {
        self.file.open(&self.spec(), &Environment { reveal: &reveal, ..Environment::plain(self.folder.path()) })
    }

    /// A source that has begun with one split at this position.
    fn resumed(&self, split: &str, position: &[u8], finished: bool) -> Result<Arc<dyn Source>, Fault> {
        let source = self.source()?;
        source.begin(vec![SplitState {
            name: split.into(),
            position: Some(position.into()),
            finished,
            greatest_time: 0,
        }])?;
        Ok(source)
    }

    fn check(&self) -> Result<(), Fault> {
        self.file.check(&self.spec(), &Environment { reveal: &reveal, ..Environment::plain(self.folder.path()) })
    }

    fn read(&self) -> Result<Output, Fault> {
        read_all(&*self.source()?, 1)
    }

    /// The rows, of which none may be rejected.
    #[track_caller]
    fn rows(&self) -> Vec<String> {
        let output = self.read().unwrap();
        assert_eq!(output.rejects, []);
        output.rows
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Output {
    rows: Vec<String>,
    locations: Vec<String>,
    rejects: Vec<Reject>,
}

impl Output {
    /// Makes one read. False if it gave nothing.
    fn take(&mut self, reader: &mut dyn SplitReader, max_rows: usize) -> Result<bool, Fault> {
        let Read::Rows(batch, rejects) = reader.read(max_rows)? else { return Ok(false) };
        self.add(reader, &batch, rejects);
        Ok(true)
    }

    fn add(&mut self, reader: &dyn SplitReader, batch: &Batch, rejects: Vec<Reject>) {
        self.rows.extend(render(batch));
        self.locations.extend((0..batch.rows).map(|row| reader.locate(row)));
        self.rejects.extend(rejects);
    }

    fn drain(&mut self, reader: &mut dyn SplitReader) -> Result<(), Fault> {
        while self.take(reader, 1000)? {}
        Ok(())
    }

    /// Checks that there is one reject for each location, whose error has these words.
    #[track_caller]
    fn assert_rejects(&self, expected: &[(&str, &str)]) {
        assert_eq!(self.rejects.len(), expected.len(), "{:?}", self.rejects);
        for (reject, &(location, words)) in self.rejects.iter().zip(expected) {
            assert_eq!(reject.location.as_deref(), Some(location));
            assert!(reject.error.contains(words), "{}", reject.error);
        }
    }
}

fn read_all(source: &dyn Source, parallelism: usize) -> Result<Output, Fault> {
    let mut output = Output::default();
    for split in source.splits(parallelism, &[])? {
        output.drain(&mut *source.open(&split, None, Waker::noop())?)?;
    }
    Ok(output)
}

/// Each row as its values with `|` between, after its change kind if it has one.
fn render(batch: &Batch) -> Vec<String> {
    assert!(batch.columns.iter().all(|column| column.len() == batch.rows));
    let value = |column: &ArrayRef, row: usize| match column.data_type() {
        _ if column.is_null(row) => "-".to_owned(),
        DataType::Boolean => column.as_boolean().value(row).to_string(),
        DataType::Int64 => column.as_primitive::<Int64Type>().value(row).to_string(),
        DataType::Float64 => format!("{:?}", column.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(..) => column.as_primitive::<Decimal128Type>().value_as_string(row),
        DataType::Timestamp(_, Some(_)) => format!("@{}", column.as_primitive::<TimestampMicrosecondType>().value(row)),
        DataType::Utf8 => column.as_string::<i32>().value(row).to_owned(),
        DataType::Date32 | DataType::List(_) | DataType::Struct(_) => {
            let mut text = Vec::new();
            wasmill_api::text::Cells::new(wasmill_api::type_of(column), column).push_plain(row, &mut text);
            String::from_utf8(text).unwrap()
        }
        _ => column.as_binary::<i32>().value(row).escape_ascii().to_string(),
    };
    let row = |row: usize| {
        let kind = batch.changes.as_ref().map(|changes| change::NAMES[usize::from(changes[row])].to_owned());
        kind.into_iter().chain(batch.columns.iter().map(|column| value(column, row))).collect::<Vec<_>>().join("|")
    };
    (0..batch.rows).map(row).collect()
}

#[track_caller]
fn assert_fault<T>(result: Result<T, Fault>, kind: FaultKind, words: &str) {
    let fault = result.err().expect("a fault");
    assert!(fault.kind == kind && fault.message.contains(words), "{fault:?}");
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

/// Seeded text of `format` for the columns [`MESSY_COLUMNS`], with bad records and every kind of line end.
fn messy(format: Format, random: &mut fastrand::Rng) -> String {
    let csv = ["1,plain", "2,\"two\r\nlines\"", "x,bad", "3,\"open", "", ",", "4,é", "5,\"a \"\"b\"\"\"", "6"];
    let json = [r#"{"n":1,"s":"a"}"#, r#"{"n":22,"s":"é\n"}"#, r#"{"s":"b"}"#, "", r#"{"n":1.5}"#, r#"{"n":"#];
    let long = "9".repeat(150);
    let (mut text, lines) = match format {
        _ if format == Format::CSV => ("\u{feff}Title\r\nn,s".to_owned(), [&csv[..], &[&long]].concat()),
        _ => ("\u{feff}{}".to_owned(), [&json[..], &[&long]].concat()),
    };
    for _ in 0..30 {
        text.extend([random.choice(["\n", "\r\n", "\r"]).unwrap(), random.choice(&lines).unwrap()]);
    }
    text
}

const MESSY_COLUMNS: &str = "n:int64 s:string";

fn messy_job(format: Format, content: impl AsRef<[u8]>) -> Job {
    let mut job = Job::with("stdin", content, MESSY_COLUMNS);
    (job.file.format, job.file.options.max_record_bytes) = (Some(format), 100);
    job
}
