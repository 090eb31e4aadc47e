//! A restart with a module that migrates the state.
//!
//! Version 2 multiplies what version 1 stored by 1,000, so a result shows what was migrated, and how often.

use std::collections::BTreeMap;
use std::time::Duration;

use wasmill_api::{Fault, FaultKind, TimeDomain};
use wasmill_checkpoint::summarize;
use wasmill_engine::dry_run::{DryRun, dry_run};
use wasmill_engine::job::Binding;
use wasmill_plan::{Aggregation, ModuleCall, StepKind, Ttl, WindowSpec};

use super::*;
use crate::harness::{Record, Sim};

/// When the rows for version 2 begin to come.
const LATER: Duration = ms(1_000);
/// Slow enough that rows meet entries which the sweep has not reached.
const COST: Duration = Duration::from_micros(100);
const SELDOM: &str = "checkpoints.interval = '50ms'";

/// A negative number cannot be migrated: -1 fails by name, and any other traps.
fn scaled(logic: Logic) -> Logic {
    logic.migrates(2, &[1], |_, old| match old.last() {
        Some(&last) if last < 0 => Err(last == -1),
        _ => Ok(old.iter().map(|number| number * 1_000).collect()),
    })
}

fn keys(keys: Range<i64>) -> impl DoubleEndedIterator<Item = Row> {
    keys.map(|key| Row { key, id: key, value: 1, time: 0 })
}

/// Rows for version 1, and those that come [`LATER`].
fn phases(first: impl IntoIterator<Item = Row>, second: impl IntoIterator<Item = Row>) -> Split {
    Split::default().rows(ms(0), first).rows(LATER, second)
}

/// A machine that has run `file` until just before [`LATER`], and whose clock reads that.
fn begun(file: &JobFile) -> Sim {
    let mut sim = Sim::of(file);
    sim.run_to(ms(200));
    sim.world.pass(LATER - sim.now());
    sim
}

/// A machine on which a job with `logic` has just been restarted with `migrating`.
fn restarted(job: impl Fn(Logic) -> JobFile, logic: Logic, migrating: impl Fn(Logic) -> Logic) -> Sim {
    let mut sim = begun(&job(logic.clone()));
    sim.start(&job(migrating(logic)));
    sim
}

fn slowly(logic: Logic) -> Logic {
    scaled(logic).migration_cost(COST)
}

/// How many entries of each version the latest checkpoint has in the stores that a module writes.
fn versions(sim: &Sim) -> Vec<(u32, u64)> {
    let mut counts = BTreeMap::new();
    let stores = summarize(&*sim.storage).unwrap().steps.into_iter().flat_map(|step| step.stores);
    for (version, count) in stores.flat_map(|store| store.versions).filter(|&(version, _)| version > 0) {
        *counts.entry(version).or_default() += count;
    }
    counts.into_iter().collect()
}

/// Gives `total`, the sum of the key's values so far.
fn totals(ttl: Option<Ttl>) -> Logic {
    let logic = Logic::new(|cx, row| {
        let total = cx.value(0).map_or(0, |old| old[0]) + row.value;
        cx.set_value(0, Some(&[total]));
        cx.emit(0, &[total, cx.clocks.now]);
    });
    logic.output("", Keeps::Row, &["total", "now"]).state(StateKind::Value, ttl)
}

#[test]
pub fn a_value_is_migrated_once_whether_a_row_or_the_sweep_reaches_it_through_crashes_and_rescales() {
    let later = (0..).zip(keys(0..3_000).rev().step_by(3));
    let split = later.fold(phases(keys(0..3_000), []), |split, (index, row)| split.rows(LATER + ms(index / 10), [row]));
    let job = |logic| keyed_job(OFTEN, split.clone(), "", logic);
    let mut sim = restarted(job, totals(None), slowly);
    for parallelism in [3, 2] {
        sim.run_checkpoints(2);
        assert!(matches!(versions(&sim)[..], [(1, _), (2, _)]), "{:?}", versions(&sim));
        sim.start(&job(slowly(totals(None))).set(format!("parallelism={parallelism}")));
    }
    sim.run_to(LATER * 3);
    assert_eq!(column(&sim.committed("out"), "total"), [vec![1; 3_000], vec![1_001; 1_000]].concat());
    assert_eq!(versions(&sim), [(2, 3_000)]);

    sim.start(&job(totals(None)));
    let refusal = sim.run().unwrap_err();
    assert!(refusal.message.contains("cannot read or migrate the 3000 stored values of version 2"), "{refusal}");
}

#[test]
pub fn output_flows_while_a_slow_module_migrates() {
    // A burst whose keys alone take 300 ms to migrate, and then a trickle beside the sweep.
    let burst = phases(keys(0..9_000), keys(6_000..9_000));
    let split = (0..900).fold(burst, |split, index| split.rows(LATER + ms(index as u64), keys(index..index + 1)));
    let mut sim = restarted(|logic| keyed_job(SELDOM, split.clone(), "", logic), totals(None), slowly);
    sim.run_to(LATER * 3);
    let times = column(&sim.committed("out"), "now").split_off(9_000);
    assert_eq!(times.len(), 3_900);
    let longest_gap = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
    assert!(longest_gap < 2 * MILLISECOND, "{longest_gap} µs");
    assert_eq!(versions(&sim), [(2, 9_000)]);
}

#[test]
pub fn each_old_version_is_migrated_in_its_own_way_and_a_readable_one_is_left() {
    let split = phases(keys(0..30), keys(0..30).step_by(3)).rows(LATER * 2, keys(1..30).step_by(3));
    let job = |logic| keyed_job(OFTEN, split.clone().rows(LATER * 3, keys(0..3)), "", logic);
    let mut sim = restarted(job, totals(None), |logic| logic.version(2, &[1]));
    sim.run_to(LATER + ms(100));
    sim.start(&job(totals(None).version(3, &[1, 2])));
    sim.run_to(LATER * 2 + ms(100));
    assert_eq!(versions(&sim), [(1, 10), (2, 10), (3, 10)]);

    let by_version = |version, old: Vec<i64>| Ok(vec![old[0] + 100 * i64::from(version)]);
    sim.start(&job(totals(None).version(4, &[3]).migrates(4, &[1, 2], by_version)));
    sim.run_to(LATER * 3 - ms(100));
    assert_eq!(versions(&sim), [(3, 10), (4, 20)]);
    sim.run_to(LATER * 3 + ms(100));
    assert_eq!(column(&sim.committed("out"), "total")[50..], [203, 3, 102]);
}

#[test]
pub fn a_timer_finds_its_keys_state_migrated_and_its_tag_as_it_was() {
    let logic = Logic::new(|cx, row| {
        cx.set_value(0, Some(&[1]));
        cx.put(1, &[0], Some(&[2]));
        cx.timer(0, 10_000 - row.key, 7);
    });
    let logic = logic.output("", Keeps::Key, &["sum"]).state(StateKind::Value, None).state(StateKind::Map, None);
    let logic = logic.timers(|cx, _, tag| cx.emit(0, &[cx.value(0).unwrap()[0] + cx.get(1, &[0]).unwrap()[0] + tag]));
    let job = |logic| keyed_job(SELDOM, phases(keys(0..500), []).end(LATER), TIMED, logic);
    let mut sim = restarted(job, logic, slowly);
    sim.finish();
    assert_eq!(column(&sim.committed("out"), "sum"), [3_007; 500]);
}

/// A row of value 1 stores an entry under its id. One of value 2 gives that entry, and one of 3 the sum of all.
fn ledger() -> Logic {
    let logic = Logic::new(|cx, row| match row.value {
        1 => cx.put(0, &[0, row.id], Some(&[1])),
        2 => cx.emit(0, &[cx.get(0, &[0, row.id]).map_or(-1, |entry| entry[0]), cx.clocks.now]),
        _ => cx.emit(0, &[cx.scan(0, 0).iter().map(|(_, entry)| entry[0]).sum(), cx.clocks.now]),
    });
    logic.output("", Keeps::Row, &["read", "now"]).state(StateKind::Map, None)
}

fn entries(key: i64, ids: Range<i64>, value: i64) -> impl DoubleEndedIterator<Item = Row> {
    ids.map(move |id| Row { key, id, value, time: 0 })
}

#[test]
pub fn a_read_of_a_large_map_waits_only_for_the_entries_that_it_reads() {
    let split = phases(entries(0, 0..20_000, 1), entries(0, 19_800..20_000, 2).rev());
    let mut sim = restarted(|logic| keyed_job(SELDOM, split.clone(), "", logic), ledger(), slowly);
    sim.run_until(|sim| sim.written("out").len() == 200);
    assert_eq!(column(&sim.written("out"), "read"), [1_000; 200]);
    assert!(sim.now() < LATER + 500 * COST, "{:?}", sim.now());
}

#[test]
pub fn a_scan_sees_only_migrated_entries_and_is_not_repeated_for_each() {
    let stored = entries(0, 0..5_000, 1).chain((1..100).flat_map(|key| entries(key, 0..3, 1)));
    let split = phases(stored, keys(0..100).rev().map(|row| Row { value: 3, ..row })).end(LATER);
    let job = |logic| keyed_job(SELDOM, split.clone(), "", logic);
    let mut sim = begun(&job(ledger()));
    let logic = slowly(ledger());
    sim.start(&job(logic.clone()));
    sim.finish();
    assert_eq!(column(&sim.committed("out"), "read"), [vec![3_000; 99], vec![5_000_000]].concat());
    assert!(logic.calls.lock().len() < 150, "{} calls", logic.calls.lock().len());
}

#[test]
pub fn a_migrated_broadcast_entry_still_goes_when_its_table_is_reloaded() {
    for size in [10, 1_000] {
        let logic = Logic::new(|cx, row| match cx.input {
            0 => cx.emit(0, &[cx.scan(0, 0).iter().map(|(_, value)| value[0]).sum()]),
            _ => cx.put(0, &[0, row.key], Some(&[row.value])),
        });
        let tables = [(ms(0), 0..size), (LATER * 2, 0..2)];
        let table = tables
            .into_iter()
            .fold(Split::default(), |split, (at, all)| split.record(at, Record::Table(keys(all).collect())));
        let inputs = "inputs.rows = { from = 'in', key-by = ['key'] }; inputs.table = { from = 'table', exchange = 'broadcast' }";
        let job = |logic| {
            JobFile::new(&format!("parallelism = 2; {SELDOM}"))
                .source("in", phases([], keys(0..4)).rows(LATER * 3, keys(0..1)), "")
                .source("table", table.clone(), "reload = true")
                .operator("op", logic, inputs)
                .sink("out", "input = 'op'")
        };
        let mut sim = restarted(job, logic.output("", Keeps::Key, &["sum"]).state(StateKind::Broadcast, None), slowly);
        sim.run_to(LATER * 4);
        assert_eq!(column(&sim.committed("out"), "sum"), [vec![size * 1_000; 4], vec![2]].concat());
    }
}

#[test]
pub fn accumulators_are_migrated_before_they_are_added_to_merged_or_finished() {
    // The later row of an even key falls between its earlier two, and joins their sessions.
    let at_time = |time| move |row| Row { time, ..row };
    let first = keys(0..300).map(at_time(10)).chain(keys(0..300).map(at_time(190)));
    let split =
        phases(first, keys(0..300).step_by(2).map(at_time(100)).collect::<Vec<_>>().into_iter().rev()).end(LATER);
    for (shape, even, odd) in [
        ("tumble = '1s'", &[2_001][..], &[2_000][..]),
        ("hop = { size = '200us', slide = '100us' }", &[1_000, 1_001, 2_001], &[1_000, 1_000, 2_000]),
        ("session = '100us'", &[2_001], &[1_000, 1_000]),
    ] {
        let job = |logic| {
            JobFile::new(SELDOM)
                .source("in", split.clone(), &format!("{TIMED}; event-time.max-out-of-order = '1s'"))
                .window("window", Some(logic), &format!("{BY_KEY}; {shape}"))
                .sink("out", "input = 'window'")
        };
        let mut sim = restarted(job, Logic::aggregate(), slowly);
        sim.finish();
        let expected = (0..300).flat_map(|key| [even, odd][key as usize % 2].iter().map(move |&sum| (key, sum)));
        assert_eq!(sorted(pairs(&sim.committed("out"), "key", "value")), Vec::from_iter(expected), "{shape}");
    }
}

fn sessions(logic: Logic) -> JobFile {
    JobFile::new(SELDOM)
        .source("in", phases(keys(0..300), []), TIMED)
        .window("op", Some(logic), &format!("{BY_KEY}; session = '1h'"))
        .sink("out", "input = 'op'")
}

#[test]
pub fn accumulators_are_swept_while_no_rows_come() {
    let mut sim = restarted(sessions, Logic::aggregate(), slowly);
    sim.run_to(LATER * 2);
    assert_eq!(versions(&sim), [(2, 300)]);
}

#[test]
pub fn a_migrated_value_expires_when_it_would_have_and_an_expired_one_is_not_migrated() {
    let logic = totals(Some(Ttl { micros: 900 * MILLISECOND, domain: TimeDomain::Processing }));
    let poisoned = keys(0..40).map(|row| Row { value: -1, ..row });
    let split = Split::default().rows(ms(0), poisoned).rows(ms(130), keys(40..42)).rows(LATER, keys(39..40));
    let split = split.rows(LATER + ms(20), keys(40..41)).rows(LATER + ms(40), keys(41..42));
    let mut sim = restarted(|logic| keyed_job(OFTEN, split.clone(), "", logic), logic, scaled);
    sim.run_to(LATER + ms(80));
    assert_eq!(column(&sim.committed("out"), "total")[42..], [1, 1_001, 1]);
    assert_eq!(versions(&sim), [(2, 3)]);
}

fn poisoned_job(keys_of_job: &'static str, poison: i64) -> impl Fn(Logic) -> JobFile {
    let rows = keys(0..500).map(move |row| Row { value: if row.key == 321 { poison } else { 1 }, ..row });
    let split = phases(rows, []);
    move |logic| keyed_job(&format!("{SELDOM}; {keys_of_job}"), split.clone(), "", logic)
}

#[test]
pub fn a_failed_migration_fails_the_job_and_names_its_key_unless_that_is_sensitive() {
    for (poison, kind) in [(-1, "error"), (-2, "trap")] {
        for (job, details) in [
            ("sensitive = false", r#" at key {"key":321}: poisoned"#),
            ("sensitive = true", "; the details are withheld because the job is sensitive"),
        ] {
            let fault = restarted(poisoned_job(job, poison), totals(None), scaled).run().unwrap_err();
            let start = format!("step `op`: migrating state `state-0` from version 1 to 2 failed ({kind}){details}\n");
            assert!(fault.kind == FaultKind::Lasting && fault.message.starts_with(&start), "{fault:?}");
        }
    }
}

#[test]
pub fn a_migration_that_passes_a_limit_is_made_in_smaller_calls() {
    let mut sim = restarted(poisoned_job("", 1), totals(None), |logic| scaled(logic).most_rows(3));
    sim.run_to(LATER * 2);
    assert_eq!(versions(&sim), [(2, 500)]);
}

fn try_dry_run(sim: &mut Sim, file: &JobFile, name: &str) -> Result<DryRun, Fault> {
    let job = sim.job(file, sim.world.clone());
    let index = job.plan.logical.steps.iter().position(|step| step.name == "op").unwrap();
    let call: &ModuleCall = match &job.plan.logical.steps[index].kind {
        StepKind::Operator(call) => call,
        StepKind::Window(WindowSpec { aggregation: Aggregation::Module(call), .. }) => call,
        _ => unreachable!("the step has a module"),
    };
    let Binding::Module(module) = &job.bindings[index] else { unreachable!("the step has a module") };
    dry_run(&*sim.storage, name, call, &**module, &*sim.world)
}

#[test]
pub fn a_dry_run_reports_what_a_migration_would_do_and_changes_nothing() {
    for (keys_of_job, poison, examples) in [("", -1, 1), ("", -2, 1), ("sensitive = true", -1, 0)] {
        let job = poisoned_job(keys_of_job, poison);
        let mut sim = begun(&job(totals(None)));
        let before = summarize(&*sim.storage);
        let report = try_dry_run(&mut sim, &job(slowly(totals(None)).most_rows(3)), "op").unwrap();
        let [state] = &report.states[..] else { panic!("{report:?}") };
        assert_eq!((&*state.name, state.version, &state.entries), ("state-0", 2, &[(1, 500)].into()));
        assert_eq!((state.migrated, state.failed, state.untried, report.is_clean()), (499, 1, 0, false));
        assert_eq!((state.bytes_before, state.bytes_after, state.examples.len()), (499 * 8, 499 * 8, examples));
        assert!(state.examples.iter().all(|bad| bad.entry == r#"key {"key":321}"# && bad.message == "poisoned"));
        assert!(state.seconds >= (500 * COST).as_secs_f64());
        assert_eq!(summarize(&*sim.storage), before);
    }
}

#[test]
pub fn a_dry_run_tells_readable_from_unreadable_and_gives_up_on_a_hopeless_module() {
    let job = poisoned_job("", 1);
    let mut sim = begun(&job(totals(None)));
    let mut counts = |logic| {
        let report = try_dry_run(&mut sim, &job(logic), "op").unwrap();
        let state = &report.states[0];
        (report.is_clean(), [state.kept, state.unreadable, state.migrated, state.failed, state.untried])
    };
    assert_eq!(counts(totals(None).version(2, &[1])), (true, [500, 0, 0, 0, 0]));
    assert_eq!(counts(totals(None).version(2, &[])), (false, [0, 500, 0, 0, 0]));
    assert_eq!(counts(totals(None).migrates(2, &[1], |_, _| Err(false))), (false, [0, 0, 0, 100, 400]));
    assert_eq!(try_dry_run(&mut sim, &job(totals(None)), "gone").unwrap_err().kind, FaultKind::Refused);
}

#[test]
pub fn a_dry_run_shows_a_module_only_its_own_part_of_a_session() {
    let mut sim = begun(&sessions(Logic::aggregate()));
    let halving = Logic::aggregate().migrates(2, &[1], |_, old| if old == [1, 1] { Ok(vec![1]) } else { Err(true) });
    let state = try_dry_run(&mut sim, &sessions(halving), "op").unwrap().states.remove(0);
    assert_eq!((state.migrated, state.bytes_before, state.bytes_after), (300, 300 * 16, 300 * 8));
}
