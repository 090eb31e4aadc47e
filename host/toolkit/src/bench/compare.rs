//! `bench --compare`: one job with two modules, which take turns.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use wasmill_api::display_duration;
use wasmill_plan::{PlanErrors, Step, StepKind};
use wasmill_runtime::{Error, Job, JobFile};
use wasmill_sandbox::ModuleFile;

use super::comparison::{ComparedModule, Comparison};
use super::sample::Sampler;
use super::{Bench, Prepared, module_steps};
use crate::refuse;

/// Even, since the modules alternate in going first. That cancels a steady drift of the machine.
const ROUNDS: u32 = 4;

pub fn compare(bench: &Bench, other: &Path, step: Option<&str>) -> Result<Comparison> {
    let file = bench.file.clone();
    let job = file.load()?;
    check_repeatable(&bench.job, &job)?;
    let step = choose_step(&job, step)?.clone();
    let call = step.module_call().context("the step has no module")?;
    let name = job.name().to_owned();
    Prepared::new(job)?;

    let other_file = ModuleFile::read(other).map_err(|problem| refuse(format!("the module {other:?} {problem}")))?;
    let modules =
        [ComparedModule::new(&call.module.path, &call.manifest.sha256), ComparedModule::new(other, &other_file.sha256)];
    // Both are pinned, so that a file which is rebuilt between turns is noticed.
    let [own_pin, other_pin] = modules.each_ref().map(|module| assignment(&step, "sha256", &module.sha256));
    let other_path = std::path::absolute(other)?;
    let other_path = other_path.to_str().ok_or_else(|| refuse(format!("the path {other_path:?} is not UTF-8")))?;
    let overrides = [vec![own_pin], vec![other_pin, assignment(&step, "module", other_path)]];
    check_fit(file, &overrides[1]).with_context(|| format!("{other:?} does not fit step `{}`", step.name))?;

    let duration = (bench.duration / ROUNDS).max(Duration::from_micros(1));
    let sampler = Sampler::new(bench, duration)?;
    crate::say(&format!("Measuring each module {ROUNDS} times, for up to {}.", display_duration(duration)));
    let mut rounds = Vec::new();
    for round in 0..ROUNDS as usize {
        let mut turns_taken = [None, None];
        for side in [round % 2, 1 - round % 2] {
            let turn = sampler.take(&overrides[side]);
            turns_taken[side] = turn.with_context(|| format!("cannot measure {:?}", modules[side].module))?;
        }
        let [Some(own), Some(other)] = turns_taken else { break };
        rounds.push([own, other]);
    }
    if rounds.is_empty() {
        bail!("interrupted before both modules had a turn");
    }
    Ok(Comparison::new(name, step.name, modules, &rounds))
}

/// Every turn reads the job file and the input again.
fn check_repeatable(path: &Path, job: &Job) -> Result<()> {
    if !path.is_file() {
        return Err(refuse(format!("--compare reads the job for each turn, so {path:?} must be a plain file")));
    }
    for step in &job.plan().logical.steps {
        if let Some(source) = step.source().filter(|source| source.abilities().cannot_replay.is_some()) {
            return Err(refuse(format!(
                "--compare reads the input for each turn, but source `{}` is {}; save its rows in a file",
                step.name,
                source.connector.name()
            )));
        }
    }
    Ok(())
}

fn choose_step<'a>(job: &'a Job, name: Option<&str>) -> Result<&'a Step> {
    let steps = module_steps(job, "--compare")?;
    let names = steps.iter().map(|step| format!("`{}`", step.name)).collect::<Vec<_>>().join(", ");
    match (name, &steps[..]) {
        (None, [only]) => Ok(only),
        (None, _) => Err(refuse(format!("the steps {names} each have a module; name one with --step"))),
        (Some(name), _) => {
            let unknown = || refuse(format!("--step: the job has no step {name:?} with a module, only {names}"));
            steps.into_iter().find(|step| step.name == name).ok_or_else(unknown)
        }
    }
}

/// An argument for `--set`, in which nothing of `value` is taken for a variable.
fn assignment(step: &Step, key: &str, value: &str) -> String {
    let kind = if matches!(step.kind, StepKind::Window(_)) { "window" } else { "operator" };
    format!("{kind}.{}.{key}={}", step.name, toml::Value::from(value.replace("${", "$${")))
}

fn check_fit(file: JobFile, overrides: &[String]) -> Result<()> {
    let job = overrides.iter().fold(file, JobFile::set).load().map_err(|error| {
        let mut problems = error.problems().to_vec();
        // The user did not write these, so a message must not quote them.
        for problem in &mut problems {
            problem.set.take_if(|set| overrides.contains(set));
        }
        if problems.is_empty() { error } else { Error::from(PlanErrors { problems }) }
    })?;
    Prepared::new(job).map(drop)
}
