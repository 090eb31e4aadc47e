use hyper::StatusCode;
use wasmill_api::{ColumnType, Field, SystemClock};

use super::position::Mark;
use super::*;

#[test]
fn a_small_body_cannot_fill_the_memory_with_nulls() {
    let columns = (0..4096).map(|at| Field::new(format!("c{at}"), ColumnType::Bool).into()).collect();
    let mut decoder = Declared { columns, options: Default::default() }.decoder().unwrap();
    let demands = Demands { fields: Default::default(), event_time: None, clock: Arc::new(SystemClock::default()) };
    let (status, _) = reader::decode(&mut decoder, &demands, "{}\n".repeat(1_000_000).as_bytes()).unwrap_err();
    assert_eq!((status, decoder.rows.count), (StatusCode::PAYLOAD_TOO_LARGE, 4097));
}

#[test]
fn a_position_keeps_its_newest_keys_and_refuses_other_bytes() {
    let mut position = Position::decode(None, 3).unwrap();
    ["a", "b", "c"].into_iter().for_each(|key| position.remember(Mark::new(key, b"body"), 3));
    position.count = 5;
    let stored = position.encode();
    let restored = Position::decode(Some(&stored), 2).unwrap();
    let seen =
        [("a", b"body"), ("b", b"body"), ("c", b"else")].map(|(key, body)| restored.has_seen(Mark::new(key, body)));
    assert_eq!((restored.count, seen), (5, [None, Some(true), Some(false)]));
    assert!(Position::decode(Some(&stored[..7]), 2).is_err() && Position::decode(Some(&stored[..9]), 2).is_err());
}
