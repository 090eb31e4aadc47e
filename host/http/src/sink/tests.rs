use std::task::Waker;

use wasmill_api::RejectKind;

use super::ledger::Ledger;
use super::*;

fn ledger(stored: &[String]) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.reset(1, 1, 7, vec![unbounded_channel().0]);
    ledger.restore(parse(stored).unwrap(), 0);
    ledger
}

/// Adds rows, and gives the keys of all requests.
fn add(ledger: &mut Ledger, rows: &[&str], is_chained: bool) -> Vec<u128> {
    let lines = rows.iter().map(|row| Line { text: row.as_bytes(), digest: xxh3_128(row.as_bytes()), lane: 0 });
    ledger.add(0, lines, is_chained);
    (1..).map_while(|number| Some(ledger.seal((0, number))?.key)).collect()
}

#[test]
fn a_refused_row_stays_in_checkpoints_until_its_writer_has_it() {
    let mut ledger = ledger(&[]);
    add(&mut ledger, &["{}\n"], false);
    let reject = Reject { kind: RejectKind::Refused, error: "no".into(), location: None, record: None, raw: None };
    ledger.settle((0, 1), vec![reject.clone()]);
    assert_eq!(ledger.store(0, true).len(), 1);
    assert_eq!(ledger.take_verdicts(0, Waker::noop()), (vec![reject], 1));
    assert_eq!(ledger.store(0, true).len(), 0);
}

#[test]
fn once_a_changelog_comes_otherwise_no_later_key_is_the_same() {
    for (is_chained, same) in [(false, [true, false, true]), (true, [true, false, false])] {
        let [first, second] = ["b\n", "x\n"].map(|row| add(&mut ledger(&[]), &["a\n", row, "c\n"], is_chained));
        assert_eq!([0, 1, 2].map(|at| first[at] == second[at]), same);
    }
}

#[test]
fn a_change_is_sent_anew_if_those_before_it_are() {
    let last_key = |requests: &[&[&str]]| {
        let mut ledger = Ledger::default();
        ledger.reset(1, 10, 7, vec![unbounded_channel().0]);
        requests.iter().flat_map(|rows| add(&mut ledger, rows, true)).collect::<Vec<_>>().pop()
    };
    assert_ne!(last_key(&[&["a\n", "b\n"], &["c\n"]]), last_key(&[&["a\n"], &["b\n"], &["c\n"]]));
}

#[test]
fn a_restore_has_the_same_requests_and_goes_on_with_the_same_keys() {
    let mut first = ledger(&[]);
    add(&mut first, &["{\"a b\": 1}\n", "{}\n"], false);
    let mut second = ledger(&first.store(0, false));
    second.origin = 9;
    assert_eq!(add(&mut first, &["{}\n"], false), add(&mut second, &["{}\n"], false));
    assert_eq!(first.store(0, false), second.store(0, false));
    assert!(parse(&["request 2 2 ff {}\n".into()]).is_err());
}
