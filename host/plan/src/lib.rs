//! Turns a wasmill job file into logical, chained and physical graphs.
//!
//! The crate is pure: modules, variables and the number of cores reach it as arguments.
//!
//! ```
//! use wasmill_plan::{Describe, InputDescription, JobText, Manifest, ModuleSpec};
//!
//! struct NoModules;
//! impl Describe for NoModules {
//!     fn describe(&self, _: &str, _: &ModuleSpec, _: &[InputDescription]) -> Result<Manifest, String> {
//!         Err("this program loads no modules".into())
//!     }
//! }
//!
//! let text = r#"
//!     source.bids = { type = "bids", events = 100 }
//!     sink.out = { input = "bids", type = "stdout", select = ["price"] }
//! "#;
//! let connectors = &wasmill_connectors::built_in();
//! let job = JobText { file_name: "prices.toml", text, overrides: &[], variable: &|_| None, cores: 2, connectors };
//! let plan = wasmill_plan::plan(&job, &NoModules)?;
//! assert_eq!(plan.logical.name, "prices");
//! assert_eq!(plan.physical.chains.len(), 1);
//! # Ok::<(), wasmill_plan::PlanErrors>(())
//! ```

mod bootstrap;
mod cluster;
mod forward;
mod infer;
mod job;
mod layout;
mod logical;
mod manifest;
mod order;
mod parts;
mod physical;
mod place;
mod problem;
mod provenance;
mod prune;
mod render;
mod revise;
mod settings;
#[cfg(test)]
mod tests;
mod timing;

use std::collections::BTreeMap;

use wasmill_api::config::{Checked, Flaw, Table};
use wasmill_api::{Connectors, Endpoints};

pub use cluster::{ClusterSettings, Stage};
pub use job::{MAX_JOB_BYTES, job_schema, read_config};
pub use layout::{StateLayout, StoredType};
pub use logical::*;
pub use manifest::*;
pub use parts::Parts;
pub use physical::*;
pub use problem::{PlanErrors, Problem};
pub use render::{PlanFormat, render};
pub use revise::{ModuleRevision, Revisions};
pub use settings::*;

/// A job file, and everything outside it that its meaning depends on.
#[derive(Clone, Copy)]
pub struct JobText<'a> {
    /// Names the file in messages. Its stem is the job's default name.
    pub file_name: &'a str,
    /// The file's contents.
    pub text: &'a str,
    /// The arguments of `--set`, each `path.to.key=value`, applied in order.
    pub overrides: &'a [String],
    /// Looks up an environment variable.
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    /// The default for `parallelism` and `workers`.
    pub cores: usize,
    /// The types of source and sink.
    pub connectors: &'a Connectors,
}

impl JobText<'_> {
    /// The text without a byte order mark.
    fn body(&self) -> &str {
        self.text.strip_prefix('\u{feff}').unwrap_or(self.text)
    }
}

/// Checks a job and plans it. It reports the first problem of each step whose inputs have none.
pub fn plan(job: &JobText, modules: &dyn Describe) -> Result<Plan, PlanErrors> {
    replan(job, &Revisions::default(), modules)
}

/// As [`plan`], with some steps' modules, configs or parallelism replaced.
pub fn replan(job: &JobText, revisions: &Revisions, modules: &dyn Describe) -> Result<Plan, PlanErrors> {
    build(job, revisions, modules).map_err(|flaws| PlanErrors::new(job, flaws))
}

/// The modules that a job names, by step. None is loaded, and steps are not checked against each other.
pub fn declared_modules(job: &JobText) -> Result<BTreeMap<String, ModuleSpec>, PlanErrors> {
    job::read(job).map(revise::modules).map_err(|flaws| PlanErrors::new(job, flaws))
}

/// A job's name and settings, which say where its state is. Its steps are not checked.
pub fn locate(job: &JobText) -> Result<(String, Settings), PlanErrors> {
    job::read_header(job).map(|header| (header.name, header.settings)).map_err(|flaw| PlanErrors::new(job, vec![flaw]))
}

fn build(text: &JobText, revisions: &Revisions, modules: &dyn Describe) -> Result<Plan, Vec<Flaw>> {
    let mut job = job::read(text)?;
    revise::apply(&mut job, revisions)?;
    let (job, drafts) = (job.header, infer::infer(&job.steps, modules)?);
    check_endpoints(&drafts, &job.settings, text.connectors)?;
    bootstrap::check(&drafts)?;
    let mut warnings = infer::unread_steps(&drafts);
    let mut physical = place::place(&drafts, job.parallelism, job.forward_mismatch, &mut warnings)?;
    let mut stages = Vec::new();
    if let Some(settings) = &job.settings.cluster {
        cluster::check(&drafts, &physical, &mut warnings)?;
        stages = cluster::stages(settings, &drafts, &physical);
    }
    let mut steps: Vec<Step> = drafts.into_iter().map(|draft| draft.step).collect();
    prune::prune(&mut steps, &mut physical.steps);
    provenance::note(&mut steps);
    Ok(Plan {
        logical: LogicalPlan { name: job.name, steps },
        physical,
        stages,
        settings: job.settings,
        warnings: problem::warnings(text, warnings),
    })
}

fn check_endpoints(drafts: &[infer::Draft], settings: &Settings, connectors: &Connectors) -> Checked<()> {
    let cluster = settings.cluster.as_ref().map(|cluster| (&cluster.client, cluster.sample_topics(drafts)));
    let mut endpoints = Endpoints { sources: Vec::new(), sinks: Vec::new(), cluster };
    for (step, declared) in drafts.iter().filter_map(|draft| Some((&draft.step, Table(&draft.declared?.node)))) {
        endpoints.sources.extend(step.source().map(|source| (declared, &source.connector)));
        endpoints.sinks.extend(step.sink().map(|sink| (declared, &sink.spec.connector)));
    }
    connectors.checks.iter().try_for_each(|check| check(&endpoints))
}
