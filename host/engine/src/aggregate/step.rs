//! The aggregate step: a changelog of each key's result so far.

use std::sync::Arc;

use arrow_array::BinaryArray;
use wasmill_api::guest::{CallError, Guest};
use wasmill_api::{Batch, Changes, Fault, Schema, change};
use wasmill_plan::{AggregateSpec, Port, Step, StepKind};
use wasmill_state::{Encoder, EntryId, Order, Overflow, Scope, Slots, Store, Table, Value, append_bytes, decode};

use super::blobs::Blobs;
use super::built_in::{BuiltIns, Finished, Rows, Usage, malformed, never_counted, read_bytes, write_bytes};
use super::ledger::{Entered, Ledger};
use super::sets::{Owner, Sets};
use crate::context::{Context, Sources};
use crate::operator::Operator;
use crate::sizing::{Narrowed, Narrowing};

/// One subtask.
pub(crate) fn operator(step: &Arc<Step>, spec: &AggregateSpec, scope: Scope) -> Box<dyn Operator> {
    let retracts = step.inputs[0].changes != Changes::InsertOnly;
    let owner = if retracts { Owner::AggregateOfChanges } else { Owner::AggregateOfInserts };
    Box::new(Running {
        plan: Bound::new(step, spec),
        sets: Sets::new(&scope, owner, BuiltIns::need_sets(&spec.aggregates, retracts)),
        slots: Slots::new(scope.hasher()),
        keys: Table::new("aggregate:keys", scope),
        ledger: Ledger::default(),
        narrowing: Narrowing::default(),
    })
}

/// What follows from the plan, and so changes with a swap.
struct Bound {
    key_columns: Vec<usize>,
    key_fields: Schema,
    identity: Option<Vec<usize>>,
    fields: Schema,
    built_ins: BuiltIns,
}

impl Bound {
    fn new(step: &Step, spec: &AggregateSpec) -> Self {
        let input = &step.inputs[0];
        let usage = Usage { retracts: input.changes != Changes::InsertOnly, is_running: true, reach: 0 };
        Self {
            key_columns: input.key.clone(),
            key_fields: step.key_fields(),
            identity: spec.identity.clone(),
            fields: spec.aggregates.iter().map(|aggregate| aggregate.field.clone()).collect(),
            built_ins: BuiltIns::new(&spec.aggregates, &input.schema, usage),
        }
    }
}

/// The value of a key's entry.
struct Stored<'a> {
    /// The greatest event time of its rows.
    time: i64,
    /// The aggregates last given, encoded. They are stored so that a retraction always equals them.
    result: &'a [u8],
    accumulator: &'a [u8],
}

impl<'a> Stored<'a> {
    #[inline]
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let (&time, mut rest) = bytes.split_first_chunk()?;
        let result = read_bytes(&mut rest)??;
        Some(Self { time: i64::from_le_bytes(time), result, accumulator: rest })
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.clear();
        out.extend(self.time.to_le_bytes());
        write_bytes(Some(self.result), out);
        append_bytes(out, self.accumulator);
    }
}

/// Rows on their way out.
#[derive(Default)]
struct Changelog {
    slots: Vec<u32>,
    results: Blobs,
    times: Vec<i64>,
    changes: Vec<u8>,
}

impl Changelog {
    /// Adds what takes a key from one result to another.
    #[inline]
    fn revise(&mut self, slot: usize, old: Option<&[u8]>, new: Option<&[u8]>, time: i64) {
        let kinds = match old.and(new) {
            _ if old == new => return,
            Some(_) => [change::UPDATE_BEFORE, change::UPDATE_AFTER],
            None => [change::DELETE, change::INSERT],
        };
        for (result, kind) in [old, new].into_iter().zip(kinds).filter_map(|(result, kind)| Some((result?, kind))) {
            self.slots.push(slot as u32);
            self.results.push(result);
            self.times.push(time);
            self.changes.push(kind);
        }
    }
}

struct Running {
    plan: Bound,
    keys: Table,
    sets: Sets,
    ledger: Ledger,
    slots: Slots,
    narrowing: Narrowing,
}

impl Running {
    /// Takes some of the first rows of `batch`, or none. Returns how many it tried.
    fn take_rows(&mut self, batch: &Batch, cx: &mut Context) -> Result<(usize, Result<(), CallError>), Fault> {
        let Some(identity) = &self.plan.identity else { return Ok((batch.rows, self.add(batch, batch, cx))) };
        Ok(match self.ledger.enter(batch, [&self.plan.key_columns, identity], i64::MIN, &mut self.sets) {
            Ok(Entered::Rows(entered)) => {
                let added = self.add(&entered, batch, cx);
                self.ledger.withdraw(if added.is_ok() { entered.rows } else { 0 }, &[], &mut self.sets)?;
                (entered.rows, added)
            }
            Ok(Entered::Unknown) => (1, Err(never_counted(Some(0)))),
            Err(error) => (1, Err(error)),
        })
    }

    /// Adds all of `batch`, or changes nothing. Its rows came as the first of `given`, with their own times.
    fn add(&mut self, batch: &Batch, given: &Batch, cx: &mut Context) -> Result<(), CallError> {
        self.slots.assign(&batch.project(&self.plan.key_columns).columns, batch.rows);
        let Slots { keys, of_rows, .. } = &self.slots;
        self.keys.fetch_all(keys).map_err(Fault::from)?;
        let mut ids = Vec::with_capacity(keys.len());
        self.keys.find_all(keys, |_, id| ids.push(id));
        let accumulator = |id: &Option<EntryId>| Ok(stored(&self.keys, *id)?.map_or(&[][..], |it| it.accumulator));
        let known = ids.iter().map(accumulator).collect::<Result<_, Fault>>()?;
        let homes = Vec::from_iter((0..if self.sets.is_used() { keys.len() as u32 } else { 0 }).map(|slot| (slot, 0)));
        let (times, changes) = (batch.times.as_deref().unwrap_or_default(), batch.changes.as_deref());
        let rows = Rows { columns: &batch.columns, cells: of_rows, times, changes, keys, homes: &homes };
        let added = self.plan.built_ins.add(&rows, known, &mut self.sets)?;
        // A running sum has been checked after each row, so no row fails here.
        let finished = self.plan.built_ins.finish()?;

        let mut latest = vec![i64::MIN; keys.len()];
        for (&slot, &time) in of_rows.iter().zip(given.times.as_deref().unwrap_or_default()) {
            latest[slot as usize] = latest[slot as usize].max(time);
        }
        let changelog = self.store(&ids, &latest, &added, &finished)?;
        Ok(self.emit(changelog, cx)?)
    }

    fn store(
        &mut self,
        ids: &[Option<EntryId>],
        times: &[i64],
        accumulators: &BinaryArray,
        finished: &Finished,
    ) -> Result<Changelog, Fault> {
        let (encoder, keys) = (Encoder::values(&finished.columns), &self.slots.keys);
        let (mut changelog, mut result, mut value) = (Changelog::default(), Vec::new(), Vec::new());
        for (slot, &id) in ids.iter().enumerate() {
            let (old, is_void) = (stored(&self.keys, id)?, finished.is_void(slot));
            let time = old.as_ref().map_or(times[slot], |old| old.time.max(times[slot]));
            encoder.encode(slot, &mut result);
            changelog.revise(slot, old.map(|old| old.result), (!is_void).then_some(&result), time);
            Stored { time, result: &result, accumulator: accumulators.value(slot) }.write(&mut value);
            match id {
                _ if is_void => {
                    id.map(|id| self.keys.remove(id));
                    self.sets.clear(keys.get(slot))?;
                }
                Some(id) => self.keys.store_mut().update(id, Value::plain(&value)),
                None => _ = self.keys.insert(keys.hashes()[slot], keys.get(slot), &[], Value::plain(&value)),
            }
        }
        Ok(changelog)
    }

    fn emit(&self, Changelog { slots, results, times, changes }: Changelog, cx: &mut Context) -> Result<(), Fault> {
        // Keys are decoded, since rows of one key may differ, as the two zeros do.
        let keys = decode(&self.plan.key_fields, slots.iter().map(|&slot| self.slots.keys.get(slot as usize)))?;
        let (made, times) = (decode(&self.plan.fields, results.iter())?, cx.on_time(&times));
        let sources = Sources { keys: &keys, made: &made, ..Sources::default() };
        cx.emit(Port::Main, slots.len(), sources, Some(times), Some(changes.into()))
    }
}

#[inline]
fn stored(keys: &Table, id: Option<EntryId>) -> Result<Option<Stored<'_>>, Fault> {
    id.map(|id| Stored::read(keys.store().get(id).value().bytes).ok_or_else(malformed)).transpose()
}

impl Operator for Running {
    fn process(&mut self, input: usize, batch: &Batch, cx: &mut Context) -> Result<usize, Fault> {
        // Where it can be helped, the halves of an update share a call, so that no result lies between them.
        let is_cut = batch.rows > 1 && batch.change(batch.rows - 1) == change::UPDATE_BEFORE;
        let narrowed = Narrowing::attempt(
            self,
            |own| &mut own.narrowing,
            batch.rows - usize::from(is_cut),
            |own, limit| own.take_rows(&batch.slice(0, limit), cx).map(Some),
        )?;
        Ok(match narrowed {
            Narrowed::Took(rows) => rows,
            Narrowed::Again => 0,
            Narrowed::Guilty(failure) => {
                cx.reject_row(input, batch, 0, failure);
                1
            }
        })
    }

    fn rebind(&mut self, step: &Arc<Step>, _: Option<Box<dyn Guest>>) {
        let StepKind::Aggregate(spec) = &step.kind else { unreachable!("a swap keeps each step's kind") };
        self.plan = Bound::new(step, spec);
    }

    fn stores(&mut self) -> Vec<&mut Store> {
        std::iter::once(self.keys.store_mut()).chain(self.sets.stores()).collect()
    }

    fn restored(&mut self, _watermark: i64) -> Result<(), Fault> {
        self.keys.reindex();
        self.sets.reindex();
        Ok(())
    }

    fn use_disk(&mut self, overflow: &Overflow) {
        self.keys.store_mut().use_disk(overflow, Order::ByKey);
        self.sets.use_disk(overflow);
    }

    fn memory_bytes(&mut self) -> u64 {
        self.keys.store().memory_bytes() + self.sets.memory_bytes()
    }

    fn evict(&mut self) -> Result<(), Fault> {
        self.keys.evict()?;
        self.sets.evict()
    }
}
