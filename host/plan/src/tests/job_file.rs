use std::time::Duration;

use serde_json::json;

use super::*;

fn config(plan: &Plan) -> &serde_json::Value {
    let StepKind::Operator(call) = &step(plan, "op").kind else { panic!("not an operator") };
    &call.module.config
}

#[test]
fn a_problem_shows_its_line_and_the_nearest_key_however_the_file_was_saved() {
    let text = copy().replace("path =", "\tpaht =");
    let expected = "jobs/my job.toml:4:2: unknown key `paht` in `flights`
    4 |  paht = \"flights.csv\"
      |  ^
  hint: did you mean `path`?";
    for saved in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        assert_eq!(attempt(&saved, &[]).unwrap_err().to_string(), expected);
    }
    assert_refused("\u{feff}nmae = 1", &[], "toml:1:1: unknown key `nmae`");
    assert_refused("name = 'a'\nname = 'b'", &[], "toml:2:1: not valid TOML");
}

#[test]
fn problems_of_several_steps_are_listed_together() {
    let errors = attempt(&copy().replace("48h", "48"), &["sink.out.rate=fast"]).unwrap_err();
    let listed = serde_json::to_value(&errors).unwrap();
    assert_eq!((&listed[0]["line"], &listed[0]["column"]), (&json!(6), &json!(50)));
    assert_eq!((&listed[1]["line"], &listed[1]["set"]), (&json!(null), &json!("sink.out.rate=fast")));
    assert!(errors.to_string().contains("\n--set sink.out.rate=fast: `rate` must be a number"));
}

#[test]
fn problems_escape_control_characters() {
    for text in ["\"\\u001b[2J\" = 1", "name = '\u{202e}' # \u{9b}", "\x1b[2J"] {
        let shown = attempt(text, &[]).unwrap_err().to_string();
        assert_eq!(printable(&shown), shown);
        assert!(shown.contains("\\u{"), "{shown}");
    }
}

#[test]
fn variables_expand_once_and_secrets_stay_references() {
    let text = r#"operator.op.config={ a = "${DATA}/${NONE:-x}${EMPTY:-y}${EMPTY}", b = "$${DATA} $ ${NESTED}", c = { secret = "TOKEN" } }"#;
    let plan =
        planned(&through(FLIGHTS, "flights"), &[text, "workers=${THREE}", "source.flights.path={secret='TOKEN'}"]);
    assert_eq!(config(&plan), &json!({ "a": "/data/xy", "b": "${DATA} $ ${DATA}", "c": { "secret": "TOKEN" } }));
    assert_eq!(plan.settings.workers, 3);
    for format in [PlanFormat::Text, PlanFormat::Json, PlanFormat::Dot, PlanFormat::Mermaid] {
        assert!(render(&plan, format).contains("TOKEN") && !render(&plan, format).contains("hunter2"));
    }
}

#[test]
fn an_override_is_toml_or_else_a_string() {
    let sets = ["name=2024", "operator.op.config.n=5", "operator.op.config.\"a.b\"=x=y", "checkpoints.interval=1s"];
    let plan = planned(&through(FLIGHTS, "flights"), &sets);
    assert_eq!((plan.logical.name.as_str(), config(&plan)), ("2024", &json!({ "n": 5, "a.b": "x=y" })));
    assert_eq!(plan.settings.checkpoints.interval_during_backlog, Some(Duration::from_secs(1)));
}

#[test]
fn locating_a_job_needs_neither_its_modules_nor_its_steps_variables() {
    let text = format!("checkpoints.store = 'saved'\n{}", copy().replace("flights.csv", "${NONE}"));
    let (name, settings) = locate(&job(&text, &[])).unwrap();
    assert_eq!((name.as_str(), settings.checkpoints.store), ("my-job", Some(Text::Plain("saved".into()))));
    assert_refused(&text, &[], "the variable `NONE` is not set");
}

#[test]
fn every_key_of_a_file_source_reaches_the_plan() {
    let source_table = r#"source.flights={ type = "file", path = "in", format = "csv", encoding = "latin1",
        delimiter = "\t", header = ["t", ""], decimal-mark = ",", date-order = "day-first", utc-offset = "-05:30",
        quotes = "none", quoted-empty = "string", trim = true,
        nulls = ["-"], max-record-size = "2KiB", split-size = 100, watch = true,
        columns = { at = { type = "timestamp", from = "t", unit = "ms" } },
        event-time = { column = "at", max-out-of-order = "1ms", idle-after = "2s", max-drift = "3ms", max-future = "4ms" } }"#;
    let options = ReadOptions {
        avro_events: false,
        names_envelope: false,
        names_key_envelope: false,
        encoding: Some("latin1".into()),
        delimiter: Some('\t'),
        header: Some(vec!["t".into(), String::new()]),
        decimal_mark: Some(','),
        date_order: Some(DateOrder::DayFirst),
        utc_offset_seconds: -19_800,
        nulls: vec!["-".into()],
        quotes: Some(wasmill_formats::Quotes::None),
        quoted_empty: Some(wasmill_formats::QuotedEmpty::String),
        trim: Some(true),
        max_record_bytes: 2048,
    };
    let (path, watch) = (Text::Plain("in".into()), Some(Duration::from_secs(1)));
    let file = FileSource {
        path,
        format: Some(Format::CSV),
        options,
        split_bytes: Some(100),
        watch,
        settle: Duration::from_secs(10),
        reload: None,
    };
    let field = Field::new("at", ColumnType::Timestamp);
    let expected = SourceSpec {
        connector: SourceConnector::new("file", file, |it| it),
        columns: vec![SourceColumn { from: Some("t".into()), unit: Some(TimeUnit::Ms), ..field.into() }],
        event_time: Some(EventTime {
            advances_when_idle: false,
            column: 0,
            max_out_of_order_micros: 1000,
            idle_after: Some(Duration::from_secs(2)),
            max_drift_micros: Some(3000),
            max_future_micros: Some(4000),
        }),
        upsert: None,
    };
    assert_eq!(source(&planned(&copy(), &[source_table]), "flights"), &expected);
}

#[test]
fn generators_and_lines_bring_their_own_columns() {
    for (table, columns) in [
        ("type='bids'", "auction bidder price ts"),
        ("type='nexmark', table='bid'", "auction bidder price channel url date_time extra"),
        ("type='stdin', format='lines'", "line"),
    ] {
        let plan = planned(&copy(), &[&format!("source.flights={{{table}}}")]);
        assert_eq!(arriving(&plan, "out").join(" "), columns);
        assert!(!step(&plan, "out").inputs[0].timed);
    }
}

#[test]
fn a_steps_error_ceiling_refines_the_jobs() {
    let plan = planned(&copy(), &["max-errors={share=0.1,rows=50}", "source.flights.max-errors.share=1"]);
    assert_eq!(step(&plan, "flights").error_ceiling, ErrorCeiling { share: 1.0, rows: 50 });
}

#[test]
fn bad_job_keys_are_refused() {
    assert_each_refused(
        &copy(),
        r#"
        state.folder=s3://bucket/state => not a URL
        name=../up => it names the state folder
        parallelism=0 => a whole number from 1
        parallelism=129 => at most `max-parallelism`, which is 128
        workers=99999999999999999999 => out of range
        forward-mismach=fail => unknown key
        nonsense => `--set` takes
        name=a & name.b=c => `name` is not a table
        name=${1} => not the name of a variable
        name=${DATA => no closing
        name={secret='TOKEN'} => a plain string
        source.flihgts.rate=1 => did you mean `flights`?
        source.type=file => `[source.NAME]`
        sink={} => the job has no sink
        sink."a b"={} => cannot be the name of a step
        sink.flights={input='flights',type='discard'} => another step is named `flights`
        max-errors.share=2 => from 0 to 1
        checkpoints.interval=0s => longer than zero
        checkpoints.interval-during-backlog=1s => `checkpoints.interval-during-backlog` asks for more checkpoints than `checkpoints.interval`
        checkpoints={interval='off',interval-during-backlog='1h'} => asks for more checkpoints
        checkpoints={pause-sources-until-first=true,interval='off'} => first` contradicts `checkpoints.interval = "off"`
        checkpoints={pause-sources-until-first=true,interval-during-backlog='off'} => contradicts `checkpoints.interval-during-backlog
        checkpoints={pause-sources-until-first=true,initial-delay='1s'} => contradicts `checkpoints.initial-delay`
        restart={delay='2s',max-delay='1s'} => `restart.delay` is longer than `restart.max-delay`
        "#,
    );
}

#[test]
fn bad_sources_are_refused() {
    assert_each_refused(
        &copy(),
        "
        source.flights.type=stdin => `path` does not apply to a `stdin` source
        source.flights.format=josnl => did you mean `jsonl`?
        source.flights.format=lines => one string or bytes column
        source.flights.format=jsonl & source.flights.delimiter=; => does not apply to `jsonl`
        source.flights.delimiter=§ => one ASCII character
        source.flights.encoding=klingon => WHATWG
        source.flights.header=true => leave it out
        source.flights.utc-offset=+25:00 => an offset such as
        source.flights.columns.delay=int => unknown type
        source.flights.columns.delay={type='int64',unit='s'} => not a timestamp
        source.flights.columns.at={type='timestamp',pattern='%!'} => strftime
        source.flights.event-time.column=delay => must be a timestamp, but `delay` is int64
        source.flights.primary-key=carier => did you mean `carrier`?
        source.flights.upsert=true => debezium-json
        source.flights.reload=1s => `event-time` does not apply beside `reload`
        source.flights={type='file',path='x'} => wasmill schema
        source.flights={type='stdin',format='parquet'} => cannot be read from stdin
        source.a={type='stdin',format='lines',parallelism=2} => 1 for a `stdin` source
        source.a={type='stdin',format='lines'} & source.b={type='stdin',format='lines'} => both read stdin
        ",
    );
}

#[test]
fn a_sink_may_write_where_a_source_does_not_look() {
    let job = copy().replace("'stdout'", "'file'");
    for path in ["_out/a", "../out", "/out"] {
        planned(&job, &["source.flights.path=.", "source.flights.format=csv", &format!("sink.out.path={path}")]);
    }
}

#[test]
fn bad_sinks_and_edges_are_refused() {
    assert_each_refused(
        &copy().replace("'stdout'", "'file'\npath = 'out'"),
        "
        sink.out.input=flihgts => did you mean `flights`?
        sink.out.input=flights.eror => did you mean `errors`?
        sink.out.input=[] => at least one step
        sink.out.input=out => cycle: out -> out
        sink.b={input='out',type='discard'} => is a sink
        sink.b={input='flights',type='file',path='./x/../out/'} => write to the same folder
        sink.out.path=ftp://host/out => starts with `s3://`
        sink.out.path=s3://host:9000/out => names a bucket
        sink.out.path=s3://bucket/a/../out => `..`
        sink.out.path=s3://b/in/out & source.flights.path=s3://b/in/ & source.flights.format=csv => would read what
        object-store.secret-access-key=hush => must be a secret
        object-store.variables.AZURE_STORAGE_ACCOUNT_KEY=hush => must be a secret
        object-store.variables.PATH=here => starts with `AWS_`
        sink.out.path=~/out => `${HOME}`
        source.flights.path=. & source.flights.format=csv => would read what sink `out` writes
        source.flights.path=out/ & source.flights.format=csv => would read what sink `out` writes
        sink.out.input={from='flights',exchange='hash'} => needs `key-by`
        sink.out.input={from='flights',exchange='forward'} & sink.out.key-by=at => takes no other `exchange`
        sink.out.input=['flights',{from='flights',exchange='broadcast'}] => every step of a union is broadcast
        sink.out.delivery=at-least-once => `exactly-once` for a `file` sink
        sink.out.format=lines => exactly one column
        sink.out.roll={} => `size`, `age` or both
        sink.out.select=[] => no column to write
        sink.out.select=['at','at'] => lists `at` twice
        sink.out.drop=dealy => did you mean `delay`?
        sink.out.partition-by=origin & sink.out.select=at => does not write `origin`
        sink.out.partition-by={column='origin',format='%Y'} => needs a timestamp
        sink.out.partition-by={column='at',name='at',format='%F'} => would replace the column `at`
        sink.out.partition-by={column='at',name='Origin'} => would replace the column `Origin`
        sink.out.partition-by={column='origin',name='../x'} => cannot name a folder
        sink.out.change-column=at => already has a column
        ",
    );
}

#[test]
fn a_cycle_is_named_in_the_direction_of_flow_at_one_of_its_edges() {
    let steps =
        "a = { input = 'c', module = 'm' }\nb = { input = 'a', module = 'm' }\nc = { input = 'b', module = 'm' }";
    assert_refused(&format!("[operator]\n{steps}{}", copy()), &[], ":2:15: the steps form a cycle: a -> b -> c -> a");
}

#[test]
fn bad_windows_are_refused() {
    let text = windowed().replace("tumble = '1h'", "hop = { size = '10000s', slide = '1s' }");
    assert_each_refused(
        &text,
        "
        window.hourly.hop.size=10001s => 10001 panes
        window.hourly.hop={size='1h',slide='1h1us'} => 3600000000 panes
        window.hourly.session=1h => exactly one of
        window.hourly.offset=100001d => longer than the limit
        window.hourly.time=processing & window.hourly.allowed-lateness=1s => no row is late
        window.hourly.time=processing & window.hourly.late=drop => no row is late
        window.hourly.late=keep => `late` cannot be `keep`
        late=true => the choices are `fail`, `drop`
        source.flights.event-time.max-future=never => `off` is allowed too
        window.hourly.time=processing & sink.out.input=hourly.late => has no output `late`
        window.hourly.input=flights.errors & window.hourly.key-by=step => needs event time
        window.hourly.aggregate.module=a.wasm => among the window's own keys
        window.hourly.aggregate.n=sum => needs a column
        window.hourly.aggregate.n=sum(carrier) => takes a number, but `carrier` is string
        window.hourly.aggregate.origin=count => two columns named `origin`
        window.hourly.config={} => without `module`
        ",
    );
}

#[test]
fn late_rows_are_dropped_only_where_the_step_or_else_the_job_says_so_and_nothing_reads_them() {
    let drops = |overrides: &[&str]| step(&planned(&windowed(), overrides), "hourly").drops_late_rows();
    assert!(drops(&["late=drop"]) && drops(&["window.hourly.late=drop"]));
    assert!(!drops(&[]) && !drops(&["late=drop", "window.hourly.late=fail"]));
    assert!(!drops(&["late=drop", "sink.out.input=hourly.late"]));
}

#[test]
fn max_future_is_a_day_unless_it_is_off_or_the_source_is_a_generator() {
    let bound = |overrides: &[&str], name| {
        let plan = planned(&windowed(), overrides);
        let StepKind::Source(source) = &step(&plan, name).kind else { panic!("not a source") };
        source.event_time.as_ref().unwrap().max_future_micros
    };
    assert_eq!(bound(&[], "flights"), Some(86_400_000_000));
    assert_eq!(bound(&["source.flights.event-time.max-future=off"], "flights"), None);
    let bids = "source.bids={ type = 'bids', event-time.column = 'ts' }";
    assert_eq!(bound(&[bids], "bids"), None);
    assert_eq!(bound(&[bids, "source.bids.event-time.max-future=1s"], "bids"), Some(1_000_000));
}

#[test]
fn aggregates_have_their_result_types_and_offsets_may_be_negative() {
    let all = "window.hourly.aggregate={a='count(at)',b='sum(fare)',c='avg(delay)',module='MAX( at )'}";
    let plan = planned(&windowed(), &[all, "window.hourly.offset=-5us"]);
    let types: Vec<_> = step(&plan, "out").inputs[0].schema[3..].iter().map(|it| it.column_type.to_string()).collect();
    assert_eq!(types, ["int64", "decimal(38,2)", "float64", "timestamp"]);
    let StepKind::Window(window) = &step(&plan, "hourly").kind else { panic!("not a window") };
    assert!(matches!(window.shape, WindowShape::Hop { offset_micros: -5, .. }));
}
