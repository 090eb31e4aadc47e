//! The decoder, on streams that no server would send. The binary's tests have real ones.

use wasmill_api::change;

use super::fuzzing::{decode, pgoutput, selection};
use super::position::Position;
use super::selection::Gives;

const ROW: [&str; 8] =
    ["1", "é", "12.50", "2024-01-31 12:00:00+00", "\\x00ff", "{\"k\": 1}", "{1.5,NULL}", "{{a,\"b\\\"\"},{c,d}}"];

/// `?` stands for an unchanged value.
fn tuple(tag: u8, values: [&str; 8]) -> Vec<u8> {
    let cell = |text: &str| match text {
        "?" => b"u".to_vec(),
        text => [b"t", &(text.len() as u32).to_be_bytes()[..], text.as_bytes()].concat(),
    };
    [vec![tag, 0, 8], values.map(cell).concat()].concat()
}

/// An insert, an update of the key that keeps a large value, a delete and a truncate.
fn transaction() -> Vec<Vec<u8>> {
    let columns = (b'a'..=b'h').flat_map(|name| [&[1, name][..], &[0; 9]].concat());
    let mut moved = ROW;
    (moved[0], moved[6]) = ("2", "?");
    let mut key = tuple(b'K', ["1", "?", "?", "?", "?", "?", "?", "?"]);
    key.iter_mut().filter(|byte| **byte == b'u').for_each(|byte| *byte = b'n');
    vec![
        b"B\0\0\0\0\0\0\0\x09".to_vec(),
        b"R\0\0\0\x01s\0t\0d\0\x08".iter().copied().chain(columns).collect(),
        [&b"I\0\0\0\x01"[..], &tuple(b'N', ROW)].concat(),
        [&b"U\0\0\0\x01"[..], &key, &tuple(b'N', moved)].concat(),
        [&b"D\0\0\0\x01"[..], &tuple(b'O', ROW)].concat(),
        b"T\0\0\0\x01\0\0\0\0\x01".to_vec(),
    ]
}

#[test]
fn a_transaction_that_was_read_in_part_goes_on_at_its_next_change() {
    let (selection, messages) = (selection(Gives::Table), transaction());
    let messages = Vec::from_iter(messages.iter().map(Vec::as_slice));
    let first = decode(&selection, &messages[..3], Position::default());
    assert_eq!((first.batch.rows, first.position.lsn.0, first.position.changes), (1, 9, 1));
    let rest = decode(&selection, &messages, Position::decode(&first.position.encode()).unwrap());
    let kinds = [change::KEPT, change::DELETE, change::INSERT, change::DELETE, change::TRUNCATE];
    assert_eq!((rest.batch.changes.as_deref(), rest.rejects.len()), (Some(&kinds[..]), 0));
}

#[test]
fn damaged_streams_give_valid_batches() {
    let (sound, mut random) = (transaction().join(&b'|'), fastrand::Rng::with_seed(21));
    let line = ROW.join("\t").replace('\\', "\\\\").into_bytes();
    for _ in 0..3000 {
        let mut data = [&[random.u8(..)][..], &sound, b"|", &line].concat();
        for _ in 0..random.usize(..4) {
            let at = random.usize(..data.len());
            match random.u8(..4) {
                0 => _ = data.remove(at),
                1 => data[at] = data[random.usize(..data.len())],
                _ => data[at] = random.u8(..),
            }
        }
        pgoutput(&data);
    }
}

#[test]
fn a_long_name_gives_a_slot_of_its_own() {
    assert_eq!(super::default_slot("Daily-totals", "orders"), "wasmill_daily_totals_orders");
    let [first, second] = ["a", "b"].map(|step| super::default_slot(&"j".repeat(60), step));
    assert!(first != second && first.len() == super::MAX_NAME_BYTES);
}
