//! Shadows of a job on real threads. The world's clock only decides when rows come.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::RwLock;
use wasmill_api::guest::TimerWrites;
use wasmill_api::{Fault, FaultKind, SystemClock};
use wasmill_checkpoint::StartFrom;
use wasmill_engine::job::JobGraph;
use wasmill_engine::run::{Outcome, RunHandle, run};
use wasmill_engine::shadow::{Bounds, Ending, ShadowReport, shadow_within};

use super::*;
use crate::harness::{Cx, Record, Sim};

const NEVER: Duration = Duration::from_secs(3_600);
const KEYS: &str = "parallelism = 3; checkpoints.interval = '1h'";

/// Rows from before the shadow, and those of each stage after. The last stage ends the input.
fn staged(stages: impl IntoIterator<Item = Vec<Row>>) -> Split {
    let split = (0..).zip(stages).fold(Split::default(), |split, (stage, rows)| split.rows(ms(stage), rows));
    split.end(ms(0))
}

fn counting(logic: Logic) -> JobFile {
    keyed_job(KEYS, staged([numbered(0..70).collect(), numbered(70..700).collect()]), TIMED, logic)
}

/// As [`counter`], but `then` decides what to give for a row and its count.
fn counter_that(then: impl Fn(&mut Cx<'_>, Row, i64) + Send + Sync + 'static) -> Logic {
    let logic = Logic::new(move |cx, row| {
        let count = cx.value(0).map_or(1, |old| old[0] + 1);
        cx.set_value(0, Some(&[count]));
        then(cx, row, count);
    });
    logic.state(StateKind::Value, None)
}

fn giving_count(logic: Logic) -> Logic {
    logic.output("", Keeps::Row, &["count"])
}

/// A job that is running, and has taken its first rows.
struct Running {
    sim: Sim,
    job: JobGraph,
    step: usize,
    handle: RunHandle,
    run: JoinHandle<Result<Outcome, Fault>>,
    bounds: Bounds,
}

type Shadow = JoinHandle<Result<ShadowReport, Fault>>;

impl Running {
    fn new(file: &JobFile, first_rows: u64) -> Self {
        let (mut sim, handle) = (Sim::new(0), RunHandle::default());
        let (job, options) = (sim.job(file, Arc::new(SystemClock::default())), sim.options(StartFrom::Latest));
        let step = job.plan.logical.steps.iter().position(|step| step.name == "op").unwrap();
        let (own_job, own_handle) = (job.clone(), handle.clone());
        let run = thread::Builder::new().spawn(move || run(&own_job, options, &own_handle)).unwrap();
        let running = Self { sim, job, step, handle, run, bounds: Bounds { grace: NEVER, ..Bounds::default() } };
        running.wait_until(|| running.handle.job().is_some() && running.job.metrics[step].rows_in.get() >= first_rows);
        running
    }

    #[track_caller]
    fn wait_until(&self, holds: impl Fn() -> bool) {
        let limit = self.job.clock.elapsed() + Duration::from_secs(60);
        while !holds() {
            assert!(self.job.clock.elapsed() < limit, "the condition was never met");
            self.sim.world.wake_due();
            thread::park_timeout(ms(1));
        }
    }

    /// Returns once the step is tapped, or the shadow refused.
    fn shadow(&mut self, candidate: &JobFile, duration: Duration) -> Shadow {
        let revised = self.sim.job(candidate, self.job.clock.clone());
        let (bounds, handle, storage, step) = (self.bounds, self.handle.clone(), self.sim.storage.clone(), self.step);
        let before = handle.figures().checkpoints_completed;
        let work = move || shadow_within(bounds, &handle, storage, &revised, step, duration);
        let shadow = thread::Builder::new().spawn(work).unwrap();
        self.wait_until(|| self.handle.figures().checkpoints_completed > before || shadow.is_finished());
        shadow
    }

    /// Lets the rest of the input come, and returns what the job committed.
    fn finish(self) -> Vec<Written> {
        self.sim.world.pass(NEVER);
        self.wait_until(|| self.run.is_finished());
        assert_eq!(self.run.join().unwrap(), Ok(Outcome::Finished));
        self.sim.committed("out")
    }

    /// Shadows the rest of the input.
    fn compare(mut self, candidate: &JobFile) -> (ShadowReport, Vec<Written>) {
        let shadow = self.shadow(candidate, NEVER);
        let committed = self.finish();
        (shadow.join().unwrap().unwrap(), committed)
    }
}

/// Shadows [`counter`] on its last 630 rows, and checks that the job was none the worse.
fn against_counter(keys: &str, candidate: Logic) -> ShadowReport {
    let with_keys = |logic| keys.split_terminator(' ').fold(counting(logic), JobFile::set);
    let running = Running::new(&with_keys(counter()), 70);
    let metrics = running.job.metrics[running.step].clone();
    let (report, committed) = running.compare(&with_keys(candidate));
    assert_counted(&committed, 700);
    assert_eq!([metrics.rows_in.get(), metrics.rows_out.get(), metrics.errors.get()], [700, 700, 0]);
    report
}

#[test]
pub fn the_copies_go_on_from_the_jobs_state() {
    let stateless = giving_count(counter_that(|cx, row, _| cx.emit(0, &[row.id / 7 + 1])));
    let report = against_counter("", stateless);
    assert!(report.is_clean(), "{report}");
    assert_eq!([report.rows_arrived, report.rows_in, report.running.rows_out, report.candidate.rows_out], [630; 4]);
    assert_eq!((report.ending, report.key_groups_followed), (Ending::JobEnded, report.key_groups));
}

#[test]
fn rows_are_compared_by_column_name_and_shown_side_by_side() {
    let logic = counter_that(|cx, row, count| cx.emit(0, &[5, if row.id == 100 { -1 } else { count }]));
    let report = against_counter("", logic.output("", Keeps::Row, &["extra", "count"]));
    assert_eq!((report.rows_differing, &report.columns_added[..]), (1, &["extra".to_owned()][..]));
    assert_eq!(report.columns_differing, [("count".to_owned(), 1)].into());
    let [difference] = &report.differences[..] else { panic!("{report}") };
    assert!(difference.old.as_ref().unwrap().contains(r#""count":15"#), "{report}");
    assert!(difference.new.as_ref().unwrap().contains(r#""extra":5,"count":-1"#), "{report}");
    assert!(!report.is_clean() && !report.has_failed());
}

#[test]
fn a_missing_or_repeated_row_differs_however_little_may_be_held() {
    for (copies, differing) in [(0, 1), (2, 1), (5_001, 5_000)] {
        let logic = counter_that(move |cx, row, count| {
            (0..if row.id == 100 { copies } else { 1 }).for_each(|_| cx.emit(0, &[count]));
        });
        let mut running = Running::new(&counting(counter()), 70);
        running.bounds.held_bytes = 50_000;
        let (report, _) = running.compare(&counting(giving_count(logic)));
        assert_eq!(report.rows_differing, differing, "{report}");
        assert_eq!(
            (report.differences[0].old.is_some(), report.differences[0].new.is_some()),
            (copies == 0, copies > 0)
        );
    }
}

fn failing() -> Logic {
    giving_count(counter_that(|cx, row, count| if row.id >= 690 { cx.fail(false) } else { cx.emit(0, &[count]) }))
}

#[test]
fn failing_rows_are_counted_though_nothing_reads_errors() {
    let report = against_counter("", failing());
    assert_eq!([report.running.errors, report.candidate.errors, report.new_errors, report.rows_in], [0, 10, 10, 630]);
    assert_eq!(report.candidate.error_examples.len(), 5);
    assert!(report.has_failed() && report.to_string().contains(r#""id":69"#), "{report}");
}

#[test]
fn an_error_that_both_modules_have_is_not_held_against_the_candidate() {
    let file = counting(failing()).sink("bad", "input = 'op.errors'");
    let (report, _) = Running::new(&file, 70).compare(&file);
    assert_eq!([report.running.errors, report.candidate.errors], [10, 10]);
    assert!(report.is_clean(), "{report}");
}

#[test]
fn a_sensitive_job_gets_counts_and_no_examples() {
    let report = against_counter("sensitive=true", failing());
    assert_eq!([report.rows_differing, report.candidate.errors], [10, 10]);
    assert!(report.differences.is_empty() && report.candidate.error_examples.is_empty(), "{report}");
}

#[test]
pub fn the_fork_is_migrated_and_a_failure_to_is_reported() {
    let negated = giving_count(Logic::new(|cx, _| {
        let count = cx.value(0).map_or(1, |old| 1 - old[0]);
        cx.set_value(0, Some(&[-count]));
        cx.emit(0, &[count]);
    }));
    let negated = negated.state(StateKind::Value, None);
    let report = against_counter("", negated.clone().migrates(2, &[1], |_, old| Ok(vec![-old[0]])));
    assert!(report.is_clean(), "{report}");

    let report = against_counter("", negated.migrates(2, &[1], |_, _| Err(true)));
    assert!(report.has_failed() && report.ending == Ending::Failure, "{report}");
    assert!(report.candidate.failure.unwrap().contains("poisoned"));
}

#[test]
pub fn windows_that_were_open_at_the_fork_are_compared() {
    let rows = staged([numbered(0..70).collect(), numbered(70..700).collect()]);
    let job = |logic| {
        let window = format!("{BY_KEY}; tumble = '100ms'");
        JobFile::new(KEYS)
            .source("in", rows.clone(), TIMED)
            .window("op", Some(logic), &window)
            .sink("out", "input = 'op'")
    };
    let doubling = Logic::aggregate().migrates(2, &[1], |_, old| Ok(vec![old[0], old[1] * 2]));
    let (report, committed) = Running::new(&job(Logic::aggregate()), 70).compare(&job(doubling));
    assert_eq!([committed.len() as u64, report.running.rows_out, report.candidate.rows_out], [49; 3]);
    assert_eq!(report.columns_differing, [("value".to_owned(), 7)].into());
}

#[test]
fn both_copies_have_one_wall_clock_whose_timers_fire_without_rows() {
    let alarmed = || {
        let logic = Logic::new(|cx, row| cx.timer(TimerWrites::PROCESSING_TIME, cx.clocks.now + MILLISECOND, row.id));
        logic.output("", Keeps::Key, &["now"]).timers(|cx, _, _| cx.emit(0, &[cx.clocks.now]))
    };
    let job = |logic| keyed_job(KEYS, Split::default().rows(ms(1), numbered(0..1)), "", logic);
    let (candidate, mut running) = (alarmed(), Running::new(&job(alarmed()), 0));
    let shadow = running.shadow(&job(candidate.clone()), NEVER);
    running.sim.world.pass(ms(1));
    running.wait_until(|| candidate.calls.lock().len() == 2);
    running.handle.stop();
    running.wait_until(|| shadow.is_finished());
    let report = shadow.join().unwrap().unwrap();
    assert_eq!((report.is_clean(), report.candidate.rows_out, report.ending), (true, 1, Ending::JobEnded), "{report}");
}

#[test]
fn a_lookup_table_is_forked_and_replaced() {
    let table = |keys: Range<i64>| Record::Table(keys.map(|key| Row { key, ..at(0) }).collect());
    let tables = Split::default().record(ms(0), table(0..4)).record(ms(2), table(10..12));
    let rows = Split::default().rows(ms(1), numbered(0..7)).rows(ms(3), numbered(7..14)).end(ms(0));
    let job = |size: fn(&Cx<'_>, Row) -> i64| {
        let logic = Logic::new(move |cx, row| match cx.input {
            0 => cx.emit(0, &[size(cx, row)]),
            _ => cx.put(0, &[0, row.key], Some(&[1])),
        });
        let inputs = "inputs.rows = { from = 'in', key-by = ['key'] }; \
                      inputs.table = { from = 'table', exchange = 'broadcast', bootstrap = true }";
        let file = JobFile::new(KEYS).source("in", rows.clone(), "").source("table", tables.clone(), "reload = true");
        let logic = logic.output("", Keeps::Key, &["size"]).state(StateKind::Broadcast, None);
        file.operator("op", logic, inputs).sink("out", "input = 'op'")
    };
    let mut running = Running::new(&job(|cx, _| cx.scan(0, 0).len() as i64), 12);
    let shadow = running.shadow(&job(|_, row| if row.id < 7 { 4 } else { 2 }), NEVER);
    for rows_in in [19, 25] {
        running.sim.world.pass(ms(1));
        running.wait_until(|| running.job.metrics[running.step].rows_in.get() == rows_in);
    }
    running.finish();
    let report = shadow.join().unwrap().unwrap();
    assert!(report.is_clean() && report.candidate.rows_out == 14, "{report}");
}

#[test]
fn it_is_refused_what_a_swap_is_and_a_pruned_column() {
    let job = |keeps, version| {
        let logic = counter_that(|cx, _, count| cx.emit(0, &[count])).output("", keeps, &["count"]);
        counting(logic.version(version, &[]))
    };
    let mut running = Running::new(&job(Keeps::Key, 1), 70);
    for (candidate, why) in [(job(Keeps::Key, 2), "neither read nor migrate"), (job(Keeps::Row, 1), "column `time`")] {
        let refusal = running.shadow(&candidate, NEVER).join().unwrap().unwrap_err();
        assert!(refusal.kind == FaultKind::Refused && refusal.message.contains(why), "{refusal}");
    }
    assert_eq!(running.handle.figures().checkpoints_completed, 0);
    running.finish();
}

#[test]
fn a_shadow_that_saw_no_rows_ends_on_time_and_is_not_clean() {
    let mut running = Running::new(&counting(counter()), 70);
    let report = running.shadow(&counting(counter()), ms(1)).join().unwrap().unwrap();
    assert_eq!((report.ending, report.is_clean(), report.has_failed()), (Ending::Duration, false, false));
    assert_counted(&running.finish(), 700);
}

/// Twenty rows for each of 2,000 keys: one before the shadow, one in the next stage, and then the rest.
fn wide(logic: Logic) -> JobFile {
    let keys = 2_000;
    let rows = |ids: Range<i64>| ids.map(|id| Row { key: id % keys, ..at(id) }).collect();
    keyed_job(KEYS, staged([rows(0..keys), rows(keys..keys * 2), rows(keys * 2..keys * 20)]), TIMED, logic)
}

/// Gives each key's count at the end, having passed `gate` on every row. It fails unless that is 20.
fn auditor(gate: &Arc<RwLock<()>>) -> Logic {
    let gate = gate.clone();
    let logic = counter_that(move |cx, _, _| {
        drop(gate.read());
        cx.timer(0, 1_000 * SECOND, 0);
    });
    let audit = |cx: &mut Cx<'_>, _, _| match cx.value(0).as_deref() {
        Some([20]) => cx.emit(0, &[20]),
        _ => cx.fail(true),
    };
    logic.output("", Keeps::Key, &["count"]).timers(audit)
}

#[test]
fn a_stuck_candidate_holds_nothing_up_and_sheds_whole_key_groups_with_their_timers() {
    let gate = Arc::<RwLock<()>>::default();
    let (candidate, closed) = (auditor(&gate), gate.write());
    let mut running = Running::new(&wide(auditor(&Arc::default())), 2_000);
    running.bounds.backlog_bytes = 400_000;
    let shadow = running.shadow(&wide(candidate.clone()), NEVER);
    running.sim.world.pass(ms(1));
    running.wait_until(|| !candidate.calls.lock().is_empty());
    assert_eq!(running.finish().len(), 2_000);
    drop(closed);
    let report = shadow.join().unwrap().unwrap();
    assert!(report.is_clean() && report.running.errors == 0, "{report}");
    assert!(report.key_groups_followed < report.key_groups && (100..1_500).contains(&report.candidate.rows_out));
    assert_eq!((report.rows_arrived, report.ending), (38_000, Ending::JobEnded));
    assert!(report.to_string().contains("key groups"), "{report}");
}

#[test]
fn a_shadow_ends_early_when_the_tap_is_full_or_shedding_cannot_help() {
    for bounds in [Bounds { tap_bytes: 2_000, ..Bounds::default() }, Bounds { backlog_bytes: 500, ..Bounds::default() }]
    {
        let mut running = Running::new(&counting(counter()), 70);
        running.bounds = bounds;
        let (report, committed) = running.compare(&counting(counter()));
        assert_eq!((report.ending, report.rows_differing), (Ending::FellBehind, 0), "{report}");
        assert_counted(&committed, 700);
    }
}

#[test]
fn large_state_is_forked_in_part_or_not_at_all() {
    let within = |fork_bytes| {
        let mut running = Running::new(&wide(auditor(&Arc::default())), 2_000);
        running.bounds.fork_bytes = fork_bytes;
        running.compare(&wide(auditor(&Arc::default()))).0
    };
    let report = within(200_000);
    assert!(report.is_clean() && report.running.errors == 0, "{report}");
    assert!((500..1_500).contains(&report.candidate.rows_out), "{report}");
    let report = within(10);
    assert_eq!((report.ending, report.key_groups_followed, report.is_clean()), (Ending::StateTooLarge, 0, false));
}

#[test]
fn a_candidate_that_hoards_state_is_stopped() {
    let hoarder = counter_that(|cx, row, count| {
        cx.put(1, &[row.id], Some(&[0; 100]));
        cx.emit(0, &[count]);
    });
    let mut running = Running::new(&counting(counter()), 70);
    running.bounds.fork_bytes = 10_000;
    let (report, committed) = running.compare(&counting(giving_count(hoarder).state(StateKind::Map, None)));
    assert!(report.ending == Ending::StateTooLarge && report.rows_in < 630 && !report.is_clean(), "{report}");
    assert_counted(&committed, 700);
}
