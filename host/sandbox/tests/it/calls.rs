//! What goes into a call, and what comes out.

use std::sync::Arc;
use std::time::Duration;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, StringArray,
    TimestampMicrosecondArray,
};
use wasmill_api::guest::{Call, CallError, Clocks, Due, Keyed};
use wasmill_api::{FaultKind, RejectKind, TimeDomain};
use wasmill_plan::{Describe, Keeps, OutputChanges, Role, Ttl};
use wasmill_sandbox::{Sandbox, SandboxOptions};

use crate::guests::{self, NoMaps, input};
use crate::probe::{self, Probe, SANDBOX, assert_has, failed, said, text};

/// How long the guests sleep where their time is measured.
const NAP: Duration = Duration::from_millis(20);

#[test]
fn every_slice_of_every_type_comes_back_as_it_went() {
    let numbers = || (0..40i64).map(|n| (n % 5 != 3).then_some(n * 1001 - 7));
    let columns: [ArrayRef; 8] = [
        Arc::new(BooleanArray::from_iter(numbers().map(|n| n.map(|n| n % 3 == 0)))),
        Arc::new(Int64Array::from_iter(numbers())),
        Arc::new(Float64Array::from_iter(numbers().map(|n| n.map(|n| n as f64 / 8.0)))),
        Arc::new(
            Decimal128Array::from_iter(numbers().map(|n| n.map(i128::from))).with_precision_and_scale(9, 2).unwrap(),
        ),
        Arc::new(TimestampMicrosecondArray::from_iter(numbers()).with_timezone("UTC")),
        Arc::new(StringArray::from_iter(numbers().map(|n| n.map(|n| format!("é{n}"))))),
        Arc::new(BinaryArray::from_iter(numbers().map(|n| n.map(i64::to_le_bytes)))),
        Arc::new(StringArray::from_iter(numbers().map(|n| n.map(|n| format!("[{n}]"))))),
    ];
    let fields = ["a:bool", "b:int64", "c:float64", "d:decimal(9,2)", "e:timestamp", "f:string", "g:bytes", "h:json"];
    let mut echo = guests::module(&SANDBOX, guests::spec("echo"), &fields).guest(0, 1);
    let state = BinaryArray::from(vec![Some(&b"before"[..]), None, Some(b"kept")]).slice(1, 2);
    for (start, rows) in (0..18).flat_map(|start| [1, 7, 8, 16, 22].map(|rows| (start, rows))) {
        let columns = columns.each_ref().map(|column| column.slice(start, rows));
        let times: Vec<i64> = (0..rows as i64).map(|row| row - 3).collect();
        let changes: Vec<u8> = (0..rows as u8).map(|row| row % 4).collect();
        let keyed = Keyed { count: 2, slots: &vec![1; rows], keys: &[], values: std::slice::from_ref(&state) };
        let call = Call { rows, columns: &columns, times: &times, changes: &changes, keyed, ..Call::default() };
        let effects = echo.process(&call, &NoMaps).unwrap();
        let output = &effects.outputs[0];
        assert_eq!((output.count, &output.parents, &output.columns[..]), (rows, &None, &columns[..]));
        assert_eq!((output.times.as_deref(), output.changes.as_deref()), (Some(&times[..]), Some(&changes[..])));
        assert_eq!((&effects.values[0].slots[..], &effects.values[0].values), (&[0, 1][..], &state));
    }
}

#[test]
fn a_guest_sees_no_column_or_row_beside_those_of_the_call() {
    let manifest = SANDBOX.describe("step", &guests::spec("echo"), &[input(&["n:int64", "private:string"])]).unwrap();
    assert_eq!(manifest.reads, [["n"]]);

    let words = StringArray::from(vec![Some("before"), Some("a"), None, Some("after")]);
    let flags = BooleanArray::from(vec![true; 4]);
    let commands = StringArray::from(vec!["dump"; 2]);
    let columns: [ArrayRef; 3] = [Arc::new(commands), Arc::new(words.slice(1, 2)), Arc::new(flags.slice(0, 2))];
    let keyed = Keyed { count: 1, slots: &[0, 0], keys: &[text("k")], values: &[] };
    let call = Call { rows: 2, columns: &columns, keyed, clocks: Clocks { watermark: -5, now: 9 }, ..Call::default() };
    assert_eq!(
        said(&Probe::new(|_| ()).0.process(&call, &NoMaps).unwrap()),
        "[[[1], [0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0], [97]], [[], [3]]] [0, 0, 0, 0, 0, 0, 0, 0] \
         [[[], [0, 0, 0, 0, 1, 0, 0, 0], [107]]] -5 9"
    );
}

#[test]
fn a_manifest_arrives_with_its_role_and_hash() {
    let spec = guests::spec("echo");
    let manifest = SANDBOX.describe("step", &spec, &[input(&["n:int64"])]).unwrap();
    assert_eq!(SANDBOX.module_bytes(&manifest.sha256).unwrap(), std::fs::read(&spec.path).unwrap());
    assert_eq!((manifest.role, manifest.reads_time, manifest.reads_key), (Role::Operator, true, false));
    let (output, state) = (&manifest.outputs[0], &manifest.states[0]);
    assert_eq!((output.name.as_str(), output.keeps, output.changes), ("", Keeps::Row, OutputChanges::Changelog));
    assert_eq!((state.version, &state.reads_versions[..]), (2, &[1][..]));
    assert_eq!(state.ttl, Some(Ttl { micros: 60_000_000, domain: TimeDomain::Processing }));
    assert_eq!(SANDBOX.describe("step", &guests::spec("sum"), &[input(&["n:int64"])]).unwrap().role, Role::Aggregate);
}

#[test]
fn an_instance_knows_its_subtask_and_serves_call_after_call() {
    let mut probe = Probe::new(|_| ());
    assert_eq!(probe.says("context"), r#"step 2/3 ["event-time"]"#);
    assert_eq!(probe.says("calls"), "2");
}

#[test]
fn timers_get_their_tags_times_and_state() {
    let mut probe = Probe::new(|_| ());
    probe.says("calls");
    probe.0.take_guest_time();
    let (tags, values) = (BinaryArray::from_vec(vec![b"sleep 20"]), [BinaryArray::from_vec(vec![b"stored"])]);
    let keyed = Keyed { count: 1, slots: &[0], keys: &[text("k")], values: &values };
    let due = Due { domain: TimeDomain::Processing, times: &[32], tags: &tags, keyed, clocks: Clocks::default() };
    let timers = probe.0.fire(&due, &NoMaps).unwrap().timers.unwrap();
    assert_eq!((timers.times[0], timers.actions[0], timers.tags.value(0)), (42, 1, &b"stored"[..]));
    assert!(probe.0.take_guest_time() >= NAP);
}

#[test]
fn an_aggregate_adds_merges_and_finishes_on_its_own_time() {
    let mut sum = guests::module(&SANDBOX, guests::spec("sum"), &["n:int64"]).guest(0, 1);
    let rows = |rows: [i64; 3]| [Arc::new(Int64Array::from(rows.to_vec())) as ArrayRef];
    let start = BinaryArray::from(vec![None, Some(&b"100"[..])]);
    assert_eq!(failed(sum.add(&rows([1, 2, -3]), &[0, 1, 0], &start), RejectKind::Error, "negative").row, Some(2));
    sum.finish(&start).unwrap();
    sum.take_guest_time();

    let added = sum.add(&rows([1, 2, 3]), &[0, 1, 0], &start).unwrap();
    assert_eq!(added, BinaryArray::from_vec(vec![b"4", b"102"]));
    assert!(sum.take_guest_time() >= NAP);
    let merged = sum.merge(&added, &[0, 0], 1).unwrap();
    assert!(sum.take_guest_time() >= NAP);
    assert_eq!(sum.finish(&merged).unwrap(), [Arc::new(Int64Array::from(vec![106])) as ArrayRef]);
    assert!(sum.take_guest_time() >= NAP);
    assert_eq!(sum.take_guest_time(), Duration::ZERO);
}

#[test]
fn a_migration_gives_one_value_for_each_within_the_limits() {
    let mut spec = guests::spec("sum");
    spec.limits.output_bytes = 1 << 20;
    let mut sum = guests::module(&SANDBOX, spec, &["n:int64"]).guest(0, 1);
    let mut migrate = |values: &[&str]| sum.migrate(0, 0, &BinaryArray::from_iter_values(values));
    assert_eq!(failed(migrate(&["ff", "zz"]), RejectKind::Error, "invalid digit").row, Some(1));
    failed(migrate(&["ff", "skip"]), RejectKind::Invalid, "migrated values: offsets");
    failed(migrate(&["null"]), RejectKind::Invalid, "migrated values: 1 are null");
    failed(migrate(&["grow"]), RejectKind::Output, "`limits.output`");
    migrate(&[]).unwrap();
    sum.take_guest_time();

    let migrated = sum.migrate(0, 0, &BinaryArray::from_iter_values(["0", "ff", "-10"]).slice(1, 2));
    assert_eq!(migrated.unwrap(), BinaryArray::from_iter_values(["255", "-16"]));
    assert!(sum.take_guest_time() >= NAP);
}

#[test]
fn an_operators_time_is_counted() {
    let mut probe = Probe::new(|_| ());
    probe.says("calls");
    probe.0.take_guest_time();
    probe.says("sleep 20");
    assert!(probe.0.take_guest_time() >= NAP);
}

#[test]
fn a_returned_failure_keeps_its_message_and_a_row_that_exists() {
    let mut probe = Probe::new(|_| ());
    assert_eq!(probe.fails("fail no \x1b[2Jgood", RejectKind::Error, r"no \u{1b}[2Jgood").row, None);
    assert_eq!(probe.fails("fail 0", RejectKind::Error, "0").row, Some(0));
    assert_eq!(probe.fails("fail 1", RejectKind::Invalid, "names row 1, but the call has 1").row, None);
}

#[test]
fn a_column_of_another_length_fails_the_call() {
    Probe::new(|_| ()).fails("unequal", RejectKind::Invalid, r#"the main output: column "said": offsets"#);
}

#[test]
fn a_panic_is_reported_with_its_message_and_a_backtrace() {
    let failure = Probe::new(|_| ()).fails("panic out of ideas", RejectKind::Trap, "out of ideas");
    assert_has(&failure.message, "probe/src/lib.rs:");
    assert_has(failure.message.split_once("Wasm backtrace:").unwrap().1, "probe::give_up");
}

#[test]
fn a_backtrace_has_source_lines_from_dwarf_only_if_they_are_asked_for() {
    let with_lines = Sandbox::new(SandboxOptions { source_lines: true, ..SandboxOptions::default() }).unwrap();
    for (sandbox, has_lines) in [(&with_lines, true), (&*SANDBOX, false)] {
        let mut sum = guests::module(sandbox, guests::spec("sum"), &["n:int64"]).guest(0, 1);
        let failure = failed(sum.finish(&BinaryArray::from_vec(vec![b"x"])), RejectKind::Trap, "unreachable");
        assert_eq!(failure.message.contains("sum/src/lib.rs:"), has_lines, "{}", failure.message);
    }
}

#[test]
fn a_module_that_will_not_open_is_a_lasting_fault() {
    for (command, words) in [("refuse", "will not take"), ("panic early", "early"), ("hog 300", "`limits.memory`")] {
        let mut probe = Probe::new(|spec| spec.config = serde_json::json!({ "open": command }));
        let Err(CallError::Fatal(fault)) = probe.call(0, "calls", &NoMaps) else { panic!("{command} is not fatal") };
        assert_eq!(fault.kind, FaultKind::Lasting);
        assert_has(&fault.message, "probe.wasm\" cannot open");
        assert_has(&fault.message, words);
    }
}

#[test]
fn a_call_that_the_module_does_not_export_is_a_fault() {
    let mut probe = guests::module(&SANDBOX, probe::spec(|_| ()), &["do:string"]).guest(0, 1);
    assert!(matches!(probe.finish(&BinaryArray::new_null(1)), Err(CallError::Fatal(_))));
}
