//! How several machines run a plan: its stages, their topics, and what cannot be divided among them.

use std::time::Duration;

use serde::Serialize;
use wasmill_api::config::{Checked, Flaw, Place};
use wasmill_api::{Connector, ObjectUrl, Text, Transport};

use crate::infer::Draft;
use crate::{PhysicalPlan, Plan, StepId, StepKind};

/// Each is a partition of one topic, which every worker follows.
const MAX_TASKS: usize = 4096;

/// The `[cluster]` table.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct ClusterSettings {
    /// The brokers that coordinate the workers.
    #[serde(serialize_with = "Connector::serialize_config")]
    pub client: Connector<dyn Transport>,
    /// How the names of the job's topics, groups and transactional ids start.
    pub prefix: String,
    /// A worker that is silent for this long loses its tasks.
    pub session_timeout: Duration,
    /// This worker keeps copies of the other tasks' snapshots.
    pub standby: bool,
    /// Of the job's topics. Absent: the brokers' default.
    pub replication_factor: Option<u16>,
}

impl ClusterSettings {
    /// The topic that says what runs.
    pub fn control_topic(&self) -> String {
        format!("{}.control", self.prefix)
    }

    /// The topic whose partitions stand for the tasks of a run. The consumer group has the same name.
    pub fn tasks_topic(&self, run: &str) -> String {
        format!("{}.{run}.tasks", self.prefix)
    }

    /// Names like those that a run's topics may have.
    pub(crate) fn sample_topics(&self, drafts: &[Draft]) -> Vec<String> {
        let run = "0123456789abcdef";
        let stages = drafts.iter().map(|draft| self.stage_topic(run, &draft.step.name));
        [self.control_topic(), self.tasks_topic(run)].into_iter().chain(stages).collect()
    }

    /// The repartition topic into a stage.
    pub fn stage_topic(&self, run: &str, stage: &str) -> String {
        format!("{}.{run}.to.{stage}", self.prefix)
    }
}

/// A chain, as several machines run it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Stage {
    /// That of its first step.
    pub name: String,
    /// In the logical plan's order.
    pub steps: Vec<StepId>,
    /// The number of its tasks, and of its topic's partitions.
    pub tasks: usize,
    /// The topic that holds all its inputs, with `RUN` for the run's id. A source has none.
    pub topic: Option<String>,
}

/// One for each chain.
pub(crate) fn stages(cluster: &ClusterSettings, drafts: &[Draft], physical: &PhysicalPlan) -> Vec<Stage> {
    let stages = physical.chains.iter().map(|chain| {
        let first = &drafts[chain.steps[0]].step;
        let topic = (!first.inputs.is_empty()).then(|| cluster.stage_topic("RUN", &first.name));
        Stage { name: first.name.clone(), steps: chain.steps.clone(), tasks: chain.parallelism, topic }
    });
    stages.collect()
}

impl Plan {
    /// The same job for one process.
    pub fn leave_cluster(&mut self) {
        (self.settings.cluster, self.stages) = (None, Vec::new());
    }
}

/// Refuses the steps that several machines cannot run.
pub(crate) fn check(drafts: &[Draft], physical: &PhysicalPlan, warnings: &mut Vec<Flaw>) -> Checked<()> {
    let tasks: usize = physical.chains.iter().map(|chain| chain.parallelism).sum();
    if tasks > MAX_TASKS {
        let flaw = Place::Job.flaw(format!("a cluster runs at most {MAX_TASKS} tasks, and this job has {tasks}"));
        return Err(flaw.hint("lower `parallelism`"));
    }
    for (Draft { step, declared, .. }, placement) in drafts.iter().zip(&physical.steps) {
        let Some(name) = declared.map(|declared| &declared.name) else { continue };
        let is_divided = physical.chains[placement.chain].parallelism > 1;
        let refuse =
            |why: &str, hint: &str| Err(name.place.flaw(format!("a cluster cannot run {name}: {why}")).hint(hint));
        let path = match &step.kind {
            StepKind::Source(source) => {
                if is_divided && source.event_time.as_ref().is_some_and(|time| time.max_drift_micros.is_some()) {
                    let message =
                        format!("in a cluster, `max-drift` of {name} holds only among the splits of one task");
                    warnings.push(name.place.flaw(message));
                }
                if let Some(input) = step.cannot_replay() {
                    let why = format!("{input} can be neither divided among machines nor read again");
                    return refuse(&why, "read a topic or files");
                }
                if source.abilities().follows && source.event_time.is_some() && is_divided {
                    let why = "a task that waits for a file cannot know how far the others are in event time";
                    return refuse(why, "give this source `parallelism = 1`");
                }
                source.connector.footprint().path
            }
            StepKind::Sink(sink) => sink.connector.footprint().path,
            _ => None,
        };
        if matches!(path, Some(Text::Plain(path)) if !ObjectUrl::is_url(&path)) {
            warnings.push(name.place.flaw(format!("every worker must see the same files at the `path` of {name}")));
        }
    }
    Ok(())
}
