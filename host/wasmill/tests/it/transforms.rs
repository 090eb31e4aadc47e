//! Transforms in whole jobs: against DuckDB, with mistakes, and swapped while they run.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Folder, Process, checkout, columns, sorted};

const ORDERS: &str = r#"
[source.orders]
type = "file"
path = "orders*.jsonl"
columns = { id = "int64", at = "timestamp", note = "string", extra = "json", ship = "struct<city: string, zip: int64>", items = "list<struct<sku: string, qty: int64, price: decimal(9,2)>>" }
"#;

fn some_orders(rng: &mut fastrand::Rng, ids: std::ops::Range<i64>) -> String {
    let order = |id: i64| {
        let mut nulls = rng.fork();
        let mut or_null = |value: Value| if nulls.u8(..8) == 0 { Value::Null } else { value };
        let items = Value::from_iter((0..rng.u8(..4)).map(|_| {
            let (sku, qty, cents) = (format!("{}-{}", rng.alphabetic(), rng.u8(..)), rng.i64(-2..9), rng.u16(..));
            let item =
                json!({ "sku": or_null(sku.into()), "qty": or_null(qty.into()), "price": f64::from(cents) / 100.0 });
            or_null(item)
        }));
        let ship = json!({ "city": or_null(["Oslo", "Zürich", ""][rng.usize(..3)].into()), "zip": rng.u16(..) });
        let (at, note) =
            (wasmill_api::text::timestamp(rng.i64(0..2_000_000_000) * 1_000_000), format!("n={} x", rng.u8(..)));
        let extra = json!({ "tier": or_null(rng.u8(..3).into()), "tags": [rng.alphabetic()] });
        let [at, note, extra, ship, items] = [at.into(), note.into(), extra, ship, items].map(or_null);
        json!({ "id": id, "at": at, "note": note, "extra": extra, "ship": ship, "items": items }).to_string() + "\n"
    };
    ids.map(order).collect()
}

#[test]
fn expressions_over_nested_rows_with_nulls_agree_with_duckdb() {
    let same = [
        ("total", "cast(items.qty * items.price as float64)"),
        ("label", "upper(split_part(items.sku, '-', 1)) || '/' || coalesce(nullif(ship.city, ''), 'none')"),
        ("size", "case when items.qty > 5 then 'large' when items.qty between 1 and 5 then 'small' end"),
        ("rest", "ship.zip % nullif(items.qty, 0) - length(ship.city)"),
        ("tier", "cast(extra ->> 'tier' as int64)"),
        ("tag", "extra -> 'tags' ->> 0"),
        ("digits", "regexp_replace(note, '\\D', '', 'g')"),
        ("day", "cast(cast(\"at\" at time zone 'Europe/Zurich' as date) as string)"),
        ("hour", "extract(hour from \"at\" + interval '90 minutes')"),
        ("odd", "items.qty not in (2, 4) or note like '%1_ x'"),
    ];
    let names = Vec::from_iter(["id"].into_iter().chain(same.map(|(name, _)| name)));
    for (seed, condition) in [(1, "true"), (2, "total > 500 or not odd"), (3, "ship.city <> 'Oslo' and tier is null")] {
        let made = same.map(|(name, text)| format!("columns.{name} = {}", Value::from(text))).join("\n");
        let folder = Folder::with_job(&format!(
            "{ORDERS}[transform.lines]\ninput = 'orders'\nunnest = 'items'\n{made}\nwhere = \"{condition}\"\n\
             [sink.out]\ninput = 'lines'\ntype = 'stdout'\nselect = {names:?}"
        ));
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..3).for_each(|file| {
            folder.write(&format!("orders{file}.jsonl"), some_orders(&mut rng, file * 999..file * 999 + 999))
        });
        let made = same.map(|(name, text)| format!("{} AS \"{name}\"", text.replace("float64", "double"))).join(", ");
        let sql = format!(
            "SET TimeZone = 'UTC'; SELECT * FROM (SELECT id, ship, {made} FROM (SELECT * REPLACE (unnest(items) AS items) FROM
            read_json('orders*.jsonl', columns = {{id: 'BIGINT', \"at\": 'TIMESTAMPTZ', note: 'TEXT', extra: 'JSON',
            ship: 'STRUCT(city TEXT, zip BIGINT)', items: 'STRUCT(sku TEXT, qty BIGINT, price DECIMAL(9,2))[]'}}))) WHERE {condition}"
        );
        let theirs =
            Process::start(folder.program(checkout("scripts/duckdb").to_str().unwrap()).args(["run", &sql])).finish(0);
        let (ours, theirs) = (columns(&folder.call("run job.toml", 0).rows(), &names), columns(&theirs.rows(), &names));
        assert!(theirs.len() > 300);
        assert_eq!(ours.iter().zip(&theirs).find(|(ours, theirs)| ours != theirs), None, "{condition}");
        assert_eq!(ours.len(), theirs.len());
    }
}

#[test]
fn fields_that_no_step_reads_are_not_decoded() {
    let folder = Folder::with_job(&format!(
        "{ORDERS}[transform.lines]\ninput = 'orders'\nunnest = 'items'\nwhere = 'items.qty > 1'\n\
         [transform.named]\ninput = 'lines'\ncolumns.name = 'items.sku || ship.city'\n\
         [sink.out]\ninput = 'named'\ntype = 'stdout'\nselect = ['name']"
    ));
    let items = json!([{ "sku": "a", "qty": 2, "price": "free" }, { "sku": "b", "qty": 1 }]);
    folder.write("orders.jsonl", json!({ "ship": { "city": "Oslo", "zip": "none" }, "items": items }).to_string());
    let plan = folder.call("plan job.toml", 0).stdout;
    assert!(plan.contains("ship struct<city: string>, items list<struct<sku: string, qty: int64>>"), "{plan}");
    assert_eq!(folder.call("run job.toml", 0).rows(), [json!({ "name": "aOslo" })]);
    folder.call("run job.toml --fresh --set sink.out.select=items", 1).says(&["price"]);
}

#[test]
fn a_mistake_is_shown_at_its_place_in_the_job_file() {
    let job = |keys: &str| {
        Folder::with_job(&format!(
            "{ORDERS}[transform.t]\ninput = 'orders'\n{keys}\n[sink.out]\ninput = 't'\ntype = 'stdout'"
        ))
    };
    for (keys, place, words) in [
        ("where = \"id > 0 and nte <> 'test'\"", "job.toml:8:21", "did you mean `note`?"),
        ("columns = { a = 'id', b = '''\n  a +\n  lenght(note)''' }", "job.toml:10:3", "did you mean `length`?"),
        ("where = 'id + 1'", "job.toml:8:10", "must be true or false"),
        ("unnest = 'ship'", "job.toml:8:11", "`unnest` takes a list"),
        ("columns.a = 5", "job.toml:8:13", "SQL expression in quotes"),
    ] {
        job(keys).call("check job.toml", 2).says(&[place, words]);
    }
}

#[test]
fn a_row_that_fails_goes_to_errors_alone_and_a_wildcard_reads_every_steps() {
    let folder = Folder::with_job(
        r#"
        # With more subtasks, which rows are late depends on when the idle ones end.
        parallelism = 1
        source.in = { type = "file", path = "in.csv", columns = { n = "int64", at = "string" } }
        transform.t = { input = "in", columns = { q = "100 / n", at = "try_cast(at as timestamp)" }, event-time.column = "at" }
        window.w = { input = "t", tumble = "1h", aggregate = { total = "sum(q * 9223372036854775807 / 9223372036854775807)" } }
        sink.out = { input = "w", type = "stdout" }
        sink.bad = { input = "*.errors", type = "file", path = "bad" }
        sink.late = { input = "*.late", type = "file", path = "late" }
        "#,
    );
    let rows =
        ["100,2024-01-01T05:00:00Z", "x,", "0,", "60,never", "1,2024-01-01T05:00:00Z", "70,2024-01-01T05:30:00Z"];
    folder.write("in.csv", format!("n,at\n{}\n80,2024-01-01T01:00:00Z\n", rows.join("\n")));
    assert_eq!(columns(&folder.call("run job.toml", 0).rows(), &["total"]), [json!([2])]);
    let expected = [["in", "decode"], ["t", "error"], ["t", "event-time"], ["w", "error"]].map(|it| json!(it));
    assert_eq!(columns(&folder.committed("bad"), &["step", "kind"]), sorted(expected));
    assert_eq!(folder.committed("late"), [json!({ "n": 80, "at": "2024-01-01T01:00:00Z", "q": 1 })]);
}

#[test]
fn a_transform_is_shadowed_swapped_and_rolled_back_and_its_swap_outlasts_a_restart() {
    let text = r#"
        checkpoints.interval = "100ms"
        source.in = { type = "file", path = "in.csv", columns = { n = "int64", m = "int64" }, rate = 200 }
        transform.t = { input = "in", columns.x = "n * 0 + 1" }
        sink.out = { input = "t", type = "file", path = "out", select = ["n", "x"] }
        aggregate.all = { input = "in", key-by = ["n"], aggregate.total = "sum(n + 1)" }
        sink.totals = { input = "all", type = "discard" }
    "#;
    let folder = Folder::with_job(text);
    folder.write("in.csv", (0..50_000).fold("n,m\n".to_owned(), |text, n| text + &format!("{n},2\n")));
    let versions = || {
        let mut rows = folder.committed("out");
        rows.sort_by_key(|row| row["n"].as_i64());
        assert!(rows.iter().zip(0..).all(|(row, n)| row["n"] == n));
        let mut versions = Vec::from_iter(rows.iter().map(|row| row["x"].as_i64().unwrap()));
        versions.dedup();
        versions
    };
    let swap = |config: &str, more: &[&str], status| {
        Process::start(folder.command("swap job.toml t --config").arg(config).args(more)).finish(status)
    };
    let mut job = folder.start("run job.toml");
    job.wait_until("a commit", |_| versions() == [1]);

    let report = swap("{ columns.x = 'n * 0 + 2' }", &["--shadow", "500ms", "--json"], 0).json();
    assert!(report["rows_in"].as_u64() > Some(0) && report["rows_differing"] == report["rows_in"], "{report}");
    swap("{ columns.x = 'mm' }", &[], 2).says(&["unknown column `mm`"]);
    swap("{ columns.y = 'm' }", &[], 2).says(&["unknown column `x`"]);
    swap("{ wher = 'true' }", &[], 2).says(&["unknown field `wher`"]);
    folder.call("swap job.toml t in.csv", 2);
    swap("{ columns.x = 'n / 0' }", &["--probation", "1m", "--wait"], 1).says(&["zero"]);

    swap("{ columns.x = 'm' }", &[], 0);
    job.wait_until("a swapped row", |_| versions() == [1, 2]);
    folder.write("job.toml", text.replace("0 + 1", "0 + 3"));
    folder.call("swap job.toml t", 0);
    job.wait_until("a row of the edited file", |_| versions() == [1, 2, 3]);
    folder.call("rescale job.toml all 3", 0);
    folder.call("rollback job.toml t", 0);
    job.wait_until("a row after the rollback", |_| versions() == [1, 2, 3, 2]);
    job.signal(Signal::TERM);
    job.finish(0);

    folder.call("run job.toml --set source.in.rate=1e9", 0).says(&["keeps the swapped"]);
    assert_eq!((versions(), folder.committed("out").len()), (vec![1, 2, 3, 2], 50_000));
}

#[test]
fn state_is_refused_to_a_job_whose_retractions_or_sides_would_no_longer_fit_it() {
    let folder = Folder::with_job(
        r#"
        source.a = { type = "file", path = "a.csv", columns = { k = "int64", t = "timestamp" }, event-time.column = "t" }
        source.b = { type = "file", path = "b.csv", columns = { k = "int64", t = "timestamp" }, event-time.column = "t" }
        transform.early = { input = "a", where = "k > 0" }
        join.j = { left = "early", right = "b", on = ["k"], prefix = "r_" }
        aggregate.g = { input = "j", key-by = ["k"], aggregate = { n = "count" } }
        transform.x = { input = "g", columns.m = "n * 10" }
        aggregate.all = { input = "x", aggregate = { total = "sum(m)" } }
        sink.out = { input = "all", type = "discard" }
        "#,
    );
    ["a.csv", "b.csv"].into_iter().for_each(|file| folder.write(file, "k,t\n1,2024-01-01\n"));
    folder.call("run job.toml", 0);
    folder
        .call("run job.toml --keep-state a --set transform.x.columns.m=n*100", 2)
        .says(&["`all`", "from `m = n * 10` to `m = n*100`"]);
    folder.call("run job.toml --keep-state a --set join.j.left=b --set join.j.right=early", 2).says(&["left sources"]);
    folder.call("run job.toml --keep-state a --set transform.early.where=k>1", 0);

    let as_of = "--set join.late.left=a --set join.late.right=x --set join.late.on=k --set join.late.as-of=true";
    folder.call(&format!("check job.toml --set aggregate.g.input=a {as_of}"), 2).says(&["skips versions"]);
}

#[test]
fn a_transform_and_a_windows_expressions_can_be_tested_alone() {
    let folder = Folder::new();
    let source = "source.s = { columns = { n = 'int64', t = 'timestamp' }, event-time.column = 't' }";
    let rows = r#"rows = "{\"n\": 5, \"t\": \"2024-01-01\"}\n{\"n\": 0, \"t\": \"2024-01-01\"}""#;
    let turn = format!("[[turn]]\n{rows}\nwatermark = 'end'\nexpect = '{{\"q\": 2}}'\nerrors = ['zero']");
    folder.write("a.test.toml", format!("{source}\ntransform.x = {{ input = 's', columns.q = '10 / n' }}\n{turn}"));
    folder.write(
        "b.test.toml",
        format!("{source}\nwindow.x = {{ input = 's', tumble = '1h', aggregate.q = 'sum(10 / n)' }}\n{turn}"),
    );
    assert_eq!(columns(&folder.call("test --json", 0).rows(), &["passed"]), [json!([true]), json!([true])]);
}
