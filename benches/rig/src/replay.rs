//! A nexmark source that repeats one lap of events from memory, so that the generator is not what is measured.
//!
//! Each lap's ids and times go on from where the lap before ended. The splits are the generator's own.

use std::sync::Arc;
use std::task::Waker;
use std::thread;

use anyhow::{bail, ensure};
use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use wasmill_api::{Batch, ColumnType, Fault, Read, Source, SourceColumn, SourceSpec, SplitReader, UTC};
use wasmill_connectors::generators::{Generated, NexmarkTable};

const DEFAULT_LAP_EVENTS: u64 = 1_000_000;
/// Keeps a column of strings within its 32-bit offsets.
const MAX_LAP_EVENTS: u64 = 10_000_000;
/// The generator works in rounds of people, auctions and bids.
const ROUND_EVENTS: u64 = 50;
const ROUND_PEOPLE: i64 = 1;
const ROUND_AUCTIONS: i64 = 3;
const ROUND_MICROS: i64 = 5000;
/// The most that the generator gives in one read.
const MAX_ROWS: usize = 8192;

pub fn takes(spec: &SourceSpec) -> bool {
    matches!(spec.connector.get(), Some(Generated { table: Some(_), .. }))
}

/// Generates the lap, for the columns that `spec` decodes.
pub fn source(spec: &SourceSpec, parallelism: usize, laps: u32) -> anyhow::Result<Arc<dyn Source>> {
    let Some(&Generated { table: Some(table), events }) = spec.connector.get() else {
        bail!("--laps replays only sources of type `nexmark`");
    };
    let events = events.unwrap_or(DEFAULT_LAP_EVENTS);
    ensure!(
        events.is_multiple_of(ROUND_EVENTS) && events <= MAX_LAP_EVENTS,
        "`events` is the length of a lap, so it must be a multiple of {ROUND_EVENTS}, and at most {MAX_LAP_EVENTS}"
    );
    let generator = Generated { table: Some(table), events: Some(events) }.source(&spec.columns)?;

    let rounds = (events / ROUND_EVENTS) as i64;
    let shifts: Vec<_> = spec.columns.iter().map(|column| rounds * shift_in_round(table, column)).collect();
    let generate = |name: String| {
        let lap = read_all(&*generator, &name)?;
        Ok(Arc::new(Split { name, rows: lap.rows as u64 * u64::from(laps), lap, shifts: shifts.clone() }))
    };
    let names = generator.splits(parallelism, &[])?;
    let splits = thread::scope(|scope| {
        let threads: Vec<_> = names.into_iter().map(|name| scope.spawn(|| generate(name))).collect();
        threads.into_iter().map(|thread| thread.join().expect("the generator panicked")).collect::<Result<_, Fault>>()
    })?;
    Ok(Arc::new(Replay(splits)))
}

fn shift_in_round(table: NexmarkTable, column: &SourceColumn) -> i64 {
    match (table, column.field.name.as_str()) {
        (NexmarkTable::Person, "id") | (_, "seller" | "bidder") => ROUND_PEOPLE,
        (NexmarkTable::Auction, "id") | (_, "auction") => ROUND_AUCTIONS,
        _ if column.field.column_type == ColumnType::Timestamp => ROUND_MICROS,
        _ => 0,
    }
}

fn read_all(generator: &dyn Source, split: &str) -> Result<Batch, Fault> {
    let (mut reader, mut parts) = (generator.open(split, None, Waker::noop())?, Vec::new());
    while let Read::Rows(part, _) = reader.read(MAX_ROWS)? {
        parts.push(part);
    }
    if parts.is_empty() { Ok(Batch::default()) } else { Batch::concat(&parts) }
}

struct Replay(Vec<Arc<Split>>);

struct Split {
    name: String,
    lap: Batch,
    /// What each lap adds to each column.
    shifts: Vec<i64>,
    /// In all laps.
    rows: u64,
}

impl Replay {
    fn split(&self, name: &str) -> Option<&Arc<Split>> {
        self.0.iter().find(|split| split.name == name)
    }
}

impl Source for Replay {
    fn splits(&self, _parallelism: usize, _known: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(self.0.iter().map(|split| split.name.clone()).collect())
    }

    fn open(&self, split: &str, position: Option<&[u8]>, _waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let done = position.map_or(Ok(0), |saved| saved.try_into().map(u64::from_le_bytes));
        let (Some(split), Ok(done)) = (self.split(split), done) else {
            return Err(Fault::lasting("the saved position is not one of this replay"));
        };
        Ok(Box::new(Reader { split: split.clone(), done, done_before: done }))
    }

    fn interleaves(&self) -> bool {
        true
    }

    fn size(&self, split: &str) -> Option<u64> {
        self.split(split).map(|split| split.rows)
    }
}

struct Reader {
    split: Arc<Split>,
    /// The rows that have been given, now and before the last read.
    done: u64,
    done_before: u64,
}

impl SplitReader for Reader {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let Split { lap, shifts, rows, .. } = &*self.split;
        if self.done >= *rows {
            return Ok(Read::End);
        }
        let (laps_done, start) = (self.done / lap.rows as u64, (self.done % lap.rows as u64) as usize);
        let mut batch = lap.slice(start, max_rows.clamp(1, MAX_ROWS).min(lap.rows - start));
        for (column, &shift) in batch.columns.iter_mut().zip(shifts).filter(|(_, shift)| **shift != 0 && laps_done > 0)
        {
            *column = shifted(column, shift * laps_done as i64);
        }
        (self.done_before, self.done) = (self.done, self.done + batch.rows as u64);
        Ok(Read::Rows(batch, Vec::new()))
    }

    fn position(&self) -> Vec<u8> {
        self.done.to_le_bytes().into()
    }

    fn locate(&self, row: usize) -> String {
        format!("replayed row {} of split {}", self.done_before + row as u64, self.split.name)
    }

    fn progress(&self) -> u64 {
        self.done
    }
}

/// `column` holds ids or times.
fn shifted(column: &ArrayRef, amount: i64) -> ArrayRef {
    if let Some(ids) = column.as_primitive_opt::<Int64Type>() {
        return Arc::new(ids.unary::<_, Int64Type>(|id| id + amount));
    }
    let times = column.as_primitive::<TimestampMicrosecondType>();
    Arc::new(times.unary::<_, TimestampMicrosecondType>(|time| time + amount).with_timezone(UTC))
}
