//! A job file's text, with the fakes that its steps stand for.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use wasmill_api::Field;
use wasmill_engine::sizing::Tuning;
use wasmill_plan::{Describe, InputDescription, JobText, Manifest, Mistake, ModuleSpec, Plan, Signature, Transform};

use super::{Logic, Script, Service};

/// The SHA-256 and the contents of a native module's file. Those that a job file names are of edition 0.
pub fn module_file(edition: usize) -> (String, Bytes) {
    let file = format!("a native module, edition {edition}");
    (format!("{:x}", Sha256::digest(&file)), file.into())
}

/// Wherever a method takes keys, they are TOML in which `;` ends a line.
#[derive(Clone, Default)]
pub struct JobFile {
    pub text: String,
    /// The arguments of `--set`.
    pub overrides: Vec<String>,
    pub tuning: Tuning,
    pub(super) scripts: BTreeMap<String, Arc<Script>>,
    pub(super) modules: BTreeMap<String, Logic>,
    pub(super) services: BTreeMap<String, Service>,
}

impl JobFile {
    /// Parallelism is 1 unless the keys say otherwise.
    pub fn new(keys: &str) -> Self {
        Self { text: keys.replace("; ", "\n") + "\n", ..Self::default() }
    }

    fn step(mut self, kind: &str, name: &str, keys: &str) -> Self {
        self.text += &format!("[{kind}.{name}]\n{}\n", keys.replace("; ", "\n"));
        self
    }

    /// Its columns are `key`, `id`, `value` and the timestamp `time`.
    pub fn source(self, name: &str, script: impl Into<Script>, keys: &str) -> Self {
        self.source_with("", name, script.into(), keys)
    }

    /// The column `extra` comes first, so all the others move once it is no longer pruned.
    pub fn wide_source(self, name: &str, script: impl Into<Script>, keys: &str) -> Self {
        self.source_with("extra = 'int64', ", name, script.into(), keys)
    }

    fn source_with(mut self, first: &str, name: &str, script: Script, keys: &str) -> Self {
        self.scripts.insert(name.to_owned(), Arc::new(script));
        let columns =
            format!("columns = {{ {first}key = 'int64', id = 'int64', value = 'int64', time = 'timestamp' }}");
        self.step("source", name, &format!("type = 'file'; path = '{name}.csv'; {columns}; {keys}"))
    }

    pub fn operator(mut self, name: &str, logic: Logic, keys: &str) -> Self {
        self.modules.insert(name.to_owned(), logic);
        self.step("operator", name, &format!("module = '{name}.wasm'; {keys}"))
    }

    /// Its rows have each window's number of rows as `id`, and their sum as `value`.
    pub fn window(mut self, name: &str, module: Option<Logic>, keys: &str) -> Self {
        let aggregate = match module {
            Some(_) => "module = 'aggregate.wasm'",
            None => "aggregate = { id = 'count', value = 'sum(value)' }",
        };
        self.modules.extend(module.map(|logic| (name.to_owned(), logic)));
        self.step("window", name, &format!("{aggregate}; {keys}"))
    }

    /// It joins on `key`, and the right's other columns have the prefix `r_`.
    pub fn join(self, name: &str, keys: &str) -> Self {
        self.step("join", name, &format!("on = ['key']; prefix = 'r_'; {keys}"))
    }

    /// An aggregate step or, given a `tumble`, a window with the aggregates that the keys say.
    pub fn aggregate(self, name: &str, keys: &str) -> Self {
        self.step(if keys.contains("tumble") { "window" } else { "aggregate" }, name, keys)
    }

    pub fn lookup(mut self, name: &str, service: &Service, keys: &str) -> Self {
        self.services.insert(name.to_owned(), service.clone());
        self.step("lookup", name, &format!("type = 'fake'; {keys}"))
    }

    pub fn transform(self, name: &str, keys: &str) -> Self {
        self.step("transform", name, keys)
    }

    pub fn sink(self, name: &str, keys: &str) -> Self {
        self.step("sink", name, &format!("type = 'file'; path = '{name}'; {keys}"))
    }

    pub fn set(mut self, assignment: impl Into<String>) -> Self {
        self.overrides.push(assignment.into());
        self
    }

    pub fn batch_rows(mut self, rows: usize) -> Self {
        self.tuning.batch_rows = rows;
        self
    }

    pub fn plan(&self) -> Plan {
        let Self { text, overrides, .. } = self;
        let job = JobText {
            file_name: "sim.toml",
            text,
            overrides,
            variable: &|_| None,
            cores: 1,
            connectors: &super::service::connectors(),
        };
        wasmill_plan::plan(&job, self).unwrap_or_else(|errors| panic!("the job is refused: {errors}"))
    }
}

impl Describe for JobFile {
    fn describe(&self, step: &str, _: &ModuleSpec, inputs: &[InputDescription]) -> Result<Manifest, String> {
        Ok(self.modules[step].describe(inputs))
    }

    fn check(&self, transform: &Transform, input: &[Field]) -> Result<Signature, Mistake> {
        wasmill_relational::check(transform, input)
    }
}
