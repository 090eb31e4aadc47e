//! What the first release has built and stored must go on working.
//!
//! `docs/checkpoint-format.md` describes the fixtures. A test that fails here is mended in the product, never in them.
//! Expected results are worked out from the whole input, so they do not depend on where a savepoint cut it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::kafka::broker::Broker;
use crate::support::{Folder, Process, checkout, columns, json_lines, sorted};

/// The payments that lie an hour in the past. The savepoint's cut and its second swap are among them.
const STALE_IDS: std::ops::RangeInclusive<i64> = 41..=100;
/// Of the job's windows, only `hops` has a reader for the stale payments.
const RUN: &str = "run job.toml --set late=drop";
const OUT_OF_ORDER_SECONDS: i64 = 5;
const HOP_SECONDS: i64 = 20;
const SLIDE_SECONDS: i64 = 10;
const GAP_SECONDS: i64 = 9;
const LATENESS_SECONDS: i64 = 60;

fn fixture(name: &str) -> PathBuf {
    checkout("host/wasmill/tests/fixtures/release-1").join(name)
}

/// A copy of the fixtures to run in.
pub fn release() -> Folder {
    fn copy(from: &Path, to: &Path) {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap() {
            let name = entry.unwrap().file_name();
            if from.join(&name).is_dir() {
                copy(&from.join(&name), &to.join(&name));
            } else {
                fs::copy(from.join(&name), to.join(&name)).unwrap();
            }
        }
    }
    let folder = Folder::new();
    copy(&fixture(""), &folder.path(""));
    folder
}

struct Payment {
    id: i64,
    account: String,
    item: String,
    amount: i64,
    weight: f64,
    fee_cents: i64,
    /// Since the start of 2024, as are all times here.
    second: i64,
    /// The greatest time before it, less the disorder that the job allows.
    watermark: i64,
}

fn payments() -> Vec<Payment> {
    let mut greatest = 0;
    let parse = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        let (second, watermark) = (second_of(cells[6]), greatest - OUT_OF_ORDER_SECONDS);
        greatest = greatest.max(second);
        Payment {
            id: cells[0].parse().unwrap(),
            account: cells[1].into(),
            item: cells[2].into(),
            amount: cells[3].parse().unwrap(),
            weight: cells[4].parse().unwrap(),
            fee_cents: cells[5].replace('.', "").parse().unwrap(),
            second,
            watermark,
        }
    };
    fs::read_to_string(fixture("input/payments.csv")).unwrap().lines().skip(1).map(parse).collect()
}

fn second_of(time: &str) -> i64 {
    let of_day = time[11..19].split(':').fold(0, |total, part| 60 * total + part.parse::<i64>().unwrap());
    if time.starts_with("2023-12-31") { of_day - 86_400 } else { of_day }
}

fn time_of(second: i64) -> String {
    let (day, of_day) = (if second < 0 { "2023-12-31" } else { "2024-01-01" }, second.rem_euclid(86_400));
    format!("{day}T{:02}:{:02}:{:02}Z", of_day / 3600, of_day / 60 % 60, of_day % 60)
}

fn by_account<'a>(payments: impl Iterator<Item = &'a Payment>) -> BTreeMap<&'a str, Vec<&'a Payment>> {
    let mut accounts = BTreeMap::<_, Vec<_>>::new();
    payments.for_each(|payment| accounts.entry(&payment.account[..]).or_default().push(payment));
    accounts
}

/// What `source/operator/operator.c` gives: `account`, `id`, `what` and `value`.
fn expected_ledger(payments: &[Payment]) -> Vec<Value> {
    // The savepoint has a price for `gift`, which the table that is loaded in its place lacks.
    let prices = BTreeMap::from([("tea", 3), ("pie", 5), ("jam", 2), ("gift", 0)]);
    let mut rows = Vec::new();
    for (account, payments) in by_account(payments.iter().filter(|payment| payment.amount >= 0)) {
        let (mut balance, mut total) = (0, 0);
        for payment in payments.iter().filter(|payment| payment.amount > 0) {
            balance += payment.amount * prices[&payment.item[..]];
            total += payment.amount;
            let is_recent = i64::from(payment.second + 30 < payments[0].second + 101);
            let figures = [("balance", balance), ("settled", payment.amount), ("recent", is_recent)];
            rows.extend(figures.map(|(what, value)| json!([account, payment.id, what, value])));
        }
        let figures = [("total", total), ("rows", payments.len() as i64), ("brief", 0), ("lasting", 1)];
        rows.extend(figures.map(|(what, value)| json!([account, 0, what, value])));
    }
    sorted(rows)
}

/// The payments of each window, by account, start and end.
type Windows<'a> = BTreeMap<(&'a str, i64, i64), Vec<&'a Payment>>;

/// No payment is late for only some of its windows.
fn on_time(payments: &[Payment], lateness: i64) -> impl Iterator<Item = &Payment> {
    payments.iter().filter(move |payment| payment.second + lateness >= payment.watermark)
}

fn hops(payments: &[Payment], lateness: i64) -> Windows<'_> {
    let mut windows = Windows::new();
    for payment in on_time(payments, lateness) {
        for back in 0..HOP_SECONDS / SLIDE_SECONDS {
            let start = (payment.second.div_euclid(SLIDE_SECONDS) - back) * SLIDE_SECONDS;
            windows.entry((&payment.account, start, start + HOP_SECONDS)).or_default().push(payment);
        }
    }
    windows
}

fn sessions(payments: &[Payment], lateness: i64) -> Windows<'_> {
    let mut windows = Windows::new();
    for (account, mut payments) in by_account(on_time(payments, lateness)) {
        payments.sort_by_key(|payment| payment.second);
        for session in payments.chunk_by(|earlier, later| later.second - earlier.second <= GAP_SECONDS) {
            let end = session[session.len() - 1].second + GAP_SECONDS;
            windows.insert((account, session[0].second, end), session.to_vec());
        }
    }
    windows
}

fn results(windows: Windows, aggregates: impl Fn(&[&Payment]) -> Value) -> Vec<Value> {
    sorted(windows.into_iter().map(|((account, start, end), payments)| {
        let mut row = aggregates(&payments);
        row["account"] = account.into();
        row["window_start"] = time_of(start).into();
        row["window_end"] = time_of(end).into();
        row
    }))
}

/// What is left of a changelog, each of whose retractions must take back a row that it gave.
#[track_caller]
fn table_of(changes: Vec<Value>) -> Vec<Value> {
    let (mut table, mut retracted) = (Vec::new(), Vec::new());
    for mut row in changes {
        let op = row.as_object_mut().unwrap().remove("op").unwrap();
        (if op == "insert" || op == "update-after" { &mut table } else { &mut retracted }).push(row);
    }
    for row in retracted {
        table.remove(table.iter().position(|given| *given == row).unwrap_or_else(|| panic!("{row} was never given")));
    }
    table
}

/// Compares rows whatever their order and that of their columns.
#[track_caller]
fn assert_same_rows(sink: &str, rows: Vec<Value>, expected: Vec<Value>) {
    let ordered = |row: Value| json!(serde_json::from_value::<BTreeMap<String, Value>>(row).unwrap());
    assert_eq!(sorted(rows.into_iter().map(ordered)), sorted(expected.into_iter().map(ordered)), "in out/{sink}");
}

fn check_windows(job: &Folder, payments: &[Payment]) {
    let total = |payments: &[&Payment]| payments.iter().map(|payment| payment.amount).sum::<i64>();
    let expected = results(hops(payments, LATENESS_SECONDS), |payments| {
        json!({
            "rows": payments.len(),
            "total": total(payments),
            "mean": total(payments) as f64 / payments.len() as f64,
            "weight": payments.iter().map(|payment| payment.weight).sum::<f64>(),
            "fee": payments.iter().map(|payment| payment.fee_cents).sum::<i64>() as f64 / 100.0,
            "item": payments.iter().map(|payment| &payment.item).min(),
            "last": payments.iter().map(|payment| payment.second).max().map(time_of),
        })
    });
    let changes = job.committed("out/hops");
    assert_eq!(changes.iter().filter(|row| row["op"] == "insert").count(), expected.len(), "each window fires once");
    assert_same_rows("hops", table_of(changes), expected);
    let expected =
        results(sessions(payments, LATENESS_SECONDS), |rows| json!({"rows": rows.len(), "total": total(rows)}));
    assert_same_rows("sessions", table_of(job.committed("out/sessions")), expected);

    let squares = |payments: &[&Payment]| json!({"squares": payments.iter().map(|it| it.amount.pow(2)).sum::<i64>()});
    assert_same_rows("module-hops", job.committed("out/module-hops"), results(hops(payments, 0), squares));
    assert_same_rows("module-sessions", job.committed("out/module-sessions"), results(sessions(payments, 0), squares));

    assert_eq!(numbers(job, "late", "id"), Vec::from_iter(STALE_IDS));
    assert_eq!(numbers(job, "arrivals", "rows").iter().sum::<i64>(), payments.len() as i64);
}

/// One column of a sink's rows, in rising order.
fn numbers(job: &Folder, sink: &str, column: &str) -> Vec<i64> {
    let rows = job.committed(&format!("out/{sink}"));
    let mut numbers: Vec<i64> = rows.iter().map(|row| row[column].as_i64().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

/// Asserts that `large` kept all payments before the stale ones, and after them those of at least `least`.
fn check_large(job: &Folder, least: i64) {
    let is_kept = |payment: &Payment| payment.id < *STALE_IDS.start() || payment.amount >= least;
    let expected = payments().into_iter().filter(is_kept).map(|payment| payment.id);
    let is_fresh = |id: &i64| !STALE_IDS.contains(id);
    let kept = numbers(job, "large", "id").into_iter().filter(is_fresh);
    assert_eq!(Vec::from_iter(kept), Vec::from_iter(expected.filter(is_fresh)));
}

/// The upserts of `seats.jsonl` as a full changelog: each row with its kind of change.
fn seat_changes() -> Vec<(&'static str, Value)> {
    let (mut table, mut changes) = (BTreeMap::new(), Vec::new());
    for event in json_lines(&fs::read_to_string(fixture("input/seats.jsonl")).unwrap()) {
        let row = event["after"].clone();
        if row.is_null() {
            changes.push(("delete", table.remove(&event["before"]["id"].to_string()).unwrap()));
        } else if let Some(old) = table.insert(row["id"].to_string(), row.clone()) {
            changes.extend([("update-before", old), ("update-after", row)]);
        } else {
            changes.push(("insert", row));
        }
    }
    changes
}

fn check_results(job: &Folder) {
    let payments = payments();
    assert_eq!(columns(&job.committed("out/ledger"), &["account", "id", "what", "value"]), expected_ledger(&payments));
    assert_eq!(columns(&job.committed("out/errors"), &["kind"]), [json!(["error"]), json!(["trap"])]);
    check_windows(job, &payments);
    check_large(job, 5);

    let expected = seat_changes().into_iter().map(|(op, row)| json!([op, row["id"], row["seat"], row["amount"]]));
    assert_eq!(columns(&job.committed("out/sold"), &["op", "id", "seat", "amount"]), sorted(expected));
    // Parquet and Avro have a hundred each, and Nexmark numbers its people from 1,000.
    assert_eq!(numbers(job, "ids", "id"), Vec::from_iter((1..=200).chain(1000..1100)));

    let bids = Folder::with_job(
        "source.bids = { type = 'bids', events = 100 }
        sink.out = { input = 'bids', type = 'file', path = 'out/bids' }",
    );
    bids.call("run job.toml", 0);
    assert_eq!(numbers(job, "bids", "price"), numbers(&bids, "bids", "price"));
}

fn step<'a>(summary: &'a Value, name: &str) -> &'a Value {
    summary["steps"].as_array().unwrap().iter().find(|step| step["name"] == name).expect(name)
}

/// What each step holds, by `state ls`.
fn holdings(job: &Folder, savepoint: &str) -> Vec<String> {
    let listed = job.call(&format!("state ls {savepoint} --json"), 0).json();
    let describe = |step: &Value| {
        let items = |key| step[key].as_array().unwrap().iter();
        let stores = items("stores").filter(|store| store["entries"] != 0).map(|store| &store["name"]);
        let mut parts: Vec<&str> =
            stores.chain(items("splits").map(|split| &split["status"])).map(|part| part.as_str().unwrap()).collect();
        parts.extend(step["watermark"].is_string().then_some("watermark"));
        parts.extend((step["in_flight_bytes"] != 0).then_some("in-flight"));
        parts.extend((step["pending_output"] != 0).then_some("output"));
        (!parts.is_empty()).then(|| format!("{}: {}", step["name"].as_str().unwrap(), parts.join(" ")))
    };
    listed["steps"].as_array().unwrap().iter().filter_map(describe).collect()
}

#[test]
fn the_savepoints_hold_every_kind_of_state() {
    let job = release();
    let mut held = holdings(&job, "savepoint");
    let sinks: Vec<String> = held.extract_if(.., |step| step.contains("-out: ")).collect();
    let with = |part| sinks.iter().filter(|sink| sink.contains(part)).count();
    assert_eq!((with("output"), with("in-flight")), (11, 2), "{sinks:?}");
    assert_eq!(
        held,
        [
            "payments: reading",
            "prices: finished",
            "offers: reading",
            "seats: reading",
            "parquet: reading",
            "avro: reading",
            "people: reading reading",
            "bids: reading reading",
            "ledger: value:balance value:rows map:amounts broadcast:prices value:recent value:brief value:lasting \
             timers:event timers:processing watermark",
            "large: watermark",
            "seats.normalize: rows in-flight",
            "hops: window:keys window:accumulators window:results watermark",
            "sessions: window:keys window:accumulators window:results watermark",
            "module-hops: window:keys window:accumulators watermark",
            "module-sessions: window:keys window:accumulators watermark",
            "arrivals: window:keys window:accumulators window:clock watermark",
        ]
    );
    assert_eq!(
        holdings(&job, "kafka-savepoint"),
        [
            "seats: reading",
            "people: reading",
            "seats.normalize: rows",
            "seats-out.reconcile: live-rows",
            "seats-out: output",
            "people-out: output",
        ]
    );

    // The job file asks for version 2, so a run must migrate these or read them as they are.
    let entries = job.call("state dump savepoint --step ledger", 0).rows();
    for (state, expires) in [("value:balance", false), ("map:amounts", false), ("value:recent", true)] {
        let entry = entries.iter().find(|entry| entry["state"] == state).expect(state);
        assert_eq!((&entry["version"], entry["expires"].is_string()), (&json!(1), expires), "{entry}");
    }
}

#[test]
fn a_run_from_the_savepoint_gives_the_results_of_the_whole_input() {
    for settings in ["", "--set parallelism=3 --set state.backend=disk"] {
        let job = release();
        let run = job.call(&format!("{RUN} --from savepoint --json {settings}"), 0);
        check_results(&job);

        let summary = run.says(&["closed an account"]).json();
        assert_eq!(step(&summary, "prices")["rows_out"], 0, "a finished split is not read again");
        let ledger = step(&summary, "ledger");
        let paid = payments().iter().filter(|payment| payment.id > *STALE_IDS.end() && payment.amount > 0).count();
        assert_eq!((&ledger["counters"]["paid"], ledger["gauges"]["closed"].is_number()), (&json!(paid), true));
    }
}

#[test]
fn rows_that_are_read_again_meet_the_savepoints_watermark() {
    // Without its split's greatest time, only the window's own watermark can make a row late.
    let summary = release().call(&format!("{RUN} --from savepoint --drop-state payments --json"), 0).json();
    let payments = payments();
    let at_cut = payments.iter().find(|payment| STALE_IDS.contains(&payment.id)).unwrap().watermark;
    let first_end = |payment: &Payment| (payment.second.div_euclid(SLIDE_SECONDS) + 1) * SLIDE_SECONDS;
    let late = payments.iter().filter(|payment| first_end(payment) <= at_cut).count();
    assert_eq!(step(&summary, "module-hops")["late"], late);
}

#[test]
fn the_savepoints_swaps_are_listed_and_can_be_rolled_back() {
    let job = release();
    let mut run = job.start(&format!("{RUN} --from savepoint --set source.payments.rate=0.01"));
    let mut status = Value::Null;
    run.wait_until("its restore", |_| {
        let printed = job.command("status job.toml --json").output().unwrap().stdout;
        status = serde_json::from_slice(&printed).unwrap_or_default();
        status["state"] == "running"
    });
    let swaps = columns(status["swaps"].as_array().unwrap(), &["step", "module", "outcome"]);
    assert_eq!(swaps, vec![json!(["large", "operator.wasm", "applied"]); 2]);

    job.call("rollback job.toml large", 0);
    job.call("stop job.toml", 0);
    run.finish(0);
    job.call(RUN, 0);
    check_large(&job, 0);
}

#[test]
fn the_module_without_timers_or_migration_still_runs() {
    let job = release();
    job.call(&format!("{RUN} --from savepoint --drop-swap large"), 0);
    check_large(&job, i64::MIN);
}

#[test]
fn the_modules_run_beside_dates_lists_and_structs_and_cannot_read_them() {
    let job = release();
    job.write(
        "nested.toml",
        r#"
        parallelism = 2
        operator.large = { input = "rows", key-by = "day", module = "operator.wasm", config.least = 5 }
        operator.all = { input = "large", module = "every-row.wasm" }
        sink.kept = { input = "all", type = "file", path = "kept" }
        window.days = { input = "rows", key-by = "day", tumble = "1d", module = "aggregate.wasm", config.version = 1 }
        sink.squares = { input = "days", type = "file", path = "squares" }
        [source.rows]
        type = "file"
        path = "rows.jsonl"
        event-time.column = "at"
        columns = { lines = 'list<struct<"a, b": decimal(4,2), on: date>>', day = "date", amount = "int64", at = "timestamp" }
        "#,
    );
    let row = |day, amount, lines| json!({"lines": lines, "day": day, "amount": amount, "at": "2024-01-01T00:00:00Z"});
    let rows = [
        row("2024-02-29", 5, json!([{"a, b": 1.25, "on": "1969-12-31"}, null])),
        row("2024-02-29", 4, json!([{"a, b": null, "on": null}])),
        row("2024-03-01", 6, json!([])),
        row("2024-03-01", 7, Value::Null),
    ];
    job.write("rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    job.call("run nested.toml", 0);
    assert_eq!(sorted(job.committed("kept")), sorted(rows.into_iter().filter(|row| row["amount"] != 4)));
    let squares = columns(&job.committed("squares"), &["day", "squares"]);
    assert_eq!(squares, [json!(["2024-02-29", 41]), json!(["2024-03-01", 85])]);

    for other in ["date", "list<int64>"] {
        let refused = job.call(&format!("check nested.toml --set source.rows.columns.amount={other}"), 2);
        refused.says(&["column `amount`", "the operator reads int64"]);
    }
}

#[test]
fn the_saved_call_is_replayed() {
    let job = release();
    // The module, which ends the file, is stored once.
    job.write(
        "failed.call",
        ["failed-call.head", "operator.wasm"].map(|name| fs::read(fixture(name)).unwrap()).concat(),
    );
    let report = job.call("replay failed.call --json", 1).json();
    assert_eq!(report["failure"]["kind"], "trap");
    assert!(report["failure"]["message"].as_str().unwrap().contains("units != -2"), "{report}");
    let items = |key: &str| report[key]["items"].as_array().unwrap().iter();
    assert_eq!(items("rows").next_back().unwrap()["columns"]["amount"], -2);
    for state in ["balance", "amounts", "prices"] {
        assert!(items("state").any(|entry| entry["state"] == state), "{state} is not in {report}");
    }
}

#[test]
fn kafka_sinks_write_their_pending_output_and_go_on_reconciling() {
    let (job, broker) = (release(), Broker::shared());
    for topic in ["release-1-seats", "release-1-people"] {
        // The people's timestamps are years old.
        broker.ask(json!({"do": "create-topic", "topic": topic, "partitions": 1, "configs": {"retention.ms": "-1"}}));
    }
    // This broker has no marker, so only at-least-once writes what is pending. One subtask keeps the changes in order.
    let mut run = job.command(
        "run kafka.toml --from kafka-savepoint --set parallelism=1 \
         --set sink.seats-out.delivery=at-least-once --set sink.people-out.delivery=at-least-once",
    );
    Process::start(run.env("BROKERS", broker.address())).finish(0);

    let people = broker.settled("release-1-people");
    for person in &people {
        let row = person.json();
        assert_eq!(person.key, Some(row["id"].to_string().into_bytes()));
        assert_eq!(person.headers, [("city".to_owned(), row["city"].as_str().map(Into::into))]);
        // Nexmark's time starts on 2015-07-15.
        assert_eq!(person.timestamp.unwrap() / 86_400_000, 16_631);
    }
    assert_eq!(Vec::from_iter(people.iter().map(|it| it.json()["id"].as_i64().unwrap())), Vec::from_iter(1000..1200));

    // A seat shows the newest of its rows that are not retracted. Tombstones are left out, since batches decide some.
    let (mut live, mut expected) = (BTreeMap::<_, Vec<Value>>::new(), BTreeMap::<_, Vec<Value>>::new());
    for (op, row) in seat_changes() {
        let seat = row["seat"].as_str().unwrap().as_bytes().to_vec();
        let rows = live.entry(seat.clone()).or_default();
        let shown = rows.last().cloned();
        match op {
            "insert" | "update-after" => rows.push(row),
            _ => rows.retain(|other| *other != row),
        }
        expected.entry(seat).or_default().extend(rows.last().filter(|&newest| Some(newest) != shown.as_ref()).cloned());
    }
    let mut written = BTreeMap::<_, Vec<Value>>::new();
    for message in broker.settled("release-1-seats").into_iter().filter(|message| message.value.is_some()) {
        written.entry(message.key.clone().unwrap()).or_default().push(message.json());
    }
    assert_eq!(written, expected);
}
