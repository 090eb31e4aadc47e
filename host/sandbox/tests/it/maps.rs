//! Reading maps from inside a call.

use std::borrow::Cow;
use std::collections::BTreeMap;

use wasmill_api::RejectKind;
use wasmill_api::guest::{CallError, MapReader, Scan};
use wasmill_plan::InputDescription;

use crate::guests::{self, NoMaps, input};
use crate::probe::{self, Probe, SANDBOX, assert_has, failed, said};

/// The same map for every state and slot.
struct OneMap(BTreeMap<Vec<u8>, Vec<u8>>);

impl OneMap {
    /// The keys `a` to `e`, each with its own letter this many times.
    fn new(value_bytes: usize) -> Self {
        Self((b'a'..=b'e').map(|letter| (vec![letter], vec![letter; value_bytes])).collect())
    }
}

impl MapReader for OneMap {
    fn get(&self, _: usize, _: u32, key: &[u8]) -> Option<Cow<'_, [u8]>> {
        self.0.get(key).map(Cow::from)
    }

    fn scan(&self, _: usize, scan: Scan<'_>, visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) {
        let wanted = |key: &[u8]| key >= scan.start && scan.end.is_none_or(|end| key < end);
        let mut entries: Vec<_> = self.0.iter().filter(|(key, _)| wanted(key)).collect();
        if scan.reverse {
            entries.reverse();
        }
        entries.into_iter().all(|(key, value)| visit(key, value));
    }
}

#[test]
fn lookups_and_scans_read_the_map() {
    let mut probe = Probe::new(|_| ());
    for (command, answer) in [
        ("get 1 0 b z a", r#"[Some("bb"), None, Some("aa")]"#),
        ("get 2 77 c", r#"[Some("cc")]"#),
        ("range 1 0 b - 9 1", "bcde:8"),
        ("range 1 0 b - 4 1", "bcde:8"),
        ("range 1 0 b - 3 2", "bcd:6+ bcd:6+"),
        ("range 1 0 a d 2 1 reverse", "cb:4+"),
        ("range 2 77 d b 2 1", ":0"),
    ] {
        assert_eq!(said(&probe.call(0, command, &OneMap::new(2)).unwrap()), answer, "{command}");
    }
}

#[test]
fn an_interrupted_read_never_returns_to_the_guest() {
    struct Unmigrated;

    impl MapReader for Unmigrated {
        fn get(&self, _: usize, _: u32, _: &[u8]) -> Option<Cow<'_, [u8]>> {
            None
        }

        fn scan(&self, _: usize, _: Scan<'_>, _: &mut dyn FnMut(&[u8], &[u8]) -> bool) {}

        fn is_interrupted(&self) -> bool {
            true
        }
    }

    let mut probe = Probe::new(|_| ());
    for command in ["get 1 0 a", "range 1 0 b - 9 1"] {
        failed(probe.call(0, command, &Unmigrated), RejectKind::Error, "yet to be migrated");
    }
}

#[test]
fn pages_shrink_to_their_byte_limits_but_never_to_nothing() {
    let mut probe = Probe::new(|spec| spec.limits.memory_bytes = 8 << 20);
    let pages = said(&probe.call(0, "range 1 0 a - 9 4", &OneMap::new(600_000)).unwrap());
    assert_eq!(pages, "ab:1200000+ ab:1200000+ a:600000+ a:600000+");
}

#[test]
fn a_read_larger_than_the_guest_is_refused_before_it_is_built() {
    let mut probe = Probe::new(|spec| spec.limits.memory_bytes = 8 << 20);
    for command in ["range 1 0 a - 1 60000", &format!("get 1 0{}", " a".repeat(60_000))] {
        failed(probe.call(0, command, &OneMap::new(1 << 20)), RejectKind::Memory, "in one read of a map");
    }
}

#[test]
fn a_read_with_wrong_arguments_fails_the_call() {
    let mut probe = Probe::new(|_| ());
    for (command, words) in [
        ("get 0 0 a", "state 0 is not"),
        ("get 3 0 a", "state 3 is not"),
        ("get 1 1 a", "slots: number 0 is 1"),
        ("range 1 1 a - 1 1", "names slot 1"),
        ("range 1 0 a - 0 1", "at least 1"),
        ("range 1 0 a - 1 65537", "the limit is 65536"),
    ] {
        probe.fails(command, RejectKind::Invalid, words);
    }
}

#[test]
fn maps_cannot_be_read_outside_a_call() {
    let mut probe = Probe::new(|spec| spec.config = serde_json::json!({ "open": "get 1 0 a" }));
    let Err(CallError::Fatal(fault)) = probe.call(0, "calls", &OneMap::new(1)) else { panic!("it opened") };
    assert_has(&fault.message, "only during `process` and `fire`");
}

#[test]
fn only_a_broadcast_input_writes_broadcast_state() {
    let inputs = vec![input(&["do:string"]), InputDescription { broadcast: true, ..input(&["do:string"]) }];
    let call = guests::plan(&SANDBOX, probe::spec(|_| ()), inputs);
    let mut probe = Probe(SANDBOX.module("step", &call).unwrap().guest(0, 1));
    assert_eq!(probe.call(1, "put 2", &NoMaps).unwrap().maps[0].state, 2);
    probe.fails("put 2", RejectKind::Invalid, "only by rows of a broadcast input");
}
