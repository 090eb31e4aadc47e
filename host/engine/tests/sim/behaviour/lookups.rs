//! The lookup step, against a service that is slow, away or broken.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};
use wasmill_api::{Clock, Unanswered};
use wasmill_engine::run::Outcome;

use super::*;
use crate::harness::{Record, Service, Sim};

const HOUR: Duration = Duration::from_secs(3600);

fn tens(keys: &[i64]) -> Result<Vec<i64>, Unanswered> {
    Ok(keys.iter().map(|key| key * 10).collect())
}

fn taking(delay: Duration) -> Service {
    Service::new(move |_, keys| (delay, tens(keys)))
}

fn job(keys: &str, script: impl Into<Script>, service: &Service, lookup_keys: &str) -> JobFile {
    let file = JobFile::new(keys).source("in", script, TIMED);
    file.lookup("ask", service, &format!("input = 'in'; {lookup_keys}")).sink("out", "input = 'ask'")
}

fn with_errors(file: JobFile) -> JobFile {
    file.sink("bad", "input = 'ask.errors'")
}

#[track_caller]
fn assert_answered(sim: &Sim, ids: impl IntoIterator<Item = i64>) {
    assert_eq!(pairs(&sim.committed("out"), "id", "answer"), Vec::from_iter(ids.into_iter().map(|id| (id, id * 10))));
}

fn outage(sim: &Sim) -> Option<String> {
    sim.readings("ask").into_iter().find_map(|reading| reading.outage)
}

#[test]
fn rows_keep_their_order_though_answers_do_not() {
    let service = Service::new(|_, keys| (ms(20 - keys[0] as u64 % 20), tens(keys)));
    assert_answered(&Sim::finished(&job("", Split::file(numbered(0..300)), &service, "by = 'id'")), 0..300);
}

#[test]
fn equal_keys_that_wait_together_are_asked_once() {
    let service = taking(ms(500));
    let sim = Sim::finished(&job("", trickle(numbered(0..100)), &service, "by = 'key'"));
    assert_eq!(pairs(&sim.committed("out"), "id", "answer"), Vec::from_iter((0..100).map(|id| (id, id % 7 * 10))));
    assert_eq!(service.asked().len(), 7);
}

#[test]
fn an_answer_is_used_again_only_while_it_is_cached() {
    let script =
        [0, 100, 250].into_iter().fold(Split::default(), |split, time| split.rows(ms(time), [at(time as i64)]));
    for (cache, requests) in [("off", 3), ("200ms", 2), ("1h", 1)] {
        let service = taking(ms(1));
        Sim::finished(&job("", script.clone().end(ms(0)), &service, &format!("by = 'key'; cache = '{cache}'")));
        assert_eq!(service.asked().len(), requests, "{cache}");
    }
}

#[test]
fn a_full_cache_lets_its_oldest_answers_go() {
    let service = taking(ms(0));
    let rows = (0..100).chain([99, 0]).map(at);
    Sim::finished(&job("", trickle(rows), &service, "by = 'id'; cache = '1h'; cache-size = '1KiB'"));
    assert_eq!(
        Vec::from_iter(service.asked().into_iter().map(|(_, keys)| keys[0])),
        Vec::from_iter((0..100).chain([0]))
    );
}

#[test]
fn the_watermark_stays_behind_the_rows_that_wait() {
    let file = JobFile::new(OFTEN)
        .source("in", trickle(numbered(0..50)), TIMED)
        .lookup("ask", &taking(ms(30)), "input = 'in'; by = 'id'; concurrency = 50")
        .operator("op", witness(), "input = 'ask'")
        .sink("out", "input = 'op'");
    let seen = pairs(&Sim::finished(&file).committed("out"), "time", "watermark");
    assert!(seen.iter().all(|(time, watermark)| watermark < time), "{seen:?}");
    assert!(seen[49].1 >= 47 * MILLISECOND, "it goes on while rows wait: {seen:?}");
}

#[test]
fn checkpoints_and_a_stop_pass_a_dead_service_and_the_rows_that_wait_do_not_grow() {
    for exchange in ["", "chain = false", "key-by = ['key']"] {
        let script = || Split::file(numbered(0..5_000));
        let file =
            |service| job(&format!("{OFTEN}; buffer = '4KiB'"), script(), service, &format!("by = 'id'; {exchange}"));
        let (dead, alive) = (taking(HOUR), taking(ms(1)));
        let mut sim = Sim::of(&file(&dead).batch_rows(32));
        sim.run_checkpoints(5);
        let taken = sim.metrics("ask").rows_in.get();
        sim.run_checkpoints(50);
        assert!(taken > 0 && taken < 500, "{taken}");
        assert_eq!(sim.metrics("ask").rows_in.get(), taken);
        sim.ask_to_stop();
        assert_eq!(sim.run(), Ok(Outcome::Stopped));
        assert!(sim.now() < ms(5_000));
        sim.start(&file(&alive));
        sim.finish();
        assert_answered(&sim, 0..5_000);
    }
}

#[test]
fn an_outage_is_shown_and_waited_out() {
    let service = Service::new(|world, keys| {
        (ms(1), if world.elapsed() < ms(60_000) { Err(Service::away(None)) } else { tens(keys) })
    });
    let mut sim = Sim::of(&job("", trickle(numbered(0..20)), &service, "by = 'id'"));
    sim.run_to(ms(500));
    assert_eq!(outage(&sim), None);
    sim.run_to(ms(10_000));
    assert_eq!(outage(&sim).as_deref(), Some("the service is away"));
    sim.run_until(|sim| sim.metrics("ask").rows_out.get() == 20);
    assert_eq!(outage(&sim), None);
    sim.finish();
    assert_answered(&sim, 0..20);
    assert!(service.asked().len() < 8 * 30 + 20, "it backs off: {}", service.asked().len());
}

#[test]
fn nothing_is_asked_until_a_retry_after_is_over() {
    let service = Service::new(|world, keys| {
        (ms(1), if world.elapsed() < ms(1) { Err(Service::away(Some(ms(30_000)))) } else { tens(keys) })
    });
    assert_answered(&Sim::finished(&job("", trickle(numbered(0..20)), &service, "by = 'id'")), 0..20);
    assert!(service.asked().iter().all(|(time, _)| *time < ms(3) || *time >= ms(30_000)));
}

#[test]
fn a_refusal_costs_only_its_own_key_among_many() {
    let service = Service::new(|_, keys| {
        (ms(1), if keys.contains(&13) { Err(Unanswered::Refused("unlucky".into())) } else { tens(keys) })
    });
    let file = job("", Split::file(numbered(0..50)), &service, "by = 'id'; most-keys = 100");
    assert!(Sim::of(&file).run().unwrap_err().message.contains("failed (refused): unlucky"));
    let sim = Sim::finished(&with_errors(file));
    assert_answered(&sim, (0..50).filter(|&id| id != 13));
    assert!(matches!(&sim.committed("bad")[..], [only] if only.text("record").contains(r#""id":13"#)));
}

#[test]
fn a_key_that_always_breaks_the_service_is_refused_but_a_broken_service_refuses_nothing() {
    let broke = || Err(Unanswered::Broke("status 500".into()));
    let poisoned = Service::new(move |_, keys| (ms(1), if keys.contains(&13) { broke() } else { tens(keys) }));
    let broken = Service::new(move |world, keys| {
        (ms(1), if (ms(5)..ms(300_000)).contains(&world.elapsed()) { broke() } else { tens(keys) })
    });
    for keys in ["by = 'id'", "by = 'id'; most-keys = 5; concurrency = 1"] {
        let sim = Sim::finished(&with_errors(job("", trickle(numbered(0..30)), &poisoned, keys)));
        assert_answered(&sim, (0..30).filter(|&id| id != 13));
        assert_eq!(sim.committed("bad").len(), 1);
        assert_answered(&Sim::finished(&with_errors(job("", trickle(numbered(0..30)), &broken, keys))), 0..30);
    }
}

/// Rows 0 to 9 come, are updated twice, and the odd ones go. An answer is the time of its request.
fn changing_table(service: &Service, between: &str) -> JobFile {
    let row = |id, value| Row { key: id % 3, id, value, time: 0 };
    let mut split = Split::default().rows(ms(0), (0..10).map(|id| row(id, 0)));
    for (round, id) in (1..3).flat_map(|round| (0..10).map(move |id| (round, id))) {
        split = split.record(ms(20 * round as u64), Record::Row(UPDATE_BEFORE, row(id, round - 1)));
        split = split.record(ms(20 * round as u64), Record::Row(UPDATE_AFTER, row(id, round)));
    }
    let split = (1..10).step_by(2).fold(split, |split, id| split.record(ms(60), Record::Row(DELETE, row(id, 2))));
    JobFile::new(OFTEN)
        .source("in", split.end(ms(70)), "format = 'debezium-json'; primary-key = ['id']; upsert = false")
        .transform("some", &format!("input = 'in'; {between}"))
        .lookup("ask", service, "input = 'some'; by = 'value'; errors-on-changelog = true")
        .sink("out", "input = 'ask'; change-column = 'change'")
}

/// The keys and values that are live in the end. Each retraction must equal a live row.
fn live_rows(sim: &Sim) -> Vec<(i64, i64)> {
    let mut live = BTreeMap::<_, usize>::new();
    for row in sim.committed("out") {
        let count = live.entry((row.number("key"), row.number("value"), row.number("answer"))).or_default();
        let is_added = matches!(row.change, INSERT | UPDATE_AFTER);
        *count = if is_added { *count + 1 } else { count.checked_sub(1).expect("it retracts a live row") };
    }
    live.into_iter().flat_map(|((key, value, _), count)| vec![(key, value); count]).collect()
}

#[test]
fn a_retraction_has_the_answer_that_its_row_had_through_crashes_and_rescales() {
    let service = Service::new(|world, keys| (ms(12), Ok(vec![world.now_micros(); keys.len()])));
    for (between, disk) in [("", None), ("", Some(1)), ("drop = ['id']", None), ("drop = ['id']", Some(1))] {
        let mut sim = Sim::new(7);
        sim.disk_budget_bytes = disk;
        for parallelism in [1, 3, 2] {
            sim.start(&changing_table(&service, between).set(format!("parallelism={parallelism}")));
            sim.run_checkpoints(2);
        }
        sim.finish();
        assert_eq!(live_rows(&sim), sorted((0..10).step_by(2).map(|id| (id % 3, 2))));
    }
}

#[test]
fn a_refused_row_is_never_retracted_and_its_update_is_an_insert() {
    let service =
        Service::new(|_, keys| (ms(1), if keys == [1] { Err(Unanswered::Refused("no".into())) } else { tens(keys) }));
    let sim = Sim::finished(&with_errors(changing_table(&service, "")));
    let kinds = sim.committed("out").into_iter().filter(|row| row.number("id") == 4).map(|row| row.change);
    assert_eq!(Vec::from_iter(kinds), [INSERT, DELETE, INSERT]);
    assert_eq!((live_rows(&sim).len(), sim.committed("bad").len()), (5, 10));
}

#[test]
fn waiting_rows_follow_a_new_column_but_not_a_new_type() {
    let file = |service: &Service, columns: &str| {
        JobFile::new(OFTEN)
            .source("in", Split::file(numbered(0..5)), "")
            .transform("some", &format!("input = 'in'; columns = {{ {columns} }}"))
            .lookup("ask", service, "input = 'some'; by = 'id'")
            .sink("out", "input = 'ask'; select = ['id', 'answer', 'twice']")
    };
    let mut sim = Sim::of(&file(&taking(HOUR), "twice = 'id * 2'"));
    sim.run_checkpoints(2);
    sim.start(&file(&taking(ms(1)), "twice = 'id > 2'"));
    assert!(sim.run().unwrap_err().message.contains("rows wait in it, but their column `twice` is int64, not bool"));
    sim.start(&file(&taking(ms(1)), "other = 'id', twice = 'id * 2'"));
    sim.finish();
    assert_answered(&sim, 0..5);
    assert_eq!(column(&sim.committed("out"), "twice"), [0, 2, 4, 6, 8]);
}

#[test]
fn a_key_that_breaks_the_service_is_refused_after_a_restart_too() {
    let poisoned = |delay| {
        Service::new(move |_, keys| {
            (delay, if keys.contains(&19) { Err(Unanswered::Broke("status 500".into())) } else { tens(keys) })
        })
    };
    // Only that key waits, or it is in the only request.
    for (delay, keys) in [(ms(1), "by = 'id'"), (HOUR, "by = 'id'; most-keys = 100")] {
        let file = |delay| {
            with_errors(job("checkpoints.interval = '1s'", Split::file(numbered(0..20)), &poisoned(delay), keys))
        };
        let mut sim = Sim::of(&file(delay));
        sim.run_checkpoints(1);
        sim.start(&file(ms(1)));
        sim.finish();
        assert_answered(&sim, 0..19);
    }
}

#[test]
fn a_service_that_breaks_at_random_has_no_key_refused() {
    let service = Service::new(|world, keys| {
        (ms(1), if world.draw(fastrand::Rng::bool) { Err(Unanswered::Broke("status 500".into())) } else { tens(keys) })
    });
    let file =
        job("checkpoints.interval = 'off'", Split::file(numbered(0..3_000)), &service, "by = 'id'; concurrency = 50");
    assert_answered(&Sim::finished(&file), 0..3_000);
}
