use super::*;

const KAFKA: &str = "[sink.out]\ntype = 'kafka'\nbrokers = 'localhost:9092'\ntopic = 't'\n";

fn flights() -> String {
    format!("{FLIGHTS}{KAFKA}input = 'flights'\n")
}

fn orders() -> String {
    let operator = "[operator.op]\ninput = 'orders'\nmodule = 'm'\nconfig.traits = ['takes-retractions']\n";
    format!("{ORDERS}upsert = false\n{operator}{KAFKA}input = 'op'\n")
}

fn sink(plan: &Plan) -> (&KafkaSink, Delivery) {
    match &step(plan, "out").kind {
        StepKind::Sink(SinkSpec { connector, delivery, .. }) => (connector.get().unwrap(), *delivery),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_message_is_made_of_the_columns_that_reach_the_sink() {
    let plan = planned(&flights(), &[]);
    let (spec, delivery) = sink(&plan);
    assert_eq!((&spec.value[..], &spec.key, delivery), (&[0, 1, 2, 3, 4][..], &None, Delivery::ExactlyOnce));

    let parts =
        "format='raw', key='carrier', headers={x='delay'}, timestamp='at', select=['at','delay','origin','carrier']";
    let plan =
        planned(&flights(), &[&format!("sink.out={{input='flights',type='kafka',brokers='h:1',topic='t',{parts}}}")]);
    let (spec, _) = sink(&plan);
    assert_eq!((&spec.value[..], spec.timestamp), (&[2][..], Some(0)));
    assert_eq!(spec.key, Some(MessageKey { columns: vec![3], format: Format::RAW }));
    assert_eq!(spec.headers, [MessageHeader { name: "x".into(), column: 1 }]);
}

#[test]
fn a_changelog_is_reconciled_unless_each_key_is_known_to_take_one_path() {
    for (sets, added) in [
        ("sink.out.key=id", ""),
        ("sink.out.key=['note','id']", ""),
        ("operator.op.key-by=id", ""),
        ("sink.out.input=orders & source.orders.upsert=true", "orders.normalize"),
        ("sink.out.key=note & sink.out.change-column=op", ""),
        (
            "operator.op.key-by=note & operator.op.config.changes=changelog & operator.op.config.primary-key=['note']",
            "",
        ),
        ("sink.out.key=note", "out.reconcile"),
        ("sink.out.key=note & sink.out.format=debezium-json", "out.reconcile"),
        ("operator.op.key-by=note", "out.reconcile"),
        ("operator.op.key-by=note & operator.op.config.changes=changelog", "out.reconcile"),
        ("operator.op.config.primary-key=['note']", "out.reconcile"),
        ("sink.out.input=['orders','op'] & sink.out.key=id", "out.reconcile"),
        (
            "sink.out.input=orders & source.orders.upsert=true & sink.out.key=['id','note']",
            "orders.normalize out.reconcile",
        ),
    ] {
        let plan = planned(&orders(), &sets.split(" & ").collect::<Vec<_>>());
        let names = plan.logical.steps.iter().map(|step| &*step.name).filter(|name| name.contains('.'));
        assert_eq!(names.collect::<Vec<_>>().join(" "), added, "{sets}");
    }
}

#[test]
fn the_reconciling_step_is_shuffled_by_the_key_sees_retractions_and_is_shown() {
    let sets = ["sink.out.input=orders", "source.orders.upsert=true", "sink.out.key=note", "sink.out.drop=amount"];
    let plan = planned(&orders(), &sets);
    assert_eq!((route(&plan, "out.reconcile"), route(&plan, "out")), (&Route::Hash(vec![0]), &Route::Chained));
    assert_eq!(arriving(&plan, "out.reconcile"), ["note", "id"]);
    assert_eq!(step(&plan, "out.reconcile").inputs[0].edges[0].from, id(&plan, "orders.normalize"));
    let shown = render(&plan, PlanFormat::Text);
    for part in ["added step out.reconcile", "stateful: each key's live rows", "topic t", "key (note)", "exactly-once"]
    {
        assert!(shown.contains(part), "{part:?} is not in:\n{shown}");
    }
}

#[test]
fn its_errors_may_be_read_and_need_not_be() {
    assert_eq!(planned(&flights(), &[]).warnings, [] as [String; 0]);
    let plan = planned(&flights(), &["sink.rejected={input='out.errors',type='stdout'}"]);
    assert_eq!(step(&plan, "out").outputs[0].port, Port::Errors);
}

#[test]
fn what_cannot_be_written_is_refused() {
    assert_each_refused(
        &flights(),
        "
        sink.out.topic=a/b => cannot be the name of a topic
        sink.out.path=out => does not apply to a `kafka` sink
        sink.out.type=stdout => does not apply to a `stdout` sink
        sink.out.format=csv => cannot be `csv`
        sink.out.format=raw => its value is one column
        sink.out.format=raw & sink.out.value=origin & sink.out.change-column=op => does not apply to `raw`
        sink.out.key=carier => did you mean `carrier`
        sink.out.key=carrier & sink.out.drop=carrier => does not write `carrier`
        sink.out.key=['carrier','origin'] & sink.out.key-format=raw => a `raw` key has one column
        sink.out.key-format=json => without a `key`
        sink.out.timestamp=delay => needs a timestamp
        sink.out.headers=['origin','origin'] => twice
        sink.out.delivery=sometimes => cannot be `sometimes`
        sink.out.transactional-id=a b => ASCII letters
        sink.out.transactional-id=a & sink.b={input='flights',type='kafka',brokers='h:1',topic='u',transactional-id='a'} => two sinks have
        sink.more={input='out',type='stdout'} => is a sink
        ",
    );
    assert_each_refused(
        &orders(),
        "
        operator.op.drop=id => needs a `key`
        sink.out.key-by=note => keeps a table by `id`
        sink.rejected={input='out.errors',type='stdout'} => errors-on-changelog
        ",
    );
}
