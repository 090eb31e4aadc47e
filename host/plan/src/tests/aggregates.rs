//! Aggregates, and windows in local time.

use super::*;

const DAY: i64 = 86_400_000_000;

/// The step `it` over a source, and a sink of all its columns.
fn aggregated(source: &str, name: &str) -> String {
    format!(
        "{source}[aggregate.it]\ninput = '{name}'\naggregate.n = 'count'\n[sink.out]\ninput = 'it'\ntype = 'discard'\n"
    )
}

fn timed_orders() -> String {
    ORDERS.replace("note =", "at = 'timestamp', note =") + "event-time.column = 'at'\n"
}

/// Takes any expression but one with `oops` in it, and says that it gives int64.
struct Sql;

impl Describe for Sql {
    fn describe(&self, _: &str, _: &ModuleSpec, _: &[InputDescription]) -> Result<Manifest, String> {
        Err("there are no modules".into())
    }

    fn check(&self, transform: &Transform, input: &[Field]) -> Result<Signature, Mistake> {
        for (index, (_, text)) in transform.columns.iter().enumerate() {
            if let Some(offset) = text.find("oops") {
                return Err(Mistake { part: Part::Column(index), offset, message: "no such thing".into(), hint: None });
            }
        }
        let makes = transform.columns.iter().map(|(name, _)| Field::new(name, ColumnType::Int64)).collect();
        Ok(Signature { reads: input[..1].to_vec(), makes, unsteady_call: None })
    }
}

fn calls(plan: &Plan) -> Vec<String> {
    let (StepKind::Aggregate(spec), input) = (&step(plan, "it").kind, arriving(plan, "it")) else {
        panic!("another kind")
    };
    spec.aggregates.iter().map(|it| it.function.call(it.column.map_or("", |column| input[column]))).collect()
}

#[test]
fn the_step_gives_a_changelog_by_its_key_with_each_aggregates_type() {
    let all = "aggregate.it.aggregate={a='COUNT( Distinct carrier )',b='approx_count_distinct(at)',c='stddev(fare)',\
               d='approx_percentile(delay,.95)',e='approx_percentile(fare, 1)',f='first(carrier)',g='last(fare)'}";
    let plan = planned(&aggregated(FLIGHTS, "flights"), &[all, "aggregate.it.key-by=origin"]);
    let output = step(&plan, "it").output(Port::Main).unwrap();
    assert_eq!(
        (output.changes, output.timed, &output.primary_key[..]),
        (Changes::Retract, true, &["origin".to_owned()][..])
    );
    let types = Vec::from_iter(output.schema.iter().map(|field| field.column_type.to_string())).join(" ");
    assert_eq!(types, "string int64 int64 float64 int64 float64 string decimal(8,2)");
    assert_eq!(
        calls(&plan)[..4],
        ["count(distinct carrier)", "approx_count_distinct(at)", "stddev(fare)", "approx_percentile(delay, 0.95)"]
    );
}

#[test]
fn bad_aggregates_are_refused() {
    assert_each_refused(
        &aggregated(FLIGHTS, "flights"),
        "
        aggregate.it.aggregate.n=median(delay) => unknown aggregate `median`
        aggregate.it.aggregate.n=sum(dealy) => did you mean `delay`
        aggregate.it.aggregate.n=count(distinct dealy) => did you mean `delay`
        aggregate.it.aggregate.n=count(distinct) => `count(distinct COLUMN)`
        aggregate.it.aggregate.n=sum(distinct delay) => `sum` does not take `distinct`
        aggregate.it.aggregate.n=sum(*) => needs a column
        aggregate.it.aggregate.n=count(distinct origin, carrier) => takes one argument
        aggregate.it.aggregate.n=sum(delay => not closed
        aggregate.it.aggregate.n=sum(delay) / count(delay) => `/ count(delay)` cannot follow an aggregate
        aggregate.it.aggregate.n=count filter (where) => needs a condition
        aggregate.it.aggregate.n=count filter (where true) over () => `over ()` cannot follow
        aggregate.it.aggregate.n=approx_percentile(delay) => needs a value and a share
        aggregate.it.aggregate.n=approx_percentile(delay, 95) => from 0 to 1, not `95`
        aggregate.it.aggregate.n=approx_percentile(delay, nan) => from 0 to 1
        aggregate.it.aggregate.n=approx_percentile(at, 0.5) => takes a number, but `at` is timestamp
        aggregate.it.aggregate.n=stddev(carrier) => takes a number, but `carrier` is string
        aggregate.it.aggregate.n=first(error) & aggregate.it.input=flights.errors => `first` goes by event time
        aggregate.it.aggregate.origin=count & aggregate.it.key-by=origin => two columns named `origin`
        aggregate.it.parallelism=2 => an aggregate without `key-by`
        sink.out.type=stdout => takes only inserts
        ",
    );
}

#[test]
fn a_column_is_meant_however_odd_its_name() {
    let text =
        aggregated(&FLIGHTS.replace("delay =", "'distinct a' = 'int64', 'b) + (c, d' = 'int64', delay ="), "flights");
    let plan = planned(&text, &["aggregate.it.aggregate={a='count(distinct a)',b='sum( b) + (c, d )'}"]);
    assert_eq!(arriving(&plan, "it"), ["distinct a", "b) + (c, d"]);
}

#[test]
fn expressions_and_filters_are_computed_once_before_the_step_and_are_not_in_late_rows() {
    let text = aggregated(FLIGHTS, "flights").replace(
        "aggregate.n = 'count'",
        r#"aggregate.a = "sum(f(delay, ')'))"
           aggregate.b = "max(f(delay, ')'))"
           aggregate.c = "count(*) FILTER (WHERE delay > 0)"
           aggregate.d = "count(distinct origin) filter (where (delay) > 0)"
           aggregate.e = "approx_percentile(g(delay, 2), 0.5) filter (delay > 0)""#,
    );
    let aggregate = plan(&job(&text, &[]), &Sql).unwrap();
    let wanted = [
        "sum(f(delay, ')'))",
        "max(f(delay, ')'))",
        "count(case when delay > 0 then 1 end)",
        "count(distinct case when (delay) > 0 then \"origin\" end)",
        "approx_percentile(case when delay > 0 then g(delay, 2) end, 0.5)",
    ];
    assert_eq!((calls(&aggregate), arriving(&aggregate, "it").len()), (wanted.map(String::from).into(), 4));

    let text =
        text.replace("[aggregate.it]", "[window.it]\ntumble = '1h'").replace("input = 'it'", "input = 'it.late'");
    let window = plan(&job(&text, &[]), &Sql).unwrap();
    assert_eq!(arriving(&window, "out"), ["carrier", "origin", "delay", "fare", "at"]);
}

#[test]
fn a_mistake_in_an_expression_is_shown_at_its_place() {
    for aggregate in
        ["sum( 1 + oops)", "count(distinct 1 + oops) filter (where true)", "count filter ( where  1 < oops)"]
    {
        let text = aggregated(FLIGHTS, "flights").replace("'count'", &format!("'{aggregate}'"));
        let (line, written) = text.lines().enumerate().find(|(_, line)| line.contains("oops")).unwrap();
        let place = format!(":{}:{}", line + 1, written.find("oops").unwrap() + 1);
        let errors = plan(&job(&text, &[]), &Sql).unwrap_err().to_string();
        assert!(errors.contains(&place), "{place} in {errors}");
    }
}

#[test]
fn a_changelog_keeps_what_tells_its_rows_apart_only_where_their_times_matter() {
    let text = aggregated(&timed_orders(), "orders");
    assert_eq!(arriving(&planned(&text, &["aggregate.it.aggregate.n=min(amount)"]), "it"), ["amount"]);
    assert_eq!(arriving(&planned(&text, &["aggregate.it.aggregate.n=last(amount)"]), "it"), ["id", "amount"]);
    let window = text.replace("[aggregate.it]", "[window.it]\ntumble = '1h'");
    assert_eq!(arriving(&planned(&window, &[]), "it"), ["id"]);
    assert_eq!(arriving(&planned(&window.replace("primary-key", "#"), &[]), "it"), ["at", "note", "id", "amount"]);
}

#[test]
fn a_window_that_could_not_undo_a_retraction_is_refused() {
    let window =
        |keys: &str| aggregated(&timed_orders(), "orders").replace("[aggregate.it]", &format!("[window.it]\n{keys}"));
    assert_refused(&window("session = '1h'"), &[], "a session takes only inserts");
    assert_refused(&window("hop = { size = '1h', slide = '2h' }"), &[], "exceeds its `size` takes only inserts");
    assert_refused(&window("tumble = '1h'\ntime = 'processing'"), &[], "processing time takes only inserts");
    let module = window("tumble = '1h'").replace("aggregate.n = 'count'", "module = 'a.wasm'");
    assert_refused(&module, &[], "a window with a `module` takes only inserts");
}

#[test]
fn only_windows_that_need_a_calendar_have_one() {
    let shape = |keys: &str| {
        let overrides = Vec::from_iter(keys.split(' ').map(|key| format!("window.hourly.{key}")));
        let plan = planned(&windowed(), &Vec::from_iter(overrides.iter().map(String::as_str)));
        let StepKind::Window(window) = &step(&plan, "hourly").kind else { panic!("not a window") };
        (window.shape, window.summary(&step(&plan, "hourly").inputs[0]))
    };
    let fixed = |length, offset_micros| WindowShape::Hop { size_micros: length, slide_micros: length, offset_micros };
    assert_eq!(shape("tumble=1w").0, fixed(7 * DAY, 4 * DAY));
    assert_eq!(shape("tumble=1d time-zone=UTC").0, fixed(DAY, 0));
    assert_eq!(shape("time-zone=Asia/Kolkata").0, fixed(DAY / 24, DAY / 48));
    assert_eq!(shape("time-zone=America/New_York").0, fixed(DAY / 24, 0));
    assert_eq!(shape("tumble=1d offset=6h time-zone=Asia/Tokyo").1, "tumble 1d, offset 6h, in Asia/Tokyo, n = count()");
    assert_eq!(shape("tumble=3mo").1, "tumble 3mo, in UTC, n = count()");
}

#[test]
fn bad_calendars_are_refused() {
    assert_each_refused(
        &windowed().replace("tumble = '1h'", "hop = { size = '2mo', slide = '1mo' }"),
        "
        window.hourly.time-zone=New_York => did you mean `America/New_York`
        window.hourly.hop.slide=1d => must both be months, or neither
        window.hourly.hop.size=0mo => from 1 to 3000 before `mo`
        window.hourly.hop.size=1.5mo => a whole number
        window.hourly.hop={size='99999999999999999999w',slide='1w'} => from 1 to 14000 before `w`
        window.hourly.hop.size=1y => weeks or months
        ",
    );
    assert_refused(&windowed().replace("tumble", "session"), &["window.hourly.time-zone=UTC"], "to sessions");
}
