//! Joins: a named test for each rule, and seeded ones against a model.

mod seeded;

use wasmill_api::FaultKind;
use wasmill_api::change::{DELETE, INSERT, UPDATE_AFTER, UPDATE_BEFORE};
use wasmill_checkpoint::{StartFrom, summarize};

use super::*;
use crate::check::joins as model;
use crate::harness::{NULL, Record, STAMPS, Sim, Subject, Swapper};

const WITHIN: &str = "within = { before = '10us', after = '20us' }";
const AS_OF: &str = "as-of = true";
/// Each event's own before-image.
const RETRACTIONS: &str = "format = 'debezium-json'";
/// The last row of each key.
const UPSERTS: &str = "format = 'debezium-json'; primary-key = ['key']";

/// Adds the join `join` of `l` and `r` on `key`, and the sink `out`.
fn with_join(file: JobFile, keys: &str) -> JobFile {
    file.join("join", &format!("left = 'l'; right = 'r'; {keys}"))
        .sink("out", "input = 'join'; change-column = 'change'")
}

/// Each side is a split and its source's keys.
fn joined(keys: &str, left: (Split, &str), right: (Split, &str)) -> JobFile {
    with_join(JobFile::new(OFTEN).source("l", left.0, left.1).source("r", right.0, right.1), keys)
}

/// Changes that arrive each at its millisecond, and then the end.
fn changes(all: &[(u64, u8, Row)]) -> Split {
    let split =
        all.iter().fold(Split::default(), |split, &(at, kind, row)| split.record(ms(at), Record::Row(kind, row)));
    split.end(ms(all.last().map_or(0, |last| last.0)))
}

fn changes_of(rows: &[Written]) -> Vec<(u8, i64, i64)> {
    rows.iter().map(|row| (row.change, row.number("id"), row.number("r_id"))).collect()
}

fn entries(sim: &Sim) -> u64 {
    summarize(&*sim.storage).expect("there is a checkpoint").entries
}

#[test]
fn both_ends_of_within_are_included_and_a_row_has_the_lefts_time() {
    let right = Split::file([89, 90, 120, 121].map(at));
    let sim =
        Sim::finished(&joined(&format!("{WITHIN}; type = 'full'"), (Split::file([at(100)]), TIMED), (right, TIMED)));
    let rows = sorted(sim.committed("out").iter().map(|row| (row.number("r_id"), row.number("id"), row.time)));
    assert_eq!(rows, [(89, NULL, Some(89)), (90, 100, Some(100)), (120, 100, Some(100)), (121, NULL, Some(121))]);
}

#[test]
fn a_row_without_a_match_leaves_when_the_watermark_is_past_its_last_chance_and_its_state_goes() {
    let other = |time| Row { key: 1, ..at(time) };
    let left = Split::default().rows(ms(0), [at(100)]).rows(ms(5), [Row { key: NULL, ..at(500) }]);
    let right = Split::default().rows(ms(0), [other(120)]).rows(ms(30), [other(121)]);
    let right = right.rows(ms(60), [Row { key: NULL, ..at(500) }]);
    let mut sim = Sim::of(&joined(&format!("{WITHIN}; type = 'left'"), (left, TIMED), (right, TIMED)));
    sim.run_to(ms(25));
    assert_eq!((column(&sim.written("out"), "id"), entries(&sim)), (vec![500], 2));
    sim.run_to(ms(55));
    assert_eq!((column(&sim.written("out"), "id"), entries(&sim)), (vec![500, 100], 2));
    sim.run_to(ms(90));
    assert_eq!(entries(&sim), 0);
}

#[test]
fn a_left_row_waits_for_the_versions_before_it_and_only_the_last_stays() {
    let version = |id, time| Row { id, ..at(time) };
    let gone = |time| Row { key: 1, ..at(time) };
    let right = [
        (20, INSERT, version(1, 10)),
        (20, INSERT, gone(10)),
        // The before-image has the old version's time.
        (21, UPDATE_BEFORE, version(1, 10)),
        (21, UPDATE_AFTER, version(2, 20)),
        (22, UPDATE_AFTER, version(3, 20)),
        (23, DELETE, version(3, 30)),
        (23, DELETE, gone(30)),
        (24, INSERT, version(4, 40)),
        (25, UPDATE_AFTER, version(5, 50)),
    ];
    let left =
        Split::default().rows(ms(0), [9, 10, 19, 20, 29, 30, 40].map(at)).rows(ms(1), [Row { key: NULL, ..at(99) }]);
    let file =
        joined(&format!("{AS_OF}; type = 'left'"), (left, TIMED), (changes(&right), &format!("{TIMED}; {UPSERTS}")));
    let mut sim = Sim::of(&file);
    sim.run_to(ms(15));
    assert_eq!(column(&sim.written("out"), "id"), [99]);
    sim.run_to(ms(60));
    let expected = [(99, NULL), (9, NULL), (10, 1), (19, 1), (20, 3), (29, 3), (30, NULL), (40, 4)];
    assert_eq!(pairs(&sim.committed("out"), "id", "r_id"), expected);
    // The normalizer has the same row.
    assert_eq!(entries(&sim), 2);
}

#[test]
fn once_the_right_has_ended_a_left_row_waits_for_nothing_and_still_gets_the_version_of_its_time() {
    let version = |id, time| Row { id, ..at(time) };
    let right = [(5, INSERT, version(1, 10)), (5, DELETE, version(1, 20)), (5, INSERT, version(2, 30))];
    let rows = [at(35), at(9), at(10), Row { key: 1, ..at(11) }, at(20), Row { key: NULL, ..at(21) }, at(30)];
    let all = [(12, 1), (13, 1), (35, 2), (9, NULL), (10, 1), (11, NULL), (20, NULL), (21, NULL), (30, 2)];
    for kind in ["left", "inner"] {
        let left = Split::default().rows(ms(0), [at(12)]).rows(ms(10), [at(13)]).rows(ms(20), rows);
        let left = (left, &*format!("{TIMED}; event-time.max-out-of-order = '1s'"));
        let right = (changes(&right), &*format!("{TIMED}; {UPSERTS}"));
        let mut sim = Sim::of(&joined(&format!("{AS_OF}; type = '{kind}'"), left, right));
        sim.run_to(ms(60));
        let expected = Vec::from_iter(all.into_iter().filter(|&(_, version)| kind == "left" || version != NULL));
        assert_eq!(pairs(&sim.committed("out"), "id", "r_id"), expected);
    }
}

#[test]
fn an_outer_row_is_retracted_and_restored_and_an_update_stays_one() {
    let right = [
        (10, INSERT, at(1)),
        (20, UPDATE_BEFORE, at(1)),
        (20, UPDATE_AFTER, at(2)),
        (30, INSERT, at(2)),
        (40, DELETE, at(2)),
        (50, DELETE, at(2)),
    ];
    let sim = Sim::finished(&joined("type = 'left'", (Split::file([at(7)]), ""), (changes(&right), RETRACTIONS)));
    let updated = |from, to| [(UPDATE_BEFORE, 7, from), (UPDATE_AFTER, 7, to)];
    let expected = [
        &[(INSERT, 7, NULL)][..],
        &updated(NULL, 1),
        &updated(1, 2),
        &[(INSERT, 7, 2), (DELETE, 7, 2)],
        &updated(2, NULL),
    ];
    assert_eq!(changes_of(&sim.committed("out")), expected.concat());
}

#[test]
fn a_retraction_of_a_row_that_never_came_fails_the_job_or_goes_to_errors() {
    let right = changes(&[(0, INSERT, at(1)), (5, UPDATE_BEFORE, at(2)), (5, UPDATE_AFTER, at(3))]);
    let file = joined("errors-on-changelog = true", (Split::file([at(7)]), ""), (right, RETRACTIONS));
    let fault = Sim::of(&file).run().expect_err("nothing reads the errors");
    assert!(fault.message.contains("retracts a row that the join does not have"), "{fault}");
    let sim = Sim::finished(&file.sink("errors", "input = 'join.errors'"));
    assert_eq!(changes_of(&sim.committed("out")), [(INSERT, 7, 1), (INSERT, 7, 3)]);
    assert_eq!(
        Vec::from_iter(sim.committed("errors").iter().map(|row| row.text("record").contains("\"id\":2"))),
        [true]
    );
}

#[test]
fn a_late_row_fails_the_job_unless_it_is_read_or_dropped() {
    for form in [WITHIN, AS_OF] {
        let left = Split::default().rows(ms(0), [at(100)]).end(ms(30));
        let right = Split::default().rows(ms(0), [at(100)]).rows(ms(15), [Row { value: 77, ..at(99) }]).end(ms(15));
        let file = joined(form, (left, TIMED), (right, TIMED));
        for (mended, dropped) in
            [(file.clone().sink("late", "input = 'join.late'"), 0), (file.clone().set("late=drop"), 1)]
        {
            let mut sim = Sim::of(&file);
            let fault = sim.run().expect_err("a row is late");
            let parts = ["1us late", "on its right", "\"value\":77", "\"join.late\""];
            assert!(fault.kind == FaultKind::Lasting && parts.iter().all(|it| fault.message.contains(it)), "{fault}");
            sim.start(&mended);
            sim.finish();
            assert_eq!(pairs(&sim.committed("out"), "id", "r_id"), [(100, 100)]);
            assert_eq!(sim.metrics("join").late_dropped(), dropped);
            if dropped == 0 {
                let [row] = &sim.committed("late")[..] else { panic!("one row is late") };
                assert_eq!(
                    (row.text("late_side"), ["key", "id", "r_value"].map(|it| row.number(it))),
                    ("right", [0, NULL, 77])
                );
            }
        }
    }
}

#[test]
fn a_row_with_many_matches_gives_them_in_several_calls_through_crashes() {
    const MATCHES: i64 = 3_000;
    for (form, disk_budget_bytes) in [(WITHIN, None), (WITHIN, Some(0)), ("", None), ("", Some(0))] {
        let left = Split::default().rows(ms(0), (0..MATCHES).map(|id| Row { id, ..at(5) })).end(ms(0));
        let right = Split::default().rows(ms(100), [at(5), at(6)]).end(ms(100));
        let keys = "checkpoints = { interval = '1ms', mode = 'unaligned' }";
        let file = JobFile::new(keys).source("l", left, TIMED).source("r", right, TIMED).batch_rows(16);
        let mut file = with_join(file, &format!("type = 'full'; {form}"));
        file.tuning.calls_in_turn = 1;
        let mut sim = Sim::new(0);
        sim.disk_budget_bytes = disk_budget_bytes;
        sim.start(&file);
        let given = |sim: &Sim| sim.metrics("join").rows_out.get();
        sim.run_to(ms(99));
        let before = given(&sim);
        sim.run_until(|sim| given(sim) > before);
        assert!(given(&sim) - before < MATCHES as u64, "one call gave all the matches");
        sim.run_checkpoints(1);
        sim.start(&file.set("parallelism=2"));
        sim.finish();
        let table =
            model::fold(sim.committed("out").iter().map(|it| (it.change, (it.number("id"), it.number("r_id")))));
        assert_eq!(table, Vec::from_iter((0..MATCHES).flat_map(|id| [(id, 5), (id, 6)])), "{form}");
    }
}

/// The left has a row before the first checkpoint, and the right a match long after.
fn half_done(keys: &str) -> JobFile {
    let right = Split::default().rows(ms(50), [at(5)]).end(ms(50));
    let left = Split::file([Row { value: 9, ..at(3) }]);
    with_join(JobFile::new(OFTEN).wide_source("l", left, TIMED).source("r", right, TIMED), keys)
}

#[test]
fn a_changed_job_is_refused_if_it_would_misread_the_stored_rows() {
    let file = half_done(WITHIN).set("sink.out.select=['id','r_id']");
    for (change, reason) in [
        ("sink.out.select=['id','value','r_id']", "left row"),
        ("join.join.within.after=1s", "form"),
        ("join.join.type=left", "type"),
        ("join.join.on={value='key'}", "`value`"),
    ] {
        let mut sim = Sim::of(&file);
        sim.run_checkpoints(1);
        sim.start(&file.clone().set(change));
        let fault = sim.run().expect_err(change);
        assert!(fault.message.contains("step `join`") && fault.message.contains(reason), "{change}: {fault}");
    }
}

#[test]
fn with_select_later_steps_may_change_which_columns_they_read() {
    let file = half_done("select = ['r_id', 'value', 'id']").set("sink.out.select=['id']");
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(1);
    // Reading errors brings every column to the join, which moves those that it stores.
    sim.start(&file.set("sink.out.select=['value','r_id']").sink("errors", "input = 'join.errors'"));
    sim.finish();
    assert!(sim.figures().restored.is_some());
    assert_eq!(pairs(&sim.committed("out"), "value", "r_id"), [(9, 5)]);
}

#[test]
fn a_swap_elsewhere_may_move_a_joins_columns_but_not_add_to_those_that_it_stores() {
    let file = JobFile::new("checkpoints.interval = '4ms'")
        .wide_source("in", trickle(numbered(0..14)), TIMED)
        .operator("l", Logic::identity(), "input = 'in'")
        .source("r", trickle(numbered(7..21)), TIMED);
    let file = with_join(file, "").set("sink.out.select=['id','r_id']");
    let file = file.sink(STAMPS, "input = 'l.stamps'");
    let subject = Subject { steps: vec!["l".into()], reads_sources: true, ..Subject::default() };
    let (mut sim, mut swapper) = (Sim::new(0), Swapper::new(subject, false));
    swapper.start(&mut sim, file, StartFrom::Latest);
    sim.run_to(ms(5));
    let mut swap = |set: &str| swapper.swap(&mut sim, None, |_, file| file.overrides.push(set.into()));
    let refusal = swap("sink.out.select=['id','r_id','value']").expect_err("the stored rows lack `value`");
    assert!(refusal.message.contains("step `join`") && refusal.message.contains("left row"), "{refusal}");
    assert_eq!(swap("operator.l.select=['value','time','id','extra','key']"), Ok(()));
    swapper.await_answer(&mut sim, 10_000);
    assert!(matches!(swapper.last_answer, Some(Ok(_))));
    sim.finish();
    let expected = (0..14).flat_map(|id| [(id, 7 + id % 7), (id, 14 + id % 7)]);
    assert_eq!(sorted(pairs(&sim.committed("out"), "id", "r_id")), Vec::from_iter(expected));
}
