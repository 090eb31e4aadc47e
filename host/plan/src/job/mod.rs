//! Reads a job file into declarations of steps. Each step is checked here as far as it can be alone.

mod aggregate;
mod cluster;
mod input;
mod join;
mod json_schema;
pub(crate) mod keys;
mod lookup;
mod module;
mod settings;
mod source;
mod time;
mod transform;
mod tree;
mod wildcard;
mod window;

use std::sync::Arc;

use wasmill_api::config::{Checked, Flaw, Key, Name, Node, Place, Table, is_plain_name, plain_name_rule};
use wasmill_api::{Connectors, DeclaredSink, Factory, nearest, quoted, repeated};

use crate::problem::MAX_PROBLEMS;
use crate::{ErrorCeiling, JobText, PlanErrors};
pub(crate) use aggregate::*;
pub(crate) use input::{DeclaredEdge, DeclaredInput, Exchange, ForwardMismatch};
pub(crate) use join::*;
pub use json_schema::job_schema;
pub(crate) use lookup::DeclaredLookupStep;
pub(crate) use module::DeclaredModule;
use settings::Header;
pub(crate) use source::DeclaredSource;
pub(crate) use time::{DeclaredEventTime, DeclaredTime};
pub(crate) use transform::DeclaredTransform;
pub(crate) use tree::MAX_DEPTH;
pub use tree::MAX_JOB_BYTES;
pub(crate) use window::*;

const MAX_STEPS: usize = 2000;

/// A job as its file declares it.
pub(crate) struct DeclaredJob {
    pub header: Header,
    pub steps: Vec<Declared>,
}

/// A step as the job file declares it.
pub(crate) struct Declared {
    pub name: Name,
    /// Its table.
    pub node: Node,
    pub kind: DeclaredKind,
    pub inputs: Vec<DeclaredInput>,
    pub parallelism: Option<usize>,
    /// What the step is, if that allows it only one subtask.
    pub single: Option<String>,
    pub chain: bool,
    pub select: Option<Vec<Name>>,
    pub drop: Vec<Name>,
    pub rate: Option<f64>,
    pub error_ceiling: ErrorCeiling,
    pub errors_on_changelog: bool,
    pub time: DeclaredTime,
}

impl Declared {
    /// The steps that it reads or waits for, and where it names each.
    pub fn needs(&self) -> impl Iterator<Item = (&str, Place)> {
        let edges = self.inputs.iter().flat_map(|input| &input.edges).map(|edge| (edge.producer().0, edge.from.place));
        edges.chain(self.time.after.iter().map(|name| (&*name.text, name.place)))
    }
}

pub(crate) enum DeclaredKind {
    Source(DeclaredSource),
    Operator(DeclaredModule),
    Transform(DeclaredTransform),
    Join(DeclaredJoin),
    Lookup(DeclaredLookupStep),
    Aggregate(DeclaredAggregateStep),
    Window(DeclaredWindow),
    Sink(DeclaredSink),
}

/// Reads a TOML inline table as a step's `config` is read, variables included. `origin` names it in messages.
pub fn read_config(
    origin: &str,
    table: &str,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Result<serde_json::Value, PlanErrors> {
    let (text, connectors) = (&format!("config = {table}"), &Connectors::default());
    let job = JobText { file_name: origin, text, overrides: &[], variable, cores: 1, connectors };
    let config = tree::parse(&job).and_then(|root| match root.entries()? {
        [config] => module::config(config),
        _ => Err(Place::Job.flaw("there is more than one inline table")),
    });
    config.map_err(|flaw| PlanErrors::new(&job, vec![flaw]))
}

pub(crate) fn read_header(job: &JobText) -> Checked<Header> {
    settings::read(&tree::parse(job)?, job)
}

pub(crate) fn read(job: &JobText) -> Result<DeclaredJob, Vec<Flaw>> {
    let root = tree::parse(job)?;
    let mut flaws = Vec::new();
    let header = settings::read(&root, job).unwrap_or_else(|flaw| {
        flaws.push(flaw);
        Header::lenient()
    });
    let mut steps = Vec::new();
    for &Key(kind, ..) in keys::STEP_KINDS {
        let nodes = root.child(kind).map(step_nodes).transpose()?.unwrap_or_default();
        for node in nodes {
            if steps.len() == MAX_STEPS {
                return Err(node.key_place.flaw(format!("a job may have at most {MAX_STEPS} steps")).into());
            }
            match read_step(kind, node, &header, job.connectors) {
                Ok(step) => steps.push(step),
                Err(_) if flaws.len() == MAX_PROBLEMS => return Err(flaws),
                Err(flaw) => flaws.push(misspelt_override(kind, node, nodes).unwrap_or(flaw)),
            }
        }
    }
    if !flaws.is_empty() {
        return Err(flaws);
    }
    if let Some(Declared { name, .. }) = repeated(&steps, |step| &step.name.text) {
        return Err(name.place.flaw(format!("another step is named {name} too")).hint("rename one of them").into());
    }
    if !steps.iter().any(|step| matches!(step.kind, DeclaredKind::Sink(_))) {
        let flaw = Place::Job.flaw("the job has no sink");
        return Err(flaw.hint("add `[sink.NAME]` with an `input` and a `type`").into());
    }
    wildcard::expand(&mut steps)?;
    Ok(DeclaredJob { header, steps })
}

fn step_nodes(kind: &Node) -> Checked<&[Node]> {
    match kind.entries() {
        Ok(nodes) if nodes.iter().all(Node::is_table) => Ok(nodes),
        _ => {
            let hint = format!("give each step a name, in a table of its own: `[{}.NAME]`", kind.key);
            Err(kind.key_place.flaw(format!("{} must hold only named steps", quoted(&kind.key))).hint(hint))
        }
    }
}

/// An override of a step that the file lacks makes a new, incomplete one. Its name is the likely fault.
fn misspelt_override(kind: &str, step: &Node, siblings: &[Node]) -> Option<Flaw> {
    let in_file = |node: &&Node| matches!(node.key_place, Place::File(_));
    if in_file(&step) || step.child("type").or(step.child("input")).is_some() {
        return None;
    }
    let meant = nearest(&step.key, siblings.iter().filter(in_file).map(|node| &*node.key))?;
    let flaw = step.key_place.flaw(format!("the job has no {kind} {}", quoted(&step.key)));
    Some(flaw.hint(format!("did you mean {}?", quoted(meant))))
}

/// The key of `node`, as the name of `what`.
fn plain_name(node: &Node, what: &str) -> Checked<Name> {
    let name = Table(node).name();
    if is_plain_name(&name.text) {
        return Ok(name);
    }
    Err(name.place.flaw(format!("{name} cannot be the name of {what}")).hint(plain_name_rule()))
}

/// A source's, sink's or lookup's table, and what the connector of its `type` makes of it.
fn read_connector<'a, T>(
    kind: &str,
    node: &'a Node,
    shared: &[&[Key]],
    factories: &[Arc<Factory<T>>],
    job: &str,
) -> Checked<(Table<'a>, T)> {
    let mut known = shared.concat();
    for key in factories.iter().flat_map(|factory| &factory.keys) {
        known.extend(known.iter().all(|other| other.0 != key.0).then_some(*key));
    }
    let table = node.table(&[&known])?;
    let name = table.need("type")?.choice(&Vec::from_iter(factories.iter().map(|it| (&*it.name, &*it.name))))?;
    let own = factories.iter().rfind(|factory| factory.name == name).expect("it was a choice");
    let is_foreign = |key: &&Key| shared.iter().copied().flatten().chain(&own.keys).all(|other| other.0 != key.0);
    table.forbid_all(known.iter().filter(is_foreign), &format!("to a `{name}` {kind}"))?;
    Ok((table, (own.read)(table, job)?))
}

fn read_step(kind: &str, node: &Node, header: &Header, connectors: &Connectors) -> Checked<Declared> {
    let name = plain_name(node, "a step")?;
    let mut inputs = Vec::new();
    let (table, kind) = match kind {
        "source" => {
            let (table, spec) = read_connector(kind, node, keys::SOURCE, &connectors.sources, &header.name)?;
            (table, DeclaredKind::Source(source::read(table, spec)?))
        }
        "operator" => {
            let table = node.table(keys::OPERATOR)?;
            (table, DeclaredKind::Operator(module::read(table)?))
        }
        "transform" => {
            let table = node.table(transform::KEYS)?;
            (table, DeclaredKind::Transform(transform::read(table)?))
        }
        "join" => {
            let (table, join);
            table = node.table(join::KEYS)?;
            (join, inputs) = join::read(table, header.late)?;
            (table, DeclaredKind::Join(join))
        }
        "lookup" => {
            let (table, connector) = read_connector(kind, node, lookup::KEYS, &connectors.lookups, &header.name)?;
            (table, DeclaredKind::Lookup(lookup::read(table, connector)?))
        }
        "aggregate" => {
            let table = node.table(aggregate::KEYS)?;
            (table, DeclaredKind::Aggregate(aggregate::read(table)?))
        }
        "window" => {
            let table = node.table(window::KEYS)?;
            (table, DeclaredKind::Window(window::read(table, header.late)?))
        }
        _ => {
            let (table, sink) = read_connector(kind, node, keys::SINK, &connectors.sinks, &header.name)?;
            if let Some(asked) = table.get("delivery")
                && asked.string()? != <&str>::from(sink.delivery)
            {
                let kind = table.need("type")?.string()?;
                return Err(asked.must_be(format!("`{}` for a `{kind}` sink", sink.delivery)));
            }
            (table, DeclaredKind::Sink(sink))
        }
    };
    if !matches!(kind, DeclaredKind::Source(_) | DeclaredKind::Join(_)) {
        inputs = input::read(table, matches!(kind, DeclaredKind::Window(_) | DeclaredKind::Aggregate(_)))?;
    }
    let mut error_ceiling = header.error_ceiling;
    settings::update_error_ceiling(table, &mut error_ceiling)?;
    let single = single(table, &kind);
    let in_order = matches!(&kind, DeclaredKind::Source(source) if source.reads_in_order).then_some(1);
    Ok(Declared {
        parallelism: read_parallelism(table, single.as_deref(), header)?.or(in_order),
        single,
        chain: table.read("chain", Node::boolean)?.unwrap_or(true),
        select: table.read("select", Node::names)?,
        drop: table.read("drop", Node::names)?.unwrap_or_default(),
        rate: table.read("rate", |rate| rate.number(0.001..=1e12))?,
        errors_on_changelog: table.read("errors-on-changelog", Node::boolean)?.unwrap_or(false),
        time: time::read(table, matches!(kind, DeclaredKind::Source(_)))?,
        name,
        node: node.clone(),
        kind,
        inputs,
        error_ceiling,
    })
}

fn single(table: Table, kind: &DeclaredKind) -> Option<String> {
    match kind {
        DeclaredKind::Source(source) if source.spec.abilities().is_lookup => Some("a source with `reload`".into()),
        DeclaredKind::Source(DeclaredSource { spec, .. }) if spec.abilities().is_indivisible => {
            Some(format!("a `{}` source", spec.connector.name()))
        }
        DeclaredKind::Window(_) if table.get("key-by").is_none() => Some("a window without `key-by`".into()),
        DeclaredKind::Aggregate(_) if table.get("key-by").is_none() => Some("an aggregate without `key-by`".into()),
        _ => None,
    }
}

fn read_parallelism(table: Table, single: Option<&str>, header: &Header) -> Checked<Option<usize>> {
    let asked = table.read("parallelism", |node| settings::parallelism(node, &header.settings))?;
    match (single, asked) {
        (None, _) => Ok(asked),
        (Some(_), None | Some(1)) => Ok(Some(1)),
        (Some(what), Some(_)) => Err(table.need("parallelism")?.must_be(format!("1 for {what}"))),
    }
}
