//! Names a task, and its files.

use serde::{Deserialize, Serialize};
use wasmill_plan::Stage;

/// Which task.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{stage}/{index}")]
pub(crate) struct TaskId {
    /// Its partition of the tasks topic.
    pub number: usize,
    pub chain: usize,
    pub stage: String,
    /// Its subtask, and its partition of the stage's topic.
    pub index: usize,
}

impl TaskId {
    /// By number, which is part of the stored format.
    ///
    /// The group's assignor knows nothing of stages. It deals partitions in turn, and moves neighbours together.
    /// So the stages alternate, in an order that has no period.
    pub fn all(stages: &[Stage]) -> Vec<Self> {
        let of_stage = |chain: usize| (0..stages[chain].tasks).map(move |index| (chain, index));
        let mut tasks: Vec<(usize, usize)> = (0..stages.len()).flat_map(of_stage).collect();
        tasks.sort_by_key(|&(chain, index)| {
            ((index << 16) / stages[chain].tasks, (chain + index.count_ones() as usize) % stages.len())
        });
        let id = |(number, (chain, index)): (usize, (usize, usize))| Self {
            number,
            chain,
            stage: stages[chain].name.clone(),
            index,
        };
        tasks.into_iter().enumerate().map(id).collect()
    }
}

pub(crate) const MANIFESTS: &str = "manifests";

/// One of a task's manifests. It is stored as a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, derive_more::From, derive_more::Into)]
#[serde(from = "(u64, i64)", into = "(u64, i64)")]
pub(crate) struct ManifestId {
    pub number: u64,
    /// Its writer's.
    pub epoch: i64,
}

impl ManifestId {
    pub fn file(self) -> String {
        format!("{MANIFESTS}/{:012}-{:x}", self.number, self.epoch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_and_turns_both_get_a_share_of_each_stage() {
        let stage = |name: &str| Stage { name: name.into(), steps: Vec::new(), tasks: 8, topic: None };
        let tasks = TaskId::all(&[stage("a"), stage("b")]);
        let names: Vec<String> = tasks.iter().map(TaskId::to_string).collect();
        assert_eq!(names.join(" "), "a/0 b/0 b/1 a/1 b/2 a/2 a/3 b/3 b/4 a/4 a/5 b/5 a/6 b/6 b/7 a/7");
        for workers in [2, 4, 8] {
            let in_turn = (0..workers).map(|worker| tasks.iter().skip(worker).step_by(workers).collect::<Vec<_>>());
            for share in in_turn.chain(tasks.chunks(16 / workers).map(|chunk| chunk.iter().collect())) {
                assert_eq!(share.iter().filter(|task| task.chain == 0).count(), 8 / workers);
            }
        }
    }
}
