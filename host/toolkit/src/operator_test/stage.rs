//! The step under test, planned as a job with a sink for each of its outputs.

use std::sync::Arc;

use toml::Value;
use wasmill_api::{Batch, Fault, SystemClock, TimeDomain};
use wasmill_engine::job::{Binding, JobGraph};
use wasmill_engine::solo::Solo;
use wasmill_plan::{Origin, Plan, Step, StepId, StepKind};
use wasmill_runtime::{Error, JobFile};
use wasmill_sandbox::{Sandbox, StepMetrics};

use super::file::{Swap, TestFile};
use super::rows;

/// 2000-01-01T00:00:00Z.
const FIRST_WALL_CLOCK_MICROS: i64 = 946_684_800_000_000;

pub(super) struct Stage {
    pub solo: Solo,
    id: StepId,
    /// The step's table, as in `operator."totals"`.
    table: String,
    file: JobFile,
    sandbox: Arc<Sandbox>,
}

impl Stage {
    pub fn new(test: &TestFile, sandbox: Arc<Sandbox>) -> Result<Self, Error> {
        let (kind, name) = &test.tested;
        let mut file = test.steps.clone().set("name=test").set("parallelism=1");
        for source in test.sources.iter().map(|source| quoted(source)) {
            file = file.set(format!("source.{source}.type=file")).set(format!("source.{source}.path={}", rows::FILE));
        }
        file = with_sink(file, 0, name);

        let first = file.plan(&sandbox)?;
        // The step runs alone, so it gets each event's own rows.
        let upserts = |step: &&Step| step.source().is_some_and(|spec| spec.upsert.is_some());
        for source in first.logical.steps.iter().filter(upserts) {
            file = file.set(format!("source.{}.upsert=false", quoted(&source.name)));
        }
        // Only the module knows its side outputs.
        let sides = match &first.logical.steps[find(&first, name)].kind {
            StepKind::Operator(call) => call.manifest.outputs[1..].iter().map(|output| &output.name[..]).collect(),
            StepKind::Window(spec) if spec.domain == TimeDomain::Event => vec!["late"],
            _ => Vec::new(),
        };
        for (index, side) in sides.iter().enumerate() {
            file = with_sink(file, index + 1, &format!("{name}.{side}"));
        }
        let job = assemble(file.plan(&sandbox)?, &sandbox)?;
        let id = find(&job.plan, name);
        let solo = Solo::new(job, id, FIRST_WALL_CLOCK_MICROS)?;
        Ok(Self { solo, id, table: format!("{kind}.{}", quoted(name)), file, sandbox })
    }

    pub fn step(&self) -> &Step {
        &self.solo.job().plan.logical.steps[self.id]
    }

    pub fn metrics(&self) -> StepMetrics {
        self.sandbox.metrics().remove(&self.step().name).unwrap_or_default()
    }

    /// The error is the refusal, without the file's own words, so that a test cannot find them in it.
    pub fn swap(&mut self, Swap { module, config }: &Swap) -> Result<(), String> {
        let values = [("module", module.clone().map(Value::from)), ("config", config.clone().map(Value::from))];
        let changes = values.into_iter().filter_map(|(key, value)| Some(format!("{}.{key}={}", self.table, value?)));
        let file = changes.fold(self.file.clone(), JobFile::set);
        let messages = |error: Error| error.problems().iter().map(|it| &it.message[..]).collect::<Vec<_>>().join("\n");
        let revised = file.plan(&self.sandbox).map_err(messages)?;
        assemble(revised, &self.sandbox).and_then(|job| self.solo.swap(job)).map_err(|fault| fault.message)?;
        self.file = file;
        Ok(())
    }

    /// Rows of a source, as each input that reads it gets them.
    pub fn read(&self, from: Option<&str>, text: &str) -> Result<Vec<(usize, Batch)>, Fault> {
        let steps = &self.solo.job().plan.logical.steps;
        let is_meant = |step: &Step| from.is_none_or(|name| name == step.name);
        let meant = steps.iter().enumerate().filter(|(_, step)| is_meant(step));
        let mut sources = meant.filter_map(|(id, step)| Some((id, step, step.source()?)));
        let (Some((id, source, spec)), None) = (sources.next(), sources.next()) else {
            return Err(Fault::refused("`from` must name the source that these rows come from"));
        };
        let decoded = rows::read(spec, text).map_err(|fault| fault.within("`rows`"))?;

        let mut batches = Vec::new();
        for (index, input) in self.solo.entry().inputs.iter().enumerate() {
            for edge in input.edges.iter().filter(|edge| edge.from == id) {
                let Some(output) = source.output(edge.port).filter(|it| it.port == wasmill_plan::Port::Main) else {
                    continue;
                };
                let column = |&column: &usize| match output.origins[column] {
                    Origin::Made(index) => index,
                    _ => unreachable!("a source makes all its columns"),
                };
                let batch = decoded.project(&edge.columns.iter().map(column).collect::<Vec<_>>());
                batches.push((index, Batch { times: batch.times.clone().filter(|_| input.timed), ..batch }));
            }
        }
        if batches.is_empty() {
            let (step, source) = (&self.step().name, &source.name);
            return Err(Fault::refused(format!("step `{step}` does not take the rows of `{source}` as they are")));
        }
        Ok(batches)
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn with_sink(file: JobFile, number: usize, output: &str) -> JobFile {
    file.set(format!("sink.test-output-{number}={{ type = \"discard\", input = {} }}", quoted(output)))
}

fn find(plan: &Plan, name: &str) -> StepId {
    plan.logical.steps.iter().position(|step| step.name == name).expect("a plan has every step of its file")
}

fn assemble(plan: Plan, sandbox: &Sandbox) -> Result<JobGraph, Fault> {
    let part = |step: &Step| match (&step.kind, step.module_call()) {
        (StepKind::Transform(call), _) => wasmill_relational::module(call).map(Binding::Module),
        (_, call) => call.map_or(Ok(Binding::None), |call| sandbox.module(&step.name, call).map(Binding::Module)),
    };
    let bindings = plan.logical.steps.iter().map(part).collect::<Result<_, _>>()?;
    Ok(JobGraph::new(plan, bindings, Arc::new(SystemClock::default())))
}
