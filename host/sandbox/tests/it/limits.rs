//! A guest that wants too much loses the call, and the host loses nothing.

use std::time::{Duration, Instant};

use wasmill_api::RejectKind;
use wasmill_plan::Describe;

use crate::guests::input;
use crate::probe::{self, Probe, SANDBOX, assert_has};

fn with_memory(mebibytes: u64) -> Probe {
    Probe::new(|spec| spec.limits.memory_bytes = mebibytes << 20)
}

#[test]
fn spinning_or_sleeping_ends_at_the_time_limit_and_not_before() {
    let limit = Duration::from_millis(250);
    let mut probe = Probe::new(|spec| spec.limits.call_time = limit);
    probe.says("calls");
    for command in ["spin", "sleep 3600000", "poll 3600000"] {
        let start = Instant::now();
        probe.fails(command, RejectKind::Timeout, "250ms (`limits.call-time`)");
        assert!(start.elapsed() >= limit, "{command}");
    }
}

#[test]
fn a_wait_that_ends_in_time_is_allowed_beside_one_that_never_would() {
    assert_eq!(Probe::new(|_| ()).says("poll 1"), "[1]");
}

#[test]
fn describe_has_a_time_limit_of_its_own() {
    let spec = probe::spec(|spec| {
        spec.config = serde_json::json!({ "describe": "spin" });
        spec.limits.open_time = Duration::from_millis(30);
    });
    assert_has(&SANDBOX.describe("step", &spec, &[input(&["do:string"])]).unwrap_err(), "`limits.open-time`");
}

#[test]
fn a_guest_that_aborts_for_want_of_memory_is_reported_as_such() {
    let mut probe = with_memory(16);
    assert_eq!(probe.says("hog 8"), "done");
    probe.fails("hog 17", RejectKind::Memory, "16MiB (`limits.memory`)");
}

#[test]
fn a_refusal_of_memory_that_the_guest_survives_is_not_held_against_it() {
    let mut probe = with_memory(16);
    assert_eq!(probe.says("try-hog 17"), "false");
    probe.fails("panic later", RejectKind::Trap, "later");
}

#[test]
fn input_that_does_not_fit_is_a_matter_of_memory() {
    with_memory(4).fails(&"x".repeat(4 << 20), RejectKind::Memory, "4MiB");
}

#[test]
fn a_leaking_instance_is_replaced_before_it_fails() {
    let mut probe = with_memory(32);
    probe.says("calls");
    probe.says("leak 10");
    assert_eq!(probe.says("calls"), "3");
    probe.says("leak 10");
    assert_eq!(probe.says("calls"), "1");
}

#[test]
fn a_row_is_not_blamed_for_memory_that_earlier_rows_took() {
    let mut probe = with_memory(32);
    probe.says("leak 20");
    assert_eq!(probe.says("hog 20"), "done");
}

#[test]
fn an_instance_that_needs_most_of_its_memory_from_the_start_is_kept() {
    let mut probe = Probe::new(|spec| {
        spec.config = serde_json::json!({ "open": "leak 20" });
        spec.limits.memory_bytes = 32 << 20;
    });
    (0..3).for_each(|_| drop(probe.says("hog 8")));
    assert_eq!(probe.says("calls"), "4");
}

#[test]
fn rows_state_and_timers_all_count_as_output() {
    let mut probe = Probe::new(|spec| spec.limits.output_bytes = 64 << 10);
    for verb in ["flood-rows", "flood-state", "flood-timers"] {
        probe.says(&format!("{verb} {}", 63 << 10));
        probe.fails(&format!("{verb} {}", 64 << 10), RejectKind::Output, "64KiB (`limits.output`)");
    }
}

#[test]
fn endless_recursion_is_a_trap_with_a_short_backtrace() {
    let failure = Probe::new(|_| ()).fails("recurse", RejectKind::Trap, "call stack exhausted");
    assert_eq!(failure.message.matches("probe::recurse").count(), 32, "{}", failure.message);
}

#[test]
fn resources_and_random_bytes_are_bounded() {
    let mut probe = Probe::new(|_| ());
    assert_eq!(probe.says("random 32"), "32");
    probe.fails("random 1048577", RejectKind::Trap, "exceeds limit 1048576");
    probe.says("hold 200");
    probe.fails("hold 300", RejectKind::Memory, "more than 256");
}

#[test]
fn exiting_ends_only_the_call() {
    Probe::new(|_| ()).fails("exit", RejectKind::Trap, "exited with status 1");
}
