//! Ways to try a candidate that leave the job as it is.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use wasmill_control::Report;
use wasmill_engine::dry_run::{DryRun, StateDryRun, dry_run};
use wasmill_engine::job::{Binding, JobGraph};
use wasmill_engine::revision::Switch;
use wasmill_engine::run::Request;
use wasmill_engine::shadow::{Bounds, shadow_within};

use super::Swaps;
use super::candidate::Target;
use crate::running::step_id;
use crate::{Error, ErrorKind};

const REMEMBERED_TRIALS: usize = 10;

impl Swaps {
    pub(crate) fn dry_run(&self, target: &Target, revised: JobGraph) -> Result<Report, Error> {
        Switch::prepare(target.job, revised.clone())?;
        let id = step_id(&revised.plan, target.name)?;
        let (Some(call), Binding::Module(module)) =
            (revised.plan.logical.steps[id].module_call(), &revised.bindings[id])
        else {
            unreachable!("only a step with a module is revised")
        };
        self.run.ask(Request::Checkpoint)?;
        let _pin = self.run.engine.pin();
        let found = dry_run(&*self.run.state.storage, target.name, call, &**module, &*revised.clock)?;
        Ok(report(describe(target.name, &found), &found, found.is_clean()))
    }

    pub(crate) fn shadow(&self, target: &Target, revised: &JobGraph, duration: Duration) -> Result<Report, Error> {
        let id = step_id(&revised.plan, target.name)?;
        let found =
            shadow_within(Bounds::default(), &self.run.engine, self.run.state.storage.clone(), revised, id, duration)?;
        Ok(report(found.to_string(), &found, !found.has_failed()))
    }

    /// Keeps for the dashboard why a candidate did not take over, since it leaves no trace in the job's history.
    pub(crate) fn remember_refusal(&self, step: &str, module: &str, error: &Error) {
        let kind = if error.kind() == ErrorKind::Refused { "refused" } else { "failed" };
        self.remember(step, module, kind, false, &error.to_string());
    }

    /// Keeps a shadow, a dry run, or a swap that did not go through.
    pub(crate) fn remember(&self, step: &str, module: &str, kind: &str, ok: bool, text: &str) {
        let (time, mut trials) = (self.run.started.clock.now_micros(), self.trials.lock());
        if trials.len() == REMEMBERED_TRIALS {
            trials.pop_front();
        }
        trials.push_back(json!({ "time": time, "step": step, "module": module, "kind": kind, "ok": ok, "text": text }));
    }

    /// Oldest first.
    pub(crate) fn trials(&self) -> Vec<Value> {
        self.trials.lock().iter().cloned().collect()
    }
}

fn report(text: String, found: &impl Serialize, ok: bool) -> Report {
    Report { text, json: serde_json::to_value(found).expect("a report's keys are strings or numbers"), ok }
}

fn describe(step: &str, found: &DryRun) -> String {
    let verdict = if found.is_clean() { "can" } else { "cannot" };
    let mut lines =
        vec![format!("The candidate {verdict} take over step `{step}`, going by checkpoint {}.", found.checkpoint)];
    for state in &found.states {
        lines.push(format!("  state `{}`, version {}: {}", state.name, state.version, counts(state)));
        let examples = state.examples.iter();
        lines.extend(examples.map(|it| format!("    {}, of version {}: {}", it.entry, it.version, it.message)));
    }
    lines.join("\n")
}

fn counts(state: &StateDryRun) -> String {
    let StateDryRun { bytes_before, bytes_after, seconds, .. } = state;
    let migrated = format!("migrated ({bytes_before} to {bytes_after} bytes, in {seconds:.3} s)");
    let counts = [
        (state.kept, "read as stored"),
        (state.migrated, &migrated),
        (state.expired, "expired"),
        (state.unreadable, "unreadable"),
        (state.failed, "failed"),
        (state.untried, "not tried"),
    ];
    let bindings: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(n, what)| format!("{n} {what}")).collect();
    if bindings.is_empty() { "no entries".into() } else { bindings.join(", ") }
}
