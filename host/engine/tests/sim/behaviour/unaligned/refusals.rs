//! Restores that cannot place their rows in flight.

use wasmill_api::{FaultKind, Storage};

use super::*;

/// The sink is slow, and holds nothing but the rows that wait for it.
fn job(source_keys: &str, sink_keys: &str) -> JobFile {
    let file = JobFile::new(UNALIGNED)
        .source("in", Split::file(numbered(0..200)), source_keys)
        .source("other", Split::file(numbered(0..0)), "")
        .sink("rest", "input = 'other'; select = ['id']")
        .sink("all", "input = 'in'; select = ['id']");
    roomy(if sink_keys.is_empty() { file } else { file.sink("out", &format!("{sink_keys}; rate = 1000")) })
}

const KEYED: &str = "input = 'in'; key-by = ['key']; select = ['key', 'id']";

#[track_caller]
fn assert_refused(sim: &mut Sim, file: &JobFile, words: &[&str]) {
    sim.start(file);
    let fault = sim.run().expect_err("the restore is refused");
    assert_eq!(fault.kind, FaultKind::Refused, "{fault}");
    assert!(words.iter().all(|word| fault.message.contains(word)), "{fault}");
}

#[test]
fn a_change_that_leaves_rows_in_flight_without_a_place_is_refused_by_name() {
    let mut sim = Sim::of(&job("", KEYED));
    sim.run_checkpoints(1);
    for (file, reason) in [
        (job("", &KEYED.replace("'in'", "'other'")), "no longer has that edge"),
        (job("", &KEYED.replace("key-by = ['key']", "key-by = ['id']")), "key has changed from (key) to (id)"),
        (job("", "input = 'in'; select = ['id']"), "key has changed from (key) to none"),
        (job("", &KEYED.replace("'id'", "'id', 'value'")), "lack the int64 column `value`"),
        (job(TIMED, KEYED), "gained event time"),
        (job("", KEYED).set("max-parallelism=64"), "from 128 to 64"),
    ] {
        assert_refused(&mut sim, &file, &["step `out` has rows in flight from `in`", reason, "--drop-state out"]);
    }
    assert_refused(&mut sim, &job("", ""), &["step `out`", "no such step"]);

    sim.start(&job("", &KEYED.replace("['key', 'id']", "['id', 'key']")));
    sim.finish();
    assert_eq!(sorted(pairs(&sim.committed("out"), "id", "key")), Vec::from_iter((0..200).map(|id| (id, id % 7))));
}

#[test]
fn rows_in_flight_for_one_subtask_are_not_given_to_all() {
    let edge = |exchange: &str| job("", &format!("input = {{ from = 'in', exchange = '{exchange}' }}"));
    let mut sim = Sim::of(&edge("rebalance"));
    sim.run_checkpoints(1);
    assert_refused(&mut sim, &edge("broadcast"), &["step `out`", "has become a broadcast"]);
}

#[test]
fn damage_to_rows_in_flight_is_found_before_the_job_starts() {
    let file = job("", KEYED);
    let mut sim = Sim::of(&file);
    sim.run_checkpoints(1);
    let [name] = &sim.storage.list("data").unwrap()[..] else { panic!("the job has no state") };
    let whole = sim.storage.read(name, None).unwrap().unwrap();
    let mut changed = whole.to_vec();
    *changed.last_mut().unwrap() ^= 1;
    for (bytes, problem) in [(changed.into(), "checksum"), (whole.slice(..whole.len() - 1), "cut short")] {
        sim.storage.delete(name).unwrap();
        assert_refused(&mut sim, &file, &[name, "is missing"]);
        sim.storage.create(name, vec![bytes]).unwrap();
        assert_refused(&mut sim, &file, &[name, problem]);
    }
}

#[test]
fn a_step_is_not_moved_into_or_out_of_the_path_of_rows_in_flight() {
    let copy_of = |from: &str| backlogged(300).sink("copy", &format!("input = '{from}'; select = ['id']"));
    for (before, after, reason) in [("in", "op", "now reach `copy`"), ("op", "in", "no longer reach `copy`")] {
        let mut sim = Sim::of(&copy_of(before));
        sim.run_checkpoints(1);
        assert_refused(&mut sim, &copy_of(after), &["step `op` has rows in flight", reason]);
        sim.start(&copy_of(before));
        sim.finish();
        assert_eq!(sorted(column(&sim.committed("copy"), "id")), Vec::from_iter(0..300));
    }
}

#[test]
fn rows_in_flight_do_not_get_ahead_of_a_new_bootstrap_input() {
    let mut sim = Sim::of(&backlogged(300));
    sim.run_checkpoints(1);
    let check = Logic::new(|cx, row| cx.emit(0, &[row.id])).output("", Keeps::Nothing, &["id"]);
    let inputs = "inputs.rows = { from = 'op', exchange = 'rebalance' }; \
                  inputs.table = { from = 'table', exchange = 'broadcast', bootstrap = true }";
    let file = backlogged(300)
        .source("table", Split::file(numbered(0..5)), "")
        .operator("check", check, inputs)
        .sink("checked", "input = 'check'");
    assert_refused(&mut sim, &file, &["step `op` has rows in flight", "`check` before its bootstrap input `table`"]);
}
