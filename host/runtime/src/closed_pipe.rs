//! What becomes of a job with output to commit when the reader of its standard output leaves.
//!
//! Its stdout sinks discard their rows from then on, so that a last barrier can pass. A job with nothing to commit
//! just ends: it then takes no checkpoint past rows that nobody has seen.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use parking_lot::Mutex;
use wasmill_api::{Batch, Fault, Prepared, Reject, Sink, SinkAbilities, SinkStep, SinkWriter};
use wasmill_connectors::stdio::is_closed_pipe;
use wasmill_engine::run::{Outcome, RunHandle};
use wasmill_plan::{Plan, Step};

/// Standard output, as one job sees it.
#[derive(Default)]
pub(crate) struct Pipe {
    is_closed: AtomicBool,
    /// Present only during the run, which holds the sinks that hold this.
    run: Mutex<Option<RunHandle>>,
}

/// The sinks whose output lasts.
fn lasting_sinks(plan: &Plan) -> impl Iterator<Item = &Step> {
    let lasts = |sink: SinkAbilities| !sink.prints && !sink.discards;
    plan.logical.steps.iter().filter(move |step| step.sink().is_some_and(|sink| lasts(sink.spec.connector.abilities())))
}

impl Pipe {
    /// The sink of `step`, made to outlive its reader if the job needs that.
    pub fn guard(self: &Arc<Self>, plan: &Plan, step: SinkStep<'_>, sink: Arc<dyn Sink>) -> Arc<dyn Sink> {
        let prints = step.spec.connector.abilities().prints;
        if prints && lasting_sinks(plan).next().is_some() { Arc::new(Guarded(sink, self.clone())) } else { sink }
    }

    /// Does `work`, which runs the job until `run` is stopped, and says what a closed pipe has cost.
    pub fn attend(
        &self,
        plan: &Plan,
        run: &RunHandle,
        work: impl FnOnce() -> Result<Outcome, Fault>,
    ) -> Result<Outcome, Fault> {
        *self.run.lock() = Some(run.clone());
        let ended = work();
        *self.run.lock() = None;
        match ended {
            Ok(Outcome::Stopped) if self.is_closed.load(Relaxed) => {
                let sinks = lasting_sinks(plan).map(|step| format!("`{}`", step.name)).join(", ");
                Err(Fault::lasting(format!(
                    "standard output was closed by its reader, so the job stopped at a checkpoint, and the output of \
                     {sinks} is unfinished. Run it again to resume; rows that it could not print before the \
                     checkpoint are not printed then"
                )))
            }
            Ok(Outcome::Finished) if self.is_closed.load(Relaxed) => {
                tracing::warn!("standard output was closed by its reader; the job's other sinks have all their rows");
                ended
            }
            _ => ended,
        }
    }
}

/// A stdout sink, which has nothing to check, start or commit; or one of its writers.
struct Guarded<T>(T, Arc<Pipe>);

impl Sink for Guarded<Arc<dyn Sink>> {
    fn writer(&self, run: &str, subtask: usize, checkpoint: u64) -> Result<Box<dyn SinkWriter>, Fault> {
        Ok(Box::new(Guarded(self.0.writer(run, subtask, checkpoint)?, self.1.clone())))
    }
}

impl Guarded<Box<dyn SinkWriter>> {
    fn outlive<T: Default>(&self, printed: Result<T, Fault>) -> Result<T, Fault> {
        if !printed.as_ref().is_err_and(is_closed_pipe) {
            return printed;
        }
        self.1.is_closed.store(true, Relaxed);
        self.1.run.lock().iter().for_each(RunHandle::stop);
        Ok(T::default())
    }
}

impl SinkWriter for Guarded<Box<dyn SinkWriter>> {
    /// The sink is still given its rows, since those that it rejects go to `errors`.
    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        let printed = self.0.write(batch);
        self.outlive(printed)
    }

    fn take_rejects(&mut self) -> Vec<Reject> {
        self.0.take_rejects()
    }

    fn prepare(&mut self, checkpoint: u64, close: bool) -> Result<Prepared, Fault> {
        let printed = self.0.prepare(checkpoint, close);
        self.outlive(printed)
    }
}
