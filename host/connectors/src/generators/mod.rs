//! Sources that compute event number `i` from `i` alone. Split `s` of `n` gives events `s`, `s + n` and so on.

mod bids;
mod nexmark;

use std::sync::Arc;
use std::task::Waker;

use arrow_array::ArrayRef;
use serde::Serialize;
use wasmill_api::config::{Key, Node};
use wasmill_api::{
    Batch, ColumnType, Connectors, Environment, Factory, Fault, Field, Footprint, Read, Source, SourceAbilities,
    SourceColumn, SourceConfig, SourceSpec, SplitReader, config,
};
use wasmill_formats::names::{Names, quote};
use wasmill_formats::position::{self, Kind};

pub use self::nexmark::NexmarkTable;

/// An endless source stops here, after years at any speed, so that no arithmetic overflows.
const MAX_EVENTS: u64 = 1 << 56;

pub(crate) fn register(connectors: &mut Connectors) {
    let events = Key("events", config::Kind::Count, "How many events to generate");
    let table = Key("table", config::Kind::OneOf("person auction bid"), "Which of Nexmark's tables");
    let count = |node: &Node| node.integer(0..=1_000_000_000_000_000);
    connectors.sources.push(Factory::new("nexmark", &[&[events, table]], move |step, _| {
        let (events, table) = (step.read("events", count)?, step.need("table")?.variant::<NexmarkTable>()?);
        Ok(SourceSpec::new("nexmark", Generated { table: Some(table), events }, declare(table.columns())))
    }));
    connectors.sources.push(Factory::new("bids", &[&[events]], move |step, _| {
        Ok(SourceSpec::new(
            "bids",
            Generated { table: None, events: step.read("events", count)? },
            declare(bids::COLUMNS),
        ))
    }));
}

/// A source of generated events.
#[derive(Clone, Copy, Serialize)]
pub struct Generated {
    /// One of the Nexmark auction benchmark. Absent: the bids of the core benchmarks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<NexmarkTable>,
    /// How many, in all of Nexmark's tables together; endless if absent.
    pub events: Option<u64>,
}

impl SourceConfig for Generated {
    fn abilities(&self) -> SourceAbilities {
        SourceAbilities { is_bounded: self.events.is_some(), invents_time: true, ..SourceAbilities::default() }
    }

    fn summary(&self) -> Vec<String> {
        let name = self.table.map_or("bids".into(), |table| format!("nexmark {table}"));
        vec![name, self.events.map_or("endless".to_owned(), |events| format!("{events} events"))]
    }

    fn footprint(&self) -> Footprint {
        Footprint {
            layout: Vec::from_iter(self.table.map(|table| ("table", table.to_string()))),
            ..Footprint::default()
        }
    }

    fn open(&self, spec: &SourceSpec, _: &Environment<'_>) -> Result<Arc<dyn Source>, Fault> {
        self.source(&spec.columns)
    }
}

impl Generated {
    /// A source of these of its columns.
    pub fn source(self, columns: &[SourceColumn]) -> Result<Arc<dyn Source>, Fault> {
        Ok(match self.table {
            Some(table) => Arc::new(nexmark::nexmark(table, self.events, columns)?),
            None => Arc::new(bids::bids(self.events, columns)?),
        })
    }
}

/// A column's name and type, and how it is computed.
type Offer<T> = (&'static str, ColumnType, T);

fn declare<T>(offered: &[Offer<T>]) -> Vec<SourceColumn> {
    offered.iter().map(|&(name, column_type, _)| Field::new(name, column_type).into()).collect()
}

/// For each declared column, how to compute it.
fn choose<T: Copy>(columns: &[SourceColumn], offered: &[Offer<T>]) -> Result<Vec<T>, Fault> {
    let names = Names::new(offered.iter().map(|&(name, ..)| name));
    let choose = |column: &SourceColumn| match offered[names.need(column.name_in_data()).map_err(Fault::refused)?] {
        (_, column_type, how) if column_type == column.field.column_type => Ok(how),
        (name, column_type, _) => {
            Err(Fault::refused(format!("column {} must be declared as {column_type}", quote(name))))
        }
    };
    columns.iter().map(choose).collect()
}

/// Some of a split's events.
#[derive(Clone, Copy)]
struct Run {
    first: u64,
    step: u64,
    count: usize,
}

/// A table of numbered events.
trait Events: Clone + Send + Sync + 'static {
    const NAME: &str;
    const KIND: Kind;
    /// Keeps a batch within a few megabytes.
    const MAX_ROWS: usize;

    /// The declared columns of these events.
    fn columns(&mut self, run: Run) -> Vec<ArrayRef>;
}

struct Generator<E> {
    events: E,
    /// Absent if endless.
    count: Option<u64>,
}

impl<E: Events> Generator<E> {
    fn events_in(&self, first: u64, step: u64) -> u64 {
        self.count.unwrap_or(MAX_EVENTS).min(MAX_EVENTS).saturating_sub(first).div_ceil(step)
    }
}

/// A split's first event, and the step to the next.
fn parse(split: &str) -> Option<(u64, u64)> {
    let (first, step) = split.split_once('/')?;
    Some((first.parse::<u32>().ok()?.into(), step.parse::<u32>().ok()?.into())).filter(|(first, step)| first < step)
}

impl<E: Events> Source for Generator<E> {
    fn splits(&self, parallelism: usize, known: &[&str]) -> Result<Vec<String>, Fault> {
        let step = match known.first() {
            Some(split) => parse(split).ok_or_else(position::foreign)?.1,
            None => parallelism.max(1) as u64,
        };
        Ok((0..step).map(|first| format!("{first}/{step}")).collect())
    }

    fn open(&self, split: &str, position: Option<&[u8]>, _waker: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let (first, step) = parse(split).ok_or_else(position::foreign)?;
        let [done] = position.map_or(Ok([0]), |saved| position::decode(E::KIND, saved))?;
        let count = self.events_in(first, step);
        Ok(Box::new(Reader { events: self.events.clone(), first, step, count, done, done_before: done }))
    }

    fn check_finished(&self, split: &str, position: &[u8]) -> Result<(), Fault> {
        let (first, step) = parse(split).ok_or_else(position::foreign)?;
        if position::decode(E::KIND, position)? < [self.events_in(first, step)] {
            return Err(Fault::lasting(
                "`events` has grown since the source finished; put it back, or start again with --fresh",
            ));
        }
        Ok(())
    }

    fn home(&self, split: &str) -> u64 {
        parse(split).map_or(0, |(first, _)| first)
    }

    /// After a rescale a subtask may hold several splits, which all cover the same stretch of time.
    fn interleaves(&self) -> bool {
        true
    }

    fn size(&self, split: &str) -> Option<u64> {
        self.count.and(parse(split)).map(|(first, step)| self.events_in(first, step))
    }
}

struct Reader<E> {
    events: E,
    first: u64,
    step: u64,
    count: u64,
    /// The split's events that have been given, now and before the last read.
    done: u64,
    done_before: u64,
}

impl<E: Events> SplitReader for Reader<E> {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let count = self.count.saturating_sub(self.done).min(max_rows.clamp(1, E::MAX_ROWS) as u64) as usize;
        if count == 0 {
            return Ok(Read::End);
        }
        let columns = self.events.columns(Run { first: self.first + self.done * self.step, step: self.step, count });
        (self.done_before, self.done) = (self.done, self.done + count as u64);
        Ok(Read::Rows(Batch::new(count, columns), Vec::new()))
    }

    fn position(&self) -> Vec<u8> {
        position::encode(E::KIND, &[self.done])
    }

    fn locate(&self, row: usize) -> String {
        format!("{} event {}", E::NAME, self.first + (self.done_before + row as u64) * self.step)
    }

    fn progress(&self) -> u64 {
        self.done
    }
}
