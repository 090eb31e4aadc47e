//! The engine's calls, carried across the boundary and checked on their way back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_buffer::ToByteSlice;
use wasmill_api::guest::{Call, CallError, Clocks, Counts, Due, Effects, Guest, Keyed, MapReader, Module};
use wasmill_api::{Fault, RejectKind, TimeDomain};
use wasmtime::Store;

use crate::encode::Encoded;
use crate::failure::malformed;
use crate::host::Host;
use crate::imports::maps::Lent;
use crate::instance::{Exports, Instance};
use crate::step::StepModule;
use crate::validate::{self, CallShape, Malformed, about};
use crate::wire::{self, ColumnRef, allocations};

/// A step's module, as the engine holds it.
pub struct WasmModule(pub Arc<StepModule>);

impl Module for WasmModule {
    fn guest(&self, subtask: usize, parallelism: usize) -> Box<dyn Guest> {
        if let Some(profile) = &self.0.profile {
            profile.follow(&self.0, subtask);
        }
        Box::new(WasmGuest { step: self.0.clone(), subtask, parallelism, instance: None, guest_time: Duration::ZERO })
    }

    fn private_guest(&self, subtask: usize, parallelism: usize) -> Box<dyn Guest> {
        let step = StepModule {
            is_private: true,
            metrics: Arc::default(),
            observed: Arc::default(),
            log_allowance: None,
            profile: None,
            ..StepModule::clone(&self.0)
        };
        Self(Arc::new(step)).guest(subtask, parallelism)
    }
}

struct WasmGuest {
    step: Arc<StepModule>,
    subtask: usize,
    parallelism: usize,
    /// Absent before the first call, and after one that failed.
    instance: Option<Box<Instance>>,
    guest_time: Duration,
}

impl Drop for WasmGuest {
    /// The job may be ending, before the second does.
    fn drop(&mut self) {
        self.step.log_allowance.iter().for_each(|allowance| allowance.report());
    }
}

/// What every kind of call has.
struct Request<'a> {
    columns: Encoded<'a>,
    /// One of [`allocations`].
    allocations: usize,
    /// How many rows a failure may name.
    rows: usize,
    /// The maps that may be read, and the number of slots.
    maps: Option<(&'a dyn MapReader, usize)>,
}

impl<'a> Request<'a> {
    fn new(columns: impl Iterator<Item = &'a dyn Array>, allocations: usize, rows: usize) -> Self {
        Self { columns: Encoded::new(columns), allocations, rows, maps: None }
    }
}

impl WasmGuest {
    /// Calls the `export` with what `invoke` makes of the request's columns, and passes the result through `check`.
    /// The call's counts are made at once, unless that takes them.
    fn run<F: Copy, Raw, Checked>(
        &mut self,
        request: &Request<'_>,
        export: impl Fn(&Exports) -> Option<F>,
        invoke: impl Fn(F, &mut Store<Host>, &[ColumnRef<'_>]) -> wasmtime::Result<wire::Answer<Raw>>,
        check: impl Fn(Raw, &StepModule, &mut Counts) -> Result<Checked, Malformed>,
    ) -> Result<Checked, CallError> {
        loop {
            // It is put back only after a success, so a failure or a panic drops it.
            let mut instance = self.instance.take().map_or_else(|| self.open(), Ok)?;
            let function = export(&instance.exports).ok_or_else(|| self.fatal("does not serve this kind of step"))?;
            // SAFETY: the loan is taken back below, or dropped with the instance if the call unwinds.
            instance.store.data_mut().maps = request.maps.map(|(reader, slots)| unsafe { Lent::new(reader, slots) });
            let allocations = request.allocations + request.columns.lists();
            let call = |store: &mut Store<Host>| request.columns.lend(|columns| invoke(function, store, columns));
            let result = instance.call(allocations, request.rows, call, &self.step);
            let host = instance.store.data_mut();
            host.maps = None;
            self.guest_time += host.stopwatch.take();

            let mut counts = host.take_counts();
            let checked = result.and_then(|raw| check(raw, &self.step, &mut counts).map_err(malformed));
            counts.commit();
            match checked {
                Ok(checked) => {
                    self.instance = (!instance.is_bloated()).then_some(instance);
                    return Ok(checked);
                }
                // Earlier calls may have left the memory full, and these rows are not to blame for that.
                Err(failure) if failure.kind == RejectKind::Memory && instance.is_used() => {}
                Err(failure) => return Err(CallError::Failed(failure)),
            }
        }
    }

    #[cold]
    fn open(&mut self) -> Result<Box<Instance>, Fault> {
        let start = Instant::now();
        let instance = Instance::open(&self.step, self.subtask, self.parallelism);
        self.guest_time += start.elapsed();
        instance.map(Box::new).map_err(|error| self.fatal(&format!("cannot open: {error}")))
    }

    fn fatal(&self, problem: &str) -> Fault {
        Fault::lasting(format!("the module {:?} {problem}", self.step.path))
    }
}

impl Guest for WasmGuest {
    fn warm_up(&mut self) -> Result<(), Fault> {
        if self.instance.is_none() {
            self.instance = Some(self.open()?);
        }
        Ok(())
    }

    fn process(&mut self, call: &Call<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        let columns = arrays(call.columns).chain(keyed_arrays(&call.keyed));
        let maps = Some((maps, call.keyed.count));
        self.run(
            &Request { maps, ..Request::new(columns, allocations::PROCESS, call.rows) },
            |exports| exports.process,
            |process, store, columns| {
                let (columns, keyed) = columns.split_at(call.columns.len());
                let batch = wire::Batch {
                    count: call.rows as u32,
                    columns,
                    times: call.times.to_byte_slice(),
                    changes: call.changes,
                    keyed: wire_keyed(&call.keyed, keyed),
                    clocks: wire_clocks(call.clocks),
                };
                process.call(store, (call.input as u32, batch))
            },
            |raw, step, counts| effects(raw, step, counts, Some(call.input), call.rows, &call.keyed),
        )
    }

    fn fire(&mut self, due: &Due<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        let columns = one(due.tags).chain(keyed_arrays(&due.keyed));
        let maps = Some((maps, due.keyed.count));
        self.run(
            &Request { maps, ..Request::new(columns, allocations::FIRE, due.times.len()) },
            |exports| exports.fire,
            |fire, store, columns| {
                let timers = wire::Due {
                    count: due.times.len() as u32,
                    processing_time: due.domain == TimeDomain::Processing,
                    times: due.times.to_byte_slice(),
                    tags: columns[0],
                    keyed: wire_keyed(&due.keyed, &columns[1..]),
                    clocks: wire_clocks(due.clocks),
                };
                fire.call(store, (timers,))
            },
            |raw, step, counts| effects(raw, step, counts, None, due.times.len(), &due.keyed),
        )
    }

    fn add(
        &mut self,
        columns: &[ArrayRef],
        slots: &[u32],
        accumulators: &BinaryArray,
    ) -> Result<BinaryArray, CallError> {
        self.run(
            &Request::new(one(accumulators).chain(arrays(columns)), allocations::ADD, slots.len()),
            |exports| exports.add,
            |add, store, columns| {
                add.call(store, (slots.len() as u32, &columns[1..], slots.to_byte_slice(), columns[0]))
            },
            |raw, _, _| validate::full_binary(raw, accumulators.len()).map_err(about("accumulators")),
        )
    }

    fn merge(&mut self, parts: &BinaryArray, targets: &[u32], count: usize) -> Result<BinaryArray, CallError> {
        self.run(
            &Request::new(one(parts), allocations::MERGE, count),
            |exports| exports.merge,
            |merge, store, columns| merge.call(store, (columns[0], targets.to_byte_slice(), count as u32)),
            |raw, _, _| validate::full_binary(raw, count).map_err(about("accumulators")),
        )
    }

    fn finish(&mut self, accumulators: &BinaryArray) -> Result<Vec<ArrayRef>, CallError> {
        self.run(
            &Request::new(one(accumulators), allocations::FINISH, accumulators.len()),
            |exports| exports.finish,
            |finish, store, columns| finish.call(store, (columns[0],)),
            |raw, step, _| {
                let output = step.manifest.outputs.first().ok_or("the manifest has no output")?;
                validate::columns(raw, &output.fields, accumulators.len())
            },
        )
    }

    fn migrate(&mut self, state: usize, from_version: u32, values: &BinaryArray) -> Result<BinaryArray, CallError> {
        self.run(
            &Request::new(one(values), allocations::MIGRATE, values.len()),
            |exports| exports.migrate,
            |migrate, store, columns| migrate.call(store, (state as u32, from_version, columns[0])),
            |raw, _, _| validate::full_binary(raw, values.len()).map_err(about("migrated values")),
        )
    }

    fn take_guest_time(&mut self) -> Duration {
        std::mem::take(&mut self.guest_time)
    }
}

/// Checks the result of a call on rows of one `input`, or on timers.
fn effects(
    raw: wire::Effects,
    step: &StepModule,
    counts: &mut Counts,
    input: Option<usize>,
    parents: usize,
    keyed: &Keyed<'_>,
) -> Result<Effects, Malformed> {
    let broadcast = input.and_then(|input| step.inputs.get(input)).is_some_and(|input| input.broadcast);
    let timed = step.inputs.iter().any(|input| input.timed && !input.broadcast);
    let effects = validate::effects(raw, &step.manifest, CallShape { parents, slots: keyed.count, broadcast, timed })?;
    Ok(Effects { counts: std::mem::take(counts), ..effects })
}

fn one(array: &BinaryArray) -> impl Iterator<Item = &dyn Array> {
    std::iter::once(array as &dyn Array)
}

fn arrays(arrays: &[ArrayRef]) -> impl Iterator<Item = &dyn Array> {
    arrays.iter().map(|array| array.as_ref())
}

/// The keys, then the values.
fn keyed_arrays<'a>(keyed: &Keyed<'a>) -> impl Iterator<Item = &'a dyn Array> + use<'a> {
    arrays(keyed.keys).chain(keyed.values.iter().map(|values| values as &dyn Array))
}

/// `columns` are those of [`keyed_arrays`].
fn wire_keyed<'a>(keyed: &Keyed<'a>, columns: &'a [ColumnRef<'a>]) -> wire::Keyed<'a> {
    let (keys, values) = columns.split_at(keyed.keys.len());
    wire::Keyed { count: keyed.count as u32, slots: keyed.slots.to_byte_slice(), keys, values }
}

fn wire_clocks(clocks: Clocks) -> wire::Clocks {
    wire::Clocks { watermark: clocks.watermark, now: clocks.now }
}
