//! The record that says what a cluster runs. Every name here is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_api::EarlierOutput;
use wasmill_checkpoint::Outline;

use crate::topology::Topology;

/// The version of all that a cluster writes to Kafka.
const FORMAT: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct JobRecord {
    pub format: u64,
    pub checkpoint_format: u64,
    /// Tells the writer whether a commit whose answer was lost took effect.
    #[serde(rename = "amendment")]
    pub update_token: String,
    pub run: String,
    /// The partitions of each of the run's topics.
    pub topics: BTreeMap<String, usize>,
    /// Its topics exist.
    pub ready: bool,
    /// The topics of earlier runs that are still to be deleted, by run.
    pub replaces: BTreeMap<String, Vec<String>>,
    /// Rises whenever the design changes.
    pub revision: u64,
    #[serde(rename = "design")]
    pub topology: Topology,
    /// The history of swaps, and the hashes of its modules, which are in the store.
    pub history: Value,
    pub modules: BTreeSet<String>,
    pub earlier_output: EarlierOutput,
    /// Workers end when this rises.
    pub stops: u64,
    pub draining: bool,
}

impl JobRecord {
    pub fn new(run: String, topics: BTreeMap<String, usize>, topology: Topology) -> Self {
        let (format, checkpoint_format) = (FORMAT, Outline::FORMAT.into());
        Self { format, checkpoint_format, run, topics, revision: 1, topology, ..Self::default() }
    }

    /// An error goes on from "the record".
    pub fn decode(bytes: &[u8]) -> Result<Self, String> {
        let foreign = || "is not wasmill's; give the job another `cluster.prefix`".to_owned();
        let value: Value = serde_json::from_slice(bytes).map_err(|_| foreign())?;
        for (key, name, own) in
            [("format", "cluster", FORMAT), ("checkpoint-format", "checkpoint", Outline::FORMAT.into())]
        {
            match value[key].as_u64() {
                Some(theirs) if (1..=own).contains(&theirs) => {}
                Some(theirs) => {
                    return Err(format!(
                        "says that the job has {name} format {theirs}, and this worker has format {own}; run the \
                         release of wasmill that the other workers run"
                    ));
                }
                None => return Err(foreign()),
            }
        }
        let record = Self::deserialize(value).map_err(|_| foreign())?;
        // These become parts of paths.
        let is_hex = |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let are_hex = record.modules.iter().chain(record.replaces.keys()).chain([&record.run]).all(is_hex);
        if are_hex { Ok(record) } else { Err(foreign()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task_table::Pointer;

    /// As the first release writes them. They never change.
    const JOB_RECORD: &str = r#"{"format":1,"checkpoint-format":1,"amendment":"5e","run":"35e2","topics":{"p.35e2.tasks":8},
        "ready":true,"replaces":{"0a":["p.0a.tasks"]},"revision":2,"design":{"shape":{"the job's name":"k"},"steps":{"a":"ff"},"sensitive":true},
        "history":null,"modules":["ab"],"earlier-output":"keep","stops":3,"draining":false}"#;
    const POINTER: &str = r#"{"manifest":[17,42],"revision":2,"time":5,"finished":false,"bootstrapped":true,
        "versions":{"a":{"value:n":[1]}},"offset":9,"restore":{"seconds":0.5,"store-bytes":1,"standby-bytes":2},
        "readings":{"a":{"rows-in":7,"work-nanos":[0,1,2,3,4,5],"task-nanos":[1,2,3,4]}}}"#;

    #[test]
    fn the_first_releases_records_are_read_whole() {
        let record = JobRecord::decode(JOB_RECORD.as_bytes()).unwrap();
        assert_eq!(serde_json::to_value(record).unwrap(), serde_json::from_str::<Value>(JOB_RECORD).unwrap());
        let pointer: Pointer = serde_json::from_str(POINTER).unwrap();
        assert_eq!(
            (pointer.manifest, pointer.offset, pointer.readings["a"].rows_in),
            (Some((17, 42).into()), Some(9), 7)
        );
    }

    #[test]
    fn a_foreign_record_or_one_that_names_another_folder_is_refused() {
        for text in ["", "[]", "{}", r#"{"format":1,"checkpoint-format":1}"#, &JOB_RECORD.replace("\"0a\"", "\"..\"")] {
            assert!(JobRecord::decode(text.as_bytes()).unwrap_err().contains("is not wasmill's"), "{text}");
        }
    }
}
