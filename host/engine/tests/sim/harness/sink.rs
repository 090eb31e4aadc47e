//! A two-phase sink that behaves like a folder: a commit renames a file, and a crash loses what was not synced.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use parking_lot::Mutex;
use wasmill_api::{Batch, Clock, EarlierOutput, Fault, Prepared, Sink, SinkWriter, Start};

use super::{NULL, Site, World};

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cell {
    Number(i64),
    Text(String),
}

/// One row that reached a sink.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    names: Arc<[String]>,
    cells: Vec<Cell>,
    pub time: Option<i64>,
    pub change: u8,
    pub subtask: usize,
    /// The first checkpoint whose barrier follows it.
    pub checkpoint: u64,
    pub written_at: Duration,
}

impl Written {
    fn cell(&self, column: &str) -> &Cell {
        &self.cells[self.names.iter().position(|name| name == column).expect("the sink has the column")]
    }

    pub fn has(&self, column: &str) -> bool {
        self.names.iter().any(|name| name == column)
    }

    pub fn number(&self, column: &str) -> i64 {
        let Cell::Number(number) = self.cell(column) else { panic!("`{column}` is not a number") };
        *number
    }

    /// A null is empty.
    pub fn text(&self, column: &str) -> &str {
        let Cell::Text(text) = self.cell(column) else { panic!("`{column}` is not text") };
        text
    }
}

/// A committed file's name and rows.
pub type Committed = (String, Arc<[Written]>);

#[derive(Default)]
struct Pending {
    rows: Vec<Written>,
    synced: usize,
}

/// What outlives the process.
#[derive(Default)]
pub struct Folder {
    pending: BTreeMap<String, Pending>,
    /// In the order of their commits.
    pub committed: Vec<Committed>,
}

impl Folder {
    pub fn committed_rows(&self) -> impl Iterator<Item = &Written> {
        self.committed.iter().flat_map(|(_, rows)| rows.iter())
    }

    /// Committed or not, in the order of writing.
    pub fn written_rows(&self) -> Vec<Written> {
        let pending = self.pending.values().flat_map(|file| &file.rows);
        let mut rows: Vec<Written> = self.committed_rows().chain(pending).cloned().collect();
        rows.sort_by_key(|row| row.written_at);
        rows
    }

    pub fn lose_unsynced(&mut self, world: &World) {
        for file in self.pending.values_mut().filter(|file| file.synced < file.rows.len()) {
            world.count("unsynced writes lost");
            file.rows.truncate(world.draw(|rng| rng.usize(file.synced..file.rows.len())));
        }
        self.pending.retain(|_, file| !file.rows.is_empty());
    }

    fn publish(&mut self, token: &str) -> Result<(), Fault> {
        let (name, rows) = token.split_once(':').expect("a token is a name and a length");
        let rows: usize = rows.parse().expect("a token's length is a number");
        let known = self.committed.iter().position(|(known, _)| known == name);
        match (self.pending.remove(name), known) {
            (Some(file), _) if file.synced < rows => return Err(Fault::lasting(format!("{token} was never synced"))),
            (Some(file), Some(known)) => self.committed[known].1 = file.rows[..rows].into(),
            (Some(file), None) => self.committed.push((name.to_owned(), file.rows[..rows].into())),
            (None, Some(_)) => {}
            (None, None) => return Err(Fault::lasting(format!("{token} is to be committed, but is gone"))),
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct FakeSink {
    pub world: Arc<World>,
    pub folder: Arc<Mutex<Folder>>,
    pub columns: Arc<[String]>,
    /// How many barriers one file stays open for.
    pub roll_barriers: u32,
}

impl Sink for FakeSink {
    fn start(&self, start: &Start<'_>) -> Result<(), Fault> {
        self.commit(start.recovered)?;
        self.world.call(Site::Sink, "start", || {
            let mut folder = self.folder.lock();
            folder.pending.clear();
            if start.earlier_output == EarlierOutput::Delete {
                folder.committed.retain(|(name, _)| name.starts_with(start.run));
            }
            Ok(())
        })
    }

    fn writer(&self, run: &str, subtask: usize, checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(Writer { sink: self.clone(), run: run.to_owned(), subtask, checkpoint, file: None }))
    }

    fn commit(&self, ready: &[String]) -> Result<(), Fault> {
        ready.iter().try_for_each(|token| self.world.call(Site::Sink, token, || self.folder.lock().publish(token)))
    }
}

struct Writer {
    sink: FakeSink,
    run: String,
    subtask: usize,
    checkpoint: u64,
    /// The open file, and the checkpoint of its first row.
    file: Option<(String, u64)>,
}

impl SinkWriter for Writer {
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        let Self { sink, run, subtask, checkpoint, file } = self;
        let (name, _) = file.get_or_insert_with(|| (format!("{run}-{subtask}-{checkpoint}"), *checkpoint));
        assert_eq!(batch.columns.len(), sink.columns.len(), "a writer gets the columns that it was made for");
        let columns: Vec<Vec<Cell>> = batch.columns.iter().map(cells).collect();
        let written = |row: usize| Written {
            names: sink.columns.clone(),
            cells: columns.iter().map(|column| column[row].clone()).collect(),
            time: batch.times.as_ref().map(|times| times[row]),
            change: batch.change(row),
            subtask: *subtask,
            checkpoint: *checkpoint,
            written_at: sink.world.elapsed(),
        };
        sink.world.record(batch.rows);
        sink.world.delay_write();
        sink.world.call(Site::Sink, name, || {
            sink.folder.lock().pending.entry(name.clone()).or_default().rows.extend((0..batch.rows).map(written));
            Ok(())
        })
    }

    fn prepare(&mut self, checkpoint: u64, close: bool) -> Result<Prepared, Fault> {
        assert_eq!(checkpoint, self.checkpoint, "a writer sees every barrier, in order");
        self.checkpoint += 1;
        let Some((name, first)) = self.file.clone() else { return Ok(Prepared::default()) };
        let FakeSink { world, folder, .. } = self.sink.clone();
        let rows = world.call(Site::Sink, &name, || Ok(folder.lock().pending[&name].rows.len()))?;
        let mut prepared = Prepared::default();
        if close || checkpoint - first >= self.sink.roll_barriers.into() {
            self.file = None;
            prepared.ready.push(format!("{name}:{rows}"));
        } else {
            prepared.open.push(format!("{name}:{rows}"));
        }
        prepared.sync = Some(Box::new(move || {
            world.call(Site::Sink, &name, || {
                if let Some(file) = folder.lock().pending.get_mut(&name) {
                    file.synced = file.synced.max(rows);
                }
                Ok(())
            })
        }));
        Ok(prepared)
    }
}

/// The values of an integer or timestamp column, with [`NULL`] for a null.
pub fn numbers(column: &ArrayRef) -> Vec<i64> {
    let mut numbers = match column.data_type() {
        DataType::Int64 => column.as_primitive::<Int64Type>().values().to_vec(),
        _ => column.as_primitive::<TimestampMicrosecondType>().values().to_vec(),
    };
    if column.null_count() > 0 {
        (0..numbers.len()).filter(|&row| column.is_null(row)).for_each(|row| numbers[row] = NULL);
    }
    numbers
}

fn cells(column: &ArrayRef) -> Vec<Cell> {
    let text = |bytes: Option<&[u8]>| Cell::Text(String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned());
    match column.data_type() {
        DataType::Utf8 => column.as_string::<i32>().iter().map(|cell| text(cell.map(str::as_bytes))).collect(),
        DataType::Binary => column.as_binary::<i32>().iter().map(text).collect(),
        _ => numbers(column).into_iter().map(Cell::Number).collect(),
    }
}
