use super::*;

const UPSERT: &str = "source.orders.upsert=true";

fn retracting() -> String {
    through(ORDERS, "orders").replace("'op.wasm'", "'op.wasm'\nconfig.traits = ['takes-retractions']")
}

fn leaving(plan: &Plan, name: &str) -> (Changes, String) {
    let output = &step(plan, name).outputs[0];
    (output.changes, output.primary_key.join(" "))
}

#[test]
fn operators_share_one_normalizer_that_stores_whole_rows() {
    let second = "operator.second={input='orders',module='m',config.traits=['takes-retractions']}";
    let plan = planned(&retracting(), &[UPSERT, second, "sink.out.select=amount"]);
    assert_eq!(plan.logical.steps.iter().filter(|step| step.kind == StepKind::Normalize).count(), 1);
    assert_eq!(arriving(&plan, "orders.normalize"), ["note", "id", "amount"]);
    assert_eq!(route(&plan, "orders.normalize"), &Route::Hash(vec![1]));
    assert_eq!(leaving(&plan, "orders.normalize"), (Changes::Retract, "id".into()));
    assert_eq!(step(&plan, "op").inputs[0].edges, [Edge { from: 1, port: Port::Main, columns: vec![2] }]);
}

#[test]
fn sinks_take_upserts_as_they_are() {
    for key in ["format='debezium-json'", "change-column='op'"] {
        let plan = planned(ORDERS, &[UPSERT, &format!("sink.out={{input='orders',type='stdout',{key}}}")]);
        assert_eq!((plan.logical.steps.len(), step(&plan, "out").inputs[0].changes), (2, Changes::Upsert));
    }
}

#[test]
fn change_kinds_and_the_primary_key_follow_the_manifest() {
    for (set, changes, key) in [
        ("config.makes=['amount']", Changes::Retract, "id"),
        ("config.makes=['id']", Changes::Retract, ""),
        ("drop=id", Changes::Retract, ""),
        ("config.primary-key=['note']", Changes::Retract, "note"),
        ("config.keeps=nothing", Changes::Retract, ""),
        ("config.changes=insert-only", Changes::InsertOnly, "id"),
    ] {
        let plan = planned(&retracting(), &[&format!("operator.op.{set}")]);
        assert_eq!(leaving(&plan, "op"), (changes, key.into()), "{set}");
    }
}

#[test]
fn allowed_lateness_makes_a_changelog_keyed_by_key_and_window() {
    let late = "window.hourly.allowed-lateness=1m";
    let plan = planned(&windowed(), &[late, "sink.out.change-column=op"]);
    assert_eq!(leaving(&plan, "hourly"), (Changes::Retract, "origin window_start window_end".into()));
    assert_refused(&windowed(), &[late], "sink `out` takes only inserts");
}

#[test]
fn a_changelog_changes_parallelism_by_its_primary_key_or_else_stays_forward() {
    let sets = ["operator.op.parallelism=8", "sink.out.select=amount", "source.orders.drop=id"];
    let plan = planned(&retracting(), &sets[..2]);
    assert_eq!((route(&plan, "op"), arriving(&plan, "op")), (&Route::Hash(vec![0]), vec!["id", "amount"]));
    let plan = planned(&retracting(), &sets);
    assert_eq!((route(&plan, "op"), plan.warnings.len()), (&Route::Forward, 1));
}

#[test]
fn what_would_corrupt_a_table_is_refused() {
    assert_each_refused(
        &retracting(),
        "
        operator.op.config={} => module `op.wasm` takes only inserts
        window.w={input='op',session='1s',time='processing',aggregate.n='count'} => a window on processing time takes only inserts
        sink.out.input={from='op',exchange='rebalance'} => would reorder
        sink.out.input={from='op',exchange='rescale'} => would reorder
        sink.out.input=op.errors => `errors-on-changelog = true` on `op`
        sink.out.input=orders.errors => `errors-on-changelog = true` on `orders`
        source.orders.upsert=true & source.orders.drop=id => leaves out the primary key
        source.orders.upsert=true & sink.out.input=['orders','op'] & sink.out.drop=id => leaves out the primary key
        source.orders={type='stdin',format='debezium-json',columns.id='int64',upsert=true} => needs `primary-key`
        ",
    );
    planned(&retracting(), &["sink.out.input=op.errors", "operator.op.errors-on-changelog=true"]);
}
