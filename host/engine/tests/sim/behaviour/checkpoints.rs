//! How sources and checkpoints steer each other.

use super::*;
use crate::harness::Sim;

#[test]
fn paused_sources_read_nothing_until_the_first_barrier() {
    let file = keyed_job("checkpoints.interval = '1s'", trickle(numbered(0..20)), "", counter());
    for is_paused in [false, true] {
        let mut sim = Sim::of(&file.clone().set(format!("checkpoints.pause-sources-until-first={is_paused}")));
        sim.finish();
        let committed = sim.committed("out");
        assert_counted(&committed, 20);
        // The first checkpoint comes at once, and holds no row.
        assert_eq!(sim.figures().checkpoints_completed, if is_paused { 2 } else { 1 });
        assert!(committed.iter().all(|row| row.checkpoint == committed[19].checkpoint));
    }
}

#[test]
fn a_paused_source_waits_for_as_long_as_the_first_barrier_does() {
    let keys = "checkpoints = { interval = '10ms', min-pause = '300ms', pause-sources-until-first = true }";
    let mut sim = Sim::of(&keyed_job(keys, trickle(numbered(0..1_000)), "", counter()));
    sim.run_checkpoints(1);
    sim.world.set_faults(crate::harness::Faults { source: 1.0, ..Default::default() });
    sim.run_until(|sim| sim.figures().restarts == 1);
    sim.world.set_faults(Default::default());
    let read = sim.metrics("in").rows_out.get();
    sim.run_until(|sim| sim.metrics("in").rows_out.get() > read);
    assert!((ms(300)..ms(310)).contains(&sim.now()), "the restart is at 200 ms, but rows came at {:?}", sim.now());
}

#[test]
fn backlog_slows_checkpoints_until_the_input_of_the_start_is_read() {
    let files = [trickle(numbered(0..100)), Split { appears: ms(120), ..trickle(numbered(100..400)) }];
    let script = Script { sized: true, ..files.into() };
    for (during_backlog, completed) in [("40ms", 2), ("off", 0)] {
        let keys = format!("{OFTEN}; checkpoints.interval-during-backlog = '{during_backlog}'");
        let mut sim = Sim::of(&keyed_job(&keys, script.clone(), "watch = '5ms'", counter()));
        sim.run_to(ms(95));
        assert_eq!(sim.figures().checkpoints_completed, completed);
        sim.run_to(ms(205));
        assert_eq!(sim.figures().checkpoints_completed, completed + 11, "a file that comes later is no backlog");
    }
}

#[test]
fn a_stop_commits_what_was_read_and_leaves_timers_pending() {
    let file = keyed_job("", Split::default().rows(ms(0), [at(1), at(2)]).end(ms(50)), TIMED, alarms());
    let mut sim = Sim::of(&file);
    sim.run_to(ms(20));
    sim.ask_to_stop();
    assert_eq!(sim.run(), Ok(wasmill_engine::run::Outcome::Stopped));
    assert_eq!(column(&sim.committed("out"), "id"), [1]);
    sim.start(&file);
    sim.finish();
    assert_eq!(column(&sim.committed("out"), "id"), [1, 2]);
}

#[test]
fn a_snapshot_is_of_its_barrier_though_rows_change_state_while_it_is_encoded() {
    // Consecutive rows have keys far apart, so those behind a barrier reach entries that are not yet encoded.
    let key_of = |id: i64| if id < 1_000 { id } else { id * 377 % 1_000 };
    let rows = (0..8_000).map(|id| Row { key: key_of(id), ..at(id) });
    let logic = counter().cost(std::time::Duration::from_micros(10));
    let mut file = keyed_job(&format!("{OFTEN}; buffer = '4KiB'"), Split::file(rows), "", logic).batch_rows(64);
    file.tuning.snapshot_entries = 1;
    let mut sim = Sim::of(&file);
    for _ in 0..3 {
        sim.run_checkpoints(1);
        sim.start(&file);
    }
    sim.finish();
    let counts = sorted(pairs(&sim.committed("out"), "id", "count"));
    assert!(counts.into_iter().eq((0..8_000).map(|id| (id, id / 1_000 + 1))), "state saw a row twice, or never");
}
