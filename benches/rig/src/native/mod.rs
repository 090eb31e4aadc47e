//! The benchmarks' operators, compiled natively and called as the engine's guests: the baseline for the sandbox's cost.
//!
//! Arguments are copied once, since the SDK's types own their buffers. Results are moved, not copied, and pass the
//! checks that the engine relies on from any guest. There are no limits, and logs and metrics go nowhere.

mod convert;
mod maps;
mod guests {
    include!(concat!(env!("OUT_DIR"), "/guests.rs"));
}

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use arrow_array::{Array, ArrayRef, BinaryArray};
use arrow_buffer::ToByteSlice;
use wasmill_api::guest::{Call, CallError, Due, Effects, Failure, Guest, MapReader, Module};
use wasmill_api::{Fault, RejectKind, TimeDomain};
use wasmill_plan::ModuleCall;
use wasmill_sandbox::validate::{self, CallShape, Malformed};
use wasmill_sdk::native as sdk;

use self::maps::Maps;

/// The guest that the module's file is named for.
pub fn module(call: &ModuleCall) -> anyhow::Result<Arc<dyn Module>> {
    let name = call.module.path.file_stem().unwrap_or_default();
    let guest = guests::GUESTS.iter().find(|(folder, _)| name == *folder);
    let &(_, open) = guest.with_context(|| format!("--native: benches/guests has no crate {name:?}"))?;
    let module = NativeModule { open, call: Arc::new(call.clone()) };
    module.open()?;
    Ok(Arc::new(module))
}

#[derive(Clone)]
struct NativeModule {
    open: sdk::Open,
    call: Arc<ModuleCall>,
}

impl NativeModule {
    fn open(&self) -> Result<Instance, Fault> {
        let ModuleCall { module, inputs, manifest, .. } = &*self.call;
        let config = if module.config.is_null() { "{}".into() } else { module.config.to_string() };
        let instance = (self.open)(&config, &convert::inputs(inputs));
        let instance = instance.map_err(|error| Fault::lasting(format!("the native guest cannot open: {error}")))?;
        if instance.reads() != manifest.reads {
            let path = &module.path;
            return Err(Fault::lasting(format!("{path:?} and its native guest read different columns; rebuild both")));
        }
        Ok(Instance(instance))
    }
}

impl Module for NativeModule {
    fn guest(&self, _subtask: usize, _parallelism: usize) -> Box<dyn Guest> {
        Box::new(NativeGuest { module: self.clone(), instance: None, guest_time: Duration::ZERO })
    }
}

struct Instance(sdk::Instance);

// SAFETY: an instance may hold `Rc`s, but it holds all their clones too, so they move together: neither the SDK nor
// the benchmarks' guests keep one in a static or a thread-local.
unsafe impl Send for Instance {}

struct NativeGuest {
    module: NativeModule,
    /// Absent before the first call, and after one that failed.
    instance: Option<Instance>,
    guest_time: Duration,
}

impl NativeGuest {
    /// Makes a call that may blame one of `rows`, and passes its result through `check`.
    fn run<Raw, Checked>(
        &mut self,
        rows: usize,
        invoke: impl FnOnce(&mut sdk::Instance) -> Result<Raw, sdk::Failure>,
        check: impl FnOnce(Raw, &ModuleCall) -> Result<Checked, Malformed>,
    ) -> Result<Checked, CallError> {
        let mut instance = self.instance.take().map_or_else(|| self.module.open(), Ok)?;
        let start = Instant::now();
        let result = invoke(&mut instance.0);
        self.guest_time += start.elapsed();
        let raw = result.map_err(|sdk::Failure { message, row }| {
            let row = validate::blamed_row(row, rows).unwrap_or_default();
            CallError::Failed(Failure { kind: RejectKind::Error, message, row })
        })?;
        let checked = check(raw, &self.module.call)
            .map_err(|message| CallError::Failed(Failure { kind: RejectKind::Invalid, message, row: None }))?;
        self.instance = Some(instance);
        Ok(checked)
    }

    /// Makes a call on the rows of one `input`, or on timers.
    fn transact(
        &mut self,
        input: Option<usize>,
        (parents, slots): (usize, usize),
        maps: &dyn MapReader,
        invoke: impl FnOnce(&mut sdk::Instance, &Maps<'_>) -> Result<sdk::Effects, sdk::Failure>,
    ) -> Result<Effects, CallError> {
        let check = |raw, step: &ModuleCall| {
            if maps.is_interrupted() {
                return Err("a read of a map was interrupted".into());
            }
            let broadcast = input.is_some_and(|input| step.inputs[input].broadcast);
            let timed = step.inputs.iter().any(|input| input.timed && !input.broadcast);
            validate::effects(convert::effects(raw), &step.manifest, CallShape { parents, slots, broadcast, timed })
        };
        self.run(parents, |instance| invoke(instance, &Maps(maps)), check)
    }
}

impl Guest for NativeGuest {
    fn process(&mut self, call: &Call<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        let batch = sdk::Batch {
            count: call.rows as u32,
            columns: convert::columns(call.columns)?,
            times: call.times.to_byte_slice().into(),
            changes: call.changes.into(),
            keyed: convert::keyed(&call.keyed)?,
            clocks: convert::clocks(call.clocks),
        };
        let size = (call.rows, call.keyed.count);
        self.transact(Some(call.input), size, maps, |instance, maps| instance.process(call.input, &batch, maps))
    }

    fn fire(&mut self, due: &Due<'_>, maps: &dyn MapReader) -> Result<Effects, CallError> {
        let timers = sdk::Due {
            count: due.times.len() as u32,
            processing_time: due.domain == TimeDomain::Processing,
            times: due.times.to_byte_slice().into(),
            tags: convert::column(due.tags)?,
            keyed: convert::keyed(&due.keyed)?,
            clocks: convert::clocks(due.clocks),
        };
        self.transact(None, (due.times.len(), due.keyed.count), maps, |instance, maps| instance.fire(&timers, maps))
    }

    fn add(&mut self, columns: &[ArrayRef], slots: &[u32], stored: &BinaryArray) -> Result<BinaryArray, CallError> {
        let (columns, accumulators) = (convert::columns(columns)?, convert::column(stored)?);
        self.run(
            slots.len(),
            |instance| instance.add(slots.len(), &columns, slots.to_byte_slice(), &accumulators),
            |raw, _| validate::full_binary(raw, stored.len()),
        )
    }

    fn merge(&mut self, parts: &BinaryArray, targets: &[u32], count: usize) -> Result<BinaryArray, CallError> {
        let parts = convert::column(parts)?;
        self.run(
            count,
            |instance| instance.merge(&parts, targets.to_byte_slice(), count),
            |raw, _| validate::full_binary(raw, count),
        )
    }

    fn finish(&mut self, stored: &BinaryArray) -> Result<Vec<ArrayRef>, CallError> {
        let accumulators = convert::column(stored)?;
        self.run(
            stored.len(),
            |instance| instance.finish(&accumulators),
            |raw, step| validate::columns(raw, &step.manifest.outputs[0].fields, stored.len()),
        )
    }

    fn take_guest_time(&mut self) -> Duration {
        std::mem::take(&mut self.guest_time)
    }
}
