//! Changes to single steps of a job file, as a swap or a rescale makes them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use wasmill_api::config::{Checked, Place};
use wasmill_api::{quoted, suggest};

use crate::ModuleSpec;
use crate::job::{
    Declared, DeclaredAggregation, DeclaredJob, DeclaredKind, DeclaredModule, DeclaredTransform, DeclaredWindow,
    MAX_DEPTH,
};

/// What takes the place of the job file's words, by the name of the step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revisions {
    /// Other modules and configs. A step keeps its `reads`, limits and grants.
    pub modules: BTreeMap<String, ModuleRevision>,
    /// Other values of `parallelism`.
    pub parallelism: BTreeMap<String, usize>,
}

/// A step's `module`, `sha256` and `config`. No variable in them is expanded.
#[derive(Clone, Debug, PartialEq)]
pub struct ModuleRevision {
    /// What [`crate::Describe`] is given as the module's path, and messages call it.
    pub path: PathBuf,
    /// The hash that the module must have.
    pub sha256: Option<String>,
    /// A JSON object.
    pub config: Value,
}

pub(crate) fn apply(job: &mut DeclaredJob, revisions: &Revisions) -> Checked<()> {
    for (name, revision) in &revisions.modules {
        let step = find(&mut job.steps, name)?;
        let refuse = |problem: &str| Place::Job.flaw(format!("step {} {problem}", quoted(name)));
        if let DeclaredKind::Transform(transform) = &mut step.kind
            && transform.module.spec.config != revision.config
        {
            transform.places.clear();
        }
        let module = module_of(step).ok_or_else(|| refuse("has no module"))?;
        if module.spec.is_transform() != revision.path.as_os_str().is_empty() {
            return Err(refuse("cannot change between a transform and a module while the job runs"));
        }
        if !revision.config.is_object() {
            return Err(refuse("needs a table as its config"));
        }
        if is_deeper_than(&revision.config, MAX_DEPTH) {
            return Err(refuse(&format!("may have a config that is nested at most {MAX_DEPTH} deep")));
        }
        if module.spec.path != revision.path {
            // The line in the file names another module, so quoting it would mislead.
            module.path.place = Place::Job;
            module.path.text = revision.path.to_string_lossy().into_owned();
        }
        let ModuleRevision { path, sha256, config } = revision.clone();
        module.spec = ModuleSpec { path, sha256, config, ..module.spec.clone() };
    }
    let most = job.header.settings.max_parallelism;
    for (name, &parallelism) in &revisions.parallelism {
        let step = find(&mut job.steps, name)?;
        let rule = match &step.single {
            Some(what) if parallelism != 1 => format!("1 for {what}"),
            _ if !(1..=most).contains(&parallelism) => format!("from 1 to `max-parallelism`, which is {most}"),
            _ => {
                step.parallelism = Some(parallelism);
                continue;
            }
        };
        return Err(Place::Job.flaw(format!("the parallelism of {} must be {rule}, not {parallelism}", quoted(name))));
    }
    Ok(())
}

pub(crate) fn modules(mut job: DeclaredJob) -> BTreeMap<String, ModuleSpec> {
    job.steps.iter_mut().filter_map(|step| Some((step.name.text.clone(), module_of(step)?.spec.clone()))).collect()
}

fn find<'a>(steps: &'a mut [Declared], name: &str) -> Checked<&'a mut Declared> {
    let names = || steps.iter().map(|step| step.name.text.as_str());
    let unknown = || Place::Job.flaw(format!("unknown step {}", quoted(name))).hint(suggest(name, "steps", names()));
    let index = names().position(|other| other == name).ok_or_else(unknown)?;
    Ok(&mut steps[index])
}

fn module_of(step: &mut Declared) -> Option<&mut DeclaredModule> {
    match &mut step.kind {
        DeclaredKind::Operator(module) | DeclaredKind::Transform(DeclaredTransform { module, .. }) => Some(module),
        DeclaredKind::Window(DeclaredWindow { aggregation: DeclaredAggregation::Module(module), .. }) => Some(module),
        _ => None,
    }
}

fn is_deeper_than(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth == 0 || items.iter().any(|item| is_deeper_than(item, depth - 1)),
        Value::Object(entries) => depth == 0 || entries.values().any(|item| is_deeper_than(item, depth - 1)),
        _ => false,
    }
}
