//! How rows in flight come back.

use wasmill_checkpoint::{StartFrom, savepoint};

use super::*;
use crate::harness::FakeStorage;

#[test]
fn rows_in_flight_reach_the_new_owners_of_their_keys_in_order_at_the_smallest_buffer() {
    let mut sim = Sim::of(&backlogged(1_500).set("parallelism=2"));
    for (parallelism, during_recovery) in [(5, true), (1, true), (3, true), (2, false)] {
        let file = backlogged(1_500).set(format!("parallelism={parallelism}")).set("buffer=1KiB");
        let file = file.set("sink.out.chain=false").set(format!("checkpoints.during-recovery={during_recovery}"));
        crash_into(&mut sim, &file.sink("other", BY_KEY).set("sink.out.key-by=['key']"));
    }
    sim.finish();
    let committed = sim.committed("out");
    assert_counted(&committed, 1_500);
    let of_key = |key| committed.iter().filter(move |row| row.number("key") == key).map(|row| row.number("id"));
    assert!((0..7).all(|key| of_key(key).is_sorted()));
}

#[test]
fn a_row_meets_the_same_side_of_the_watermark_after_subtasks_at_different_times_are_merged() {
    // Key 0 has most of the rows, so its subtask lags. Every tenth row is late.
    let row = |id: i64| {
        let (key, is_late) = (if id % 4 == 0 { id % 7 } else { 0 }, id % 10 == 8);
        Row { key, id, value: is_late.into(), time: (id - if is_late { 5 } else { 0 }) * MILLISECOND }
    };
    let file = keyed_job(UNALIGNED, Split::file((0..1_000).map(row)), TIMED, witness().cost(ms(1)));
    let committed = rescaled(&roomy(file).set("parallelism=4"), "parallelism", &[1, 3, 2, 1]);
    assert_eq!(sorted(column(&committed, "id")), Vec::from_iter(0..1_000));
    for row in committed {
        assert_eq!(row.number("watermark") >= row.number("time"), row.number("value") == 1, "{row:?}");
    }
}

#[test]
fn only_with_during_recovery_does_a_checkpoint_complete_while_rows_replay() {
    for during_recovery in [false, true] {
        let file = backlogged(1_000).set(format!("checkpoints.during-recovery={during_recovery}"));
        let mut sim = Sim::evenly(&file);
        crash_into(&mut sim, &file.clone().set("parallelism=2"));
        let (start, stored) = (sim.now(), in_flight_bytes(&sim));
        sim.run_checkpoints(1);
        let (took, left) = (sim.now() - start, in_flight_bytes(&sim));
        if during_recovery {
            assert!(took < ms(200) && left > stored / 2, "{left} of {stored} bytes are left after {took:?}");
        } else {
            assert!(took > ms(900) && left == 0, "{left} bytes are left after {took:?}");
        }
        sim.start(&file);
        sim.finish();
        assert_counted(&sim.committed("out"), 1_000);
    }
}

#[test]
fn a_checkpoint_during_recovery_keeps_the_recovered_rows_that_are_not_yet_read() {
    let file = backlogged(1_000).set(DURING_RECOVERY).set("checkpoints.retain=1");
    let mut sim = Sim::evenly(&file);
    crash_into(&mut sim, &file.clone().set("parallelism=2"));
    let stored = in_flight_bytes(&sim);
    // The checkpoint that first stored the rows is deleted by now.
    sim.run_checkpoints(2);
    let (left, committed) = (in_flight_bytes(&sim), sim.committed("out").len());
    assert!(left > stored / 4 && committed < 750, "{left} of {stored} bytes are left after {committed} rows");
    sim.start(&file.clone().set("parallelism=3"));
    sim.finish();
    assert_counted(&sim.committed("out"), 1_000);
    assert_eq!(in_flight_bytes(&sim), 0);
}

#[test]
fn rows_in_flight_are_read_as_they_are_needed_and_not_stored_again() {
    let logic = counter().cost(Duration::from_micros(100));
    let file = keyed_job(UNALIGNED, Split::file(numbered(0..30_000)), "", logic).set(DURING_RECOVERY);
    let file = roomy(file).batch_rows(512).set("checkpoints.initial-delay=200ms");
    let mut sim = Sim::of(&file);
    crash_into(&mut sim, &file.clone().set("parallelism=2").set("checkpoints.initial-delay=0s"));
    let (stored, checked) = (in_flight_bytes(&sim), sim.storage.bytes_read());
    sim.run_checkpoints(3);
    let (read, written) = (sim.storage.bytes_read() - checked, sim.figures().last_bytes);
    assert!(stored > 1_000_000 && read < stored / 3 && written < stored / 10, "{stored}, {read}, {written}");
    sim.finish();
    assert_counted(&sim.committed("out"), 30_000);
}

#[test]
fn a_savepoint_of_a_crashed_job_holds_its_rows_in_flight() {
    let file = backlogged(300);
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(2);
    let (saved, stored) = (FakeStorage::new(&sim.world), in_flight_bytes(&sim));
    savepoint(&*sim.storage, saved.clone()).unwrap();
    sim.storage = FakeStorage::new(&sim.world);
    sim.start_from(&file.clone().set("parallelism=3"), StartFrom::Savepoint(saved));
    sim.run_until(|sim| sim.figures().restored.is_some());
    assert!(stored > 0 && in_flight_bytes(&sim) == stored);
    sim.start(&file);
    sim.finish();
    assert_counted(&sim.committed("out"), 300);
}

/// A join is restored with a long backlog for its first input, waiting at the step `slow`, and finds a
/// fast source on its second. Returns whether each key had all its recovered rows before any new one.
fn recovered_rows_go_first(slow: &str, assignments: &[&str]) -> bool {
    let cost = |step: &str| if step == slow { ms(1) } else { ms(0) };
    let join = Logic::new(|cx, row| cx.emit(0, &[row.id, cx.input as i64])).output("", Keeps::Key, &["id", "side"]);
    let inputs = "inputs.a = { from = 'op', key-by = ['key'] }; inputs.b = { from = 'fast', key-by = ['key'] }";
    let file = JobFile::new(&format!("parallelism = 2; {UNALIGNED}"))
        .source("in", Split::file(numbered(0..600)), "")
        .source("fast", Split::default().rows(ms(200), numbered(600..1_200)).end(ms(200)), "")
        .operator("op", Logic::identity().cost(cost("op")), BY_KEY)
        .operator("join", join.cost(cost("join")), inputs)
        .sink("out", "input = 'join'");
    let mut sim = Sim::of(&roomy(file.clone()));
    sim.run_to(ms(100));
    crash_into(&mut sim, &assignments.iter().fold(roomy(file).set("parallelism=3"), |file, it| file.set(*it)));
    assert!(sim.committed("out").len() < 200);
    sim.world.pass(ms(200));
    sim.finish();
    let written = sim.written("out");
    assert_eq!(sorted(column(&written, "id")), Vec::from_iter(0..1_200));
    (0..7).all(|key| written.iter().filter(|row| row.number("key") == key).map(|row| row.number("side")).is_sorted())
}

#[test]
fn a_join_takes_its_recovered_backlog_before_any_row_of_a_fast_source() {
    let pause = "checkpoints.pause-sources-until-first=true";
    for assignments in [&[][..], &[pause], &[DURING_RECOVERY], &[pause, DURING_RECOVERY]] {
        assert!(recovered_rows_go_first("join", assignments), "with {assignments:?}");
    }
}

#[test]
fn paused_sources_let_a_backlog_further_upstream_reach_a_join_first() {
    let rarely = "checkpoints.interval=1s";
    assert!(!recovered_rows_go_first("op", &[rarely]));
    assert!(recovered_rows_go_first("op", &[rarely, "checkpoints.pause-sources-until-first=true"]));
}
