//! Changes a step's parallelism.

use wasmill_control::Rescaled;
use wasmill_engine::job::JobGraph;
use wasmill_engine::run::{Applied, Request};

use super::Swaps;
use super::replan::Replan;
use crate::Error;
use crate::running::step_id;

impl Swaps {
    pub fn rescale(&self, step: &str, to: usize) -> Result<Rescaled, Error> {
        self.run.need_one_machine("a rescale")?;
        let _turn = self.run.take_turn("a rescale")?;
        let running = self.run.settled_job()?;
        let from = running.parallelism(step_id(&running.plan, step)?);
        let mut parallelism = self.parallelism.lock().clone();
        parallelism.insert(step.into(), to);
        let replan = Replan::of_running(&self.run.planned.sandbox, &running.plan, parallelism.clone());
        let job = self.run.planned.with_plan(replan.plan(&self.run.planned.file)?);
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
