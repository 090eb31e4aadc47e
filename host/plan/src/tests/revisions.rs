use serde_json::{Value, json};

use super::*;

fn swapping(step: &str, config: Value) -> Revisions {
    let revision = ModuleRevision { path: "fix.wasm".into(), sha256: None, config };
    Revisions { modules: [(step.into(), revision)].into(), ..Revisions::default() }
}

fn rescaling(step: &str, parallelism: usize) -> Revisions {
    Revisions { parallelism: [(step.into(), parallelism)].into(), ..Revisions::default() }
}

fn revised(revisions: &Revisions, overrides: &[&str]) -> Result<Plan, PlanErrors> {
    let overrides: Vec<String> = overrides.iter().map(|it| it.to_string()).collect();
    replan(&job(&through(FLIGHTS, "flights"), &overrides), revisions, &Fake)
}

#[test]
fn a_revised_module_may_read_a_pruned_column_and_keeps_the_limits() {
    let config = json!({ "reads": [["fare"]], "note": "${DATA}" });
    let overrides = ["sink.out.select=['origin']", "operator.op.limits.memory=1MiB"];
    let plan = revised(&swapping("op", config.clone()), &overrides).unwrap();
    assert_eq!(arriving(&plan, "op"), ["origin", "fare"]);
    let spec = &step(&plan, "op").module_call().unwrap().module;
    assert_eq!((spec.path.to_str(), &spec.config, spec.limits.memory_bytes), (Some("fix.wasm"), &config, 1 << 20));
}

#[test]
fn chained_steps_follow_a_revised_parallelism() {
    let plan = revised(&rescaling("op", 3), &[]).unwrap();
    let chains: Vec<_> = plan.physical.chains.iter().map(|chain| (chain.steps.len(), chain.parallelism)).collect();
    assert_eq!(chains, [(1, 4), (2, 3)]);
}

#[test]
fn a_revision_is_held_to_the_rules_of_the_file() {
    let deep = (0..33).fold(json!(1), |inner, _| json!({ "a": inner }));
    let stdin = "source.flights={type='stdin',format='lines'}";
    for (revisions, overrides, expected) in [
        (swapping("po", json!({})), &[][..], "unknown step `po`"),
        (swapping("out", json!({})), &[], "`out` has no module"),
        (swapping("op", json!([])), &[], "needs a table"),
        (swapping("op", deep), &[], "at most 32 deep"),
        (swapping("op", json!({ "reads": [["fare"]] })), &["operator.op.reads=['delay']"], "`reads` does not allow"),
        (rescaling("op", 0), &[], "must be from 1 to `max-parallelism`"),
        (rescaling("op", 129), &[], "which is 128, not 129"),
        (rescaling("flights", 2), &[stdin], "1 for a `stdin` source"),
    ] {
        let refusal = revised(&revisions, overrides).unwrap_err().to_string();
        assert!(refusal.contains(expected), "expected {expected:?} in:\n{refusal}");
    }
}

#[test]
fn stdin_decodes_every_column_for_a_swap_to_come() {
    let stdin = "source.flights={type='stdin',format='csv',columns={a='int64',b='int64'}}";
    let plan = planned(&copy(), &[stdin, "sink.out.select=['b']"]);
    assert_eq!(source(&plan, "flights").columns.len(), 2);
    assert_eq!(step(&plan, "flights").outputs[0].origins, [Origin::Made(1)]);
}
