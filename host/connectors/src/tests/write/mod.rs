//! Drives sinks through their public contract, on real folders.

mod commit;
mod csv;
mod formats;
mod model;
mod partition;
mod pieces;
mod stdout;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Int64Array, RecordBatch, StringArray};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use wasmill_api::{EarlierOutput, FaultKind, Prepared, Start, *};
use wasmill_formats::{Compression, Format};

use crate::files::{FileSink, Partition, Roll};

const RUN: &str = "a1";

#[derive(Default)]
struct Seconds(AtomicU64);

impl Clock for Seconds {
    fn elapsed(&self) -> Duration {
        Duration::from_secs(self.0.load(Ordering::Relaxed))
    }

    fn now_micros(&self) -> i64 {
        self.elapsed().as_micros() as i64
    }
}

/// A job with one file sink, in a folder of its own.
struct Job {
    scratch: tempfile::TempDir,
    name: &'static str,
    schema: Schema,
    files: FileSink,
    change_column: Option<String>,
    share: Option<TaskShare>,
    clock: Arc<Seconds>,
    cores: usize,
}

impl Job {
    fn new(format: Format, schema: &[(&str, ColumnType)]) -> Self {
        let path = Text::Plain("out".into());
        Self {
            scratch: tempfile::tempdir().unwrap(),
            name: "job",
            schema: schema.iter().map(|&(name, column_type)| Field::new(name, column_type)).collect(),
            files: FileSink { path, format, compression: None, roll: None, partition_by: Vec::new() },
            change_column: None,
            share: None,
            clock: Arc::default(),
            cores: 1,
        }
    }

    /// Writes one number on each line.
    fn numbers() -> Self {
        Self::new(Format::LINES, &[("n", ColumnType::Int64)])
    }

    fn rolling(mut self, size_bytes: Option<u64>, age: Option<Duration>) -> Self {
        self.files.roll = Some(Roll { size_bytes, age });
        self
    }

    fn partitioned(mut self, name: &str, column: usize, time_format: Option<&str>) -> Self {
        self.files.partition_by.push(Partition {
            name: name.into(),
            column,
            time_format: time_format.map(Into::into),
            time_zone: None,
        });
        self
    }

    fn sink(&self) -> Result<Arc<dyn Sink>, Fault> {
        let spec = SinkSpec {
            connector: SinkConnector::new("file", self.files.clone(), |it| it),
            delivery: Delivery::ExactlyOnce,
            change_column: self.change_column.clone(),
        };
        let step = SinkStep { name: "out", spec: &spec, schema: &self.schema, changes: Changes::InsertOnly };
        let reveal = |text: &Text| Ok(if let Text::Plain(path) = text { path.clone() } else { "hush".into() });
        let (clock, share) = (self.clock.clone(), self.share.as_ref());
        self.files.open(
            step,
            &Environment {
                job: self.name,
                reveal: &reveal,
                clock,
                share,
                helpers: Helpers::new(self.cores),
                ..Environment::plain(self.scratch.path())
            },
        )
    }

    fn refusal(&self) -> String {
        message(self.sink(), FaultKind::Refused)
    }

    /// Starts as a new process would.
    fn start_as(&self, run: &str, earlier_output: EarlierOutput, recovered: &[String]) -> Result<Arc<dyn Sink>, Fault> {
        let sink = self.sink()?;
        sink.start(&Start { run, earlier_runs: &[], earlier_output, recovered })?;
        Ok(sink)
    }

    fn start(&self, recovered: &[String]) -> Arc<dyn Sink> {
        self.start_as(RUN, EarlierOutput::Keep, recovered).unwrap()
    }

    /// Starts, and writes as far as a complete first checkpoint. Returns what that holds.
    fn pending(&self, batches: &[Batch]) -> (Arc<dyn Sink>, Vec<String>) {
        let sink = self.start(&[]);
        let mut writer = sink.writer(RUN, 0, 1).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        (sink, barrier(&mut *writer, 1, true).ready)
    }

    /// Runs to the end, and returns the contents of the committed files.
    fn run(&self, batches: &[Batch]) -> Vec<String> {
        let (sink, ready) = self.pending(batches);
        sink.commit(&ready).unwrap();
        self.texts()
    }

    fn out(&self) -> PathBuf {
        let path = if let Text::Plain(path) = &self.files.path { path } else { "hush" };
        self.scratch.path().join(path)
    }

    /// Every file that a reader would take, by its path in the sink's folder.
    fn committed(&self) -> BTreeMap<String, Vec<u8>> {
        let (mut files, mut paths) = (BTreeMap::new(), vec![self.out()]);
        while let Some(path) = paths.pop() {
            if path.is_file() {
                files.insert(path.strip_prefix(self.out()).unwrap().to_str().unwrap().into(), fs::read(path).unwrap());
                continue;
            }
            let entries = fs::read_dir(path).unwrap().map(Result::unwrap);
            let shown = entries.filter(|entry| !entry.file_name().to_str().unwrap().starts_with(['.', '_']));
            paths.extend(shown.map(|entry| entry.path()));
        }
        files
    }

    fn texts(&self) -> Vec<String> {
        self.committed().iter().map(|(name, bytes)| decode(name, bytes)).collect()
    }

    fn hidden(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.out()).unwrap().map(Result::unwrap);
        entries.filter(|entry| entry.file_name().to_str().unwrap().starts_with('.')).map(|entry| entry.path()).collect()
    }
}

fn read_parquet(file: Vec<u8>) -> (Vec<i64>, RecordBatch) {
    let reader = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(file)).unwrap();
    let row_groups = reader.metadata().row_groups().iter().map(|group| group.num_rows()).collect();
    (row_groups, reader.with_batch_size(usize::MAX).build().unwrap().next().unwrap().unwrap())
}

/// Whole numbers, as CSV spells them.
fn as_csv(batches: &[RecordBatch]) -> String {
    let names: Vec<String> = batches[0].schema().fields().iter().map(|field| field.name().clone()).collect();
    let line = |batch: &RecordBatch, row: usize| {
        let cells = batch.columns().iter().map(|column| column.as_primitive::<Int64Type>().value(row).to_string());
        cells.collect::<Vec<_>>().join(",") + "\n"
    };
    let lines = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| line(batch, row)));
    names.join(",") + "\n" + &lines.collect::<String>()
}

fn decode(name: &str, bytes: &[u8]) -> String {
    let mut text = String::new();
    match name.rsplit('.').next() {
        Some("parquet") => return as_csv(&[read_parquet(bytes.to_vec()).1]),
        Some("avro") => {
            let batches = arrow_avro::reader::ReaderBuilder::new().build(bytes).unwrap();
            return as_csv(&batches.map(Result::unwrap).collect::<Vec<_>>());
        }
        Some("gz") => flate2::read::MultiGzDecoder::new(bytes).read_to_string(&mut text),
        Some("zst") => zstd::Decoder::new(bytes).unwrap().read_to_string(&mut text),
        _ => (&mut &*bytes).read_to_string(&mut text),
    }
    .unwrap();
    text
}

/// Prepares and syncs.
fn barrier(writer: &mut dyn SinkWriter, checkpoint: u64, close: bool) -> Prepared {
    let mut prepared = writer.prepare(checkpoint, close).unwrap();
    if let Some(sync) = prepared.sync.take() {
        sync().unwrap();
    }
    prepared
}

#[track_caller]
fn message<T>(result: Result<T, Fault>, kind: FaultKind) -> String {
    let fault = result.err().expect("a fault");
    assert_eq!(fault.kind, kind, "{fault}");
    fault.message
}

fn numbers(values: impl IntoIterator<Item = i64>) -> Batch {
    let values = Int64Array::from_iter_values(values);
    Batch::new(values.len(), vec![Arc::new(values)])
}

fn strings(values: &[Option<&str>]) -> Batch {
    Batch::new(values.len(), vec![Arc::new(StringArray::from(values.to_vec()))])
}

fn changed(batch: Batch, kinds: &[u8]) -> Batch {
    Batch { changes: Some(kinds.to_vec().into()), ..batch }
}
