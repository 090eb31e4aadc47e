//! A source, a module and a sink that are simple enough to predict.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, BinaryArray, Int64Array, TimestampMicrosecondArray};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmill_api::guest::{
    Call, CallError, Due, Effects, Guest, MapReader, MapWrites, Module, OutputRows, Scan, TimerWrites, ValueWrites,
};
use wasmill_api::text::row_json;
use wasmill_api::{
    Batch, ColumnType, EarlierOutput, Fault, Field, Prepared, Read, Schema, Sink, SinkWriter, Source, SplitReader,
    Start, UTC,
};
use wasmill_plan::{
    Describe, InputDescription, Keeps, Manifest, ModuleSpec, OutputChanges, OutputManifest, StateKind, StateLayout,
    StateManifest,
};

pub const MODULE: &[u8] = b"stands for a module";
const FAR_FUTURE: i64 = 1 << 50;

/// What lies outside a job, and outlives its crashes.
#[derive(Default)]
pub struct World {
    /// The key of each row that has arrived. Row `n` has the time of `n` seconds.
    pub keys: Vec<i64>,
    pub has_ended: bool,
    /// By the sink's step and a number.
    pub pending: BTreeMap<String, Vec<(String, String)>>,
    /// Each row with its run.
    pub committed: Vec<(String, String)>,
    pub sink_starts: usize,
    pub failing_reads: usize,
    pub failing_syncs: usize,
    pub failing_commits: usize,
    prepared: usize,
}

fn fail_if(remaining: &mut usize, what: &str) -> Result<(), Fault> {
    let Some(fewer) = remaining.checked_sub(1) else { return Ok(()) };
    *remaining = fewer;
    Err(Fault::passing(format!("cannot {what}")))
}

/// A source, a sink, or one subtask's reader or writer.
#[derive(Clone)]
pub struct Connector {
    world: Arc<Mutex<World>>,
    step: String,
    schema: Schema,
    position: usize,
    run: String,
    rows: Vec<(String, String)>,
}

impl Connector {
    pub fn new(world: &Arc<Mutex<World>>, step: &str, schema: Schema) -> Self {
        Self { world: world.clone(), step: step.into(), schema, position: 0, run: String::new(), rows: Vec::new() }
    }
}

impl Source for Connector {
    fn splits(&self, _: usize, _: &[&str]) -> Result<Vec<String>, Fault> {
        Ok(vec!["all".into()])
    }

    fn open(&self, _: &str, position: Option<&[u8]>, _: &Waker) -> Result<Box<dyn SplitReader>, Fault> {
        let position = position.map_or(0, |bytes| u64::from_le_bytes(bytes.try_into().unwrap()) as usize);
        Ok(Box::new(Self { position, ..self.clone() }))
    }
}

impl SplitReader for Connector {
    fn read(&mut self, max_rows: usize) -> Result<Read, Fault> {
        let mut world = self.world.lock();
        fail_if(&mut world.failing_reads, "read")?;
        let rows = self.position..world.keys.len().min(self.position + max_rows);
        if rows.is_empty() {
            return Ok(if world.has_ended { Read::End } else { Read::Pending(None) });
        }
        self.position = rows.end;
        let column = |field: &Field| -> ArrayRef {
            let numbers = rows.clone().map(|row| if field.name == "key" { world.keys[row] } else { row as i64 });
            match field.column_type {
                ColumnType::Timestamp => Arc::new(
                    TimestampMicrosecondArray::from_iter_values(numbers.map(|n| n * 1_000_000)).with_timezone(UTC),
                ),
                _ => Arc::new(Int64Array::from_iter_values(numbers)),
            }
        };
        Ok(Read::Rows(Batch::new(rows.len(), self.schema.iter().map(column).collect()), Vec::new()))
    }

    fn position(&self) -> Vec<u8> {
        (self.position as u64).to_le_bytes().into()
    }

    fn locate(&self, row: usize) -> String {
        format!("row {row}")
    }
}

impl Sink for Connector {
    fn check(&self, start: &Start<'_>) -> Result<(), Fault> {
        let world = self.world.lock();
        let recovered = start.recovered.iter().filter_map(|name| world.pending.get(name)).flatten();
        let is_mixed = world.committed.iter().chain(recovered).any(|(run, _)| run != start.run);
        if is_mixed && start.earlier_output == EarlierOutput::Refuse {
            return Err(Fault::refused("there is earlier output"));
        }
        Ok(())
    }

    fn start(&self, start: &Start<'_>) -> Result<(), Fault> {
        self.commit(start.recovered)?;
        let mut world = self.world.lock();
        world.sink_starts += 1;
        world.pending.retain(|name, _| !name.starts_with(&self.step));
        world.committed.retain(|(run, _)| run == start.run || start.earlier_output != EarlierOutput::Delete);
        Ok(())
    }

    fn writer(&self, run: &str, _: usize, _: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(Self { run: run.into(), ..self.clone() }))
    }

    fn commit(&self, ready: &[String]) -> Result<(), Fault> {
        let mut world = self.world.lock();
        for name in ready {
            fail_if(&mut world.failing_commits, "commit")?;
            let rows = world.pending.remove(name).unwrap_or_default();
            world.committed.extend(rows);
        }
        Ok(())
    }
}

impl SinkWriter for Connector {
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        self.rows.extend((0..batch.rows).map(|row| (self.run.clone(), row_json(&self.schema, &batch.columns, row))));
        Ok(())
    }

    fn prepare(&mut self, _: u64, _: bool) -> Result<Prepared, Fault> {
        if self.rows.is_empty() {
            return Ok(Prepared::default());
        }
        let (mut world, shared) = (self.world.lock(), self.world.clone());
        world.prepared += 1;
        let name = format!("{} {}", self.step, world.prepared);
        world.pending.insert(name.clone(), mem::take(&mut self.rows));
        let sync = Box::new(move || fail_if(&mut shared.lock().failing_syncs, "sync"));
        Ok(Prepared { ready: vec![name], open: Vec::new(), sync: Some(sync) })
    }
}

/// Gives each row its key's `count` so far, and forgets a key at the config's `limit`.
///
/// With a second, broadcast input it uses every other kind of state too, and at the end of the
/// input each key's timers give the sizes of its map and of the broadcast state, negated.
#[derive(Clone, Copy, Default)]
pub struct Counter {
    pub limit: Option<i64>,
    pub has_rules: bool,
}

impl Describe for Counter {
    fn describe(&self, _: &str, module: &ModuleSpec, inputs: &[InputDescription]) -> Result<Manifest, String> {
        let number = |key: &str| module.config[key].as_u64().map(|number| number as u32);
        let state = |name: &str, kind| StateManifest {
            name: name.into(),
            kind,
            version: number("version").unwrap_or(1),
            reads_versions: number("reads").into_iter().collect(),
            layout: StateLayout {
                value: module.config["layout"].as_str().map(|text| Arc::new(text.parse().unwrap())),
                key: None,
            },
            ..StateManifest::default()
        };
        let mut states = vec![state(module.config["state"].as_str().unwrap_or("count"), StateKind::Value)];
        if inputs.len() > 1 {
            states.extend([state("seen", StateKind::Map), state("rules", StateKind::Broadcast)]);
        }
        let fields = vec![Field::new("count", ColumnType::Int64)];
        Ok(Manifest {
            sha256: format!("{:x}", Sha256::digest(MODULE)),
            reads: inputs.iter().map(|_| vec!["n".into()]).collect(),
            outputs: vec![OutputManifest {
                fields,
                keeps: Keeps::Key,
                changes: OutputChanges::InsertOnly,
                ..Default::default()
            }],
            states,
            sets_timers: inputs.len() > 1,
            takes_retractions: true,
            ..Manifest::default()
        })
    }
}

impl Module for Counter {
    fn guest(&self, _: usize, _: usize) -> Box<dyn Guest> {
        Box::new(*self)
    }
}

fn count_rows(counts: Vec<i64>) -> Vec<OutputRows> {
    vec![OutputRows { count: counts.len(), columns: vec![Arc::new(Int64Array::from(counts))], ..OutputRows::default() }]
}

impl Guest for Counter {
    fn process(&mut self, call: &Call<'_>, _: &dyn MapReader) -> Result<Effects, CallError> {
        let numbers = call.columns[0].as_primitive::<Int64Type>().values();
        let numbers = BinaryArray::from_iter_values(numbers.iter().map(|n| n.to_be_bytes()));
        let put = |state, slots: Vec<u32>| MapWrites {
            state,
            slots: slots.into(),
            keys: numbers.clone(),
            values: numbers.clone(),
        };
        if call.input == 1 {
            return Ok(Effects { maps: vec![put(2, vec![0; call.rows])], ..Effects::default() });
        }
        let stored = call.keyed.values[0].iter();
        let mut counts: Vec<i64> =
            stored.map(|value| value.map_or(0, |v| i64::from_le_bytes(v.try_into().unwrap()))).collect();
        let outputs = call.keyed.slots.iter().map(|&slot| {
            let count = counts[slot as usize] + 1;
            counts[slot as usize] = if Some(count) == self.limit { 0 } else { count };
            count
        });
        let outputs = count_rows(outputs.collect());
        let values: BinaryArray = counts.iter().map(|count| (*count > 0).then(|| count.to_le_bytes())).collect();
        let slots = 0..values.len() as u32;
        let mut effects = Effects { outputs, ..Effects::default() };
        if self.has_rules {
            effects.maps.push(put(1, call.keyed.slots.to_vec()));
            effects.timers = Some(TimerWrites {
                slots: slots.clone().flat_map(|slot| [slot, slot]).collect(),
                times: vec![FAR_FUTURE; 2 * slots.len()].into(),
                actions: slots.clone().flat_map(|_| [0, TimerWrites::PROCESSING_TIME]).collect(),
                tags: BinaryArray::from_iter_values(vec![b"t"; 2 * slots.len()]),
            });
        }
        effects.values.push(ValueWrites { state: 0, slots: slots.collect(), values });
        Ok(effects)
    }

    fn fire(&mut self, due: &Due<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        let size = |state, slot| {
            let mut size = 0;
            maps.scan(state, Scan { slot, start: &[], end: None, reverse: false }, &mut |_, _| {
                size += 1;
                true
            });
            size
        };
        let sizes = due.keyed.slots.iter().map(|&slot| -(size(1, slot) * 1000 + size(2, 0)));
        Ok(Effects { outputs: count_rows(sizes.collect()), ..Effects::default() })
    }

    fn add(&mut self, _: &[ArrayRef], _: &[u32], _: &BinaryArray) -> Result<BinaryArray, CallError> {
        unreachable!("it is no aggregate")
    }

    fn merge(&mut self, _: &BinaryArray, _: &[u32], _: usize) -> Result<BinaryArray, CallError> {
        unreachable!("it is no aggregate")
    }

    fn finish(&mut self, _: &BinaryArray) -> Result<Vec<ArrayRef>, CallError> {
        unreachable!("it is no aggregate")
    }

    fn take_guest_time(&mut self) -> Duration {
        Duration::ZERO
    }
}
