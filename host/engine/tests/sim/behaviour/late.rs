//! Late rows fail a job, unless it reads or drops them. Rows that the job itself makes are never late.

use wasmill_api::FaultKind;
use wasmill_api::guest::TimerWrites;
use wasmill_checkpoint::StartFrom;
use wasmill_engine::run::Request;

use super::*;
use crate::harness::{START_MICROS, Sim, Subject, Swapper, UNTIL_THE_END};

const TUMBLE: &str = "tumble = '100us'";

/// The source `in`, the window `window` and the sink `out`.
fn windowed(split: Split, shape: &str) -> JobFile {
    JobFile::new(OFTEN)
        .source("in", split, TIMED)
        .window("window", None, &format!("{BY_KEY}; {shape}"))
        .sink("out", "input = 'window'")
}

/// Rows of time 10 and `second` come before a checkpoint, and those of 130 and 20 after it.
fn disordered(second: i64) -> Split {
    Split::default().rows(ms(0), [at(10), at(second)]).rows(ms(15), [at(130), Row { value: 77, ..at(20) }]).end(ms(15))
}

/// A machine on which `file` has failed for good, and why.
#[track_caller]
fn failed(file: &JobFile) -> (Sim, String) {
    let mut sim = Sim::of(file);
    let fault = sim.run().expect_err("a row is late");
    assert_eq!((fault.kind, sim.figures().restarts), (FaultKind::Lasting, 0));
    (sim, fault.message)
}

fn counts(sim: &Sim) -> Vec<(i64, i64)> {
    pairs(&sim.committed("out"), "window_start", "id")
}

#[test]
fn an_unread_late_row_fails_the_job_and_each_way_on_works_from_its_checkpoint() {
    let file = windowed(disordered(50), TUMBLE);
    let ways = [
        (file.clone().set("source.in.event-time.max-out-of-order=110us"), 3, 0),
        (file.clone().sink("late", "input = 'window.late'"), 2, 0),
        (file.clone().set("late=drop"), 2, 1),
        (file.clone().set("window.window.late=drop"), 2, 1),
    ];
    for (mended, in_first, dropped) in ways {
        let (mut sim, message) = failed(&file);
        let parts = ["110us late", r#"{"key":0,"value":77}"#, "00.000020Z", "by at least 110us\n", "\"window.late\""];
        assert!(parts.iter().all(|part| message.contains(part)) && message.contains("late = \"drop\""), "{message}");
        sim.start(&mended);
        sim.finish();
        assert!(sim.figures().restored.is_some());
        assert_eq!((counts(&sim), sim.metrics("window").late_dropped()), (vec![(0, in_first), (100, 1)], dropped));
        if mended.text.contains("window.late") {
            assert_eq!(column(&sim.committed("late"), "id"), [20]);
        }
    }
}

#[test]
fn the_failure_says_when_a_checkpoint_is_past_the_rows_window() {
    let (_, message) = failed(&windowed(disordered(120), TUMBLE));
    assert!(message.contains("by at least 110us, and start over with --fresh"), "{message}");
}

#[test]
fn a_sensitive_job_fails_without_the_row_or_its_time() {
    let (_, message) = failed(&windowed(disordered(50), TUMBLE).set("sensitive=true"));
    assert!(message.contains("110us late") && !message.contains("77") && !message.contains("1970"), "{message}");
}

#[test]
fn a_row_fails_the_job_if_any_window_that_it_belongs_in_has_closed() {
    let shapes = [
        "hop = { size = '200us', slide = '100us' }",
        "session = '115us'",
        "session = '50us'",
        "tumble = '100us'; allowed-lateness = '30us'",
    ];
    // The other key's row closes a session that the last row would have joined, and not that row's own.
    let split = || trickle([at(10), Row { key: 1, ..at(130) }, at(20)]);
    for shape in shapes {
        let (_, message) = failed(&windowed(split(), shape).set("sink.out.change-column=change"));
        assert!(message.contains("110us late"), "{shape}: {message}");
    }
}

#[test]
fn a_row_behind_the_watermark_that_misses_no_window_is_not_late() {
    let shapes = [
        "tumble = '200us'",
        "session = '120us'",
        "hop = { size = '15us', slide = '100us' }",
        "tumble = '100us'; allowed-lateness = '31us'",
        "tumble = '100us'; time = 'processing'",
    ];
    for shape in shapes {
        let sim = Sim::finished(&windowed(trickle([10, 130, 20].map(at)), shape).set("sink.out.change-column=change"));
        assert_eq!(sim.metrics("window").late.get(), 0, "{shape}");
    }
}

#[test]
fn dropped_rows_are_counted_once_across_crashes_and_rescales() {
    let rows = [at(SECOND)].into_iter().chain(numbered(0..90));
    let file = windowed(trickle(rows), TUMBLE).set("late=drop").set("source.in.parallelism=1");
    let mut sim = Sim::new(0);
    for (parallelism, until) in [(3, 25), (1, 48), (4, 65)] {
        sim.start(&file.clone().set(format!("parallelism={parallelism}")));
        sim.run_to(ms(until));
    }
    let narrower = sim.job(&file.set("parallelism=2"), sim.world.clone());
    let ticket = sim.request(Request::Rescale(Box::new(narrower)));
    sim.finish();
    assert!(ticket.wait().is_ok() && sim.metrics("window").late.get() < 50);
    assert_eq!(sim.metrics("window").late_dropped(), 90);
}

#[test]
fn a_module_on_probation_that_makes_rows_late_is_taken_back() {
    // Only a wide edition sees `extra`.
    let backdating = Logic::new(|cx, row| cx.emit_at(0, row.time - cx.extra * SECOND, &[])).output("", Keeps::Row, &[]);
    let file = JobFile::new("checkpoints.interval = '4ms'")
        .wide_source("in", trickle(numbered(0..30)), TIMED)
        .operator("op", backdating, "input = 'in'; select = ['key', 'value']")
        .window("window", None, "input = 'op'; key-by = ['key']; tumble = '1ms'")
        .sink("out", "input = 'window'");
    let (mut sim, mut swapper) =
        (Sim::new(0), Swapper::new(Subject { steps: vec!["op".into()], ..Subject::default() }, false));
    swapper.start(&mut sim, file, StartFrom::Latest);
    sim.run_to(ms(5));
    assert_eq!(swapper.swap(&mut sim, Some(UNTIL_THE_END), |edition, _| edition.is_wide = true), Ok(()));
    sim.finish();
    assert!(sim.metrics("window").late.get() > 0 && swapper.running(&sim).0.number == 0);
    assert_eq!(column(&sim.committed("out"), "id"), [1; 30]);
}

/// Gives each row's key again from a wall-clock timer, `delay` after the row.
fn echo(delay: i64) -> Logic {
    let logic = Logic::new(move |cx, row| cx.timer(TimerWrites::PROCESSING_TIME, cx.clocks.now + delay, row.id));
    logic.output("", Keeps::Key, &["id", "value"]).timers(|cx, _, id| cx.emit(0, &[id, 1]))
}

#[test]
fn the_rows_of_wall_clock_timers_are_never_late() {
    // Event time is far behind the clock or ahead of it, and timers fire on time or when the input ends.
    for (start, delay) in [(0, SECOND), (START_MICROS + SECOND, MILLISECOND), (START_MICROS + 9 * SECOND, SECOND)] {
        let file = JobFile::new("parallelism = 2")
            .source("in", trickle(numbered(0..20).map(|row| Row { time: start + row.time, ..row })), TIMED)
            .operator("op", echo(delay), BY_KEY)
            .window("window", None, "input = 'op'; key-by = ['key']; tumble = '1ms'")
            .sink("out", "input = 'window'");
        assert_eq!(column(&Sim::finished(&file).committed("out"), "id").iter().sum::<i64>(), 20, "{start} {delay}");
    }
}

#[test]
fn rows_in_order_are_not_late_when_their_source_wakes_and_one_path_is_slow() {
    let split = Split::default().rows(ms(0), numbered(0..7)).rows(ms(30), numbered(7..70)).end(ms(60));
    let file = JobFile::new("parallelism = 3")
        .source("in", split, &format!("{TIMED}; event-time.idle-after = '5ms'"))
        .operator("op", Logic::identity(), BY_KEY)
        .window("window", None, "input = ['op', 'in']; key-by = ['key']; tumble = '1ms'")
        .sink("out", "input = 'window'");
    let mut sim = Sim::of(&file);
    sim.run_to(ms(25));
    sim.stall(Some("op"));
    sim.run_to(ms(50));
    sim.stall(None);
    sim.finish();
    assert_eq!(column(&sim.committed("out"), "id"), [2; 70]);
}

#[test]
fn a_time_more_than_a_day_ahead_is_an_error_unless_max_future_is_off() {
    const DAY: i64 = 86_400 * SECOND;
    let file = windowed(Split::file([DAY, DAY + SECOND].map(|ahead| at(START_MICROS + ahead))), TUMBLE);
    let (mut sim, message) = failed(&file);
    assert!(message.contains("split-0:2") && message.contains("the 1d that `max-future` allows"), "{message}");
    sim.start(&file.set("source.in.event-time.max-future=off"));
    sim.finish();
    assert_eq!(sim.committed("out").len(), 2);
}
