use super::*;

#[test]
fn a_manifest_that_does_not_fit_its_step_is_refused_at_the_module() {
    let text = through(FLIGHTS, "flights");
    assert_refused(&text, &["operator.op.config.error=no such column"], ":9:10: step `op`: no such column");
    assert_each_refused(
        &text,
        "
        operator.op.config.role=aggregate => is an aggregate
        operator.op.config.reads=[['dealy']] => did you mean `delay`?
        operator.op.config.reads=[[],[]] => written for 2 input(s)
        operator.op.config.reads=[['delay']] & operator.op.reads=at => `delay`, which `reads` does not allow
        operator.op.config.traits=['reads-key'] & operator.op.reads=at & operator.op.key-by=origin => `origin`, which `reads`
        operator.op.reads=nothing => unknown column `nothing`
        operator.op.config.states=['map'] => keeps state for each key, but step `op` has no key
        operator.op.config.traits=['sets-timers'] => sets timers, but
        operator.op.config.keeps=key => keep the key, but
        operator.op.config.states=['broadcast'] => has no broadcast input
        operator.op.config.traits=['sets-timers'] & operator.op.key-by=at => keeps its input's row
        operator.op.config={states=['value'],traits=['event-time-ttl']} & operator.op.input=flights.errors & operator.op.key-by=step => has no event time
        operator.op.config.sides=['errors'] => the host keeps for itself
        operator.op.config.sides=['a','a'] => the output `a` twice
        operator.op.config.sides=['a.b'] => an output named `a.b`
        operator.op.config.makes=['a','a'] => the column `a` twice
        operator.op.config.primary-key=['a'] => its output does not hold
        operator.op.limits.output=2GiB => to 1GiB
        operator.op.sha256=cdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcdcd => not the one in `sha256`
        ",
    );
}

#[test]
fn reads_hides_other_columns_but_allows_an_unread_key() {
    let plan = planned(&through(FLIGHTS, "flights"), &["operator.op.reads=delay", "operator.op.key-by=origin"]);
    let StepKind::Operator(call) = &step(&plan, "op").kind else { panic!("not an operator") };
    assert_eq!(names(&call.inputs[0].fields), ["delay"]);
    assert_eq!(arriving(&plan, "out").len(), 5);
}

#[test]
fn a_window_takes_only_a_well_formed_aggregate() {
    let module =
        "module = 'a.wasm'\nconfig = { role = 'aggregate', states = ['value'], makes = ['n'], reads = [['delay']] }";
    let text = windowed().replace("aggregate = { n = 'count' }", module);
    let plan = planned(&text, &[]);
    assert_eq!(arriving(&plan, "hourly"), ["origin", "delay"]);
    assert_eq!(arriving(&plan, "out"), ["origin", "window_start", "window_end", "n"]);
    assert_each_refused(
        &text,
        "
        window.hourly.config.role=operator => not an aggregate
        window.hourly.config.states=['map'] => one value state
        window.hourly.config.sides=['more'] => one output
        ",
    );
}

#[test]
fn inputs_that_do_not_fit_together_are_refused() {
    assert_each_refused(
        &joined(),
        "
        operator.op.inputs.right=rules => input `right` has none
        operator.op.inputs.right={from='rules',key-by='limit'} => is (int64), but that of `left` is (string)
        operator.op.key-by=carrier => does not apply beside `inputs`
        operator.op.inputs.right.from=flights => source `flights` feeds both a `bootstrap` input of `op`
        source.rules.reload=1s & sink.b={input='rules',type='discard'} => `rules` has `reload`
        source.rules.reload=1s & operator.op.inputs.right.from=['rules','flights'] => `rules` has `reload`
        ",
    );
}

#[test]
fn bootstrap_inputs_that_wait_for_each_other_are_refused() {
    let other = |loaded: &str, paused: &str| {
        let inputs = format!("a={{from='{loaded}',bootstrap=true}}, b='{paused}'");
        format!("operator.other={{module='m', config.keeps='nothing', inputs={{{inputs}}}}}")
    };
    planned(&joined(), &[&other("rules", "flights")]);
    assert_refused(&joined(), &[&other("flights", "rules")], "wait for each other");
    assert_refused(&joined(), &[&other("flights", "op")], "source `flights` feeds both");
}

#[test]
fn only_inputs_that_are_not_broadcast_decide_whether_output_is_timed() {
    let timed = |text: &str, overrides: &[&str]| step(&planned(text, overrides), "out").inputs[0].timed;
    assert!(timed(&joined(), &[]));
    assert!(!timed(&joined(), &["operator.op.inputs.right={from='rules',key-by='airline'}"]));
    assert!(!timed(&copy(), &["sink.out.input={from='flights',exchange='broadcast'}"]));
    assert!(timed(&windowed(), &[]) && timed(&windowed(), &["sink.out.input=hourly.late"]));
    assert!(!timed(&windowed(), &["window.hourly.time=processing"]));
}
