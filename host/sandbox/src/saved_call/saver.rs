//! A module's guests, wrapped so that a call that fails on one known row is saved.
//!
//! A call that succeeds is only passed on. A failed one has changed nothing, so all that it was
//! given, its maps too, can still be copied afterwards.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{Array, ArrayRef, BinaryArray};
use bytes::Bytes;
use parking_lot::Mutex;
use wasmill_api::guest::{Call, CallError, Clocks, Due, Effects, Failure, Guest, Keyed, MapReader, Module};
use wasmill_api::{ColumnType, Fault, Field};
use wasmill_plan::{ModuleCall, StateKind};

use super::cells::{Column, Hex};
use super::file;
use super::folder::FailedCalls;
use super::maps::{Recorder, SavedMap};
use super::record::{Function, Given, Record, SavedFailure, Setting, State};
use crate::Sandbox;

/// How many saves a step's module may attempt in one [`PERIOD`].
pub(super) const SAVES_PER_PERIOD: u32 = 10;
const PERIOD: Duration = Duration::from_secs(3600);

/// A step's module as the engine takes it, which saves its failed calls in `folder` if there is one.
pub fn module(
    sandbox: &Sandbox,
    folder: Option<&Arc<FailedCalls>>,
    step: &str,
    call: &ModuleCall,
) -> Result<Arc<dyn Module>, Fault> {
    let module = sandbox.module(step, call)?;
    Ok(match folder.zip(sandbox.module_bytes(&call.manifest.sha256)) {
        Some((folder, file)) => wrap(module, file, folder, step, call),
        None => module,
    })
}

/// `file` is what `module` was compiled from.
pub(super) fn wrap(
    module: Arc<dyn Module>,
    file: Bytes,
    folder: &Arc<FailedCalls>,
    step: &str,
    call: &ModuleCall,
) -> Arc<dyn Module> {
    folder.learn_secrets(&call.module);
    let allowance = Mutex::new(Allowance { since: Instant::now(), spent: 0 });
    let step = Arc::new(SavedStep { name: step.into(), call: call.clone(), file, folder: folder.clone(), allowance });
    Arc::new(SavingModule { module, step })
}

struct SavedStep {
    name: String,
    call: ModuleCall,
    file: Bytes,
    folder: Arc<FailedCalls>,
    allowance: Mutex<Allowance>,
}

struct Allowance {
    since: Instant,
    spent: u32,
}

impl Allowance {
    fn is_spent(&mut self) -> bool {
        if self.since.elapsed() >= PERIOD {
            *self = Self { since: Instant::now(), spent: 0 };
        }
        self.spent >= SAVES_PER_PERIOD
    }
}

struct SavingModule {
    module: Arc<dyn Module>,
    step: Arc<SavedStep>,
}

impl Module for SavingModule {
    fn guest(&self, subtask: usize, parallelism: usize) -> Box<dyn Guest> {
        let guest = self.module.guest(subtask, parallelism);
        Box::new(SavingGuest { guest, step: self.step.clone(), subtask, parallelism })
    }

    fn private_guest(&self, subtask: usize, parallelism: usize) -> Box<dyn Guest> {
        self.module.private_guest(subtask, parallelism)
    }
}

struct SavingGuest {
    guest: Box<dyn Guest>,
    step: Arc<SavedStep>,
    subtask: usize,
    parallelism: usize,
}

/// The maps that a call could read, and the slot of its guilty row if it has keys.
type Lent<'a> = (&'a dyn MapReader, Option<u32>);

impl Guest for SavingGuest {
    fn warm_up(&mut self) -> Result<(), Fault> {
        self.guest.warm_up()
    }

    fn process(&mut self, call: &Call<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        self.guest.process(call, maps).map_err(|error| {
            self.failed(error, call.rows, |step, row| {
                let slot = call.keyed.slots.get(row).copied();
                // Earlier rows matter only through the state that they write, which needs a key or a broadcast.
                let shares_state = slot.is_some() || step.call.inputs[call.input].broadcast;
                let first = if shares_state && !step.call.manifest.states.is_empty() { 0 } else { row };
                let rows: Vec<_> =
                    (first..=row).filter(|&other| call.keyed.slots.get(other) == slot.as_ref()).collect();
                let given = Given {
                    function: Function::Process { input: call.input },
                    rows: rows.len(),
                    columns: step.columns(call.input, call.columns, &rows),
                    times: pick(call.times, &rows),
                    changes: pick(call.changes, &rows),
                    ..step.keyed(&call.keyed, slot, call.clocks)
                };
                (given, Some((maps, slot)))
            })
        })
    }

    fn fire(&mut self, due: &Due<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        self.guest.fire(due, maps).map_err(|error| {
            if matches!(&error, CallError::Failed(failure) if due.may_be_stale(failure)) {
                return error;
            }
            self.failed(error, due.times.len(), |step, row| {
                let slot = Some(due.keyed.slots[row]);
                let given = Given {
                    function: Function::Fire { domain: due.domain },
                    rows: 1,
                    columns: bytes_column("tag", due.tags, &[row]),
                    times: vec![due.times[row]],
                    ..step.keyed(&due.keyed, slot, due.clocks)
                };
                (given, Some((maps, slot)))
            })
        })
    }

    fn add(
        &mut self,
        columns: &[ArrayRef],
        slots: &[u32],
        accumulators: &BinaryArray,
    ) -> Result<BinaryArray, CallError> {
        self.guest.add(columns, slots, accumulators).map_err(|error| {
            self.failed(error, slots.len(), |step, row| {
                let rows: Vec<_> = (0..=row).filter(|&other| slots[other] == slots[row]).collect();
                let value = Hex::at(accumulators, slots[row] as usize);
                (step.aggregate(Function::Add, rows.len(), step.columns(0, columns, &rows), value), None)
            })
        })
    }

    fn merge(&mut self, parts: &BinaryArray, targets: &[u32], count: usize) -> Result<BinaryArray, CallError> {
        self.guest.merge(parts, targets, count).map_err(|error| {
            self.failed(error, count, |step, target| {
                let rows: Vec<_> = (0..targets.len()).filter(|&part| targets[part] as usize == target).collect();
                (step.aggregate(Function::Merge, rows.len(), bytes_column("accumulator", parts, &rows), None), None)
            })
        })
    }

    fn finish(&mut self, accumulators: &BinaryArray) -> Result<Vec<ArrayRef>, CallError> {
        self.guest.finish(accumulators).map_err(|error| {
            self.failed(error, accumulators.len(), |step, row| {
                (step.aggregate(Function::Finish, 1, bytes_column("accumulator", accumulators, &[row]), None), None)
            })
        })
    }

    fn migrate(&mut self, state: usize, from_version: u32, values: &BinaryArray) -> Result<BinaryArray, CallError> {
        self.guest.migrate(state, from_version, values).map_err(|error| {
            self.failed(error, values.len(), |step, row| {
                let declared = State::empty(&step.call.manifest.states[state]);
                let states = vec![State { version: from_version, layout: Default::default(), ..declared }];
                let (function, columns) = (Function::Migrate { state }, bytes_column("value", values, &[row]));
                (Given { function, rows: 1, columns, states, ..Given::default() }, None)
            })
        })
    }

    fn take_guest_time(&mut self) -> Duration {
        self.guest.take_guest_time()
    }
}

impl SavingGuest {
    /// Saves a failed call on `rows` rows if it is known which is guilty, and then says so in the error.
    /// `cut_down` gives the least call that has that row fail.
    #[cold]
    fn failed<'a>(
        &mut self,
        error: CallError,
        rows: usize,
        cut_down: impl FnOnce(&SavedStep, usize) -> (Given, Option<Lent<'a>>),
    ) -> CallError {
        let CallError::Failed(mut failure) = error else { return error };
        let guilty = failure.row.or((rows == 1).then_some(0));
        if let Some(row) = guilty.filter(|_| !self.step.allowance.lock().is_spent()) {
            let (given, maps) = cut_down(&self.step, row);
            if let Some(path) = self.save(given, maps, &failure) {
                failure.message += &format!("\nThe call is saved for `wasmill replay` in {path:?}");
            }
        }
        CallError::Failed(failure)
    }

    fn save(&mut self, mut given: Given, maps: Option<Lent<'_>>, failure: &Failure) -> Option<PathBuf> {
        let step = self.step.clone();
        let path = step.folder.path_of(&step.name, step.identity(&given, failure));
        if path.is_file() {
            return Some(path);
        }
        // The call, or the copy, may meet an entry that is yet to be migrated. The engine then makes the call again.
        let is_interrupted = || maps.is_some_and(|(maps, _)| maps.is_interrupted());
        let copied = maps.filter(|_| !is_interrupted()).map_or(Ok(()), |maps| self.copy_maps(&mut given, maps));
        if is_interrupted() || !step.spend() {
            return None;
        }
        let saved = copied.and_then(|()| {
            let failure = SavedFailure { kind: failure.kind.name().into(), message: failure.message.clone() };
            step.folder.write(&path, Record { setting: self.setting(), given, failure }, &step.file)
        });
        saved.inspect_err(|why| tracing::warn!("a failed call of step `{}` is not saved: {why}", step.name)).ok()?;
        Some(path)
    }

    /// Small maps are copied whole. To learn what the call reads of a large one, it is made once more.
    fn copy_maps(&mut self, given: &mut Given, (maps, slot): Lent<'_>) -> Result<(), String> {
        for (index, state) in given.states.iter_mut().enumerate() {
            if let (StateKind::Broadcast, _) | (StateKind::Map, Some(_)) = (state.kind, slot) {
                state.map = SavedMap::copy(maps, index, slot.unwrap_or(0));
            }
        }
        if given.states.iter().any(|state| state.map.known.is_some()) {
            let recorder = Recorder::new(maps, slot.unwrap_or(0), &given.states);
            // Only its reads are wanted: the job goes by the first result.
            drop(given.arguments()?.call(self.guest.as_mut(), &recorder));
            let read = recorder.finish().ok_or_else(file::record_too_large)?;
            given.states.iter_mut().zip(read).for_each(|(state, map)| state.map = map);
        }
        Ok(())
    }

    fn setting(&self) -> Setting {
        let ModuleCall { module, inputs, manifest, .. } = &self.step.call;
        Setting {
            job: self.step.folder.job.clone(),
            step: self.step.name.clone(),
            subtask: self.subtask as u32,
            parallelism: self.parallelism as u32,
            module: module.path.file_name().unwrap_or_default().into(),
            sha256: manifest.sha256.clone(),
            config: module.config.clone(),
            variables: module.variables.clone(),
            folders: module.folders.keys().cloned().collect(),
            limits: module.limits,
            inputs: inputs.clone(),
        }
    }
}

impl SavedStep {
    /// Takes one save from the allowance, if there is one.
    fn spend(&self) -> bool {
        let mut allowance = self.allowance.lock();
        if allowance.is_spent() {
            return false;
        }
        allowance.spent += 1;
        if allowance.spent == SAVES_PER_PERIOD {
            let name = &self.name;
            tracing::info!("step `{name}` saves {SAVES_PER_PERIOD} failed calls an hour, and has reached that");
        }
        true
    }

    /// The same for a row that fails again in the same way. State and clocks are left out, since
    /// they depend on where the batch began, which a second attempt changes.
    fn identity(&self, given: &Given, failure: &Failure) -> u64 {
        let mut hasher = DefaultHasher::new();
        let module = &self.call.module;
        let setting = (&self.call.manifest.sha256, &module.config, &module.variables, module.limits, given.function);
        serde_json::to_string(&setting).ok().hash(&mut hasher);
        given.columns.iter().chain(&given.key).for_each(|column| column.cells.last().hash(&mut hasher));
        (given.times.last(), given.changes.last().unwrap_or(&0), failure.message.lines().next()).hash(&mut hasher);
        hasher.finish()
    }

    fn columns(&self, input: usize, arrays: &[ArrayRef], rows: &[usize]) -> Vec<Column> {
        let field = |name: &String| self.call.inputs[input].fields.iter().find(|field| field.name == *name).cloned();
        let reads = self.call.manifest.reads[input].iter().zip(arrays);
        reads.filter_map(|(name, array)| Some(Column::copy(field(name)?, array, rows))).collect()
    }

    /// A call with the key and values of one slot, but no rows or maps yet.
    fn keyed(&self, keyed: &Keyed<'_>, slot: Option<u32>, Clocks { watermark, now }: Clocks) -> Given {
        let mut given = Given { keyed: slot.is_some(), watermark, now, ..Given::default() };
        let mut values = keyed.values.iter();
        for state in &self.call.manifest.states {
            let values = if state.kind == StateKind::Value { values.next() } else { None };
            let value = values.zip(slot).and_then(|(values, slot)| Hex::at(values, slot as usize));
            given.states.push(State { value, ..State::empty(state) });
        }
        if let Some((slot, input)) = slot.zip(self.call.inputs.iter().find(|input| !input.key.is_empty())) {
            let copy = |(field, array): (&Field, &ArrayRef)| Column::copy(field.clone(), array, &[slot as usize]);
            given.key = input.key.iter().zip(keyed.keys).map(copy).collect();
        }
        given
    }

    fn aggregate(&self, function: Function, rows: usize, columns: Vec<Column>, value: Option<Hex>) -> Given {
        let states = vec![State { value, ..State::empty(&self.call.manifest.states[0]) }];
        Given { function, rows, columns, keyed: true, states, ..Given::default() }
    }
}

fn bytes_column(name: &str, array: &BinaryArray, rows: &[usize]) -> Vec<Column> {
    vec![Column::copy(Field::new(name, ColumnType::Bytes), array, rows)]
}

/// Nothing, if `values` is empty.
fn pick<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().filter_map(|&row| values.get(row).copied()).collect()
}
