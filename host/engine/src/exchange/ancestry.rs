//! Which source subtasks stand behind each channel.
//!
//! The news that one is no longer idle reaches a task by several channels, at different times. If the first to bring
//! it could move the watermark, the rows on their way in the others would be late.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wasmill_api::SourceSpec;
use wasmill_plan::{Plan, StepId, StepKind};

use super::consumers_of;

/// The source subtasks, each a step and an index, whose event time reaches a subtask.
type Ancestry = Arc<BTreeSet<(StepId, usize)>>;

/// The [`Ancestry`] of every subtask of a plan, under a number that equal ones share.
#[derive(Default)]
pub(crate) struct Ancestries {
    /// By step and then by subtask. Empty if no source can go idle.
    numbers: Vec<Vec<usize>>,
    by_number: Vec<Ancestry>,
}

impl Ancestries {
    pub fn of(plan: &Plan) -> Self {
        let (mut all, mut known) = (Self::default(), BTreeMap::new());
        let may_idle = |kind: &StepKind| match kind {
            StepKind::Source(SourceSpec { event_time: Some(rule), .. }) | StepKind::EventTime(rule) => {
                rule.idle_after.is_some()
            }
            _ => false,
        };
        // In a cluster, a task without a split is idle.
        if plan.stages.is_empty() && !plan.logical.steps.iter().any(|step| may_idle(&step.kind)) {
            return all;
        }
        for id in 0..plan.logical.steps.len() {
            let mut unions = BTreeMap::<BTreeSet<usize>, usize>::new();
            let mut numbers = Vec::new();
            for (subtask, parents) in all.parents(plan, id).into_iter().enumerate() {
                let number = unions.get(&parents).copied().filter(|_| !parents.is_empty()).unwrap_or_else(|| {
                    let inherited = parents.iter().flat_map(|&parent| all.by_number[parent].iter().copied());
                    let ancestry = Arc::new(inherited.chain(parents.is_empty().then_some((id, subtask))).collect());
                    *known.entry(Ancestry::clone(&ancestry)).or_insert_with(|| {
                        all.by_number.push(ancestry);
                        all.by_number.len() - 1
                    })
                });
                unions.insert(parents, number);
                numbers.push(number);
            }
            all.numbers.push(numbers);
        }
        all
    }

    /// For each subtask of a step, the numbers of those that send it event time.
    fn parents(&self, plan: &Plan, step: StepId) -> Vec<BTreeSet<usize>> {
        let (placement, inputs) = (&plan.physical.steps[step], &plan.logical.steps[step].inputs);
        let mut parents = vec![BTreeSet::new(); plan.physical.chains[placement.chain].parallelism];
        let timed = inputs.iter().zip(&placement.routes).filter(|(input, _)| input.timed);
        for (edge, route) in timed.flat_map(|(input, routes)| input.edges.iter().zip(routes)) {
            let producers = &self.numbers[edge.from];
            for (producer, &number) in producers.iter().enumerate() {
                let consumers = consumers_of(route, producer, producers.len(), parents.len());
                parents[consumers].iter_mut().for_each(|parents| _ = parents.insert(number));
            }
        }
        parents
    }

    /// The number of one subtask's. Absent if nothing can go idle.
    pub fn number(&self, step: StepId, subtask: usize) -> Option<usize> {
        Some(self.numbers.get(step)?[subtask])
    }

    /// The families among a task's channels. `numbers` are those of their producers.
    pub fn kin(&self, numbers: impl Iterator<Item = Option<usize>>) -> Vec<Family> {
        let mut groups = BTreeMap::<usize, Vec<usize>>::new();
        numbers
            .enumerate()
            .for_each(|(channel, it)| it.into_iter().for_each(|it| groups.entry(it).or_default().push(channel)));
        let family = |(&number, members): (&usize, &Vec<usize>)| {
            let own = &self.by_number[number];
            let others = groups.iter().filter(|_| own.len() > 1);
            let within = others.filter(|(other, _)| **other != number && self.by_number[**other].is_subset(own));
            let heralds: Vec<usize> =
                members.iter().chain(within.flat_map(|(_, channels)| channels)).copied().collect();
            (heralds.len() > 1).then(|| Family { members: members.clone(), heralds })
        };
        groups.iter().filter_map(family).collect()
    }
}

/// The channels into one task that have the same ancestry.
#[derive(Debug)]
pub(crate) struct Family {
    pub members: Vec<usize>,
    /// The channels whose ancestry lies within theirs, themselves included. While one is awake, so will they all be.
    pub heralds: Vec<usize>,
}
