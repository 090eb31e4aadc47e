//! The lookup step's keys, columns and routes.

use super::*;

fn looked_up(source: &str, input: &str, by: &str) -> String {
    let lookup = format!("type = 'http'\nurl = 'http://127.0.0.1/{{{by}}}'\ncolumns = {{ risk = 'int64' }}");
    format!("{source}[lookup.ask]\ninput = '{input}'\n{lookup}\n[sink.out]\ninput = 'ask'\ntype = 'discard'\n")
}

#[test]
fn inserts_stay_in_their_chain_with_all_their_columns() {
    let plan =
        planned(&looked_up(FLIGHTS, "flights", "carrier"), &["lookup.ask.prefix=its_", "sink.out.select=its_risk"]);
    assert_eq!(route(&plan, "ask"), &Route::Chained);
    assert_eq!(arriving(&plan, "ask"), ["carrier", "origin", "delay", "fare", "at"]);
    assert_eq!(arriving(&plan, "out"), ["its_risk"]);
}

#[test]
fn a_changelog_is_shuffled_and_known_by_its_primary_key_or_else_by_whole_rows() {
    let shape = |plan: &Plan| (route(plan, "ask").clone(), step(plan, "ask").lookup().unwrap().identity.clone());
    assert_eq!(shape(&planned(&looked_up(ORDERS, "orders", "amount"), &[])), (Route::Hash(vec![1]), Some(vec![1])));
    let keyless = looked_up(ORDERS, "orders", "amount").replace("primary-key = [\"id\"]", "");
    assert_eq!(shape(&planned(&keyless, &[])), (Route::Hash(vec![2]), Some(vec![0, 1, 2])));
}

#[test]
fn mistakes_are_refused_by_name() {
    let job = looked_up(FLIGHTS, "flights", "carrier");
    for (change, expected) in [
        ("lookup.ask.columns.delay=int64", "would add a column `delay`, which its input has"),
        ("lookup.ask.url=http://127.0.0.1/{carier}", "unknown column `carier`"),
        ("lookup.ask.concurrency=0", "concurrency"),
        ("lookup.ask.cache-size=1MiB", "without `cache`"),
        ("lookup.ask.input={ from = 'flights', exchange = 'broadcast' }", "takes no broadcast input"),
    ] {
        assert_refused(&job, &[change], expected);
    }
}

#[test]
fn changes_that_a_key_by_may_cross_are_put_in_order_for_a_sink() {
    let job = looked_up(ORDERS, "orders", "amount").replace("'discard'", "'stdout'\nchange-column = 'change'");
    let is_reconciled =
        |changes: &[&str]| planned(&job, changes).logical.steps.iter().any(|it| it.name == "out.reconcile");
    assert!(!is_reconciled(&[]) && !is_reconciled(&["lookup.ask.key-by=id"]));
    assert!(is_reconciled(&["lookup.ask.key-by=amount"]));
    assert!(is_reconciled(&["lookup.ask.key-by=amount", "sink.out.key-by=id"]));
}
