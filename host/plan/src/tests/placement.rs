use super::*;

fn parallelism(plan: &Plan, name: &str) -> usize {
    plan.physical.chains[plan.physical.steps[id(plan, name)].chain].parallelism
}

#[test]
fn each_exchange_gets_its_route() {
    for (overrides, expected, warnings) in [
        ("sink.out.rate=5", Route::Chained, 0),
        ("sink.out.chain=false", Route::Forward, 0),
        ("source.flights.chain=false", Route::Forward, 0),
        ("sink.out.input=['flights','flights']", Route::Forward, 0),
        ("sink.out.parallelism=2", Route::Rebalance, 0),
        ("sink.out.key-by=origin", Route::Hash(vec![1]), 0),
        ("sink.out.input={from='flights',exchange='forward'}", Route::Chained, 0),
        ("sink.out.input={from='flights',exchange='forward'} & sink.out.parallelism=6", Route::Rebalance, 1),
        ("sink.out.input={from='flights',exchange='rebalance'}", Route::Rebalance, 0),
        ("sink.out.input={from='flights',exchange='rescale'}", Route::Rescale, 0),
        ("sink.out.input={from='flights',exchange='broadcast'}", Route::Broadcast, 0),
    ] {
        let plan = planned(&copy(), &overrides.split(" & ").collect::<Vec<_>>());
        assert_eq!((route(&plan, "out"), plan.warnings.len()), (&expected, warnings), "{overrides}");
        assert_eq!(plan.physical.chains.len(), if expected == Route::Chained { 1 } else { 2 });
    }
}

#[test]
fn keyed_steps_take_the_jobs_parallelism_and_others_their_inputs() {
    let text = through(FLIGHTS, "flights");
    let of_sink = |overrides: &[&str]| parallelism(&planned(&text, overrides), "out");
    assert_eq!(of_sink(&[]), 4);
    assert_eq!(of_sink(&["max-parallelism=3"]), 3);
    assert_eq!(of_sink(&["source.flights.parallelism=7"]), 7);
    assert_eq!(of_sink(&["source.flights.parallelism=7", "operator.op.key-by=origin"]), 4);
    assert_eq!(of_sink(&["source.flights={type='stdin',format='lines'}"]), 1);
    assert_eq!(parallelism(&planned(&joined(), &["source.rules.reload=true"]), "rules"), 1);
}

#[test]
fn a_global_window_is_one_subtask_keyed_by_nothing() {
    let plan = planned(&windowed().replace("key-by = ['origin']", ""), &[]);
    assert_eq!((route(&plan, "hourly"), parallelism(&plan, "hourly")), (&Route::Hash(vec![]), 1));
    assert!(step(&plan, "hourly").inputs[0].keyed);
}

#[test]
fn auto_rebalances_only_where_no_later_step_keeps_order() {
    let text = through(FLIGHTS, "flights");
    let later = "operator.later={input='op',key-by='origin',module='m',config.traits=['order-matters']}";
    let beside = later.replace("'op'", "'flights'");
    for (overrides, expected, reason) in [
        (vec![], Route::Rebalance, "rebalance, as the rows are inserts"),
        (vec![&beside[..]], Route::Rebalance, "rebalance, as the rows are inserts"),
        (vec!["operator.op.config.traits=['order-matters']"], Route::Forward, "keep-forward, as order matters to `op`"),
        (vec![later], Route::Forward, "keep-forward, as order matters to `later`"),
    ] {
        let plan = planned(&text, &[&overrides[..], &["operator.op.parallelism=6"]].concat());
        assert_eq!(route(&plan, "op"), &expected);
        let shown = crate::render(&plan, crate::PlanFormat::Text);
        assert!(shown.contains(&format!("forward mismatch flights -> op: {reason}")), "{shown}");
    }
}

#[test]
fn an_inputs_forward_mismatch_outranks_the_jobs() {
    let uneven = ["sink.out.parallelism=6", "forward-mismatch=fail"];
    assert_refused(&copy(), &uneven, "`flights` has parallelism 4 and `out` has 6");
    for input in
        ["{from='flights',forward-mismatch='keep-forward'}", "[{from='flights',forward-mismatch='keep-forward'}]"]
    {
        let plan = planned(&copy(), &[uneven[0], uneven[1], &format!("sink.out.input={input}")]);
        assert_eq!(route(&plan, "out"), &Route::Forward);
    }
    let dealt = planned(&copy(), &[uneven[0], uneven[1], "sink.out.input={from='flights',exchange='rescale'}"]);
    assert_eq!(route(&dealt, "out"), &Route::Rescale);
    assert_refused(&copy(), &["forward-mismatch=keep"], "keep-forward");
    let keyed = ["sink.out.key-by=origin", "sink.out.input={from='flights',forward-mismatch='fail'}"];
    assert_refused(&copy(), &keyed, "applies only to a forward edge");
}
