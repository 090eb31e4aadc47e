//! Edge cases of the aggregate step, of retractions and of large sets.

use serde_json::{Value, json};
use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};
use wasmill_plan::Port;

use super::job::{CHANGELOG, Change, Job, Row, TABLE};

const HOUR: i64 = 3_600_000_000;

fn number(kind: u8, id: i64, n: i64) -> Change {
    (kind, Row { id, n: Some(n), ..Row::default() })
}

fn at(time: i64, (kind, row): Change) -> Change {
    (kind, Row { time, ..row })
}

/// The change kind and the result `it` of each row.
fn results(job: &Job) -> Vec<(u8, Value)> {
    job.emitted(Port::Main).iter().map(|emitted| (emitted.change, emitted.row["it"].clone())).collect()
}

/// The id in each row that failed, all with this in their message.
#[track_caller]
fn failed(job: &Job, message: &str) -> Vec<i64> {
    let errors = job.emitted(Port::Errors).into_iter().map(|emitted| emitted.row);
    let errors = errors.inspect(|row| assert!(row["error"].as_str().unwrap().contains(message), "{row}"));
    errors
        .map(|row| serde_json::from_str::<Value>(row["record"].as_str().unwrap()).unwrap()["id"].as_i64().unwrap())
        .collect()
}

#[test]
fn a_call_gives_one_change_for_a_key_and_none_if_its_result_stays() {
    let mut job = Job::new(CHANGELOG, "aggregate.it = 'max(n)'");
    job.feed(&[number(INSERT, 1, 5), number(INSERT, 2, 7)]);
    job.feed(&[number(INSERT, 3, 6), number(UPDATE_BEFORE, 2, 7), number(UPDATE_AFTER, 2, 7)]);
    job.feed(&[number(DELETE, 2, 7)]);
    job.feed(&[number(DELETE, 1, 5), number(DELETE, 3, 6)]);
    job.feed(&[number(INSERT, 4, 1), number(DELETE, 4, 1)]);
    assert_eq!(
        results(&job),
        [(INSERT, json!(7)), (UPDATE_BEFORE, json!(7)), (UPDATE_AFTER, json!(6)), (DELETE, json!(6))]
    );
    job.rig.drain();
}

#[test]
fn a_result_has_the_greatest_time_of_its_key_and_is_never_late() {
    let mut job = Job::new("", "aggregate.it = 'count'");
    for (watermark, time) in [(0, 50), (10, 20), (100, 30)] {
        job.rig.tick(watermark);
        job.feed(&[at(time, number(INSERT, 0, 0))]);
    }
    assert_eq!(Vec::from_iter(job.emitted(Port::Main).iter().filter_map(|row| row.time)), [50, 50, 50, 101, 101]);
}

#[test]
fn the_row_that_overflows_a_running_sum_fails_alone_at_any_size_of_call() {
    for max_rows in [1, 2, 100] {
        let mut job = Job::new("", "aggregate = { values = 'count(distinct n)', it = 'sum(n)' }");
        job.rig.max_rows = max_rows;
        job.feed(&[number(INSERT, 1, i64::MAX - 1), number(INSERT, 2, 2), number(INSERT, 3, -9), number(INSERT, 4, 2)]);
        assert_eq!(failed(&job, "`it` does not fit in int64"), [2]);
        assert_eq!(Vec::from_iter(job.table().into_values()), [json!({ "values": 3, "it": i64::MAX - 8 })]);
    }
}

#[test]
fn a_retraction_of_what_was_never_counted_fails_alone() {
    for aggregate in ["min(n)", "count(distinct n)", "last(n)", "approx_percentile(n, 0.5)"] {
        let mut job = Job::new(CHANGELOG, &format!("aggregate.it = '{aggregate}'"));
        job.feed(&[number(DELETE, 9, 1)]);
        job.feed(&[number(INSERT, 1, 1), number(DELETE, 8, 2), number(INSERT, 2, 1), number(DELETE, 2, 1)]);
        assert_eq!(failed(&job, "never counted"), [9, 8], "{aggregate}");
        assert_eq!(Vec::from_iter(job.table().into_values()), [json!({ "it": 1 })], "{aggregate}");
    }
}

#[test]
fn a_retracted_float_leaves_no_trace() {
    let float = |kind, x| (kind, Row { x: Some(x), ..Row::default() });
    let mut job =
        Job::new(CHANGELOG, "aggregate = { sum = 'sum(x)', mean = 'avg(x)', spread = 'stddev(x)', most = 'max(x)' }");
    job.feed(&[float(INSERT, 0.5), float(INSERT, 1.5), float(INSERT, 2.5)]);
    for poison in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MAX, -1e300, 5e-324] {
        job.feed(&[float(INSERT, poison), float(INSERT, poison)]);
        job.rig.restore(1);
        job.feed(&[float(DELETE, poison), float(DELETE, poison)]);
        assert_eq!(
            Vec::from_iter(job.table().into_values()),
            [json!({ "sum": 4.5, "mean": 1.5, "spread": 1.0, "most": 2.5 })]
        );
    }
}

#[test]
fn a_retraction_undoes_its_row_in_that_rows_window_and_is_late_once_that_has_closed() {
    let mut job = Job::new(TABLE, "tumble = '1h'; aggregate.it = 'sum(n)'");
    job.feed(&[at(0, number(INSERT, 1, 5)), at(0, number(INSERT, 2, 5)), at(HOUR, number(INSERT, 3, 5))]);
    job.feed(&[at(2 * HOUR, number(UPDATE_BEFORE, 1, 5)), at(2 * HOUR, number(UPDATE_AFTER, 1, 6))]);
    job.feed(&[at(0, number(DELETE, 3, 5))]);
    job.rig.tick(2 * HOUR);
    job.feed(&[at(2 * HOUR + 1, number(DELETE, 2, 5))]);
    job.rig.drain();
    assert_eq!(results(&job), [(INSERT, json!(5)), (INSERT, json!(6))], "the second hour is left without rows");
    assert_eq!(
        Vec::from_iter(job.emitted(Port::Late).iter().map(|it| (it.change, it.row["id"].clone()))),
        [(DELETE, json!(2))]
    );
}

#[test]
fn a_value_too_long_for_the_disk_costs_only_its_row() {
    let text = |id, bytes| (INSERT, Row { id, s: Some("x".repeat(bytes)), ..Row::default() });
    for (source, shape) in [("", ""), ("", "session = '1h'"), (TABLE, "tumble = '1h'")] {
        let mut job = Job::new(source, &format!("{shape}; aggregate.it = 'count(distinct s)'"));
        job.rig.disk_budget_bytes = Some(0);
        job.rig.restore(1);
        job.feed(&[text(1, 64_900), text(2, 65_000), text(3, 1)]);
        job.rig.tick(2 * HOUR);
        assert_eq!(failed(&job, "the disk back end allows 65000"), [2]);
        assert_eq!(results(&job).last().unwrap().1, 2);
    }
}

#[test]
fn a_row_writes_little_of_a_large_set_and_a_call_clears_little_of_it() {
    let mut job = Job::new("", "hop = { size = '2h', slide = '1h' }; aggregate.it = 'count(distinct n)'");
    for first in (0..3000).step_by(100) {
        job.feed(&Vec::from_iter((first..first + 100).map(|n| number(INSERT, n, n))));
    }
    job.rig.restore(1);
    job.feed(&[at(HOUR, number(INSERT, 0, 7)), at(HOUR, number(INSERT, 0, -7))]);
    let entries = |job: &mut Job| job.rig.subtasks[0].operator.stores().iter().map(|store| store.len()).sum::<usize>();
    let (mut held, written) = (entries(&mut job), job.rig.take_checkpoint());
    assert!(held > 6000 && written < 300, "{written} bytes of {held} entries");
    job.rig.max_rows = 50;
    job.rig.end_input();
    while !job.rig.advance(0) {
        let before = std::mem::replace(&mut held, entries(&mut job));
        assert!(before.saturating_sub(held) <= 110, "{before} to {held}");
    }
    assert_eq!(
        (results(&job), entries(&mut job)),
        (vec![(INSERT, json!(3000)), (INSERT, json!(3001)), (INSERT, json!(2))], 0)
    );
}
