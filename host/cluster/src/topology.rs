//! What all workers must agree on about a plan. Every name here is part of the stored format.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasmill_plan::{Input, Plan, Route, Step};
use xxhash_rust::xxh3::xxh3_128;

/// Facts by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Topology {
    /// What the topics' contents depend on, which is fixed for the run.
    shape: BTreeMap<String, String>,
    /// A digest of each step.
    steps: BTreeMap<String, String>,
    /// Workers show each other's figures, so one without it would give rows away.
    sensitive: bool,
}

impl Topology {
    pub fn of(plan: &Plan) -> Self {
        let mut shape = BTreeMap::from([
            ("the job's name".to_owned(), plan.logical.name.clone()),
            ("`max-parallelism`".to_owned(), plan.settings.max_parallelism.to_string()),
            ("the list of stages".to_owned(), plan.stages.iter().map(|stage| &stage.name).join(", ")),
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
    pub fn mismatch(&self, stored: &Self) -> Option<String> {
        let name = first_difference(&self.shape, &stored.shape)?;
        let [here, there] = [self, stored].map(|topology| topology.shape.get(name).map_or("absent", String::as_str));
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
    let mut columns = columns.chain(input.timed.then(|| "event time".to_owned()));
    let mut edges = input.edges.iter().zip(routes).map(|(edge, route)| {
        let route = match route {
            Route::Chained | Route::Forward => "forward".to_owned(),
            Route::Rebalance => "rebalanced".to_owned(),
            Route::Rescale => "rescaled".to_owned(),
            Route::Broadcast => "broadcast".to_owned(),
            Route::Hash(key) => format!("keyed by {}", key.iter().map(|&at| &input.schema[at].name).join(" and ")),
        };
        format!("{route} from {}", plan.stages[plan.physical.steps[edge.from].chain].name)
    });
    format!("{}; {}", columns.join(", "), edges.join("; "))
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
