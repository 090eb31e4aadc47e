//! Works out from a plan which sources keep pace with which, and which carry on from which.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use wasmill_plan::{EdgeId, Plan, StepId, StepKind};

use crate::exchange::{ChannelSpec, Succession};
use crate::feed::{Beacon, Peers};
use crate::job::JobGraph;

/// For each source, some others.
type Ties = BTreeMap<StepId, BTreeSet<StepId>>;

pub(super) struct Pacing {
    /// As [`Plan::time_origins`].
    origins: Vec<BTreeSet<StepId>>,
    drifting: Ties,
    joined: Ties,
    /// For each subtask of the sources in those.
    beacons: BTreeMap<StepId, Vec<Arc<Beacon>>>,
}

impl Pacing {
    pub fn of(job: &JobGraph) -> Self {
        let (plan, origins) = (&*job.plan, job.plan.time_origins());
        let (mut drifting, mut joined) = (Ties::new(), Ties::new());
        let sources = |step: StepId, input: usize| -> BTreeSet<StepId> {
            let behind = plan.logical.steps[step].inputs[input].edges.iter().flat_map(|edge| &origins[edge.from]);
            behind.copied().filter(|&origin| plan.logical.steps[origin].source().is_some()).collect()
        };
        let drifts = |source: &StepId| {
            plan.logical.steps[*source]
                .source()
                .and(plan.time_rule(*source))
                .is_some_and(|it| it.max_drift_micros.is_some())
        };
        // The sources of a cluster run on different machines.
        for (id, step) in plan.logical.steps.iter().enumerate().filter(|_| job.portion.is_none()) {
            let meeting = origins[id].iter().copied().filter(drifts).collect();
            tie(&mut drifting, &meeting, &meeting);
            if matches!(step.kind, StepKind::Join(_)) && step.inputs[0].timed {
                let (left, right) = (sources(id, 0), sources(id, 1));
                tie(&mut joined, &left, &right);
                tie(&mut joined, &right, &left);
            }
        }
        let beacons = |&source: &StepId| (source, (0..job.parallelism(source)).map(|_| Arc::default()).collect());
        Self { beacons: drifting.keys().chain(joined.keys()).map(beacons).collect(), origins, drifting, joined }
    }

    pub fn peers(&self, source: StepId, subtask: usize) -> Peers {
        let of =
            |ties: &Ties| ties.get(&source).into_iter().flatten().flat_map(|it| self.beacons[it].clone()).collect();
        Peers::new(self.beacons.get(&source).map(|own| own[subtask].clone()), of(&self.drifting), of(&self.joined))
    }

    /// Those among the channels into a subtask of `step`.
    pub fn successions(&self, plan: &Plan, step: StepId, channels: &[ChannelSpec]) -> Vec<Succession> {
        let mut by_edge = BTreeMap::<EdgeId, Vec<usize>>::new();
        let timed = channels.iter().enumerate().filter(|(_, spec)| spec.timed);
        timed.for_each(|(channel, spec)| by_edge.entry(spec.edge).or_default().push(channel));
        let origins = |&(input, edge): &EdgeId| &self.origins[plan.logical.steps[step].inputs[input].edges[edge].from];
        let follows = |later: &EdgeId, earlier: &EdgeId| {
            let (is_union, later, earlier) = (later.0 == earlier.0, origins(later), origins(earlier));
            is_union
                && !later.is_empty()
                && !earlier.is_empty()
                && later.iter().all(|&it| earlier.iter().all(|&other| plan.comes_after(it, other)))
        };
        let pairs = by_edge.iter().flat_map(|later| by_edge.iter().map(move |earlier| (later, earlier)));
        let pairs = pairs.filter(|(later, earlier)| follows(later.0, earlier.0));
        pairs.map(|(later, earlier)| Succession { earlier: earlier.1.clone(), later: later.1.clone() }).collect()
    }
}

fn tie(ties: &mut Ties, sources: &BTreeSet<StepId>, others: &BTreeSet<StepId>) {
    for &source in sources {
        others
            .iter()
            .filter(|&&other| other != source)
            .for_each(|&other| _ = ties.entry(source).or_default().insert(other));
    }
}
