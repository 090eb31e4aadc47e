use serde_json::json;

use super::*;

const SAVEPOINT: &str = "before-20260102030405000000-op";

fn choice(module: &str) -> Choice {
    Choice { module: format!("{module}.wasm"), sha256: module.into(), pinned: false, config: json!({}) }
}

fn history(note: &Note) -> History {
    note.history(|sha256| Some(Bytes::from(sha256.to_owned()))).unwrap()
}

/// The step `op` went from `a` to `b`, and has `c` in probation.
fn in_probation() -> Note {
    let swaps = StepSwaps {
        file: InFile { sha256: "a".into(), pin: None, config: json!({}) },
        settled: choice("b"),
        previous: Some(choice("a")),
        savepoint: None,
        trial: Some(Trial { candidate: choice("c"), micros: 5, savepoint: Some(SAVEPOINT.into()) }),
    };
    let mut note = Note { steps: [("op".into(), swaps)].into(), records: Vec::new() };
    note.record("op", &choice("c"), 9).outcome = Outcome::OnProbation;
    note
}

#[test]
fn format_1_stays_readable() {
    let stored =
        |module: &str| json!({ "module": format!("{module}.wasm"), "sha256": module, "pinned": false, "config": {} });
    let note = json!({
        "format": 1,
        "steps": { "op": {
            "file": { "sha256": "a", "config": {} },
            "settled": stored("b"),
            "previous": stored("a"),
            "trial": { "candidate": stored("c"), "micros": 5, "savepoint": SAVEPOINT },
        } },
        "records": [
            { "number": 1, "time": 9, "step": "op", "module": "c.wasm", "sha256": "c", "outcome": "on-probation" },
        ],
    });
    let written = history(&in_probation());
    assert_eq!(Note::read(&written).unwrap(), in_probation());
    assert_eq!(Note::read(&History { note, ..written }).unwrap(), in_probation());
}

#[test]
fn a_verdict_keeps_only_the_modules_that_may_still_run() {
    let kept = |outcome| history(&in_probation().after_trial(outcome)).modules.into_keys().collect::<Vec<_>>();
    assert_eq!(kept(Outcome::Passed), ["b", "c"]);
    assert_eq!(kept(Outcome::Rewound), ["a", "b"]);
}

#[test]
fn only_the_latest_swaps_are_listed() {
    let mut note = Note::default();
    for time in 0..1000 {
        note.record("op", &choice("a"), time);
    }
    assert_eq!((note.records.len(), note.records[0].number), (100, 901));
}

#[test]
fn a_damaged_or_newer_note_is_refused() {
    for (pointer, value, expected) in [
        ("/format", json!(2), "needs a newer wasmill"),
        ("", json!([1]), "no known format"),
        ("/records/0/outcome", json!("lost"), "is malformed"),
        ("/steps/op/savepoint", json!(format!("{SAVEPOINT}/../..")), "outside the state folder"),
        ("/steps/op/previous/sha256", json!("d"), "not stored with it"),
        ("/steps/op/settled/config", json!("x".repeat(MAX_NOTE_BYTES)), "over its limit of 4MiB"),
    ] {
        let mut history = history(&in_probation());
        *history.note.pointer_mut(pointer).unwrap() = value;
        let refusal = Note::read(&history).unwrap_err().to_string();
        assert!(refusal.contains(expected), "expected {expected:?} in {refusal:?}");
    }
}
