//! Aggregates and local windows give what DuckDB computes from the same seeded rows, through kills, rescales and both
//! back ends.

use fastrand::Rng;
use serde_json::{Value, json};
use wasmill_api::text::timestamp;

use crate::support::{Folder, Process, checkout};

const ROWS: i64 = 2_000;
/// The rows span some 300 days from 15 February 2024, and so both changes of the clocks.
const FIRST_SECOND: i64 = 1_707_955_200;
const SECONDS_APART: i64 = 13_001;
const COLUMNS: &str = "{ id = 'int64', shop = 'string', buyer = 'string', qty = 'int64', price = 'decimal(9,2)', \
                       weight = 'float64', due = 'date', at = 'timestamp' }";
const SQL_COLUMNS: &str = "{ id: bigint, shop: varchar, buyer: varchar, qty: bigint, price: 'decimal(9,2)', \
                           weight: double, due: date, \"at\": timestamptz }";

/// Each one's name, its spelling in a job file, and that in DuckDB if it is another.
const AGGREGATES: [(&str, &str, &str); 14] = [
    ("n", "count", "count(*)"),
    ("buyers", "count(distinct buyer)", ""),
    ("amounts", "count(distinct qty * 256)", ""),
    ("about", "approx_count_distinct(buyer)", "count(distinct buyer)"),
    ("big_buyers", "count(distinct upper(buyer)) filter (where qty > 20)", ""),
    ("returns", "count(*) filter (where qty < 0)", ""),
    ("revenue", "sum(qty * price)", ""),
    ("mass", "sum(weight)", ""),
    ("cheapest", "min(price)", ""),
    ("last_due", "max(due)", ""),
    ("spread", "stddev(qty)", ""),
    ("median", "approx_percentile(qty, 0.5)", "quantile_disc(qty, 0.5)"),
    ("opener", "first(buyer)", "arg_min(buyer, \"at\")"),
    ("closer", "last(price) filter (where buyer like 'b1%')", "arg_max(price, \"at\") filter (where buyer like 'b1%')"),
];

/// A row with nulls, which is up to a week out of order. No two have one time.
fn row(rng: &mut Rng, number: i64, id: i64) -> Value {
    let second = FIRST_SECOND + (number + rng.i64(0..40)) * SECONDS_APART + number;
    let mut row = json!({
        "shop": (["", "Zürich", "a name that is too long to be stored inline"][rng.usize(..3)]),
        "buyer": format!("{}{}", ["b", "B"][rng.usize(..2)], rng.u8(..30)),
        "qty": rng.i64(-10..45),
        "price": format!("{}.{:02}", rng.i32(-5..200), rng.u8(..100)),
        "weight": f64::from(rng.i16(..)) / 8.0,
        "due": format!("19{}-0{}-15", rng.u8(60..80), rng.u8(1..10)),
    });
    row.as_object_mut().unwrap().values_mut().filter(|_| rng.u8(..8) == 0).for_each(|cell| *cell = Value::Null);
    (row["id"], row["at"]) = (id.into(), timestamp(second * 1_000_000).into());
    row
}

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

/// The rows with the bounds of their windows, which start at these local times.
fn local_windows(zone: &str, starts: &str, length: &str) -> String {
    format!(
        "SELECT *, timezone('{zone}', start) AS window_start, timezone('{zone}', start + INTERVAL {length}) AS window_end
        FROM (SELECT *, unnest({starts})::timestamp AS start FROM (SELECT *, timezone('{zone}', \"at\") AS wall FROM r))"
    )
}

/// Each step's header, its own keys, and SQL for the rows with their windows.
fn steps() -> Vec<(&'static str, &'static str, String)> {
    let day = "date_trunc('day', wall)";
    let shifts =
        "list_transform([0, 1, 2], lambda back: date_trunc('day', wall - INTERVAL 6 HOUR) + to_hours(6 - 24 * back))";
    vec![
        ("aggregate.totals", "", "FROM r".into()),
        (
            "window.days",
            "tumble = '1d'\ntime-zone = 'America/New_York'",
            local_windows("America/New_York", &format!("[{day}]"), "1 DAY"),
        ),
        ("window.weeks", "tumble = '1w'", local_windows("UTC", "[date_trunc('week', wall)]", "7 DAY")),
        (
            "window.months",
            "tumble = '1mo'\ntime-zone = 'Australia/Lord_Howe'",
            local_windows("Australia/Lord_Howe", "[date_trunc('month', wall)]", "1 MONTH"),
        ),
        (
            "window.shifts",
            "hop = { size = '3d', slide = '1d' }\noffset = '6h'\ntime-zone = 'Europe/Berlin'",
            local_windows("Europe/Berlin", shifts, "3 DAY"),
        ),
    ]
}

/// Runs the steps on `in.jsonl`, and compares them with SQL on `rows`. Each window also has the keys `of_windows`.
fn check(folder: &Folder, source: &str, of_windows: &str, rows: &str, steps: &[(&str, &str, String)]) {
    let name = |header: &str| header.split_once('.').unwrap().1.to_owned();
    let aggregates = String::from_iter(AGGREGATES.map(|(name, call, _)| format!("aggregate.{name} = \"{call}\"\n")));
    let tables = steps.iter().map(|(header, keys, _)| {
        let (name, more) = (name(header), if keys.is_empty() { "" } else { of_windows });
        format!(
            "[{header}]\ninput = 'in'\nkey-by = ['shop']\n{keys}\n{more}\n{aggregates}[sink.{name}-out]\ninput = '{name}'\n\
             type = 'file'\nformat = 'parquet'\npath = '{name}'\nchange-column = 'change'\n"
        )
    });
    let source = format!(
        "[source.in]\ntype = 'file'\npath = 'in.jsonl'\ncolumns = {COLUMNS}\n{source}\n\
         event-time = {{ column = 'at', max-out-of-order = '7d' }}\n\
         [sink.progress]\ninput = 'totals'\ntype = 'file'\npath = 'progress'\nchange-column = 'change'\nselect = ['n']\n"
    );
    folder.write("job.toml", source + &String::from_iter(tables));
    let slowly = "--set source.in.rate=500 --set checkpoints.interval=50ms";
    let on_disk = "--set state.backend=disk --set state.memory=1MiB";
    for settings in ["--set parallelism=3", &format!("--set parallelism=2 --set checkpoints.mode=unaligned {on_disk}")]
    {
        let committed = || folder.committed("progress").len();
        let (before, mut run) = (committed(), folder.start(&format!("run job.toml {slowly} {settings}")));
        run.wait_until("a commit", |_| committed() > before + 20);
    }
    folder.call(&format!("run job.toml --set parallelism=4 {on_disk}"), 0);

    let calls =
        AGGREGATES.map(|(name, call, sql)| format!("{} AS {name}", if sql.is_empty() { call } else { sql })).join(", ");
    let compared =
        AGGREGATES.map(|(name, ..)| if name == "spread" { "round(spread, 9) AS spread" } else { name }).join(", ");
    let comparisons = steps.iter().map(|(header, keys, from)| {
        let (name, key) = (name(header), if keys.is_empty() { "shop" } else { "shop, window_start, window_end" });
        format!(
            "(WITH expected AS (SELECT {key}, {calls} FROM ({from}) GROUP BY {key}), weighed AS (
                SELECT {key}, {compared}, if(change IN ('insert', 'update-after'), 1, -1) AS weight FROM '{name}/*.parquet'
                UNION ALL SELECT {key}, {compared}, -1 FROM expected
            ), wrong AS (SELECT * EXCLUDE (weight), sum(weight) AS surplus FROM weighed GROUP BY ALL HAVING surplus <> 0)
            SELECT '{name}' AS name, (SELECT count(*) FROM expected) AS results,
                (SELECT list(wrong ORDER BY {key})[:4]::varchar FROM wrong) AS wrong_rows)"
        )
    });
    let sql = format!(
        "SET TimeZone = 'UTC'; CREATE VIEW r AS FROM read_json('{rows}', columns = {SQL_COLUMNS}); {}",
        Vec::from_iter(comparisons).join(" UNION ALL ")
    );
    let mut duckdb = folder.program(checkout("scripts/duckdb").to_str().unwrap());
    let found = Process::start(duckdb.arg("run").arg(sql)).finish(0).rows();
    assert_eq!(found.len(), steps.len());
    for step in found {
        assert!(step["results"].as_u64() > Some(3) && step["wrong_rows"].is_null(), "{step:#}");
    }
}

#[test]
fn aggregates_of_a_stream_are_duckdbs() {
    let (folder, rng) = (Folder::new(), &mut Rng::with_seed(1));
    folder.write("in.jsonl", lines((0..ROWS).map(|number| row(rng, number, number))));
    let sessions = "SELECT *, min(\"at\") OVER visit AS window_start, max(\"at\") OVER visit + INTERVAL 30 HOUR AS window_end
        FROM (SELECT *, count_if(is_first) OVER (PARTITION BY shop ORDER BY \"at\") AS number FROM (
            SELECT *, coalesce(\"at\" > lag(\"at\") OVER (PARTITION BY shop ORDER BY \"at\") + INTERVAL 30 HOUR, true) AS is_first FROM r
        )) WINDOW visit AS (PARTITION BY shop, number)";
    let steps = [steps(), vec![("window.visits", "session = '30h'", sessions.into())]].concat();
    check(&folder, "", "", "in.jsonl", &steps);
}

#[test]
fn aggregates_of_a_changing_table_are_duckdbs_of_the_rows_that_remain() {
    let (folder, rng, mut live) = (Folder::new(), &mut Rng::with_seed(2), vec![Value::Null; 700]);
    let event = |number| {
        let id = rng.usize(..live.len());
        let new = if !live[id].is_null() && rng.u8(..3) == 0 { Value::Null } else { row(rng, number, id as i64) };
        // Only a delete has a before-image, and only its key. So no retraction brings its own row's time.
        match (std::mem::replace(&mut live[id], new.clone()).is_null(), new.is_null()) {
            (_, true) => json!({ "op": "d", "before": { "id": id } }),
            (is_new, _) => json!({ "op": if is_new { "c" } else { "u" }, "after": new }),
        }
    };
    folder.write("in.jsonl", lines((0..ROWS).map(event)));
    folder.write("end.jsonl", lines(live.into_iter().filter(|row| !row.is_null())));
    check(
        &folder,
        "format = 'debezium-json'\nprimary-key = ['id']",
        "allowed-lateness = '400d'",
        "end.jsonl",
        &steps(),
    );
}

#[test]
fn a_row_whose_argument_fails_or_overflows_a_sum_goes_to_the_steps_errors_and_a_changed_step_is_refused() {
    let job = Folder::with_job(
        "parallelism = 2
        source.in = { type = 'file', path = 'in.csv', columns = { n = 'int64' }, parallelism = 1 }
        aggregate.it = { input = 'in', aggregate = { sum = 'sum(n)', most = 'max(100 / n)' } }
        sink.out = { input = 'it', type = 'file', path = 'out', change-column = 'change' }
        sink.errors = { input = 'it.errors', type = 'file', path = 'errors' }",
    );
    job.write("in.csv", format!("n\n5\n0\n{}\n2\n", i64::MAX));
    job.call("run job.toml", 0);
    let last = job.committed("out").pop().unwrap();
    assert_eq!((&last["sum"], job.committed("errors").len()), (&json!(7), 2));
    let changed = job.call("run job.toml --keep-state in --set aggregate.it.aggregate.sum=stddev(n)", 2);
    changed.says(&["its aggregate has changed", "--drop-state"]);
}

#[test]
fn many_distinct_counts_of_the_same_values_are_each_exact() {
    let counts =
        (0..70).map(|least| format!("aggregate.from{least} = 'count(distinct n) filter (where n >= {least})'\n"));
    let job = Folder::with_job(&format!(
        "source.in = {{ type = 'file', path = 'in.csv', columns = {{ n = 'int64' }} }}
        sink.out = {{ input = 'it', type = 'file', path = 'out', change-column = 'change' }}
        [aggregate.it]
        input = 'in'
        aggregate.zeros = 'count(distinct substr(chr(0) || chr(0) || chr(0) || chr(0), 1, n % 5))'
        {}",
        String::from_iter(counts)
    ));
    job.write("in.csv", format!("n\n{}", String::from_iter((0..9_000).map(|row| format!("{}\n", row % 3_000)))));
    job.call("run job.toml", 0);
    let last = job.committed("out").pop().unwrap();
    assert_eq!(last["zeros"], 5);
    (0..70).for_each(|least| assert_eq!(last[format!("from{least}")], 3_000 - least));
}
