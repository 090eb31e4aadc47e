//! A guest's text and numbers, on their way to the user.

use std::time::Instant;

use serde_json::json;
use wasmill_api::RejectKind;
use wasmill_plan::Describe;
use wasmill_sandbox::{Sandbox, SandboxOptions};

use crate::guests::{self, input};
use crate::probe::{self, Probe, SANDBOX, SECRET, assert_has, logged};

#[test]
fn logs_and_standard_streams_become_lines_that_name_their_subtask() {
    let mut probe = Probe::new(|_| ());
    for (command, lines) in [
        ("log one\ntwo\x07", &[r"ERROR one\ntwo\u{7}"][..]),
        ("print the first line\r\nunfinished", &[" INFO the first line", " INFO unfinished"]),
        ("complain \u{202e}trouble\n", &[r" WARN \u{202e}trouble"]),
    ] {
        let expected: String = lines.iter().map(|line| format!("{line} step=\"step\" subtask=2\n")).collect();
        assert_eq!(logged(|| probe.says(command)), expected);
    }
}

#[test]
fn each_call_may_log_a_hundred_lines() {
    let mut probe = Probe::new(|_| ());
    for _ in 0..2 {
        let log = logged(|| probe.says("chatter 150"));
        assert_eq!(log.matches("chatter").count(), 100);
        assert_has(&log, "50 more lines were dropped");
    }
}

#[test]
fn a_steps_guests_share_a_bound_for_each_second_and_every_dropped_line_is_counted() {
    let call = guests::plan(&SANDBOX, probe::spec(|_| ()), vec![input(&["do:string"])]);
    let notices = || String::from_utf8(probe::NOTICES.lock().clone()).unwrap();
    let (start, long, mut written) = (Instant::now(), "x".repeat(2000), 0);
    let mut probes = [0, 1].map(|subtask| Probe(SANDBOX.module("loud", &call).unwrap().guest(subtask, 2)));
    let log = logged(|| {
        while notices().is_empty() {
            for probe in &mut probes {
                probe.says(&format!("log {long}"));
                probe.says(&format!("print {}", format!("{long}\n").repeat(2)));
                probe.says(&format!("complain {long}"));
                probe.says("chatter 150");
                written += 154;
            }
        }
        drop(probes);
    }) + &notices();
    let count = |line: &str| line.split_once(" more lines were dropped")?.0.rsplit(' ').next()?.parse::<usize>().ok();
    let shown = log.lines().filter(|line| count(line).is_none()).count();
    assert_eq!(shown + log.lines().filter_map(count).sum::<usize>(), written);
    assert!(shown <= 1000 * (start.elapsed().as_secs() as usize + 1), "{shown} lines");
    assert_has(&log, "a step may log 1000 or 256KiB in a second step=\"loud\"");
}

#[test]
fn a_secret_is_masked_wherever_the_guest_repeats_it() {
    let mut probe = Probe::new(|spec| spec.config = json!({ "token": { "secret": "T" } }));
    for verb in ["log", "print"] {
        assert_has(&logged(|| probe.says(&format!("{verb} <{SECRET}>"))), "<***>");
        let cut_by_the_limit =
            logged(|| probe.says(&format!("{verb} {}{SECRET}{}", "x".repeat(2040), "y".repeat(9000))));
        assert_has(&cut_by_the_limit, "x***… step");
    }
    probe.fails(&format!("fail <{SECRET}>"), RejectKind::Error, "<***>");
    probe.fails(&format!("panic <{SECRET}>"), RejectKind::Trap, "<***>");
    let spec = probe::spec(|spec| spec.config = json!({ "describe": "refuse", "token": { "secret": "T" } }));
    let refusal = SANDBOX.describe("step", &spec, &[input(&["do:string"])]).unwrap_err();
    assert_eq!(refusal, r#"will not take {"describe":"refuse","token":"***"}"#);
}

#[test]
fn a_sensitive_job_shows_none_of_a_guests_text() {
    let sandbox = Sandbox::new(SandboxOptions { sensitive: true, ..probe::options() }).unwrap();
    let mut probe = Probe::within(&sandbox, probe::spec(|_| ()));
    let mut shown = ["log", "print", "complain"].map(|verb| logged(|| probe.says(&format!("{verb} Alice")))).to_vec();
    for command in ["refuse", "panic Alice"] {
        let spec = probe::spec(|spec| spec.config = json!({ "describe": command, "name": "Alice" }));
        shown.push(sandbox.describe("step", &spec, &[input(&["do:string"])]).unwrap_err());
    }
    for text in shown {
        assert!(text.contains("withheld") && !text.contains("Alice"), "{text}");
    }
    probe.says("count Alice");
    assert!(sandbox.metrics().is_empty());
}

#[test]
fn metrics_add_up_over_subtasks_and_are_bounded() {
    let call = guests::plan(&SANDBOX, probe::spec(|_| ()), vec![input(&["do:string"])]);
    let module = SANDBOX.module("measured", &call).unwrap();
    let [mut first, mut second] = [0, 1].map(|subtask| Probe(module.guest(subtask, 2)));
    first.says(&format!("count rows bad\nname {}", "x".repeat(101)));
    first.says(&format!("count {}", (0..120).map(|n| format!("n{n}")).collect::<Vec<_>>().join(" ")));
    second.says("count rows");
    // The engine throws this call away, and so its counts.
    drop(second.call(0, "count rows", &guests::NoMaps).unwrap());
    first.says("gauge 5");
    second.says("gauge 3");
    let metrics = &SANDBOX.metrics()["measured"];
    assert_eq!((metrics.counters["rows"], metrics.gauges["level"]), (4, 3.0));
    assert_eq!((metrics.counters.len(), metrics.dropped), (100, 2 + 21));
}

#[test]
fn a_private_guest_leaves_no_logs_or_metrics() {
    let call = guests::plan(&SANDBOX, probe::spec(|_| ()), vec![input(&["do:string"])]);
    let mut probe = Probe(SANDBOX.module("shadowed", &call).unwrap().private_guest(0, 1));
    for command in ["log one", "print two", "chatter 150", "count rows", "gauge 5"] {
        assert_eq!(logged(|| probe.says(command)), "");
    }
    assert!(!SANDBOX.metrics().contains_key("shadowed"));
}
