//! Event time that a step gives or holds back, and sources that wait for others.

use wasmill_api::config::Checked;
use wasmill_api::error_schema;

use super::stream::Stream;
use super::{Graph, Inferred};
use crate::job::{Declared, DeclaredEventTime};
use crate::{Edge, Input, Port, StepId, StepKind};

impl Graph<'_> {
    /// Adds the step that gives event time to the main output of `step`, and that its readers read.
    pub(super) fn add_event_time(&mut self, step: &Declared, from: StepId, time: &DeclaredEventTime) -> Checked<()> {
        let stream = self.drafts[from].stream(0);
        let column = stream.find(&time.column)?;
        let rule = time.on(column, &stream.schema[column], "make one in a transform, as with `to_timestamp`")?;
        let edge = Edge { from, port: Port::Main, columns: (0..stream.schema.len()).collect() };
        let input = Input { keyed: false, timed: false, ..stream.keyed_input(Vec::new(), vec![edge]) };
        let mut main = Stream { timed: true, ..stream };
        main.narrow(step)?;
        self.spend(&main, step)?;
        let outputs = vec![(Port::Main, main), (Port::Errors, Stream::made(error_schema()))];
        let id =
            self.push_helper(step, "time", Inferred { kind: StepKind::EventTime(rule), inputs: vec![input], outputs });
        self.timed.insert(from, id);
        Ok(())
    }

    /// Checks `after` and `holds-back`.
    pub(super) fn check_time(&self, step: &Declared, inferred: &Inferred) -> Checked<()> {
        if let Some(name) = &step.time.after {
            let refusal = match self.drafts[self.ids[&name.text]].step.source().map(|source| source.abilities()) {
                None => Some("is not a source"),
                Some(it) => (!it.is_bounded && it.cannot_replay.is_none()).then_some("never ends"),
            };
            if let Some(refusal) = refusal {
                return Err(name.place.flaw(format!("`after` waits for a source to end, and {name} {refusal}")));
            }
        }
        let is_timed = inferred.outputs.first().is_some_and(|(_, main)| main.timed);
        match step.node.child("holds-back") {
            Some(key) if step.time.event_time.is_some() => Err(key
                .key_place
                .flaw("`holds-back` does nothing beside `event-time`, which makes a new watermark")
                .hint("raise its `max-out-of-order`")),
            Some(key) if !is_timed => Err(key
                .key_place
                .flaw(format!("`holds-back` needs event time, which the input of {} lacks", step.name))
                .hint("set `event-time` on every source that feeds it")),
            _ => Ok(()),
        }
    }
}
