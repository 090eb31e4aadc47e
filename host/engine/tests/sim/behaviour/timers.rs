//! Timers on both clocks.

pub mod chains;

use wasmill_api::guest::TimerWrites;

use super::*;
use crate::harness::{Cx, START_MICROS, Sim};

const WALL_CLOCK: u8 = TimerWrites::PROCESSING_TIME;
const PATIENT: &str = "event-time = { column = 'time', max-out-of-order = '1h' }";

/// Each timer gives its time as `id` and its tag as `value`, and then does `also`.
fn reporting(on_row: fn(&mut Cx<'_>, Row), also: fn(&mut Cx<'_>, i64, i64)) -> Logic {
    Logic::new(on_row).output("", Keeps::Key, &["id", "value"]).timers(move |cx, time, tag| {
        cx.emit(0, &[time, tag]);
        also(cx, time, tag);
    })
}

/// Sets a timer at the row's time, tagged with its value.
fn set_tagged(cx: &mut Cx<'_>, row: Row) {
    cx.timer(0, row.time, row.value);
}

#[test]
pub fn timers_are_unique_by_key_tag_and_time_and_fire_in_time_order() {
    let timers = [(1, 30, 0), (1, 10, 0), (2, 10, 0), (1, 10, 1), (1, 10, 0), (1, 20, 0), (2, 10, 0), (1, -5, 0)];
    let rows = timers.map(|(key, time, value)| Row { key, value, ..at(time) });
    for batch_rows in [1, 8192] {
        let file = keyed_job("", Split::file(rows), PATIENT, reporting(set_tagged, |_, _, _| {}));
        let committed = Sim::finished(&file.batch_rows(batch_rows)).committed("out");
        let of_key = |key| Vec::from_iter(committed.iter().filter(|row| row.number("key") == key).cloned());
        assert_eq!(pairs(&of_key(1), "id", "value"), [(-5, 0), (10, 0), (10, 1), (20, 0), (30, 0)]);
        assert_eq!(pairs(&of_key(2), "id", "value"), [(10, 0)]);
        assert!(committed.iter().all(|row| row.time == Some(row.number("id"))), "output takes its timer's time");
    }
}

#[test]
pub fn a_timer_fires_when_the_watermark_reaches_it_and_before_that_watermark_goes_on() {
    let file = keyed_job("", trickle([at(100), at(100), at(101), at(500), at(500)]), TIMED, alarms())
        .window("tumble", None, "input = 'op'; tumble = '1us'")
        .sink("windows", "input = 'tumble'")
        .set("window.tumble.aggregate.value=max(id)");
    let sim = Sim::finished(&file);
    assert_eq!(pairs(&sim.committed("out"), "id", "watermark"), [(100, 100), (101, 499), (500, i64::MAX)]);
    assert_eq!(column(&sim.committed("windows"), "value"), [100, 101, 500]);
}

#[test]
pub fn a_due_timer_that_a_timer_sets_fires_in_the_same_pass_and_a_deleted_one_never() {
    let logic = reporting(set_tagged, |cx, time, _| {
        cx.timer(TimerWrites::DELETE, 125, 1);
        cx.timer(0, time + 10, 2);
    });
    let split = Split::default().rows(ms(0), [at(100), at(125), at(145)]);
    let mut sim = Sim::of(&keyed_job("", split, TIMED, logic));
    sim.run_to(ms(10));
    assert_eq!(pairs(&sim.written("out"), "id", "value"), [(100, 1), (110, 2), (120, 2), (130, 2), (140, 2)]);
}

#[test]
pub fn timers_of_one_key_share_calls_only_where_the_module_allows() {
    for groups in [true, false] {
        let logic = reporting(set_tagged, |_, _, _| {}).groups_timers(groups);
        let sim = Sim::finished(&keyed_job(
            "",
            Split::file((0..500).map(|time| Row { key: 1, ..at(time) })),
            PATIENT,
            logic.clone(),
        ));
        assert_eq!(column(&sim.committed("out"), "id"), Vec::from_iter(0..500));
        assert_eq!(logic.calls.lock().len() < 500, groups);
    }
}

#[test]
pub fn grouped_timers_that_set_and_delete_each_other_fire_as_they_would_alone() {
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let rows =
            Vec::from_iter((0..150).map(|_| Row { key: rng.i64(0..3), value: rng.i64(1..200), ..at(rng.i64(0..100)) }));
        let fired = [true, false].map(|groups| {
            let logic = reporting(set_tagged, |cx, time, tag| match tag % 50 {
                1 => (1..200).for_each(|other| cx.timer(TimerWrites::DELETE, time + 2, other)),
                2 => cx.timer(0, time + tag / 50, 0),
                3 => cx.timer(0, time - 5, 0),
                _ => {}
            });
            let file = keyed_job("", Split::file(rows.clone()), PATIENT, logic.groups_timers(groups));
            let mut committed = Sim::finished(&file).committed("out");
            committed.sort_by_key(|row| row.number("key"));
            pairs(&committed, "id", "value")
        });
        assert_eq!(fired[0], fired[1], "seed {seed}");
    }
}

#[test]
pub fn a_handler_that_would_fail_on_a_deleted_timer_costs_no_row_and_few_calls() {
    for names_row in [true, false] {
        let failures = std::sync::Arc::new(parking_lot::Mutex::new(0));
        let counted = failures.clone();
        let logic = Logic::new(set_tagged).output("", Keeps::Key, &["id"]).timers(move |cx, time, _| {
            cx.emit(0, &[time]);
            cx.timer(TimerWrites::DELETE, time + 1, 0);
            if time % 2 == 1 {
                *counted.lock() += 1;
                cx.fail(names_row);
            }
        });
        let rows = (0..2000).map(|time| Row { key: 1, value: 0, ..at(time) });
        let sim = Sim::finished(&keyed_job("", Split::file(rows), PATIENT, logic));
        assert_eq!(column(&sim.committed("out"), "id"), Vec::from_iter((0..2000).step_by(2)));
        assert!((1..10).contains(&*failures.lock()), "{failures:?}");
    }
}

#[test]
pub fn a_burst_of_timers_yields_to_barriers() {
    let rows = (0..300).map(|key| Row { key, ..at(key) }).chain([at(7_200 * SECOND)]);
    let logic = reporting(set_tagged, |_, _, _| {}).cost(ms(1));
    let mut sim = Sim::of(&keyed_job(OFTEN, Split::default().rows(ms(0), rows), PATIENT, logic));
    sim.run_until(|sim| sim.committed("out").len() == 300);
    let committed = sim.committed("out");
    let largest = committed.chunk_by(|a, b| a.checkpoint == b.checkpoint).map(<[Written]>::len).max();
    assert!(largest <= Some(60), "{largest:?} timers of a millisecond each fired between two barriers");
}

#[test]
pub fn a_wall_clock_timer_fires_on_time_without_rows_or_barriers() {
    let logic = reporting(|cx, row| cx.timer(WALL_CLOCK, START_MICROS + row.id, 0), |_, _, _| {});
    let split = Split::default().rows(ms(0), [at(3_500 * MILLISECOND), at(40 * MILLISECOND)]);
    let mut sim = Sim::of(&keyed_job("checkpoints.interval = 'off'", split, "", logic));
    sim.run_until(|sim| sim.written("out").len() == 2);
    assert_eq!(Vec::from_iter(sim.written("out").iter().map(|row| row.written_at.as_millis())), [40, 3_500]);
}

#[test]
pub fn a_wall_clock_timer_that_came_due_while_the_job_was_down_fires_at_the_start() {
    let logic = reporting(|cx, _| cx.timer(WALL_CLOCK, START_MICROS + SECOND, 7), |_, _, _| {});
    let file = keyed_job(OFTEN, Split::default().rows(ms(0), [at(0)]), "", logic);
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(1);
    sim.world.pass(ms(5_000));
    sim.start(&file);
    sim.run_checkpoints(1);
    assert_eq!(column(&sim.committed("out"), "value"), [7]);
}

#[test]
pub fn a_repeating_wall_clock_timer_fires_once_more_at_the_end_and_lets_the_job_finish() {
    let logic = reporting(
        |cx, _| cx.timer(WALL_CLOCK, START_MICROS + 10 * MILLISECOND, 1),
        |cx, time, tag| cx.timer(WALL_CLOCK, time + 10 * MILLISECOND, tag + 1),
    );
    let sim = Sim::finished(&keyed_job("", Split::default().rows(ms(0), [at(0)]).end(ms(35)), "", logic));
    assert_eq!(column(&sim.committed("out"), "value"), [1, 2, 3, 4]);
    assert!(sim.now() < ms(40));
}

#[test]
pub fn a_failing_timer_goes_to_errors_with_its_key_and_the_others_fire() {
    fn fail_some<const NAMES_ROW: bool>(cx: &mut Cx<'_>, time: i64, _tag: i64) {
        if cx.timer_key % 5 == 3 && time < 100 {
            cx.fail(NAMES_ROW);
        }
    }
    let timers = || (0..40).flat_map(|key| [(key, key), (key, key + 100)]);
    for fail in [fail_some::<true>, fail_some::<false>] {
        let rows = timers().map(|(key, time)| Row { key, ..at(time) });
        let file = keyed_job("", Split::file(rows), PATIENT, reporting(set_tagged, fail));
        let sim = Sim::finished(&file.sink("errors", "input = 'op.errors'"));
        let fired = timers().filter(|&(key, time)| key % 5 != 3 || time >= 100);
        assert_eq!(sorted(pairs(&sim.committed("out"), "key", "id")), sorted(fired));
        let errors = sim.committed("errors");
        let records: Vec<_> = errors.iter().map(|row| row.text("record")).collect();
        assert_eq!(records, Vec::from_iter((0..8).map(|index| format!("{{\"key\":{}}}", index * 5 + 3))));
        assert_eq!(errors[0].text("location"), "the timer at 1970-01-01T00:00:00.000003Z");
    }
}
