//! Credit, slicing and `rate`.

use super::*;
use crate::harness::Sim;

#[test]
fn a_stalled_sink_bounds_what_sources_read() {
    let splits = [Split::file(numbered(0..5_000)), Split::file(numbered(5_000..10_000))];
    let file = JobFile::new("parallelism = 2; buffer = '4KiB'; checkpoints.interval = 'off'")
        .source("in", splits, "")
        .operator("op", Logic::identity(), BY_KEY)
        .sink("out", "input = { from = 'op', exchange = 'rebalance' }")
        .batch_rows(32);
    let mut sim = Sim::of(&file);
    sim.stall(Some("out"));
    sim.run_to(ms(60_000));
    // Four tasks have inboxes, a row takes 32 bytes, and each of the eight channels may be overdrawn by a batch.
    let read = sim.metrics("in").rows_out.get();
    assert!((1..=4 * 4096 / 32 + 8 * 32).contains(&read), "{read} rows were read");
    sim.stall(None);
    sim.finish();
    assert_eq!(sorted(column(&sim.committed("out"), "id")), Vec::from_iter(0..10_000));
}

#[test]
fn one_row_may_grow_past_the_whole_buffer() {
    let flood = Logic::new(|cx, _| (0..2_000).for_each(|copy| cx.emit(0, &[copy]))).output("", Keeps::Row, &["key"]);
    let file = JobFile::new("parallelism = 2; buffer = '1KiB'")
        .source("one", Split::file(numbered(0..2)), "")
        .operator("in", flood, "input = 'one'")
        .operator("op", counter(), BY_KEY)
        .sink("out", "input = 'op'");
    let counts = sorted(pairs(&Sim::finished(&file.batch_rows(64)).committed("out"), "key", "count"));
    assert_eq!(counts, Vec::from_iter((0..2_000).flat_map(|key| [(key, 1), (key, 2)])));
}

#[test]
fn a_slow_operator_gets_calls_of_a_few_milliseconds() {
    let logic = counter().cost(ms(1));
    let sim = Sim::finished(&keyed_job("", Split::file(numbered(0..500)), "", logic.clone()));
    assert_counted(&sim.committed("out"), 500);
    let calls = logic.calls.lock();
    assert!(calls[1..].iter().all(|&rows| rows <= 10) && calls.len() <= 150, "{calls:?}");
}

#[test]
fn a_rate_is_smooth_over_all_subtasks_and_lets_barriers_pass() {
    for (source, sink) in [("rate = 1000", "input = 'in'"), ("", "input = 'in'; rate = 1000")] {
        // The second of quiet in the middle must not be saved up.
        let split =
            |ids: Range<i64>| Split::default().rows(ms(0), numbered(ids.clone())).rows(ms(2_000), numbered(ids));
        let splits = [split(0..400).end(ms(0)), split(400..800).end(ms(0))];
        let file = JobFile::new("parallelism = 2; checkpoints.interval = '100ms'").source("in", splits, source);
        let sim = Sim::finished(&file.sink("out", sink));
        let written = sim.written("out");
        assert_eq!(written.len(), 1_600);
        for (span, rows) in [(ms(0), 100), (ms(100), 200), (ms(500), 600)] {
            let is_smooth = written.windows(rows + 1).all(|run| run[rows].written_at - run[0].written_at > span);
            assert!(is_smooth, "more than {rows} rows in {span:?} with {source}{sink}");
        }
        assert!(sim.now() < ms(2_850), "the rate is reached: it took {:?}", sim.now());
        let largest = sim.files().flat_map(|(_, files)| files).map(|(_, rows)| rows.len()).max();
        assert!(largest <= Some(250), "{largest:?} rows came between two barriers with {source}{sink}");
    }
}

#[test]
fn an_aligned_checkpoint_stays_quick_behind_a_slow_step() {
    let job = |logic: Logic, sink: &str| {
        JobFile::new("parallelism = 2; checkpoints.interval = '1s'")
            .source("in", Split::file(numbered(0..20_000)), "")
            .operator("op", logic, BY_KEY)
            .sink("out", sink)
    };
    for (name, file) in [
        ("a slow step", job(counter().cost(ms(1)), "input = 'op'")),
        ("a rate in the chain", job(counter(), "input = 'op'; rate = 1000")),
        ("a rate two shuffles on", job(counter(), "input = 'op'; key-by = ['id']; rate = 1000")),
    ] {
        let mut sim = Sim::of(&file);
        for _ in 0..5 {
            sim.run_checkpoints(1);
            assert!(sim.figures().last_duration < ms(800), "{:?} behind {name}", sim.figures());
        }
        assert!(sim.written("out").len() > 4_500, "{name} is kept busy");
    }
}

#[test]
fn a_fast_step_soon_gets_full_batches() {
    let logic = Logic::new(|_, _| {}).output("", Keeps::Row, &[]);
    Sim::finished(&keyed_job("", Split::file(numbered(0..50_000)), "", logic.clone()).batch_rows(2_048));
    let calls = logic.calls.lock();
    assert!(calls.len() < 35, "{calls:?}");
}
