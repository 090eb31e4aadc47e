//! Connects a step's inputs to their producers.

use std::collections::HashSet;

use itertools::Itertools;
use wasmill_api::config::{Checked, Flaw};
use wasmill_api::{Changes, Schema, SourceSpec, error_schema, quoted, suggest};

use super::stream::{Gap, Stream, positions};
use super::{Graph, Inferred};
use crate::job::{Declared, DeclaredEdge, DeclaredInput, DeclaredKind};
use crate::{Edge, Input, Origin, Output, Port, StepId, StepKind};

/// One input of a step, with the stream that is the union of its edges.
pub(super) struct Arrival<'a> {
    pub declared: &'a DeclaredInput,
    pub stream: Stream,
    /// Indices into the stream's schema.
    pub key: Vec<usize>,
    pub edges: Vec<Edge>,
    /// The first edge that carries more than inserts.
    pub changelog: Option<&'a DeclaredEdge>,
}

impl Arrival<'_> {
    pub fn key_fields(&self) -> Schema {
        self.key.iter().map(|&column| self.stream.schema[column].clone()).collect()
    }

    /// Refuses a changelog on behalf of `reader`.
    pub fn need_inserts(&self, reader: &str, hint: &str) -> Checked<()> {
        let Some(DeclaredEdge { from, .. }) = self.changelog else { return Ok(()) };
        Err(from.place.flaw(format!("{from} has updates and deletes, but {reader} takes only inserts")).hint(hint))
    }

    pub fn into_input(self) -> Input {
        Input {
            name: self.declared.name.text.clone(),
            schema: self.stream.schema,
            keyed: self.declared.key.is_some(),
            key: self.key,
            broadcast: self.declared.broadcast,
            bootstrap: self.declared.bootstrap,
            timed: self.stream.timed,
            changes: self.stream.changes,
            edges: self.edges,
            ..Input::default()
        }
    }
}

impl<'a> Graph<'a> {
    pub(super) fn arrival(&mut self, step: &Declared, input: &'a DeclaredInput) -> Checked<Arrival<'a>> {
        let mut producers = Vec::new();
        let mut streams = Vec::new();
        // An added step's errors come with those of the step that it is named after. Their edges follow the declared ones.
        let mut added = Vec::new();
        let declared = Vec::from_iter(input.edges.iter().filter(|edge| !edge.is_wildcard || self.output(edge).is_ok()));
        if declared.is_empty() {
            let (edge, hint) = (&input.edges[0], "windows and joins on event time have `late`");
            let output = quoted(edge.producer().1.unwrap_or_default());
            return Err(edge
                .from
                .place
                .flaw(format!("no step has an output {output} for `*` to stand for"))
                .hint(hint));
        }
        for &edge in &declared {
            let (mut from, output) = self.output(edge)?;
            let port = self.drafts[from].step.outputs[output].port;
            let mut stream = self.drafts[from].stream(output);
            self.spend(&stream, step)?;
            let is_operator = matches!(step.kind, DeclaredKind::Operator(_));
            let reloads = self.drafts[from].step.source().is_some_and(|source| source.abilities().is_lookup);
            if reloads && port == Port::Main && !(is_operator && input.broadcast && input.edges.len() == 1) {
                return Err(misplaced_table(edge));
            }
            let keeps_table = self.drafts[from].source().is_some_and(|source| source.keeps_table);
            if port == Port::Errors {
                let helpers = self.helpers.get(&self.drafts[from].step.name).into_iter().flatten();
                added.extend(helpers.map(|&helper| (helper, producers.len())));
            }
            let is_sink = matches!(step.kind, DeclaredKind::Sink(_));
            if (!is_sink || keeps_table) && stream.changes == Changes::Upsert {
                from = self.normalized(from);
                stream.changes = Changes::Retract;
            } else if keeps_table {
                added.push((self.normalized(from), producers.len()));
            }
            producers.push((from, port));
            streams.push(stream);
        }
        let changelog = streams.iter().position(|stream| stream.changes != Changes::InsertOnly);
        if declared.iter().any(|edge| edge.is_wildcard) {
            self.widen(step, &producers, &mut streams)?;
        }
        let mut stream = union(&streams, &declared);
        stream.timed &= !input.broadcast;
        let edge = |((from, port), given): ((StepId, Port), &Stream)| {
            let positions = positions(&given.schema);
            Edge { from, port, columns: stream.names().map(|name| positions[name]).collect() }
        };
        let mut edges: Vec<Edge> = producers.into_iter().zip(&streams).map(edge).collect();
        added.into_iter().for_each(|(from, beside)| edges.push(Edge { from, ..edges[beside].clone() }));
        let key_names = input.key.as_deref().unwrap_or_default();
        let key = stream.find_all(key_names)?;
        if let Some((name, _)) = key_names.iter().zip(&key).find(|(_, at)| stream.schema[**at].column_type.is_nested())
        {
            let flaw = name.place.flaw(format!("{name} is a list or struct, and a list or struct is no key"));
            return Err(flaw.hint("give the part to go by a column of its own, in a transform"));
        }
        Ok(Arrival { declared: input, edges, key, changelog: changelog.map(|index| declared[index]), stream })
    }

    /// Gives each `late` output the columns that only others have, as nulls.
    fn widen(&mut self, step: &Declared, producers: &[(StepId, Port)], streams: &mut [Stream]) -> Checked<()> {
        let all =
            streams.iter().flat_map(|stream| &stream.schema).unique_by(|field| &field.name).cloned().collect_vec();
        for (&(from, _), stream) in producers.iter().zip(streams).filter(|((_, port), _)| *port == Port::Late) {
            let draft = &mut self.drafts[from];
            let output = draft.step.outputs.iter_mut().find(|it| it.port == Port::Late).expect("it was found before");
            // An earlier `*` may have added some.
            stream.schema.clone_from(&output.schema);
            let own = positions(&stream.schema);
            output.schema.extend(all.iter().filter(|field| !own.contains_key(&*field.name)).cloned());
            output.origins.resize(output.schema.len(), Origin::Parent);
            stream.schema.clone_from(&output.schema);
            stream.origins = (0..stream.schema.len()).map(Origin::Input).collect();
            self.spend(stream, step)?;
        }
        Ok(())
    }

    /// The edge's producer, and the index of its output.
    fn output(&self, edge: &DeclaredEdge) -> Checked<(StepId, usize)> {
        let (name, wanted) = edge.producer();
        let from = self.ids[name];
        let draft = &self.drafts[from];
        let names = || draft.step.outputs.iter().map(|output| draft.step.port_name(output.port));
        let flaw = |message: String| edge.from.place.flaw(message);
        if draft.step.outputs.is_empty() || (wanted.is_none() && matches!(draft.step.kind, StepKind::Sink(_))) {
            return Err(
                flaw(format!("{} is a sink, and has no output", quoted(name))).hint("read the sink's own input")
            );
        }
        let Some(index) = names().position(|output| output == wanted) else {
            let wanted = wanted.unwrap_or_default();
            let hint = suggest(wanted, "side outputs", names().flatten());
            return Err(flaw(format!("{} has no output {}", quoted(name), quoted(wanted))).hint(hint));
        };
        if let Some(&timed) = self.timed.get(&from).filter(|_| wanted.is_none()) {
            return Ok((timed, 0));
        }
        let is_on_changelog =
            draft.is_on_changelog() || self.timed.get(&from).is_some_and(|&it| self.drafts[it].is_on_changelog());
        let opted_in = draft.declared.is_some_and(|step| step.errors_on_changelog);
        if draft.step.outputs[index].port == Port::Errors && is_on_changelog && !opted_in {
            let message =
                format!("{} handles a changelog, and setting one change aside corrupts a table", quoted(name));
            return Err(flaw(message).hint(format!("to accept that, set `errors-on-changelog = true` on `{name}`")));
        }
        Ok((from, index))
    }

    /// The step that restores the before-images of a source's upserts. All readers share it.
    pub(super) fn normalized(&mut self, source: StepId) -> StepId {
        let name = format!("{}.normalize", self.drafts[source].step.name);
        if let Some(&id) = self.ids.get(&name) {
            return id;
        }
        let stream = Stream { changes: Changes::Upsert, ..self.drafts[source].stream(0) };
        let positions = positions(&stream.schema);
        let key = stream.primary_key.iter().map(|column| positions[&**column]).collect();
        let edge = Edge { from: source, port: Port::Main, columns: (0..stream.schema.len()).collect() };
        let input = stream.keyed_input(key, vec![edge]);
        let main = Stream { changes: Changes::Retract, ..stream };
        let outputs = vec![(Port::Main, main), (Port::Errors, Stream::made(error_schema()))];
        let id = self.push(name, None, Inferred { kind: StepKind::Normalize, inputs: vec![input], outputs });
        self.drafts[id].step.error_ceiling = self.drafts[source].step.error_ceiling;
        id
    }

    /// A table that is kept by a source's own key may have rows that the source has skipped, and needs their deletes.
    /// No other reader may get those, so the normalizer has them on an output of its own.
    pub(super) fn give_every_delete(&mut self, arrival: &mut Arrival, key: &[usize]) {
        let [edge] = &mut arrival.edges[..] else { return };
        let step = &self.drafts[edge.from].step;
        let Some(input) = step.inputs.first().filter(|_| step.kind == StepKind::Normalize) else { return };
        let skips_rows = self.drafts[input.edges[0].from].step.source().is_some_and(|it| it.abilities().skips_rows);
        if !skips_rows || !key.iter().all(|&column| input.key.contains(&edge.columns[column])) {
            return;
        }
        edge.port = Port::Side(1);
        if let (Some(main), None) = (step.output(Port::Main).cloned(), step.output(edge.port)) {
            self.drafts[edge.from].step.outputs.push(Output { port: edge.port, ..main });
        }
    }

    /// Marks each source of upserts that only its normalizer reads.
    pub(super) fn note_normalized(&mut self) {
        let others = self.drafts.iter().filter(|draft| draft.step.kind != StepKind::Normalize);
        let edges = others.flat_map(|draft| &draft.step.inputs).flat_map(|input| &input.edges);
        let read: HashSet<StepId> = edges.filter(|edge| edge.port == Port::Main).map(|edge| edge.from).collect();
        for (id, draft) in self.drafts.iter_mut().enumerate() {
            if let StepKind::Source(SourceSpec { upsert: Some(upsert), .. }) = &mut draft.step.kind {
                upsert.is_normalized = !read.contains(&id);
            }
        }
    }
}

fn misplaced_table(DeclaredEdge { from, .. }: &DeclaredEdge) -> Flaw {
    let message = format!("{from} has `reload`, so it must be the only step in an operator's broadcast input");
    from.place.flaw(message).hint(format!("write `{{ from = \"{}\", exchange = \"broadcast\" }}`", from.text))
}

/// The columns that all `streams` have with one type, in the first one's order. The others become gaps.
fn union(streams: &[Stream], edges: &[&DeclaredEdge]) -> Stream {
    if let [only] = streams {
        return only.clone();
    }
    let indices: Vec<_> = streams.iter().map(|stream| positions(&stream.schema)).collect();
    let mut union = Stream { timed: streams.iter().all(|stream| stream.timed), ..Stream::default() };
    let mut seen = HashSet::new();
    for gap in streams.iter().flat_map(|stream| &stream.gaps) {
        if seen.insert(&*gap.column) {
            union.gaps.push(gap.clone());
        }
    }
    for (stream, DeclaredEdge { from, .. }) in streams.iter().zip(edges) {
        for field in stream.schema.iter().filter(|field| seen.insert(&field.name)) {
            let difference = streams.iter().zip(&indices).zip(edges).find_map(|((other, index), edge)| {
                let (this, that) = (field.column_type, index.get(&*field.name).map(|&it| other.schema[it].column_type));
                match that {
                    None => Some(format!("{from} has it and {} does not", edge.from)),
                    Some(that) => (that != this).then(|| format!("it is {this} in {from} and {that} in {}", edge.from)),
                }
            });
            match difference {
                Some(reason) => union.gaps.push(Gap { column: field.name.as_str().into(), reason: reason.into() }),
                None => {
                    union.origins.push(Origin::Input(union.schema.len()));
                    union.schema.push(field.clone());
                }
            }
        }
    }
    // Upserts promise least, so they decide. No key identifies a row across several streams.
    let present = |changes: &Changes| streams.iter().any(|stream| stream.changes == *changes);
    union.changes = [Changes::Upsert, Changes::Retract].into_iter().find(present).unwrap_or_default();
    union
}
