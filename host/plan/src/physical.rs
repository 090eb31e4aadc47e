//! The physical plan: how one process runs a logical plan.

use serde::Serialize;
use wasmill_api::SourceSpec;

use crate::{CheckpointMode, Edge, LogicalPlan, Settings, Stage, StepId, StepKind};

/// A checked job, ready to run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plan {
    /// What is computed.
    pub logical: LogicalPlan,
    /// How it is run.
    pub physical: PhysicalPlan,
    /// In a cluster, one for each chain.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<Stage>,
    /// The job's own keys.
    pub settings: Settings,
    /// What the user should know, though the job can run.
    pub warnings: Vec<String>,
}

impl Plan {
    /// Whether an unaligned barrier overtakes the rows that wait for a step. A restore at another
    /// parallelism must be able to deal them anew, so each of its edges is keyed or rebalanced.
    pub fn overtakes_into(&self, step: StepId) -> bool {
        let mut inputs = self.logical.steps[step].inputs.iter().zip(&self.physical.steps[step].routes);
        // A truncate is for all of a subtask's keys, so a restore could not deal it.
        self.settings.checkpoints.mode == CheckpointMode::Unaligned
            && !self.normalized_by(step).is_some_and(SourceSpec::truncates)
            && inputs.all(|(input, routes)| input.keyed || routes.iter().all(|route| *route == Route::Rebalance))
    }

    /// For each step, whether it is `step` or gets what comes of its rows.
    pub fn reached_from(&self, step: StepId) -> Vec<bool> {
        let mut reached: Vec<bool> = Vec::new();
        for (id, later) in self.logical.steps.iter().enumerate() {
            let is_fed = later.inputs.iter().flat_map(|input| &input.edges).any(|edge| reached[edge.from]);
            reached.push(id == step || is_fed);
        }
        reached
    }

    /// The number of a step's subtasks.
    pub fn parallelism(&self, step: StepId) -> usize {
        self.physical.chains[self.physical.steps[step].chain].parallelism
    }

    /// The first source that cannot go back, and what its input is called.
    pub fn cannot_replay(&self) -> Option<(&str, &'static str)> {
        self.logical.steps.iter().find_map(|step| Some((&*step.name, step.cannot_replay()?)))
    }

    /// The source whose normalizer a step is.
    pub fn normalized_by(&self, step: StepId) -> Option<&SourceSpec> {
        let step = Some(&self.logical.steps[step]).filter(|step| step.kind == StepKind::Normalize)?;
        self.logical.steps[step.inputs[0].edges[0].from].source()
    }

    /// The output that an edge reads, as a job file spells it.
    pub fn origin(&self, edge: &Edge) -> String {
        self.logical.steps[edge.from].output_name(edge.port)
    }
}

/// Chains, parallelism and routes. Its size does not depend on the parallelism.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PhysicalPlan {
    /// Each chain comes after those that it reads.
    pub chains: Vec<Chain>,
    /// One for each step of the logical plan.
    pub steps: Vec<Placement>,
}

/// Steps that run together in one task.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Chain {
    /// In the logical plan's order. Each after the first has one edge, from an earlier one.
    pub steps: Vec<StepId>,
    /// The number of tasks.
    pub parallelism: usize,
}

/// Where one step runs, and how its rows reach it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Placement {
    /// An index into [`PhysicalPlan::chains`].
    pub chain: usize,
    /// For each input, for each of its edges.
    pub routes: Vec<Vec<Route>>,
    /// Those of its edges that would be forward, but whose ends differ in parallelism.
    pub mismatches: Vec<Mismatch>,
    /// The most rows a second, over all subtasks.
    pub rate: Option<f64>,
    /// The source that must end before this one starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<StepId>,
    /// How much later than it arrives the watermark leaves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holds_back_micros: Option<i64>,
}

/// Why a forward edge between unequal parallelisms has the route that it has.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Mismatch {
    /// An index into the step's inputs.
    pub input: usize,
    /// An index into that input's edges.
    pub edge: usize,
    /// For the user.
    pub reason: String,
}

/// How an edge deals rows to the consumer's subtasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    /// A function call within one task.
    Chained,
    /// Producer `i` of `p` feeds consumer `i * c / p` of `c` alone, so order holds.
    Forward,
    /// Each producer feeds every consumer in turn.
    Rebalance,
    /// Each producer feeds its own share of the consumers in turn.
    Rescale,
    /// Every consumer gets every row.
    Broadcast,
    /// By the key group of these columns of the consumer's input.
    Hash(Vec<usize>),
}
