//! Event time that steps give, sources that wait, and inputs that stand for many steps.

use super::*;

#[test]
fn a_step_that_gives_event_time_shares_it_with_its_source_only_in_one_chain() {
    let text = through(FLIGHTS, "flights").replace("event-time = {", "# {");
    let timed = ["operator.op.event-time.column=at", "operator.op.drop=at"];
    let plan = planned(&text, &timed);
    assert_eq!(plan.timed_by(id(&plan, "flights")), Some(id(&plan, "op.time")));
    assert!(step(&plan, "out").inputs[0].timed && !arriving(&plan, "out").contains(&"at"));
    assert_eq!(planned(&text, &[timed[0], "operator.op.parallelism=2"]).timed_by(0), None);
    assert_each_refused(
        &text,
        "operator.op.event-time.column=delay => must be a timestamp, but `delay` is int64
         operator.op.event-time.column=att => did you mean `at`?
         operator.op.holds-back=1m => needs event time
         operator.op.holds-back=1m & operator.op.event-time.column=at => does nothing beside `event-time`
         source.flights.event-time={column='at',idle-after='1s',advance-when-idle='1s'} => beside `advance-when-idle`",
    );
}

#[test]
fn a_source_waits_only_for_another_that_ends() {
    let text = format!(
        "{}{}",
        through(FLIGHTS, "flights"),
        FLIGHTS.replace("source.flights]", "source.live]\nafter = 'flights'")
    );
    assert_each_refused(
        &text,
        "source.flights.watch=true => `flights` never ends
         source.live.after=op => `op` is not a source
         source.live.after=fligts => did you mean `flights`?
         source.live.after=live => a cycle
         source.flights.after=live => a cycle",
    );
    assert_refused(&joined(), &["source.rules.after=flights"], "bootstrap");
}

#[test]
fn a_wildcard_reads_the_steps_that_have_the_output_and_are_not_behind_it() {
    let more = "[window.daily]\ninput = 'hourly'\ntumble = '1d'\naggregate = { n = 'count' }
        [operator.tidy]\ninput = '*.errors'\nmodule = 'op.wasm'
        [sink.bad]\ninput = ['tidy', 'tidy.errors']\ntype = 'discard'
        [sink.late]\ninput = '*.late'\ntype = 'stdout'";
    let text = format!("{}{ORDERS}{more}", windowed());
    let plan = planned(&text, &[]);
    let origins = |name| Vec::from_iter(step(&plan, name).inputs[0].edges.iter().map(|edge| plan.origin(edge)));
    assert_eq!(origins("tidy"), ["flights.errors", "hourly.errors", "daily.errors", "out.errors"]);
    assert_eq!(origins("late"), ["hourly.late", "daily.late"]);
    assert_eq!(
        arriving(&plan, "late"),
        ["carrier", "origin", "delay", "fare", "at", "window_start", "window_end", "n"]
    );
    assert_refused(&text, &["sink.late.input=*"], "only in `*.errors` and `*.late`");
    assert_refused(&copy(), &["sink.out.input=*.late"], "no step has an output `late`");
}

#[test]
fn an_operator_with_several_inputs_keeps_the_columns_of_those_that_are_not_broadcast() {
    let keeps = ["operator.op.config.keeps=row", "sink.out.type=stdout"];
    assert_eq!(arriving(&planned(&joined(), &keeps), "out"), ["carrier", "origin", "delay", "fare", "at", "n"]);
    let keyed = "operator.op.inputs.right={from='rules',key-by='airline'}";
    let plan = planned(&joined(), &[keeps[0], keeps[1], keyed, "sink.out.select=['delay','limit']"]);
    let inputs = &step(&plan, "op").inputs;
    assert_eq!([names(&inputs[0].schema), names(&inputs[1].schema)], [["carrier", "delay"], ["limit", "airline"]]);
    let clash = "source.rules.columns.delay=string";
    assert_refused(
        &joined(),
        &[keeps[0], keeps[1], keyed, clash],
        "it is int64 in the input `left` and string in `right`",
    );
}
