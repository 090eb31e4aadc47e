//! Sources that wait for other sources.

use super::*;
use crate::harness::Sim;

fn rows_read(sim: &Sim, source: &str) -> u64 {
    sim.metrics(source).rows_out.get()
}

#[test]
fn a_source_starts_once_another_has_ended_and_event_time_carries_on() {
    for seed in 0..20 {
        let history = [0, 1].map(|half| trickle(numbered(0..200).filter(|row| row.id % 2 == half)));
        let live = [0, 1, 2].map(|third| Split::file(numbered(200..305).filter(|row| row.id % 3 == third)));
        let file = JobFile::new(&format!("{OFTEN}; parallelism = {}", 2 + seed % 2))
            .source("live", live, &format!("{TIMED}; after = 'history'"))
            .source("history", history, TIMED)
            .window("w", None, "input = ['live', 'history']; tumble = '15ms'")
            .sink("out", "input = 'w'");
        let mut sim = Sim::new(seed);
        sim.start(&file);
        sim.run_to(ms(60));
        assert!(rows_read(&sim, "live") == 0 && sim.written("out").len() >= 6);
        sim.run_to(ms(78 + seed));
        sim.start(&file);
        sim.finish();
        assert_eq!(column(&sim.committed("out"), "id"), [&[15; 20][..], &[5]].concat());
    }
}

#[test]
fn max_drift_holds_across_the_sources_that_set_it_and_meet() {
    let drift = format!("{TIMED}; event-time.max-drift = '20ms'");
    for (slow_keys, inputs, is_held) in
        [(&*drift, "['fast', 'slow']", true), (TIMED, "['fast', 'slow']", false), (&drift, "'fast'", false)]
    {
        let file = JobFile::new("")
            .source("fast", Split::file(numbered(0..500)), &drift)
            .source("slow", trickle(numbered(0..100)), slow_keys)
            .sink("out", &format!("input = {inputs}"));
        let mut sim = Sim::of(&file.batch_rows(5));
        sim.run_to(ms(50));
        let read = rows_read(&sim, "fast");
        assert!(if is_held { (65..=80).contains(&read) } else { read == 500 }, "{read} rows with {slow_keys}");
        sim.finish();
    }
}

#[test]
fn a_join_holds_back_the_side_that_runs_ahead_but_not_for_a_quiet_one() {
    let rows = |count: i64| (0..count).map(|id| Row { key: id, id, value: 1, time: id });
    let job = |slow: Split, keys: &str| {
        let file = JobFile::new("").source("fast", Split::file(rows(150_000)), TIMED).source(
            "slow",
            slow,
            &format!("{TIMED}; {keys}"),
        );
        Sim::of(&file.join("j", "left = 'fast'; right = 'slow'; within.after = '1us'").sink("out", "input = 'j'"))
    };
    let mut sim = job(Split::file(rows(200)), "rate = 100");
    sim.run_to(ms(1000));
    assert!((32_768..100_000).contains(&rows_read(&sim, "fast")));
    sim.finish();
    assert_eq!(sim.committed("out").len(), 200);

    let mut sim = job(Split::default().rows(ms(0), rows(10)), "");
    sim.run_to(ms(1000));
    assert_eq!(rows_read(&sim, "fast"), 150_000);
}

#[test]
fn a_later_source_without_rows_moves_time_on_from_where_the_earlier_ended() {
    for keys in ["", "watch = '5ms'"] {
        let file = JobFile::new("parallelism = 2")
            .source("history", Split::file(numbered(0..15)), TIMED)
            .source(
                "live",
                Split::default(),
                &format!("{TIMED}; after = 'history'; event-time.advance-when-idle = '20ms'; {keys}"),
            )
            .window("w", None, "input = ['history', 'live']; tumble = '10ms'")
            .sink("out", "input = 'w'");
        let mut sim = Sim::of(&file);
        sim.run_to(ms(50));
        assert_eq!(column(&sim.written("out"), "id"), [10, 5]);
    }
}

#[test]
fn a_later_source_on_the_other_side_of_a_join_holds_its_watermark() {
    let file = JobFile::new("")
        .source("table", trickle(numbered(0..50)), TIMED)
        .source("rows", Split::file(numbered(0..50)), &format!("{TIMED}; after = 'table'"))
        .join("j", "left = 'rows'; right = 'table'; as-of = true")
        .sink("out", "input = 'j'");
    assert_eq!(
        sorted(pairs(&Sim::finished(&file).committed("out"), "id", "r_id")),
        Vec::from_iter((0..50).map(|id| (id, id)))
    );
}
