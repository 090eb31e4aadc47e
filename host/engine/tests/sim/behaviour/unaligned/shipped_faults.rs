//! Faults that other engines have shipped with unaligned checkpoints.

use super::*;

#[test]
fn two_edges_between_the_same_steps_each_get_their_own_rows_back_after_a_rescale() {
    // A row that came back on the other edge would be counted under another key.
    let by_side = Logic::new(|cx, row| {
        let count = cx.value(cx.input).map_or(1, |old| old[0] + 1);
        cx.set_value(cx.input, Some(&[count]));
        cx.emit(0, &[row.id, cx.input as i64, count]);
    });
    let by_side = by_side.output("", Keeps::Nothing, &["id", "side", "count"]);
    let inputs = "inputs.a = { from = 'in', key-by = ['key'] }; inputs.b = { from = ['in', 'in'], key-by = ['id'] }";
    let file = JobFile::new(&format!("parallelism = 2; {UNALIGNED}"))
        .source("in", Split::file(numbered(0..300)), "")
        .operator("op", by_side.state(StateKind::Value, None).state(StateKind::Value, None).cost(ms(1)), inputs)
        .sink("out", "input = 'op'");
    let committed = rescaled(&roomy(file), "parallelism", &[3, 1, 4]);
    let [by_key, by_id] =
        [0, 1].map(|side| Vec::from_iter(committed.iter().filter(|row| row.number("side") == side).cloned()));
    assert_counted(&by_key, 300);
    assert_eq!(sorted(pairs(&by_id, "id", "count")), Vec::from_iter((0..300).flat_map(|id| [(id, 1), (id, 2)])));
}

#[test]
fn a_forward_edge_beside_a_shuffled_one_survives_a_rescale_with_rows_in_flight_further_on() {
    let file = JobFile::new(&format!("parallelism = 2; {UNALIGNED}"))
        .source("in", Split::file(numbered(0..300)), "")
        .operator("op", Logic::identity(), "input = [{ from = 'in', exchange = 'rebalance' }, 'in']")
        .sink("out", "input = 'op'; key-by = ['key']; rate = 1000");
    let committed = rescaled(&roomy(file), "parallelism", &[3, 1, 4]);
    assert_eq!(sorted(column(&committed, "id")), sorted((0..300).chain(0..300)));
}

#[test]
fn rows_in_flight_on_an_edge_that_a_rescale_chains_are_not_lost() {
    let file = JobFile::new(&format!("parallelism = 2; {UNALIGNED}"))
        .source("in", Split::file(numbered(0..300)), TIMED)
        .operator("pass", witness().cost(ms(1)), "input = 'in'; parallelism = 3")
        .sink("out", "input = 'pass'; key-by = ['key']; rate = 500");
    let chains = |assignment: &str| file.clone().set(assignment).plan().physical.chains.len();
    assert_eq!((chains("parallelism=2"), chains("parallelism=3")), (3, 2));
    let committed = rescaled(&roomy(file), "parallelism", &[1, 3, 2]);
    assert_eq!(sorted(column(&committed, "id")), Vec::from_iter(0..300));
    assert!(pairs(&committed, "watermark", "time").iter().all(|(watermark, time)| watermark < time));
}

#[test]
fn barriers_of_aborted_checkpoints_may_overtake_after_newer_ones_have_arrived() {
    let file = backlogged(400)
        .source("slow", Split::default().end(ms(150)), TIMED)
        .set("operator.op.input=['in', 'slow']")
        .set("checkpoints.timeout=50ms")
        .set("checkpoints.tolerable-failures=9");
    let mut sim = Sim::evenly(&file);
    sim.run_checkpoints(1);
    sim.stall(Some("slow"));
    sim.run_until(|sim| sim.figures().checkpoints_failed == 3);
    sim.stall(None);
    crash_into(&mut sim, &file.set("parallelism=2").set("checkpoints.timeout=1m"));
    assert!(sim.committed("out").len() > 80, "the output of the aborted checkpoints is committed too");
    sim.finish();
    assert_counted(&sim.committed("out"), 400);
}

#[test]
fn the_last_windows_come_out_when_a_barrier_overtakes_the_end_of_the_input_in_a_burst() {
    let rows = (0..400).map(|key| Row { key, ..at(key * MILLISECOND) });
    let patient = format!("{TIMED}; event-time.max-out-of-order = '1h'");
    let file = keyed_job(UNALIGNED, Split::file(rows), &patient, alarms().cost(Duration::from_micros(200)))
        .window("hourly", None, "input = 'op'; tumble = '1h'")
        .sink("totals", "input = 'hourly'")
        .set("window.hourly.aggregate.value=max(id)")
        .set("sink.out.key-by=['key']")
        .set("sink.out.rate=500")
        .set(DURING_RECOVERY);
    let mut sim = Sim::of(&roomy(file.clone()));
    for parallelism in [2, 1, 3, 1, 2] {
        sim.run_to(sim.now() + ms(15));
        crash_into(&mut sim, &roomy(file.clone()).set(format!("parallelism={parallelism}")));
    }
    assert!((1..400).contains(&sim.committed("out").len()), "the burst is interrupted");
    sim.finish();
    assert_eq!(sorted(column(&sim.committed("out"), "key")), Vec::from_iter(0..400));
    assert_eq!(pairs(&sim.committed("totals"), "id", "value"), [(400, 399 * MILLISECOND)]);
}

#[test]
fn a_job_can_restart_again_and_again_from_a_checkpoint_taken_during_recovery() {
    let file = backlogged(3_000).set(DURING_RECOVERY).set("checkpoints.retain=1");
    let mut sim = Sim::of(&file);
    for restart in 0..20 {
        // Every other process dies before it completes a checkpoint of its own.
        crash_into(&mut sim, &file.clone().set(format!("parallelism={}", 1 + restart % 4)));
        sim.run_to(sim.now() + ms(3));
        sim.start(&file.clone().set(format!("parallelism={}", 1 + restart % 3)));
    }
    sim.finish();
    assert_counted(&sim.committed("out"), 3_000);
}

#[test]
fn rows_in_flight_behind_a_sink_that_stalls_for_longer_than_idle_after_do_not_become_late() {
    let splits = [Split::file(numbered(0..1_000)), Split::file(numbered(5_000..6_000))];
    let file = JobFile::new(&format!("parallelism = 2; buffer = '4KiB'; {UNALIGNED}"))
        .source("in", splits, &format!("{TIMED}; event-time.idle-after = '50ms'"))
        .window("tumble", None, &format!("{BY_KEY}; tumble = '10ms'"))
        .sink("out", "input = 'tumble'; key-by = ['key']")
        .batch_rows(16);
    let mut sim = Sim::of(&file.clone().set("sink.out.rate=0.001"));
    sim.run_to(ms(1_000));
    assert!(sim.metrics("in").rows_out.get() < 1_000, "the stall reaches the source");
    assert_eq!(sim.metrics("tumble").late.get(), 0);
    crash_into(&mut sim, &file.set("window.tumble.parallelism=1"));
    sim.finish();
    let counted: i64 = column(&sim.committed("out"), "id").iter().sum();
    assert_eq!((sim.metrics("tumble").late.get(), counted), (0, 2_000));
}
