//! The jobs in `samples/jobs` give what they promise.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::Signal;
use serde_json::{Value, json};
use wasmill_api::text::timestamp;

use crate::http::service::{Response, Service};
use crate::kafka::broker::{Broker, Message};
use crate::postgres::server::Postgres;
use crate::support::flights::{self, Flight};
use crate::support::{Folder, Printed, Process, checkout, columns, samples, sorted};

/// Runs a copy of a sample job, so that its state and output stay out of the checkout.
fn run(name: &str) -> (Printed, Folder) {
    let folder = copy(name);
    (folder.call(&format!("run samples/jobs/{name}.toml"), 0), folder)
}

fn copy(name: &str) -> Folder {
    samples();
    let (folder, file) = (Folder::new(), format!("samples/jobs/{name}.toml"));
    folder.write(&file, fs::read(checkout(&file)).unwrap());
    for linked in ["target", "samples/data"] {
        symlink(checkout(linked), folder.path(linked)).unwrap();
    }
    folder
}

/// The flights in groups, each in the file's order.
fn grouped<K: Ord>(key: impl Fn(&Flight) -> K) -> BTreeMap<K, Vec<Flight>> {
    let mut groups = BTreeMap::<K, Vec<Flight>>::new();
    flights::all().into_iter().for_each(|flight| groups.entry(key(&flight)).or_default().push(flight));
    groups
}

#[test]
fn every_sample_job_has_a_test_here() {
    let paths = fs::read_dir(checkout("samples/jobs")).unwrap().map(|entry| entry.unwrap().path());
    let jobs: Vec<_> = paths.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).collect();
    assert!(!jobs.is_empty());
    for job in jobs {
        let is_used = |by| include_str!("samples.rs").contains(&format!("{by}({:?})", job.file_stem().unwrap()));
        assert!(is_used("run") || is_used("copy"), "{job:?}");
    }
}

#[test]
fn the_readmes_swap_example_works_as_written() {
    let (folder, readme) = (copy("live-totals"), fs::read_to_string(checkout("README.md")).unwrap());
    let example = readme.split("## Swap it while it runs").nth(1).unwrap().split("```").nth(1).unwrap();
    let mut commands = example.lines().filter_map(|line| line.strip_prefix("wasmill "));
    let mut job = folder.start(commands.next().unwrap().trim_end_matches('&'));
    let has_version =
        |version: i64| folder.committed("samples/jobs/out/live-totals").iter().any(|row| row["version"] == version);
    job.wait_until("a first commit", |_| has_version(1));
    for command in commands {
        if command.starts_with("stop") {
            job.wait_until("a row of the new module", |_| has_version(2));
        }
        folder.call(command, 0);
    }
    job.finish(0);

    let rows = folder.committed("samples/jobs/out/live-totals");
    let mut counts = BTreeMap::new();
    let expected = flights::all().into_iter().take(rows.len()).map(|flight| {
        let count = counts.entry(flight.carrier.clone()).and_modify(|count| *count += 1).or_insert(1);
        json!([flight.carrier, flight.flight, count])
    });
    assert_eq!(columns(&rows, &["carrier", "flight", "count"]), sorted(expected));
}

#[test]
fn the_demo_totals_each_airlines_long_delays_and_can_be_run_twice() {
    let mut expected = BTreeSet::from(["carrier,flight,origin,dest,dep_delay,count,total".to_owned()]);
    for (carrier, flights) in grouped(|flight| flight.carrier.clone()) {
        let mut total = 0;
        for (count, late) in (1..).zip(flights.iter().filter(|flight| flight.is_later_than(120))) {
            let (Flight { flight, origin, dest, .. }, delay) = (late, late.dep_delay.unwrap());
            total += delay;
            expected.insert(format!("{carrier},{flight},{origin},{dest},{delay},{count},{total}"));
        }
    }
    let (first, folder) = run("late-flights");
    for printed in [first, folder.call("run samples/jobs/late-flights.toml --fresh", 0)] {
        assert_eq!(printed.stdout.lines().count(), expected.len());
        assert_eq!(printed.stdout.lines().map(String::from).collect::<BTreeSet<_>>(), expected);
    }
}

#[test]
fn the_log_parser_finds_failed_requests_and_sets_a_broken_line_aside() {
    let (printed, folder) = run("log-parser");
    let expected = [
        json!(["2024-03-04T09:00:09Z", "/admin", 403]),
        json!(["2024-03-04T09:00:10Z", "/backup.zip", 404]),
        json!(["2024-03-04T09:00:31Z", "/orders/17", 500]),
    ];
    assert_eq!(columns(&printed.rows(), &["time", "path", "status"]), expected);
    let unparsed = columns(&folder.committed("samples/jobs/out/unparsed"), &["record"]);
    assert_eq!(unparsed, [json!([r#"{"line":"192.0.2.44 - - [04/Mar/2024:09:00:1"}"#])]);
}

#[test]
fn silence_finds_the_last_departure_before_each_pause() {
    let mut expected = Vec::new();
    for (origin, flights) in grouped(|flight| flight.origin.clone()) {
        let hours: BTreeMap<_, _> = flights.iter().map(|it| (it.day * 24 + it.hour, &it.time_hour)).collect();
        let last_seen = hours.iter().filter(|(hour, _)| hours.range(*hour + 1..=*hour + 5).next().is_none());
        expected.extend(last_seen.map(|(_, time)| json!([origin, time])));
    }
    assert!(expected.len() >= 9);
    assert_eq!(columns(&run("silence").0.rows(), &["origin", "last_seen"]), sorted(expected));
}

#[test]
fn the_interval_join_pairs_flights_with_their_hours_weather() {
    let weather = fs::read_to_string(checkout("samples/data/weather.csv")).unwrap();
    let expected = sorted(flights::all().iter().filter(|flight| flight.is_later_than(120)).filter_map(|flight| {
        let report =
            weather.lines().find(|line| line.starts_with(&flight.origin) && line.ends_with(&flight.time_hour))?;
        let temperature: f64 = report.split(',').nth(5)?.parse().ok()?;
        Some(json!([flight.carrier, flight.flight, flight.time_hour, temperature]))
    }));
    assert!(expected.len() > 40);
    assert_eq!(columns(&run("interval-join").0.rows(), &["carrier", "flight", "weather_time", "temp"]), expected);
}

#[test]
fn the_top_n_changelog_ends_at_each_airports_worst_delays() {
    let mut table = BTreeMap::new();
    for row in run("top-n").0.rows() {
        let key = (row["origin"].to_string(), row["rank"].to_string());
        match row["change"].as_str().unwrap() {
            "update-before" => {
                assert_eq!(table.remove(&key).map(|old: Value| old["tailnum"].clone()).unwrap(), row["tailnum"])
            }
            _ => assert_eq!(table.insert(key, row), None),
        }
    }
    let expected = grouped(|flight| flight.origin.clone()).into_iter().flat_map(|(origin, mut flights)| {
        flights.sort_by_key(|flight| std::cmp::Reverse(flight.dep_delay));
        (1..=3).zip(flights).map(move |(rank, flight)| json!([origin, rank, flight.dep_delay]))
    });
    assert_eq!(columns(&Vec::from_iter(table.into_values()), &["origin", "rank", "dep_delay"]), sorted(expected));
}

#[test]
fn dedupe_keeps_each_keys_first_row_and_counts_the_others() {
    let groups = grouped(|flight| (flight.carrier.clone(), flight.origin.clone()));
    let expected = sorted(groups.values().map(|group| json!([group[0].carrier, group[0].origin, group[0].flight])));
    let (printed, _) = run("dedupe");
    assert_eq!(columns(&printed.rows(), &["carrier", "origin", "flight"]), expected);
    let duplicates = flights::all().len() - groups.len();
    printed.says(&[&format!("duplicates = {},{:03}", duplicates / 1000, duplicates % 1000)]);
}

#[test]
fn the_rule_check_alerts_on_payments_over_their_limit() {
    let expected =
        [json!(["ada", 1300, 1]), json!(["ada", 260, 2]), json!(["grace", 2400, 1]), json!(["linus", 310, 1])];
    assert_eq!(columns(&run("rule-check").0.rows(), &["account", "amount", "strikes"]), expected);
}

#[test]
fn windows_aggregate_each_airports_days() {
    let (printed, folder) = run("windows");
    let (mut daily, mut reach) = (Vec::new(), Vec::new());
    for ((origin, day), flights) in grouped(|flight| (flight.origin.clone(), flight.day)) {
        let start = format!("2013-01-0{day}T05:00:00Z");
        daily.push(json!([origin, start, flights.len(), flights.iter().filter_map(|flight| flight.dep_delay).max()]));
        reach.push(json!([origin, start, flights.iter().map(|flight| &flight.dest).collect::<BTreeSet<_>>().len()]));
    }
    assert_eq!(columns(&printed.rows(), &["origin", "window_start", "flights", "worst"]), sorted(daily));
    let destinations = folder.committed("samples/jobs/out/destinations");
    assert_eq!(columns(&destinations, &["origin", "window_start", "distinct"]), sorted(reach));
}

#[test]
fn a_filtered_debezium_stream_keeps_a_view_up_to_date() {
    let mut view = Vec::new();
    for event in run("debezium").0.rows() {
        if !event["before"].is_null() {
            view.remove(view.iter().position(|row| *row == event["before"]).expect("a retracted row is in the view"));
        }
        view.extend(Some(event["after"].clone()).filter(|after| !after.is_null()));
    }
    assert_eq!(view, [json!({ "id": 3, "item": "blender", "units": 38 })]);
}

#[test]
fn the_misbehaving_operator_loses_one_flight() {
    let rejected = run("misbehave").0.rows();
    let record = r#"{"carrier":"MQ","flight":3944,"dep_delay":853}"#;
    assert_eq!(columns(&rejected, &["kind", "record"]), [json!(["timeout", record])]);
}

#[test]
fn orders_are_priced_as_they_were_placed_and_totalled_by_new_yorks_days() {
    let (printed, folder) = run("orders");
    let (saturday, sunday, monday) = ("2024-03-09T05:00:00Z", "2024-03-10T05:00:00Z", "2024-03-11T04:00:00Z");
    let expected = [
        json!(["kitchen", saturday, 1, 30.0]),
        json!(["pantry", saturday, 2, 5.0 * 4.25]),
        json!(["kitchen", sunday, 1, 2.0 * 24.0 + 45.5]),
        json!(["pantry", sunday, 2, 9.0 + 4.25]),
        json!(["gifts", monday, 1, 5.0 * 5.0]),
        json!(["kitchen", monday, 1, 2.0 * 6.5]),
    ];
    assert_eq!(columns(&printed.rows(), &["category", "window_start", "orders", "revenue"]), sorted(expected));
    let expected = [
        json!([3, { "name": "Linus", "city": "Buffalo" }, [{ "sku": "toaster", "qty": 1 }]]),
        json!([5, { "name": "Edsger", "city": "Troy" }, [{ "sku": "coffee", "qty": 4 }]]),
    ];
    assert_eq!(columns(&folder.committed("samples/jobs/out/unpaid"), &["order_id", "customer", "items"]), expected);
    let job = fs::read_to_string(folder.path("samples/jobs/orders.toml")).unwrap();
    assert!(job.lines().count() < 60 && !job.contains("module ="));
}

#[test]
fn a_live_logs_last_minute_is_reported_although_the_log_goes_quiet() {
    let folder = copy("live-log");
    let line = |(time, path, status): (&str, &str, u16)| {
        format!("192.0.2.1 - - [04/Mar/2024:{time} +0100] \"GET {path} HTTP/1.1\" {status} 5 \"-\" \"curl/8\"\n")
    };
    let first =
        [("10:00:05", "/", 200), ("10:00:06", "/healthz", 200), ("10:01:00", "/a", 404), ("10:00:59", "/", 200)];
    folder.write("access.log", first.map(line).concat() + "cut sh\n" + &line(("10:01:10", "/b", 404)));
    let mut job =
        Process::start(folder.command("run samples/jobs/live-log.toml").env("LOG", folder.path("access.log")));
    job.wait_until("the first minute", |job| job.printed().stdout.ends_with('\n'));
    let mut log = fs::File::options().append(true).open(folder.path("access.log")).unwrap();
    log.write_all(line(("10:01:59", "/", 500)).as_bytes()).unwrap();
    job.wait_until("the last minute", |job| job.printed().stdout.matches('\n').count() == 3);
    job.signal(Signal::TERM);
    let (first, last) = ("2024-03-04T09:00:00Z", "2024-03-04T09:01:00Z");
    let expected = [json!([first, 200, 2]), json!([last, 404, 2]), json!([last, 500, 1])];
    assert_eq!(columns(&job.finish(0).rows(), &["window_start", "status", "requests"]), expected);
    let unparsed = folder.committed("samples/jobs/out/unparsed-live");
    assert!(unparsed.len() == 1 && unparsed[0]["record"].as_str().unwrap().contains("cut sh"), "{unparsed:?}");
}

#[test]
fn a_year_of_files_is_followed_by_kafka_in_one_run() {
    const HOUR: i64 = 3_600_000_000;
    let (folder, broker, start) = (copy("backfill"), Broker::shared(), 19_358 * 24);
    let order = |hour: i64| json!({ "order_id": hour, "placed": timestamp((start + hour) * HOUR) }).to_string();
    let (cut, topic) = (364 * 24 + 12, broker.topic(3));
    for day in 0..365 {
        let lines = (day * 24..cut.min(day * 24 + 24)).map(|hour| order(hour) + "\n");
        folder.write(&format!("history/{day:03}.jsonl"), lines.collect::<String>());
    }
    broker.produce(&topic, (cut..367 * 24 + 6).map(|hour| Message::new(order(hour)).on((hour % 3) as i32)));
    let mut command = folder.command("run samples/jobs/backfill.toml");
    command.env("HISTORY", folder.path("history")).env("BROKERS", broker.address()).env("TOPIC", topic);
    let mut job = Process::start(&mut command);
    job.wait_until("every whole day", |job| job.printed().stdout.matches('\n').count() == 367);
    job.signal(Signal::TERM);
    let expected = (0..367).map(|day| json!([timestamp((start + day * 24) * HOUR), 24, day * 24 + 23]));
    assert_eq!(columns(&job.finish(0).rows(), &["window_start", "orders", "newest"]), sorted(expected));
}

#[test]
fn scored_orders_keeps_totals_that_equal_the_databases_own_though_risks_change_and_it_is_killed() {
    let (folder, server) = (copy("scored-orders"), Postgres::start());
    let has_changed = std::sync::Arc::new(AtomicBool::new(false));
    let seen = has_changed.clone();
    let shop = Service::start(move |request| {
        match fs::read_to_string(checkout(&format!("samples/data/shop{}", request.target()))) {
            Ok(_) if seen.load(Relaxed) => Response::ok(json!({ "risk": 0 })),
            Ok(file) => Response::new(200, file),
            Err(_) => Response::status(404),
        }
    });
    server.sql(&fs::read_to_string(checkout("samples/data/shop/orders.sql")).unwrap());
    server.sql(
        "create table risks (id bigint primary key, risk bigint);
         insert into risks select id, case merchant when 'bakery' then 5 when 'bookshop' then 35 when 'casino' then 55 end from orders",
    );
    let differences = "with scored as (select *, least(100, coalesce(risk, 50) + cents / 1000) score from orders left join risks using (id)),
         own as (select merchant, score >= 60, count(*), sum(cents), max(score) from scored group by 1, 2)
         select count(*) from ((table own except table order_totals) union all (table order_totals except table own)) both_ways";
    let catch_up = || {
        let mut command = folder.command("run samples/jobs/scored-orders.toml");
        let mut job = Process::start(command.env("PG_URL", server.url()).env("SHOP_URL", &shop.url));
        job.wait_until("the same totals", |_| server.sql(differences).trim() == "0");
    };
    catch_up();
    has_changed.store(true, Relaxed);
    server.sql(
        "delete from orders where id % 3 = 0;
         update orders set merchant = 'casino', cents = cents + 1 where id % 5 = 0;
         update risks set risk = 0 where id % 5 = 0",
    );
    catch_up();
}
