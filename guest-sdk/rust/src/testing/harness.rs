//! Plays the host's part for one operator.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::outcome::{Outcome, Output, Rejected};
use super::store::{Clocks, Reader, Store, StoredTimer};
use super::table::{Feed, Key, Record, Schema, decode, encode, kept_columns, project};
use crate::bindings::wire::{self, Effects, Failure};
use crate::builder::{bytes_column, index_buffer};
use crate::call::Processor;
use crate::columns::ColumnProcessor;
use crate::error::failure;
use crate::layout::has_trait;
use crate::operator::RowProcessor;
use crate::view::index_at;
use crate::{Change, Clock, ColumnOperator, Keeps, Operator, Result, Row, Timestamp};

type Open = fn(&str, &[wire::Input]) -> Result<Box<dyn Processor>>;

/// Runs an operator natively, through the batch code that it has in Wasm, and keeps its state and timers.
///
/// Like the host, it isolates a row that fails or panics and keeps nothing of it. It builds the
/// operator anew for every call, so one that relies on its own memory fails its tests.
pub struct Harness {
    open: Open,
    config: String,
    feeds: Vec<Feed>,
    /// Only its layout is used.
    described: Box<dyn Processor>,
    store: Store,
    clocks: Clocks,
    /// The last watermark with which the timers had caught up.
    reached: Timestamp,
}

/// Rows of one input, or timers of one clock.
#[derive(Clone, Copy)]
enum Work<'a> {
    Rows(usize),
    Timers(Clock, &'a [StoredTimer]),
}

/// What has come of a push or an advance so far.
struct Gathered {
    outputs: Vec<Vec<Record>>,
    errors: Vec<Rejected>,
    /// Rows or timers done before the batch in hand.
    done: usize,
}

impl Harness {
    /// Checks an [`Operator`] against a JSON config and inputs. The error is the one that a user would see.
    pub fn new<O: Operator>(config: &str, feeds: impl IntoIterator<Item = Feed>) -> Result<Self> {
        Self::start(RowProcessor::<O>::open, config, feeds.into_iter().collect())
    }

    /// The same for a [`ColumnOperator`].
    pub fn for_columns<O: ColumnOperator>(config: &str, feed: Feed) -> Result<Self> {
        Self::start(ColumnProcessor::<O>::open, config, vec![feed])
    }

    fn start(open: Open, config: &str, feeds: Vec<Feed>) -> Result<Self> {
        let inputs: Vec<_> = feeds.iter().map(Feed::describe).collect();
        let described = open(config, &inputs)?;
        let manifest = &described.layout().manifest;
        let has_changelog = inputs.iter().any(|input| has_trait(&input.traits, "changelog"));
        if has_changelog && !has_trait(&manifest.traits, "takes-retractions") {
            return Err("the input is a changelog, but the operator does not take retractions".into());
        }
        let keeps_row = described.layout().outputs.iter().any(|output| output.keeps == Keeps::Row);
        if keeps_row && has_trait(&manifest.traits, "sets-timers") {
            return Err("an operator with timers cannot keep the row".into());
        }
        if keeps_row {
            kept_columns(&feeds)?;
        }
        let (store, clocks) =
            (Store::new(manifest.states.clone()), Clocks { watermark: Timestamp::MIN, now: Timestamp(0) });
        Ok(Self { open, config: config.to_owned(), feeds, described, store, clocks, reached: Timestamp::MIN })
    }

    /// Replaces the operator with an `O`, which takes over the state and timers, and migrates all of it at once.
    /// The error is a refusal or a failed migration, and then nothing has changed.
    pub fn swap<O: Operator>(&mut self, config: &str) -> Result {
        let new = Self::new::<O>(config, self.feeds.clone())?;
        let store = self.store.swapped(new.described.layout())?;
        *self = Self { store, clocks: self.clocks, reached: self.reached, ..new };
        Ok(())
    }

    /// Gives the first input a batch of inserts.
    pub fn push<'a, R: Row<'a>>(&mut self, rows: impl IntoIterator<Item = R>) -> Outcome {
        self.push_to(&self.feeds[0].name.clone(), rows)
    }

    /// Gives the named input a batch of inserts.
    pub fn push_to<'a, R: Row<'a>>(&mut self, input: &str, rows: impl IntoIterator<Item = R>) -> Outcome {
        self.push_changes(input, rows.into_iter().map(|row| (Change::Insert, row)))
    }

    /// Gives the named input a batch of changes.
    pub fn push_changes<'a, R: Row<'a>>(
        &mut self,
        input: &str,
        rows: impl IntoIterator<Item = (Change, R)>,
    ) -> Outcome {
        let index = self.feeds.iter().position(|feed| feed.name == input);
        let index = index.unwrap_or_else(|| panic!("there is no input {input:?}"));
        let records: Vec<_> = rows.into_iter().map(|(change, row)| self.feeds[index].record(change, &row)).collect();
        let mut gathered = self.nothing_gathered();
        self.isolate(Work::Rows(index), &records, &mut gathered);
        self.outcome(gathered)
    }

    /// Moves the watermark forward, from [`Timestamp::MIN`], and fires the event-time timers that are due.
    pub fn advance_watermark(&mut self, to: Timestamp) -> Outcome {
        self.clocks.watermark = self.clocks.watermark.max(to);
        self.fire(Clock::Event)
    }

    /// Moves the wall clock forward, from 0, and fires the processing-time timers that are due.
    pub fn advance_clock(&mut self, to: Timestamp) -> Outcome {
        self.clocks.now = self.clocks.now.max(to);
        self.fire(Clock::Processing)
    }

    /// The bytes of every value stored in a state. The operator's own `State` is named `state`.
    pub fn stored(&self, state: &str) -> Vec<Vec<u8>> {
        self.store.all_values(state)
    }

    /// The number of timers that are set.
    pub fn timers(&self) -> usize {
        self.store.timers.len()
    }

    /// How many times the operator has called the host to read a map.
    pub fn map_reads(&self) -> usize {
        self.store.reads.get()
    }

    fn fire(&mut self, clock: Clock) -> Outcome {
        let mut gathered = self.nothing_gathered();
        loop {
            let due = self.store.take_due(clock, self.clocks);
            if due.is_empty() {
                self.reached = self.clocks.watermark;
                self.store.expire(self.clocks);
                return self.outcome(gathered);
            }
            let record =
                |timer: &StoredTimer| Record { key: timer.key.clone(), time: Some(timer.time), ..Record::default() };
            self.isolate(Work::Timers(clock, &due), &due.iter().map(record).collect::<Vec<_>>(), &mut gathered);
            gathered.done += due.len();
        }
    }

    /// Runs the records, narrowing each failure down to one of them.
    fn isolate(&mut self, work: Work<'_>, records: &[Record], gathered: &mut Gathered) {
        // With a time to live on event time, the host gives what calls of one row each would.
        let mut ranges = match self.store.lives_by_event_time() {
            true => (0..records.len()).rev().map(|index| index..index + 1).collect(),
            false => Vec::from_iter(Some(0..records.len())),
        };
        let first_error = gathered.errors.len();
        while let Some(range) = ranges.pop() {
            if range.is_empty() {
                continue;
            }
            let work = match work {
                Work::Timers(clock, due) => Work::Timers(clock, &due[range.clone()]),
                Work::Rows(_) => work,
            };
            let Err(failure) = self.call(work, &records[range.clone()], gathered) else { continue };
            let suspect = range.start + failure.row.map_or(range.len() / 2, |row| row as usize);
            if range.len() == 1 || failure.row.is_some() {
                gathered.errors.push(Rejected { index: gathered.done + suspect, message: failure.message });
                ranges.extend([suspect + 1..range.end, range.start..suspect]);
            } else {
                ranges.extend([suspect..range.end, range.start..suspect]);
            }
        }
        gathered.errors[first_error..].sort_by_key(|rejected| rejected.index);
    }

    /// One call to the operator: its effects are kept whole or not at all.
    fn call(&mut self, work: Work<'_>, records: &[Record], gathered: &mut Gathered) -> Result<(), Failure> {
        let at = self.moment(work, &records[0]);
        self.store.start_lives(at.watermark);
        let (keyed, keys) = self.keyed(records, at);
        let effects = self.invoke(work, records, keyed, &Reader { store: &self.store, keys: &keys, at })?;
        self.store.apply(&effects, &keys, at);
        for rows in &effects.outputs {
            gathered.outputs[rows.output as usize]
                .extend((0..rows.count as usize).map(|row| self.emitted(work, rows, row, records)));
        }
        Ok(())
    }

    /// When a row or timer reads and writes state: at its own event time, or at the watermark if it is late, is
    /// broadcast or has none.
    fn moment(&self, work: Work<'_>, record: &Record) -> Clocks {
        let own = record.time.filter(|_| match work {
            Work::Rows(input) => !self.described.layout().inputs[input].is_broadcast,
            Work::Timers(clock, _) => clock == Clock::Event,
        });
        Clocks { watermark: own.map_or(self.reached, |time| time.max(self.reached)), ..self.clocks }
    }

    fn keyed(&self, records: &[Record], at: Clocks) -> (wire::Keyed, Vec<Key>) {
        let (mut keys, mut slots) = (Vec::<Key>::new(), std::collections::BTreeMap::new());
        let row_slots = index_buffer(records.iter().filter(|record| !record.key.is_empty()).map(|record| {
            *slots.entry(&record.key).or_insert_with(|| {
                keys.push(record.key.clone());
                keys.len() as u32 - 1
            })
        }));
        let key_columns = self.described.layout().key.iter().enumerate();
        let key_columns = key_columns.map(|(index, (_, kind))| encode(*kind, keys.iter().map(|key| &key[index])));
        let values = Reader { store: &self.store, keys: &keys, at }.values();
        (wire::Keyed { count: keys.len() as u32, slots: row_slots, keys: key_columns.collect(), values }, keys)
    }

    fn invoke(
        &self,
        work: Work<'_>,
        records: &[Record],
        keyed: wire::Keyed,
        stored: &Reader,
    ) -> Result<Effects, Failure> {
        let layout = self.described.layout();
        let inputs: Vec<_> = self.feeds.iter().map(Feed::describe).collect();
        let mut operator = (self.open)(&self.config, &inputs).expect("the operator opened once, so it must again");
        let count = records.len() as u32;
        let clocks = wire::Clocks { watermark: self.clocks.watermark.0, now: self.clocks.now.0 };
        let times = || records.iter().filter_map(|record| record.time).flat_map(|time| time.0.to_le_bytes()).collect();
        let call = || match work {
            Work::Rows(input) => {
                let columns = project(&self.feeds[input].schema, records, &layout.inputs[input].columns);
                let times = if has_trait(&layout.manifest.traits, "reads-time") { times() } else { Vec::new() };
                let mut changes: Vec<_> = records.iter().map(|record| record.change as u8).collect();
                if changes.iter().all(|&change| change == Change::Insert as u8) {
                    changes.clear();
                }
                operator.process(input, &wire::Batch { count, columns, times, changes, keyed, clocks }, stored)
            }
            Work::Timers(clock, due) => {
                let tags = bytes_column(due.iter().map(|timer| Some(&timer.tag[..])));
                let processing_time = clock == Clock::Processing;
                operator.fire(&wire::Due { count, processing_time, times: times(), tags, keyed, clocks }, stored)
            }
        };
        catch_unwind(AssertUnwindSafe(call))
            .unwrap_or_else(|panic| Err(failure(None, crate::export::panic_message(&*panic))))
    }

    /// One output row: what it keeps of its parent, then its own columns.
    fn emitted(&self, work: Work<'_>, rows: &wire::Rows, row: usize, parents: &[Record]) -> Record {
        let (layout, output) = (self.described.layout(), rows.output as usize);
        let parent = &parents[if rows.parents.is_empty() { row } else { index_at(rows.parents.as_chunks().0, row) }];
        let (schema, own_positions) = self.output_schema(output);
        let mut cells = match (layout.outputs[output].keeps, work) {
            (Keeps::Row, Work::Rows(input)) if !self.feeds[input].is_broadcast() => {
                let position = |name: &String| self.feeds[input].schema.iter().position(|(own, _)| own == name);
                schema.iter().map(|(name, _)| parent.cells[position(name)?].clone()).collect()
            }
            (Keeps::Row, _) if self.feeds.len() == 1 => parent.cells.clone(),
            (Keeps::Key, _) => parent.key.clone(),
            (Keeps::Row | Keeps::Nothing, _) => Vec::new(),
        };
        cells.resize(schema.len(), None);
        let own = decode(&rows.columns, layout.outputs[output].types.iter().copied(), row);
        own_positions.into_iter().zip(own).for_each(|(position, cell)| cells[position] = cell);
        let own_time = rows.times.as_chunks().0.get(row).map(|&raw| Timestamp(i64::from_le_bytes(raw)));
        let inherits = rows.changes.is_empty() && !has_trait(&layout.manifest.outputs[output].traits, "insert-only");
        let change = if inherits { parent.change } else { Change::of_row(&rows.changes, row) };
        Record { cells, key: Key::new(), time: own_time.or(parent.time), change }
    }

    /// An output's columns, and where the operator's own are: one replaces a kept column of its name.
    fn output_schema(&self, output: usize) -> (Schema, Vec<usize>) {
        let layout = self.described.layout();
        let mut schema = match layout.outputs[output].keeps {
            Keeps::Row => kept_columns(&self.feeds).expect("they were checked at the start"),
            Keeps::Key => {
                self.feeds.iter().map(|feed| feed.key.clone()).find(|key| !key.is_empty()).unwrap_or_default()
            }
            Keeps::Nothing => Schema::new(),
        };
        let mut positions = Vec::new();
        for (field, &column_type) in layout.manifest.outputs[output].fields.iter().zip(&layout.outputs[output].types) {
            let position = crate::layout::intern(&mut schema, &field.name, column_type);
            schema[position].1 = column_type;
            positions.push(position);
        }
        (schema, positions)
    }

    fn nothing_gathered(&self) -> Gathered {
        Gathered { outputs: vec![Vec::new(); self.described.layout().outputs.len()], errors: Vec::new(), done: 0 }
    }

    fn outcome(&self, gathered: Gathered) -> Outcome {
        let names = self.described.layout().manifest.outputs.iter().map(|output| output.name.clone());
        let outputs = gathered.outputs.into_iter().enumerate();
        let mut outputs = names.zip(outputs.map(|(index, records)| Output::new(self.output_schema(index).0, records)));
        let (_, main) = outputs.next().expect("every operator has a main output");
        Outcome::new(main, outputs.collect(), gathered.errors)
    }
}
