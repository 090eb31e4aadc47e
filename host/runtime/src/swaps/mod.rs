//! Swaps, rollbacks and rescales of a running job. docs/swap.md gives the rules.
//!
//! The engine's job is the one record of what runs, and its history of how that came about. Each
//! change plans the text that the run started with again, and hands the engine the result.

mod apply;
mod candidate;
pub mod note;
mod records;
pub mod replan;
pub mod resume;
mod trials;
mod watch;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use wasmill_control::Rescaled;
use wasmill_engine::job::JobGraph;
use wasmill_engine::run::{Applied, Request};

use self::records::Latest;
use self::replan::Replan;
use crate::Error;
use crate::running::{Running, step_id};
use crate::savepoints::Savepoints;

pub(crate) struct Swaps {
    run: Arc<Running>,
    savepoints: Savepoints,
    /// What rescales have set.
    parallelism: Mutex<BTreeMap<String, usize>>,
    latest: Mutex<Option<Latest>>,
    trials: Mutex<VecDeque<Value>>,
}

impl Swaps {
    pub fn new(run: Arc<Running>) -> Self {
        let (parallelism, latest, trials) = Default::default();
        Self { savepoints: Savepoints(run.clone()), run, parallelism, latest, trials }
    }

    pub fn rescale(&self, step: &str, to: usize) -> Result<Rescaled, Error> {
        self.run.need_one_machine("a rescale")?;
        let _turn = self.run.take_turn("a rescale")?;
        let running = self.run.settled_job()?;
        let from = running.parallelism(step_id(&running.plan, step)?);
        let mut parallelism = self.parallelism.lock().clone();
        parallelism.insert(step.into(), to);
        let replan = Replan::of_running(&self.run.planned, &running.plan, parallelism.clone());
        let job = self.run.planned.with_plan(replan.plan()?);
        let warnings = job.warnings().iter().filter(|new| !running.plan.warnings.contains(new)).cloned().collect();
        let rescaled = JobGraph { history: running.history.clone(), ..job.assemble_beside(Some(&running))? };
        let answer = self.run.ask(Request::Rescale(Box::new(rescaled)));
        // A rescale that reports a failure may have gone through, and the next swap must plan what runs.
        if answer.is_ok() || self.run.job().plan.physical != running.plan.physical {
            *self.parallelism.lock() = parallelism;
        }
        let Applied { checkpoint, pause } = answer?;
        tracing::info!("step `{step}` has parallelism {to} until this process ends; the job file is unchanged");
        Ok(Rescaled { step: step.into(), from, to, checkpoint, pause_seconds: pause.as_secs_f64(), warnings })
    }
}
