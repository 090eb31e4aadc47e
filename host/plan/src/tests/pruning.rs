use super::*;

fn decoded<'a>(plan: &'a Plan, name: &str) -> Vec<&'a str> {
    source(plan, name).columns.iter().map(|column| column.field.name.as_str()).collect()
}

const NARROW: [&str; 3] = [
    "operator.op.config={reads=[['delay']],makes=['a','b']}",
    "operator.op.key-by=origin",
    "sink.out.select=['b','fare']",
];

#[test]
fn unread_columns_are_pruned_back_to_the_decoder_and_every_index_follows() {
    let plan = planned(&through(FLIGHTS, "flights"), &NARROW);
    assert_eq!(decoded(&plan, "flights"), ["origin", "delay", "fare", "at"]);
    assert_eq!(source(&plan, "flights").event_time.as_ref().unwrap().column, 3);
    assert_eq!(step(&plan, "flights").outputs[0].origins, [0, 1, 2].map(Origin::Made));
    let operator = step(&plan, "op");
    let StepKind::Operator(call) = &operator.kind else { panic!("not an operator") };
    assert_eq!(arriving(&plan, "op"), ["origin", "delay", "fare"]);
    assert_eq!((&operator.inputs[0].key, &call.reads[0]), (&vec![0], &vec![1]));
    assert_eq!(route(&plan, "op"), &Route::Hash(vec![0]));
    assert_eq!(operator.outputs[0].origins, [Origin::Input(2), Origin::Made(1)]);
    assert_eq!(arriving(&plan, "out"), ["b", "fare"]);
    assert_eq!(step(&plan, "out").inputs[0].edges[0].columns, [1, 0]);
}

#[test]
fn reading_errors_or_late_rows_keeps_rows_whole() {
    let reader = |output: &str, column: &str| format!("sink.b={{input='{output}',type='discard',select='{column}'}}");
    assert_eq!(decoded(&planned(&windowed(), &[]), "flights"), ["origin", "at"]);
    for (output, column) in [("hourly.late", "at"), ("hourly.errors", "kind")] {
        assert_eq!(arriving(&planned(&windowed(), &[&reader(output, column)]), "hourly").len(), 5);
    }
    let plan = planned(&windowed(), &[&reader("flights.errors", "kind")]);
    assert_eq!((decoded(&plan, "flights").len(), arriving(&plan, "hourly")), (5, vec!["origin"]));
    assert_eq!(step(&plan, "flights").output(Port::Errors).unwrap().origins, [Origin::Made(1)]);
}

#[test]
fn a_made_column_replaces_its_namesake_which_is_then_not_decoded() {
    let plan =
        planned(&through(FLIGHTS, "flights"), &["operator.op.config.makes=['carrier']", "operator.op.drop=fare"]);
    assert_eq!(arriving(&plan, "out"), ["carrier", "origin", "delay", "at"]);
    assert_eq!(decoded(&plan, "flights"), ["origin", "delay", "at"]);
}

#[test]
fn partitions_index_the_columns_that_the_sink_writes() {
    let sink = "sink.out={input='flights',type='file',path='o',select=['at','origin'],partition-by=['origin',{name='day',column='at',format='%F'}]}";
    let plan = planned(&copy(), &[sink]);
    let file: &FileSink = step(&plan, "out").sink().unwrap().spec.connector.get().unwrap();
    let levels: Vec<_> = file.partition_by.iter().map(|it| (&*it.name, it.column, it.time_format.as_deref())).collect();
    assert_eq!(levels, [("by_origin", 1, None), ("day", 0, Some("%F"))]);
}

#[test]
fn a_union_must_agree_only_on_the_columns_that_are_needed() {
    let old = "[source.old]\ntype='file'\npath='o'\ncolumns={origin='string',delay='float64',carrier='string'}\n";
    let text = through(&format!("{FLIGHTS}{old}"), "x").replace("'x'", "['flights', 'old']")
        + "select = ['carrier', 'origin']";
    let plan = planned(&text, &[]);
    let input = &step(&plan, "op").inputs[0];
    assert_eq!((&input.edges[0].columns, &input.edges[1].columns, input.timed), (&vec![0, 1], &vec![1, 0], false));
    assert_each_refused(
        &text,
        "
        sink.out.select=delay => it is int64 in `flights` and float64 in `old`
        operator.op.key-by=fare => `flights` has it and `old` does not
        operator.op.config.reads=[['at']] => differ on column `at`
        sink.out={input='op',type='stdout',drop=['delay','fare']} => differ on column `at`
        ",
    );
    planned(&text, &["sink.out={input='op',type='stdout',drop=['delay','fare','at']}"]);
}

#[test]
fn an_unread_step_stays_with_no_outputs_and_a_warning() {
    let plan = planned(&through(FLIGHTS, "flights"), &["sink.out.input=flights"]);
    assert!(step(&plan, "op").outputs.is_empty() && arriving(&plan, "op").is_empty());
    assert_eq!(plan.warnings, ["jobs/my job.toml:7:11: no step reads `op`; it runs, and its rows go nowhere"]);
}
