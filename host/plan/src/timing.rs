//! How a plan's sources stand to each other, and to the steps that give their rows event time.

use std::collections::BTreeSet;

use wasmill_api::EventTime;

use crate::{Plan, Step, StepId, StepKind};

impl Plan {
    /// The step that gives event time to the rows of a source without its own, if that is in the source's chain.
    /// The two then keep a watermark for each split.
    pub fn timed_by(&self, source: StepId) -> Option<StepId> {
        self.logical.steps[source].source().filter(|source| source.event_time.is_none())?;
        let chain = &self.physical.chains[self.physical.steps[source].chain];
        // Rows leave a lookup when the source has moved on to other splits.
        let is_prompt = |step| self.chained_path(source, step).all(|it| self.logical.steps[it].lookup().is_none());
        let is_timing = |step: StepId| matches!(self.logical.steps[step].kind, StepKind::EventTime(_));
        chain.steps.iter().copied().find(|&step| is_timing(step) && is_prompt(step))
    }

    /// The steps between a source and one of its chain, from that one back.
    fn chained_path(&self, source: StepId, step: StepId) -> impl Iterator<Item = StepId> {
        let before =
            move |&step: &StepId| Some(self.logical.steps[step].inputs[0].edges[0].from).filter(|&it| it != source);
        std::iter::successors(Some(step), before)
    }

    /// The rule by which a source makes its watermark: its own, or that of [`Self::timed_by`].
    pub fn time_rule(&self, source: StepId) -> Option<&EventTime> {
        match &self.logical.steps[self.timed_by(source).unwrap_or(source)].kind {
            StepKind::Source(source) => source.event_time.as_ref(),
            StepKind::EventTime(rule) => Some(rule),
            _ => None,
        }
    }

    /// The steps by which a source's watermark reaches [`Self::timed_by`], from that one back.
    pub fn time_path(&self, source: StepId) -> impl Iterator<Item = StepId> {
        self.timed_by(source).into_iter().flat_map(move |step| self.chained_path(source, step))
    }

    /// For each step, the sources that make its watermark. Where a step makes its own, it stands for them.
    pub fn time_origins(&self) -> Vec<BTreeSet<StepId>> {
        let mut origins: Vec<BTreeSet<StepId>> = Vec::new();
        for (id, Step { kind, inputs, .. }) in self.logical.steps.iter().enumerate() {
            let head = self.physical.chains[self.physical.steps[id].chain].steps[0];
            let edges = inputs.iter().filter(|input| input.timed).flat_map(|input| &input.edges);
            origins.push(match kind {
                StepKind::EventTime(_) if self.timed_by(head) == Some(id) => [head].into(),
                StepKind::Source(_) | StepKind::EventTime(_) => [id].into(),
                _ => edges.flat_map(|edge| origins[edge.from].iter().copied()).collect(),
            });
        }
        origins
    }

    /// Whether a source starts only once `earlier` has ended.
    pub fn comes_after(&self, source: StepId, earlier: StepId) -> bool {
        let before = |&step: &StepId| self.physical.steps[step].after;
        std::iter::successors(before(&source), before).any(|step| step == earlier)
    }
}
