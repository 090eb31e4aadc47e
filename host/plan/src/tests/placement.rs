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
        ("sink.out.input={from='flights',exchange='forward'} & sink.out.parallelism=6", Route::Forward, 1),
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
