//! One instance of a module, and the limits around each call into it.

use std::sync::Arc;

use wasmill_api::guest::Failure;
use wasmill_plan::Manifest;
use wasmtime::component::{self, ComponentExportIndex, ComponentNamedList, Lift, Lower, TypedFunc};
use wasmtime::{Store, UpdateDeadline};

use crate::compile::ExportIndices;
use crate::host::Host;
use crate::limits::Deadline;
use crate::step::StepModule;
use crate::{failure, manifest, wire};

/// The least that a guest may hand over at once during `describe` and `open`, whatever its output limit.
const SETUP_RESULT_BYTES: u64 = 4 << 20;
/// Handles to resources, WASI's and the module's own.
const MAX_HANDLES: usize = 10_000;

pub struct Instance {
    pub store: Store<Host>,
    pub exports: Exports,
    /// Memory past this means a leak or a bloated cache. Absent until the first call has returned.
    replace_above_bytes: Option<usize>,
}

/// The module's functions, checked to have the right types.
pub struct Exports {
    describe: wire::Describe<'static>,
    open: wire::Open<'static>,
    pub process: Option<wire::Process<'static>>,
    pub fire: Option<wire::Fire<'static>>,
    pub add: Option<wire::Add<'static>>,
    pub merge: Option<wire::Merge<'static>>,
    pub finish: Option<wire::Finish<'static>>,
    pub migrate: Option<wire::Migrate<'static>>,
}

impl Instance {
    /// Asks a module for its manifest, in an instance made for that alone.
    pub fn describe(step: Arc<StepModule>) -> Result<Manifest, String> {
        let path = &step.path;
        let failed = |error| format!("the module {path:?} cannot describe itself: {error}");
        let mut instance = Self::new(&step, 0).map_err(failed)?;
        let (describe, inputs) = (instance.exports.describe, manifest::wire_inputs(&step.inputs));
        let (answer,) =
            set_up(&mut instance.store, |store| describe.call(store, (&step.config, &inputs))).map_err(failed)?;
        manifest::read(answer.map_err(|refusal| step.quote(&refusal))?, &step.compiled.identity(), inputs.len())
            .map_err(|error| format!("the manifest of {path:?} is not valid: {}", step.quote(&error)))
    }

    /// An instance that is ready for calls.
    pub fn open(step: &Arc<StepModule>, subtask: usize, parallelism: usize) -> Result<Self, String> {
        let mut instance = Self::new(step, subtask)?;
        let context = wire::setup::Context {
            step: step.name.clone(),
            subtask: subtask as u32,
            parallelism: parallelism as u32,
            inputs: manifest::wire_inputs(&step.inputs),
        };
        let open = instance.exports.open;
        let (answer,) = set_up(&mut instance.store, |store| open.call(store, (&step.config, &context)))?;
        answer.map_err(|refusal| step.quote(&refusal))?;
        instance.store.set_hostcall_fuel(fuel(step.limits.output_bytes));
        Ok(instance)
    }

    fn new(step: &Arc<StepModule>, subtask: usize) -> Result<Self, String> {
        let compiled = &step.compiled;
        let mut store = Store::new(compiled.linked.engine(), Host::new(step.clone(), subtask)?);
        store.limiter(|host| &mut host.memory);
        store.set_max_component_handles(MAX_HANDLES);
        store.set_hostcall_fuel(fuel(setup_result_bytes(step)));
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().deadline.left()?;
            if let Some(sampler) = &store.data().sampler {
                sampler.tick(&store);
            }
            Ok(UpdateDeadline::Continue(1))
        });
        store.call_hook(|mut store, event| {
            store.data_mut().stopwatch.observe(event);
            Ok(())
        });
        let instance = set_up(&mut store, |store| compiled.linked.instantiate(store))?;
        let exports = Exports::find(&mut store, instance, &compiled.exports).map_err(|error| {
            let error = step.scrubber.line(&format!("{error:#}"));
            format!("its exports do not have the types of wasmill:operator@1.0.0; build it again with this version's SDK ({error})")
        })?;
        Ok(Self { store, exports, replace_above_bytes: None })
    }

    /// Makes a call whose arguments take this many `allocations` and which may blame one of `rows`.
    pub fn call<T>(
        &mut self,
        allocations: usize,
        rows: usize,
        call: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<wire::Answer<T>>,
        step: &StepModule,
    ) -> Result<T, Failure> {
        let host = self.store.data_mut();
        host.deadline = Deadline::new(step.limits.call_time, "call-time");
        host.memory.refused = false;
        host.panic = None;
        host.stopwatch.arm(allocations);
        match enter(&mut self.store, step, call) {
            Ok((Ok(result),)) => Ok(result),
            Ok((Err(returned),)) => Err(failure::returned(returned, rows, self.store.data())),
            Err(error) => Err(failure::aborted(&error, step.limits.output_bytes, self.store.data())),
        }
    }

    /// Whether a call has returned, so that its memory may hold more than it needs.
    pub fn is_used(&self) -> bool {
        self.replace_above_bytes.is_some()
    }

    /// Asked after each call. What an instance needs for its first call it would need again, so
    /// only growth beyond that, by half of the room then left, makes a fresh one worth having.
    pub fn is_bloated(&mut self) -> bool {
        let memory = &self.store.data().memory;
        let halfway = memory.used_bytes.midpoint(memory.limit_bytes);
        memory.used_bytes > *self.replace_above_bytes.get_or_insert(halfway)
    }
}

impl Exports {
    fn find(store: &mut Store<Host>, instance: component::Instance, at: &ExportIndices) -> wasmtime::Result<Self> {
        Ok(Self {
            describe: instance.get_typed_func(&mut *store, at.describe)?,
            open: instance.get_typed_func(&mut *store, at.open)?,
            process: optional(store, instance, at.process)?,
            fire: optional(store, instance, at.fire)?,
            add: optional(store, instance, at.add)?,
            merge: optional(store, instance, at.merge)?,
            finish: optional(store, instance, at.finish)?,
            migrate: optional(store, instance, at.migrate)?,
        })
    }
}

fn optional<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift>(
    store: &mut Store<Host>,
    instance: component::Instance,
    index: Option<ComponentExportIndex>,
) -> wasmtime::Result<Option<TypedFunc<P, R>>> {
    index.map(|index| instance.get_typed_func(store, index)).transpose()
}

/// Runs guest code under the deadline that its host holds.
fn enter<R>(store: &mut Store<Host>, step: &StepModule, run: impl FnOnce(&mut Store<Host>) -> R) -> R {
    let _ticking = step.compiled.ticker.keep_ticking();
    if let Some(sampler) = &mut store.data_mut().sampler {
        sampler.enter();
    }
    store.set_epoch_deadline(1);
    let result = run(store);
    store.data().log.end_call();
    result
}

/// Runs guest code for which no row can be to blame.
fn set_up<R>(store: &mut Store<Host>, run: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<R>) -> Result<R, String> {
    let step = store.data().step.clone();
    let result = enter(store, &step, run);
    store.data_mut().take_counts().commit();
    result.map_err(|error| step.explain(failure::aborted(&error, setup_result_bytes(&step), store.data())))
}

fn setup_result_bytes(step: &StepModule) -> u64 {
    step.limits.output_bytes.max(SETUP_RESULT_BYTES)
}

fn fuel(bytes: u64) -> usize {
    usize::try_from(bytes).unwrap_or(usize::MAX)
}
