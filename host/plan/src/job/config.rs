//! A config that is given apart from any job file.

use wasmill_api::Connectors;
use wasmill_api::config::{Checked, Place};

use super::tree;
use crate::{JobText, PlanErrors};

/// Reads a TOML inline table as a step's `config` is read, variables included. `origin` names it in messages.
pub fn read_config(
    origin: &str,
    table: &str,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Result<serde_json::Value, PlanErrors> {
    let text = format!("config = {table}");
    let job = JobText {
        file_name: origin,
        text: &text,
        overrides: &[],
        variable,
        cores: 1,
        connectors: &Connectors::default(),
    };
    read(&job).map_err(|flaw| PlanErrors::new(&job, vec![flaw]))
}

fn read(job: &JobText) -> Checked<serde_json::Value> {
    match tree::parse(job)?.entries()? {
        [config] => config.entries().and_then(|_| config.json()),
        _ => Err(Place::Job.flaw("there is more than one inline table")),
    }
}
