//! Edge cases, and bounds on the work that hostile shapes of data cause.

use wasmill_api::TimeDomain;
use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};
use wasmill_plan::WindowShape;

use super::fake::{FAILS_ADD, FAILS_MERGE, TRAPS_ADD};
use super::rig::{Outcome, Rig, Row, Setup, hop, row_error, session, window_error};

fn setup(shape: WindowShape) -> Setup {
    Setup { shape, module: true, ..Setup::default() }
}

fn row(key: i64, time: i64, value: i64) -> Row {
    Row { key: Some(key), time, value: Some(value) }
}

fn at(times: impl IntoIterator<Item = i64>) -> Vec<Row> {
    times.into_iter().map(|time| row(1, time, 1)).collect()
}

fn run(setup: Setup, rows: &[Row]) -> Outcome {
    let mut rig = Rig::new(setup);
    rig.rows(rows);
    rig.finish()
}

fn counts(outcome: &Outcome) -> Vec<(i64, i64, i64)> {
    outcome.windows.iter().map(|window| (window.start, window.end, window.count)).collect()
}

fn changes(outcome: &Outcome) -> Vec<u8> {
    outcome.windows.iter().map(|window| window.change).collect()
}

#[test]
fn no_row_vanishes_when_the_size_is_not_a_multiple_of_the_slide_or_a_restore_falls_in_mid_window() {
    let mut rig = Rig::new(setup(hop(1600, 700, 0)));
    rig.rows(&at(0..1000));
    rig.tick(999);
    rig.restore(3);
    rig.rows(&at(1000..2100));
    assert_eq!(rig.work.rows.get(), 2100, "a row is added once");
    let wanted = [(-1400, 200, 200), (-700, 900, 900), (0, 1600, 1600), (700, 2300, 1400), (1400, 3000, 700)];
    assert_eq!(counts(&rig.finish()), wanted);
}

#[test]
fn the_last_windows_come_out_once_when_input_ends_in_an_interrupted_burst() {
    for shape in [hop(20, 10, 0), session(5)] {
        let rows: Vec<Row> = (0..600).map(|index| row(index % 200, index, 1)).collect();
        let mut rig = Rig::new(setup(shape));
        rig.restore(3);
        rig.rows(&rows);
        rig.max_rows = 7;
        rig.announce(400);
        assert!(!rig.advance(0) && !rig.advance(0) && !rig.advance(1));
        assert_eq!(rig.outcome.windows.len(), 21);
        rig.restore(2);
        rig.end_input();
        assert!(!rig.advance(1));
        rig.restore(1);
        assert_eq!(rig.finish(), run(setup(shape), &rows));
    }
}

#[test]
fn a_window_fires_when_the_watermark_reaches_its_last_instant() {
    let mut rig = Rig::new(setup(hop(10, 10, 3)));
    rig.rows(&at([-7, 2, 3]));
    rig.tick(1);
    assert_eq!(counts(&rig.outcome), []);
    rig.tick(2);
    assert_eq!(counts(&rig.outcome), [(-7, 3, 2)]);
}

#[test]
fn a_session_waits_for_a_row_exactly_one_gap_after_its_last() {
    let mut rig = Rig::new(setup(session(10)));
    assert_eq!(rig.subtasks[0].operator.watermark_lag(), 1);
    rig.rows(&at([0]));
    rig.tick(9);
    rig.rows(&at([10, 21]));
    rig.tick(20);
    assert_eq!(counts(&rig.outcome), [(0, 20, 2)]);
}

#[test]
fn a_row_between_windows_is_counted_and_is_never_late() {
    let mut rig = Rig::new(setup(hop(2, 10, 0)));
    rig.tick(5);
    rig.rows(&at([5, 6, 11, 12]));
    let outcome = rig.finish();
    assert_eq!((counts(&outcome), outcome.late, outcome.between_windows), (vec![(10, 12, 1)], vec![], 3));
}

#[test]
fn a_row_that_misses_some_windows_of_a_hop_is_late_and_counts_in_the_others() {
    let mut rig = Rig::new(setup(hop(20, 10, 0)));
    rig.rows(&at([1]));
    rig.tick(9);
    rig.rows(&at([2, 10]));
    let outcome = rig.finish();
    assert_eq!((counts(&outcome), outcome.late), (vec![(-10, 10, 1), (0, 20, 3), (10, 30, 1)], at([2])));
}

#[test]
fn a_row_behind_the_watermark_is_late_only_if_it_belongs_in_a_closed_session_even_after_a_restore() {
    let mut rig = Rig::new(setup(session(10)));
    rig.rows(&at([0]));
    rig.tick(12);
    rig.restore(2);
    rig.rows(&[row(2, 8, 1), row(1, 11, 1), row(1, 10, 1)]);
    let outcome = rig.finish();
    assert_eq!((counts(&outcome), outcome.late), (vec![(0, 10, 1), (10, 21, 2), (8, 18, 1)], at([10])));
}

#[test]
fn each_late_row_updates_its_window_until_the_lateness_has_passed() {
    let mut rig = Rig::new(Setup { lateness: 5, ..setup(hop(10, 10, 0)) });
    rig.rows(&at([1]));
    rig.tick(13);
    rig.rows(&at([2, 3]));
    rig.tick(14);
    rig.rows(&at([4]));
    let outcome = rig.finish();
    assert_eq!(changes(&outcome), [INSERT, UPDATE_BEFORE, UPDATE_AFTER, UPDATE_BEFORE, UPDATE_AFTER]);
    assert_eq!(counts(&outcome), [1, 1, 2, 2, 3].map(|count| (0, 10, count)));
    assert_eq!(outcome.late, at([4]));
}

#[test]
fn a_late_row_that_joins_two_fired_sessions_deletes_both() {
    let mut rig = Rig::new(Setup { lateness: 100, ..setup(session(10)) });
    rig.rows(&at([0, 20]));
    rig.tick(50);
    rig.rows(&at([10]));
    assert_eq!(changes(&rig.outcome), [INSERT, INSERT, DELETE, DELETE, INSERT]);
    assert_eq!(counts(&rig.outcome), [(0, 10, 1), (20, 30, 1), (0, 10, 1), (20, 30, 1), (0, 30, 3)]);
}

#[test]
fn times_at_the_ends_of_the_range_are_windowed_or_rejected_but_never_overflow() {
    let (min, max) = (i64::MIN, i64::MAX);
    let times = [min, min + 1, min + 20, -1, 0, max - 20, max - 1, max];
    let lengths = [1, 2, 7, max / 3, max - 1, max];
    let hops =
        lengths.iter().flat_map(|&size| lengths.map(|slide| (size, slide))).filter(|(size, slide)| size / slide < 9);
    for ((size, slide), offset) in hops.flat_map(|shape| [min, -1, 0, 3, max].map(|offset| (shape, offset))) {
        let (mut wanted, mut rejected) = (std::collections::BTreeMap::new(), 0);
        for time in times.map(i128::from) {
            let last = time - (time - i128::from(offset)).rem_euclid(slide.into());
            let starts = (0..).map(|back| last - back * i128::from(slide));
            let ends = starts.map(|start| (start, start + i128::from(size))).take_while(|&(_, end)| end > time);
            match ends
                .map(|(start, end)| Some((start.try_into().ok()?, end.try_into().ok()?)))
                .collect::<Option<Vec<_>>>()
            {
                // The first watermark is the least time, which closes a window that holds only that.
                Some(windows) => {
                    windows.into_iter().filter(|&(_, end): &(i64, i64)| end > min + 1).for_each(|window| {
                        *wanted.entry(window).or_insert(0) += 1;
                    })
                }
                None => rejected += 1,
            }
        }
        let wanted: Vec<_> = wanted.into_iter().map(|((start, end), count)| (start, end, count)).collect();
        for lateness in [0, max] {
            let mut rig = Rig::new(Setup { lateness, ..setup(hop(size, slide, offset)) });
            rig.rows(&at(times));
            rig.restore(2);
            let mut outcome = rig.finish();
            outcome.windows.retain(|window| window.end > min + 1);
            assert_eq!((counts(&outcome), outcome.errors.len()), (wanted.clone(), rejected), "{size} {slide} {offset}");
            assert!(outcome.errors.iter().all(|error| error.starts_with("event-time")));
        }
    }
    let outcome = run(Setup { lateness: max, ..setup(session(20)) }, &at(times));
    assert_eq!(counts(&outcome), [(min, min + 40, 3), (-1, 20, 2), (max - 20, max, 1)]);
    assert_eq!(outcome.errors.len(), 2);
}

#[test]
fn a_watermark_jump_over_an_empty_stretch_takes_one_call() {
    let mut rig = Rig::new(setup(hop(3, 1, 0)));
    rig.rows(&at([i64::MIN / 2, 0, i64::MAX / 2]));
    rig.announce(i64::MAX);
    assert!(rig.advance(0));
    assert_eq!(rig.outcome.windows.len(), 9);
}

#[test]
fn a_wall_clock_that_steps_back_reopens_no_window_even_after_a_restore() {
    let mut rig = Rig::new(Setup { domain: TimeDomain::Processing, ..setup(hop(10, 10, 0)) });
    rig.tick(105);
    rig.rows(&at([0]));
    assert_eq!(rig.subtasks[0].operator.wake_at(), Some(110));
    rig.tick(110);
    rig.tick(101);
    rig.rows(&at([0]));
    rig.restore(2);
    rig.rows(&at([0]));
    assert_eq!(counts(&rig.outcome), [(100, 110, 1)]);
    assert_eq!(counts(&rig.finish()), [(100, 110, 1), (110, 120, 2)]);
}

#[test]
fn a_row_that_fails_in_add_goes_to_errors_alone() {
    let rows = [row(1, 0, 5), row(1, 1, FAILS_ADD), row(1, 2, 6), row(2, 3, TRAPS_ADD), row(1, 4, 7)];
    let outcome = run(setup(hop(10, 10, 0)), &rows);
    assert_eq!((counts(&outcome), outcome.windows[0].sum), (vec![(0, 10, 3)], Some(18)));
    assert_eq!(outcome.errors, [row_error(rows[1]), row_error(rows[3])]);
}

#[test]
fn a_window_that_fails_in_merge_goes_to_errors_with_its_key() {
    let setup = setup(hop(20, 10, 0));
    let outcome = run(setup, &[row(2, 0, 1), row(2, 10, 1), row(1, 0, FAILS_MERGE), row(1, 10, 1)]);
    assert_eq!(outcome.errors, [window_error(setup, Some(1), 0, 20)]);
    assert_eq!(counts(&outcome), [(-10, 10, 1), (10, 30, 1), (-10, 10, 1), (0, 20, 2), (10, 30, 1)]);
}

#[test]
fn sessions_that_fail_to_merge_stay_apart_and_the_row_between_them_goes_to_errors() {
    let mut rig = Rig::new(setup(session(10)));
    rig.rows(&[row(1, 0, FAILS_MERGE), row(1, 20, 1)]);
    rig.rows(&[row(1, 21, 2), row(1, 10, 3), row(1, 22, 4)]);
    let outcome = rig.finish();
    assert_eq!(counts(&outcome), [(0, 10, 1), (20, 32, 3)]);
    assert_eq!(outcome.errors, [row_error(row(1, 10, 3))]);
}

#[test]
fn a_sum_may_pass_the_range_on_its_way_but_a_result_that_does_is_an_error() {
    let (setup, max) = (Setup { module: false, ..setup(hop(10, 10, 0)) }, i64::MAX);
    let outcome = run(setup, &[row(1, 0, max), row(1, 0, max), row(1, 0, -max), row(2, 0, max), row(2, 0, 1)]);
    assert_eq!(outcome.windows.iter().map(|window| window.sum).collect::<Vec<_>>(), [Some(max)]);
    assert_eq!(outcome.errors, [window_error(setup, Some(2), 0, 10)]);
}

#[test]
fn a_batch_and_a_burst_each_take_one_call_of_the_module() {
    let mut rig = Rig::new(setup(hop(50, 10, 0)));
    rig.rows(&(0..4096).map(|index| row(index % 500, index % 3 * 10, 1)).collect::<Vec<_>>());
    rig.tick(100);
    assert_eq!((rig.work.adds.get(), rig.work.finishes.get(), rig.outcome.windows.len()), (1, 1, 3500));
}

#[test]
fn a_window_of_ten_thousand_panes_fires_from_a_few_dozen_parts() {
    let mut rig = Rig::new(setup(hop(10_000, 1, 0)));
    let work = rig.work.clone();
    rig.rows(&at((0..10_000).rev()));
    let wanted: Vec<_> = (-9_999..10_000).map(|start: i64| (start, start + 10_000, 10_000 - start.abs())).collect();
    assert_eq!(counts(&rig.finish()), wanted);
    assert!(work.parts.get() < 60 * wanted.len() as u64, "{} parts", work.parts.get());
}

#[test]
fn a_row_that_changes_a_merged_block_shows_in_the_later_windows() {
    let mut rig = Rig::new(setup(hop(2000, 1, 0)));
    rig.rows(&at(0..2000));
    rig.tick(1999);
    rig.rows(&at([1000]));
    let wanted: Vec<_> =
        (1..2000).map(|start| (start, start + 2000, 2000 - start + i64::from(start <= 1000))).collect();
    assert_eq!(counts(&rig.finish())[2000..], wanted);
}

#[test]
fn one_key_with_very_many_open_sessions_merges_each_once() {
    let mut rig = Rig::new(setup(session(10)));
    let (work, mut times): (_, Vec<i64>) = (rig.work.clone(), (0..50_000).map(|index| index * 10).collect());
    fastrand::Rng::with_seed(1).shuffle(&mut times);
    rig.rows(&at(times));
    assert_eq!(counts(&rig.finish()), [(0, 500_000, 50_000)]);
    assert!(work.parts.get() < 50_000, "{} parts", work.parts.get());
}

#[test]
fn the_same_run_gives_the_same_order() {
    let order = || {
        let mut rig = Rig::new(setup(hop(30, 10, 0))).shaken(1);
        rig.rows(&(0..300).map(|index| row(index % 70, index * 7 % 100, 1)).collect::<Vec<_>>());
        rig.tick(1000);
        rig.outcome.windows
    };
    assert_eq!(order(), order());
}
