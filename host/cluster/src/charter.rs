//! The record that says what a cluster runs. Every name here is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_api::EarlierOutput;
use wasmill_engine::checkpoint::Outline;
use wasmill_plan::{Input, Plan, Route, Step};
use xxhash_rust::xxh3::xxh3_128;

/// The version of all that a cluster writes to Kafka.
const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Charter {
    pub format: u64,
    pub checkpoint_format: u64,
    /// Tells the writer whether a commit whose answer was lost took effect.
    pub amendment: String,
    pub run: String,
    /// The partitions of each of the run's topics.
    pub topics: BTreeMap<String, usize>,
    /// Its topics exist.
    pub ready: bool,
    /// The topics of earlier runs that are still to be deleted, by run.
    pub replaces: BTreeMap<String, Vec<String>>,
    /// Rises whenever the design changes.
    pub revision: u64,
    pub design: Design,
    /// The history of swaps, and the hashes of its modules, which are in the store.
    pub history: Value,
    pub modules: BTreeSet<String>,
    pub earlier_output: EarlierOutput,
    /// Workers end when this rises.
    pub stops: u64,
    pub draining: bool,
}

impl Charter {
    pub fn new(run: String, topics: BTreeMap<String, usize>, design: Design) -> Self {
        Self {
            format: FORMAT,
            checkpoint_format: Outline::FORMAT.into(),
            amendment: String::new(),
            run,
            topics,
            ready: false,
            replaces: BTreeMap::new(),
            revision: 1,
            design,
            history: Value::Null,
            modules: BTreeSet::new(),
            earlier_output: EarlierOutput::Refuse,
            stops: 0,
            draining: false,
        }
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
        let charter = Self::deserialize(value).map_err(|_| foreign())?;
        // These become parts of paths.
        let is_hex = |name: &String| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let are_hex = charter.modules.iter().chain(charter.replaces.keys()).chain([&charter.run]).all(is_hex);
        if are_hex { Ok(charter) } else { Err(foreign()) }
    }
}

/// What all workers must agree on, as facts by name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Design {
    /// What the topics' contents depend on, which is fixed for the run.
    shape: BTreeMap<String, String>,
    /// A digest of each step.
    steps: BTreeMap<String, String>,
    /// Workers show each other's figures, so one without it would give rows away.
    sensitive: bool,
}

impl Design {
    pub fn of(plan: &Plan) -> Self {
        let stages: Vec<&str> = plan.stages.iter().map(|stage| &*stage.name).collect();
        let mut shape = BTreeMap::from([
            ("the job's name".to_owned(), plan.logical.name.clone()),
            ("`max-parallelism`".to_owned(), plan.settings.max_parallelism.to_string()),
            ("the list of stages".to_owned(), stages.join(", ")),
        ]);
        for stage in &plan.stages {
            shape.insert(format!("the parallelism of step `{}`", stage.name), stage.tasks.to_string());
            let first = stage.steps[0];
            let inputs = plan.logical.steps[first].inputs.iter().zip(&plan.physical.steps[first].routes);
            for (index, (input, routes)) in inputs.enumerate() {
                shape.insert(format!("input {} of step `{}`", index + 1, stage.name), describe(plan, input, routes));
            }
        }
        let steps = plan.logical.steps.iter().map(|step| (step.name.clone(), digest(step))).collect();
        Self { shape, steps, sensitive: plan.settings.sensitive }
    }

    /// The first way in which this cannot use the topics of `stored`.
    pub fn misfit(&self, stored: &Self) -> Option<String> {
        let name = first_difference(&self.shape, &stored.shape)?;
        let [here, there] = [self, stored].map(|design| design.shape.get(name).map_or("absent", String::as_str));
        Some(format!("{name} is [{here}] here, and [{there}] in the cluster"))
    }

    /// Names something else that the two do not share.
    pub fn change(&self, other: &Self) -> Option<String> {
        let step = first_difference(&self.steps, &other.steps).map(|step| format!("step `{step}`"));
        step.or_else(|| (self.sensitive != other.sensitive).then(|| "`sensitive`".into()))
    }
}

fn first_difference<'a>(a: &'a BTreeMap<String, String>, b: &'a BTreeMap<String, String>) -> Option<&'a str> {
    a.keys().chain(b.keys()).rev().find(|name| a.get(*name) != b.get(*name)).map(String::as_str)
}

fn describe(plan: &Plan, input: &Input, routes: &[Route]) -> String {
    let columns = input.schema.iter().map(|field| format!("{} {}", field.name, field.column_type));
    let columns: Vec<String> = columns.chain(input.timed.then(|| "event time".to_owned())).collect();
    let edges = input.edges.iter().zip(routes).map(|(edge, route)| {
        let route = match route {
            Route::Chained | Route::Forward => "forward".to_owned(),
            Route::Rebalance => "rebalanced".to_owned(),
            Route::Rescale => "rescaled".to_owned(),
            Route::Broadcast => "broadcast".to_owned(),
            Route::Hash(key) => {
                let key: Vec<&str> = key.iter().map(|&column| &*input.schema[column].name).collect();
                format!("keyed by {}", key.join(" and "))
            }
        };
        format!("{route} from {}", plan.stages[plan.physical.steps[edge.from].chain].name)
    });
    format!("{}; {}", columns.join(", "), edges.collect::<Vec<_>>().join("; "))
}

/// Machines may reach the same brokers in different ways, and keep a module at different paths.
fn digest(step: &Step) -> String {
    const LOCAL: [(&str, &str); 6] = [
        ("/kind/source/connector/kafka", "client"),
        ("/kind/sink/connector/kafka", "client"),
        ("/kind/operator/module", "path"),
        ("/kind/operator/module", "sha256"),
        ("/kind/window/aggregation/module/module", "path"),
        ("/kind/window/aggregation/module/module", "sha256"),
    ];
    let mut value = serde_json::to_value(step).unwrap_or_default();
    for (place, key) in LOCAL {
        if let Some(Value::Object(table)) = value.pointer_mut(place) {
            table.shift_remove(key);
        }
    }
    format!("{:032x}", xxh3_128(value.to_string().as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Pointer;

    /// As the first release writes them. They never change.
    const CHARTER: &str = r#"{"format":1,"checkpoint-format":1,"amendment":"5e","run":"35e2","topics":{"p.35e2.tasks":8},
        "ready":true,"replaces":{"0a":["p.0a.tasks"]},"revision":2,"design":{"shape":{"the job's name":"k"},"steps":{"a":"ff"},"sensitive":true},
        "history":null,"modules":["ab"],"earlier-output":"keep","stops":3,"draining":false}"#;
    const POINTER: &str = r#"{"manifest":[17,42],"revision":2,"time":5,"finished":false,"bootstrapped":true,
        "versions":{"a":{"value:n":[1]}},"offset":9,"restore":{"seconds":0.5,"store-bytes":1,"standby-bytes":2},
        "readings":{"a":{"rows-in":7,"work-nanos":[0,1,2,3,4,5],"task-nanos":[1,2,3,4]}}}"#;

    #[test]
    fn the_first_releases_records_are_read_whole() {
        let charter = Charter::decode(CHARTER.as_bytes()).unwrap();
        assert_eq!(serde_json::to_value(charter).unwrap(), serde_json::from_str::<Value>(CHARTER).unwrap());
        let pointer: Pointer = serde_json::from_str(POINTER).unwrap();
        assert_eq!((pointer.manifest, pointer.offset, pointer.readings["a"].rows_in), (Some((17, 42)), Some(9), 7));
    }

    #[test]
    fn a_foreign_record_or_one_that_names_another_folder_is_refused() {
        for text in ["", "[]", "{}", r#"{"format":1,"checkpoint-format":1}"#, &CHARTER.replace("\"0a\"", "\"..\"")] {
            assert!(Charter::decode(text.as_bytes()).unwrap_err().contains("is not wasmill's"), "{text}");
        }
    }
}
