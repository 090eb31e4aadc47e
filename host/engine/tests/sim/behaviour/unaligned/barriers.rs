//! What an unaligned barrier waits for, and what it does not.

use wasmill_api::{Storage, change};
use wasmill_engine::run::{Outcome, Request};

use super::*;
use crate::harness::Record;

/// Of the next `count` checkpoints.
fn longest_checkpoint(sim: &mut Sim, count: usize) -> Duration {
    let next = |_| {
        sim.run_checkpoints(1);
        sim.figures().last_duration
    };
    (0..count).map(next).max().expect("there is one")
}

#[test]
fn a_barrier_overtakes_a_backlog_once_aligned_timeout_has_passed() {
    let file = backlogged(2_000);
    for (assignment, duration, overtakes) in [
        ("checkpoints.mode=aligned", ms(1_900)..ms(2_100), false),
        ("checkpoints.aligned-timeout=0s", ms(0)..ms(30), true),
        ("checkpoints.aligned-timeout=300ms", ms(300)..ms(330), true),
        ("checkpoints.aligned-timeout=5s", ms(1_900)..ms(2_100), false),
    ] {
        let mut sim = Sim::of(&file.clone().set(assignment));
        let took = longest_checkpoint(&mut sim, 1);
        assert!(duration.contains(&took), "it took {took:?} with {assignment}");
        assert_eq!(in_flight_bytes(&sim) > 0, overtakes, "with {assignment}");
        sim.finish();
        assert_counted(&sim.committed("out"), 2_000);
    }
}

#[test]
fn aligned_timeout_wakes_tasks_that_wait_for_a_rate() {
    let file = JobFile::new(&format!("{UNALIGNED}; checkpoints.aligned-timeout = '50ms'; buffer = '1KiB'"))
        .source("in", Split::file(numbered(0..500)), "")
        .operator("op", counter(), BY_KEY)
        .sink("out", "input = { from = 'op', exchange = 'rebalance' }; rate = 0.1");
    let took = longest_checkpoint(&mut Sim::of(&file), 5);
    assert!((ms(50)..ms(55)).contains(&took), "{took:?}");
}

#[test]
fn a_barrier_does_not_wait_for_a_rate_or_a_slow_step_within_a_chain() {
    let tenfold = || Logic::new(|cx, _| (0..10).for_each(|_| cx.emit(0, &[]))).output("", Keeps::Row, &[]);
    let source =
        || JobFile::new(&format!("parallelism = 4; {UNALIGNED}")).source("in", Split::file(numbered(0..9_000)), TIMED);
    let keyed = |logic| source().operator("op", logic, BY_KEY);
    let windows = || source().window("op", None, &format!("{BY_KEY}; tumble = '1ms'"));
    let slow = |file: JobFile| file.operator("slow", Logic::identity().cost(ms(1)), "input = 'op'");
    for (name, file) in [
        ("a very low rate", keyed(counter()).sink("out", "input = 'op'; rate = 5")),
        ("a rate", keyed(counter()).sink("out", "input = 'op'; rate = 500")),
        ("a rate after a source", source().sink("out", "input = 'in'; rate = 5")),
        ("a rate after a flat-map", keyed(tenfold()).sink("out", "input = 'op'; rate = 2000")),
        ("a rate after a window", windows().sink("out", "input = 'op'; rate = 500")),
        ("a slow step", slow(keyed(counter())).sink("out", "input = 'slow'")),
    ] {
        let mut sim = Sim::evenly(&roomy(file));
        sim.run_to(ms(2_000));
        let written = sim.written("out").len();
        let took = longest_checkpoint(&mut sim, 25);
        // Turns take as long as their calls, and all the tasks share one thread.
        assert!(took < ms(if name == "a slow step" { 400 } else { 60 }), "{took:?} behind {name}");
        assert!(sim.written("out").len() > written && sim.result().is_none(), "rows still flow behind {name}");
    }
}

#[test]
fn a_low_rate_that_is_not_reached_holds_nothing_up() {
    let rare = Logic::new(|cx, row| cx.emit(usize::from(row.id == 5), &[]));
    let file = keyed_job(
        UNALIGNED,
        trickle(numbered(0..50)),
        "",
        rare.output("", Keeps::Row, &[]).output("rare", Keeps::Row, &[]),
    );
    let sim = Sim::finished(&file.sink("alerts", "input = 'op.rare'; rate = 0.1"));
    assert_eq!((sim.committed("alerts").len(), sim.committed("out").len()), (1, 49));
    assert!(sim.now() < ms(100), "it took {:?}", sim.now());
}

#[test]
fn checkpoints_make_no_room_for_more_rows_and_leave_no_files_behind() {
    let file = JobFile::new(&format!("parallelism = 2; buffer = '8KiB'; checkpoints.retain = 1; {UNALIGNED}"))
        .source("in", Split::file(numbered(0..5_000)), "")
        .operator("op", Logic::identity(), BY_KEY)
        .sink("out", "input = { from = 'op', exchange = 'rebalance' }; rate = 0.001");
    let mut sim = Sim::of(&roomy(file).batch_rows(16));
    sim.run_checkpoints(2);
    let (read, stored) = (sim.metrics("in").rows_out.get(), in_flight_bytes(&sim));
    assert!(longest_checkpoint(&mut sim, 50) < ms(5), "tasks that are blocked on their output pass barriers");
    assert_eq!((sim.metrics("in").rows_out.get(), in_flight_bytes(&sim)), (read, stored));
    // A row takes a byte for its kind, 8 for its length and 9 for each column.
    assert_eq!(stored, (read - sim.written("out").len() as u64) * (9 + 4 * 9));
    assert_eq!(sim.storage.list("data").map(|files| files.len()), Ok(1));
}

#[test]
fn a_task_with_a_forward_rescale_or_broadcast_edge_stays_aligned() {
    for exchange in ["forward", "rescale", "broadcast"] {
        let inputs = format!(
            "inputs.a = {{ from = 'in', exchange = 'rebalance' }}; inputs.b = {{ from = 'in', exchange = '{exchange}' }}"
        );
        let slow = Logic::new(|cx, row| cx.emit(0, &[row.id])).output("", Keeps::Nothing, &["id"]).cost(ms(1));
        let file = JobFile::new(UNALIGNED)
            .source("in", Split::file(numbered(0..200)), "")
            .operator("op", slow, &inputs)
            .sink("out", "input = 'op'");
        let mut sim = Sim::of(&roomy(file));
        assert!(longest_checkpoint(&mut sim, 1) > ms(300), "with {exchange}");
        assert_eq!(in_flight_bytes(&sim), 0);
    }
}

#[test]
fn a_checkpoint_on_request_and_a_stop_are_aligned() {
    let file = keyed_job(UNALIGNED, Split::file(numbered(0..5_000)), "", counter().cost(ms(1)));
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(2);
    assert!(in_flight_bytes(&sim) > 0);
    let ticket = sim.request(Request::Checkpoint);
    sim.run_until(|_| ticket.poll().is_some_and(|answer| answer.is_ok()));
    assert_eq!(in_flight_bytes(&sim), 0);

    sim.run_checkpoints(2);
    assert!(in_flight_bytes(&sim) > 0);
    sim.ask_to_stop();
    assert_eq!((sim.run(), in_flight_bytes(&sim)), (Ok(Outcome::Stopped), 0));
    assert_counted(&sim.committed("out"), sim.metrics("in").rows_out.get() as i64);
}

#[test]
fn a_barrier_does_not_part_the_halves_of_an_update() {
    let halves = |row: Row| [change::UPDATE_BEFORE, change::UPDATE_AFTER].map(|kind| Record::Row(kind, row));
    let split = numbered(0..100).flat_map(halves).fold(Split::default(), |split, it| split.record(ms(0), it));
    let file = JobFile::new(UNALIGNED)
        .source("in", split.end(ms(0)), "format = 'debezium-json'; primary-key = ['key']; upsert = false")
        .sink("out", &format!("{BY_KEY}; change-column = 'change'; rate = 250"));
    let sim = Sim::finished(&roomy(file));
    let lasts: Vec<u8> =
        sim.files().flat_map(|(_, files)| files).map(|(_, rows)| rows[rows.len() - 1].change).collect();
    assert!(lasts.len() > 50 && lasts.iter().all(|&kind| kind == change::UPDATE_AFTER), "{lasts:?}");
}
