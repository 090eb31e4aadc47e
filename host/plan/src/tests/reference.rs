//! Keeps the manual's tables of keys true. They are read at run time, since a packaged crate does not hold them.

use std::collections::BTreeSet;

use super::*;

const PAGES: [&str; 9] =
    ["job-file", "transforms", "joins", "aggregates", "lookups", "postgres", "postgres-sink", "http", "protobuf"];

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/{name}.md", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// By the JSON Schema, which is made of the lists that the reader goes by.
fn known_keys<'a>(schema: &'a serde_json::Value, keys: &mut BTreeSet<&'a str>) {
    let properties = schema["properties"].as_object().filter(|_| schema["additionalProperties"] == false);
    keys.extend(properties.into_iter().flatten().map(|(name, _)| name.as_str()));
    let members = schema.as_object().into_iter().flat_map(|table| table.values());
    members.chain(schema.as_array().into_iter().flatten()).for_each(|member| known_keys(member, keys));
}

#[test]
fn the_reference_tables_hold_exactly_the_keys_that_are_known() {
    let reference = PAGES.map(page).join("\n\n");
    let tables = reference.split("\n\n").filter(|block| block.starts_with("| Key |"));
    let first_cells = tables.flat_map(str::lines).filter_map(|row| row.split('|').nth(1));
    let paths = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let documented: BTreeSet<&str> = paths.flat_map(|path| path.split('.')).collect();
    let (schema, mut known) = (crate::job_schema(&CONNECTORS), BTreeSet::new());
    known_keys(&schema, &mut known);
    assert_eq!(documented.symmetric_difference(&known).collect::<Vec<_>>(), [] as [&&str; 0]);
}

#[test]
fn the_reference_examples_make_one_valid_job() {
    let reference = page("job-file");
    let examples: String = reference.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let plan = planned(&examples, &["operator.check.config.keeps=key"]);
    assert_eq!((plan.logical.name.as_str(), plan.warnings), ("late-flights", Vec::new()));
}
