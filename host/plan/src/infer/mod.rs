//! Walks the steps from sources to sinks, and works out every stream's columns, event time, change
//! kinds and primary key. Nothing is pruned yet.

mod aggregate;
mod input;
mod join;
mod lookup;
mod module;
mod operator;
mod reconcile;
mod sink;
mod stream;
mod time;
mod transform;
mod window;

use std::collections::HashMap;

use wasmill_api::config::{Checked, Flaw, MAX_COLUMNS};
use wasmill_api::{Changes, error_schema, quoted, suggest};

use crate::job::{Declared, DeclaredKind, DeclaredSource};
use crate::order::order;
use crate::problem::MAX_PROBLEMS;
use crate::{Describe, Input, Origin, Port, Step, StepId, StepKind};
use stream::Stream;

/// Bounds a plan's memory: the columns of every edge and output together, before pruning.
const MAX_PLAN_COLUMNS: usize = 2_000_000;

/// A step with every output that it has, and every column.
pub(crate) struct Draft<'a> {
    pub step: Step,
    /// Absent for a step that the planner added.
    pub declared: Option<&'a Declared>,
    /// For each output.
    streams: Vec<Stream>,
}

/// What a step does, and the streams that enter and leave it.
struct Inferred {
    kind: StepKind,
    inputs: Vec<Input>,
    outputs: Vec<(Port, Stream)>,
}

#[derive(Default)]
struct Graph<'a> {
    drafts: Vec<Draft<'a>>,
    /// Steps that have no flaw.
    ids: HashMap<String, StepId>,
    /// By the name of the step that they help.
    helpers: HashMap<String, Vec<StepId>>,
    /// For a step with `event-time`, the added one that gives its main output.
    timed: HashMap<StepId, StepId>,
    columns_used: usize,
}

/// The drafts come after those that they read.
pub(crate) fn infer<'a>(steps: &'a [Declared], modules: &dyn Describe) -> Result<Vec<Draft<'a>>, Vec<Flaw>> {
    let mut graph = Graph::default();
    let mut flaws = Vec::new();
    for index in sorted(steps)? {
        let step = &steps[index];
        if step.needs().all(|(needed, _)| graph.ids.contains_key(needed)) {
            flaws.extend(graph.add(step, modules).err());
        }
        if flaws.len() == MAX_PROBLEMS || graph.columns_used > MAX_PLAN_COLUMNS {
            break;
        }
    }
    graph.note_normalized();
    if flaws.is_empty() { Ok(graph.drafts) } else { Err(flaws) }
}

fn sorted(steps: &[Declared]) -> Result<Vec<usize>, Vec<Flaw>> {
    let names = || steps.iter().map(|step| step.name.text.as_str());
    let indices: HashMap<&str, usize> = names().zip(0..).collect();
    let mut flaws = Vec::new();
    let mut needs = vec![Vec::new(); steps.len()];
    for (index, needs) in needs.iter_mut().enumerate() {
        for (producer, place) in steps[index].needs() {
            match indices.get(producer) {
                Some(&producer) => needs.push(producer),
                None if flaws.len() == MAX_PROBLEMS => return Err(flaws),
                None => {
                    let others = names().filter(|name| *name != steps[index].name.text);
                    let flaw = place.flaw(format!("unknown step {}", quoted(producer)));
                    flaws.push(flaw.hint(suggest(producer, "steps", others)));
                }
            }
        }
    }
    match order(&needs) {
        Ok(sorted) if flaws.is_empty() => return Ok(sorted),
        Ok(_) => {}
        Err(cycle) => {
            let (reader, read) = (&steps[cycle[0]], &steps[cycle[1 % cycle.len()]]);
            let edge = reader.needs().find(|(needed, _)| *needed == read.name.text);
            let flow: Vec<&str> = cycle.iter().rev().map(|&index| steps[index].name.text.as_str()).collect();
            let message = format!("the steps form a cycle: {} -> {}", reader.name.text, flow.join(" -> "));
            let place = edge.map_or(reader.name.place, |(_, place)| place);
            flaws.push(place.flaw(message).hint("rows flow one way, from sources to sinks"));
        }
    }
    Err(flaws)
}

impl<'a> Graph<'a> {
    fn add(&mut self, declared: &'a Declared, modules: &dyn Describe) -> Checked<()> {
        let mut arrivals =
            declared.inputs.iter().map(|input| self.arrival(declared, input)).collect::<Checked<Vec<_>>>()?;
        let mut inferred = match &declared.kind {
            DeclaredKind::Source(source) => infer_source(source),
            DeclaredKind::Operator(module) => operator::infer(declared, module, arrivals, modules)?,
            DeclaredKind::Transform(transform) => transform::infer(declared, transform, arrivals.remove(0), modules)?,
            DeclaredKind::Join(join) => join::infer(declared, join, arrivals, self)?,
            DeclaredKind::Lookup(lookup) => lookup::infer(declared, lookup, arrivals.remove(0), self)?,
            DeclaredKind::Aggregate(aggregate) => aggregate::infer(declared, aggregate, arrivals, modules, self)?,
            DeclaredKind::Window(window) => window::infer(declared, window, arrivals, modules, self)?,
            DeclaredKind::Sink(sink) => sink::infer(declared, sink, arrivals, self)?,
        };
        if let Some((Port::Main, main)) = inferred.outputs.first_mut() {
            if declared.time.event_time.is_none() {
                main.narrow(declared)?;
            }
            inferred.outputs.push((Port::Errors, Stream::made(error_schema())));
        }
        for (_, stream) in &inferred.outputs {
            if stream.schema.len() > MAX_COLUMNS {
                let message = format!("{} gives more than the limit of {MAX_COLUMNS} columns", declared.name);
                return Err(declared.name.place.flaw(message));
            }
            self.spend(stream, declared)?;
        }
        self.check_time(declared, &inferred)?;
        let id = self.push(declared.name.text.clone(), Some(declared), inferred);
        declared.time.event_time.iter().try_for_each(|time| self.add_event_time(declared, id, time))
    }

    fn push(&mut self, name: String, declared: Option<&'a Declared>, inferred: Inferred) -> StepId {
        let (outputs, streams) =
            inferred.outputs.into_iter().map(|(port, stream)| (stream.output(port), stream)).unzip();
        let error_ceiling = declared.map(|step| step.error_ceiling).unwrap_or_default();
        let id = self.drafts.len();
        self.ids.insert(name.clone(), id);
        let step = Step { name, kind: inferred.kind, inputs: inferred.inputs, outputs, error_ceiling };
        self.drafts.push(Draft { step, declared, streams });
        id
    }

    /// Adds a step that does part of the work of `step`, and whose errors come with that one's.
    fn push_helper(&mut self, step: &Declared, role: &str, inferred: Inferred) -> StepId {
        let id = self.push(format!("{}.{role}", step.name.text), None, inferred);
        self.drafts[id].step.error_ceiling = step.error_ceiling;
        self.helpers.entry(step.name.text.clone()).or_default().push(id);
        id
    }

    fn spend(&mut self, stream: &Stream, step: &Declared) -> Checked<()> {
        self.columns_used += stream.schema.len() + stream.gaps.len();
        if self.columns_used <= MAX_PLAN_COLUMNS {
            return Ok(());
        }
        let message = format!("the job's edges and outputs have more than {MAX_PLAN_COLUMNS} columns in all");
        Err(step.name.place.flaw(message).hint("narrow the rows early, with `select`"))
    }
}

fn infer_source(source: &DeclaredSource) -> Inferred {
    let main = Stream {
        timed: source.spec.event_time.is_some(),
        changes: source.changes,
        primary_key: source.primary_key.clone(),
        ..Stream::made(source.spec.columns.iter().map(|column| column.field.clone()).collect())
    };
    Inferred { kind: StepKind::Source(source.spec.clone()), inputs: Vec::new(), outputs: vec![(Port::Main, main)] }
}

impl Draft<'_> {
    /// The output at this index, as the next step's input.
    fn stream(&self, index: usize) -> Stream {
        let stream = self.streams[index].clone();
        Stream { origins: (0..stream.schema.len()).map(Origin::Input).collect(), ..stream }
    }

    /// The source that it waits for.
    pub fn after(&self, drafts: &[Self]) -> Option<StepId> {
        let name = self.declared?.time.after.as_ref()?;
        drafts.iter().position(|other| other.step.name == name.text)
    }

    pub fn source(&self) -> Option<&DeclaredSource> {
        if let DeclaredKind::Source(source) = &self.declared?.kind { Some(source) } else { None }
    }

    /// Whether the rows that may fail here are changes to a table.
    fn is_on_changelog(&self) -> bool {
        match self.step.kind {
            StepKind::Source(_) => self.step.outputs[0].changes != Changes::InsertOnly,
            _ => self.step.inputs.iter().any(|input| input.changes != Changes::InsertOnly),
        }
    }
}

/// A warning for each step whose work goes nowhere.
pub(crate) fn unread_steps(drafts: &[Draft]) -> Vec<Flaw> {
    let mut read = vec![false; drafts.len()];
    for edge in drafts.iter().flat_map(|draft| &draft.step.inputs).flat_map(|input| &input.edges) {
        read[edge.from] = true;
    }
    let unread = drafts.iter().zip(read).filter(|(draft, read)| !read && draft.step.output(Port::Main).is_some());
    let timed_by =
        |draft: &Draft| matches!(draft.step.kind, StepKind::EventTime(_)).then(|| draft.step.inputs[0].edges[0].from);
    let declared = unread.filter_map(|(draft, _)| timed_by(draft).map_or(draft.declared, |step| drafts[step].declared));
    let names = declared.map(|step| &step.name);
    names.map(|name| name.place.flaw(format!("no step reads {name}; it runs, and its rows go nowhere"))).collect()
}
