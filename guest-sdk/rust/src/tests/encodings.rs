use std::collections::BTreeMap;
use std::fmt::Debug;

use crate::state::{from_bytes, to_bytes};
use crate::{MapKey, Span, State, Timestamp};

#[derive(State, Debug, PartialEq)]
struct Profile {
    visits: i16,
    name: Option<String>,
    flags: Vec<bool>,
    scores: BTreeMap<u8, (u8, Option<f32>)>,
}

#[test]
fn state_has_its_documented_bytes_and_no_others_decode() {
    let profile = Profile { visits: -2, name: Some("é".into()), flags: vec![true], scores: [(7, (8, None))].into() };
    let bytes = [&[0xFE, 0xFF][..], &[1, 2, 0, 0, 0, 0xC3, 0xA9], &[1, 0, 0, 0, 1], &[1, 0, 0, 0, 7, 8, 0]].concat();
    assert_eq!(to_bytes(&profile), bytes);
    assert_eq!(from_bytes::<Profile>(&bytes).unwrap(), profile);
    assert!((0..bytes.len()).all(|length| from_bytes::<Profile>(&bytes[..length]).is_err()));
    assert!(from_bytes::<Vec<i64>>(&[0xFF; 4]).is_err() && from_bytes::<bool>(&[2]).is_err());
}

fn key_bytes(key: &impl MapKey) -> Vec<u8> {
    let mut bytes = Vec::new();
    key.encode_key(&mut bytes);
    bytes
}

fn assert_rising<K: MapKey + PartialEq + Debug>(keys: &[K]) {
    for pair in keys.windows(2) {
        assert!(key_bytes(&pair[0]) < key_bytes(&pair[1]), "{pair:?}");
    }
    for key in keys {
        assert_eq!(K::decode_key(&mut &key_bytes(key)[..]).as_ref(), Some(key));
    }
}

#[test]
fn keys_sort_as_their_bytes_do() {
    assert_rising(&[i64::MIN, -256, -1, 0, 1, 256, i64::MAX].map(Timestamp));
    assert_rising(&[f64::NEG_INFINITY, -2.5, -1.0, -0.0, 0.0, 1e-300, 1.0, f64::INFINITY]);
    assert_rising(&[None, Some(0_u32), Some(u32::MAX)]);
    let words = ["", "\0", "\0\0", "a", "a\0", "a\0b", "a\x01", "ab", "é"];
    assert_rising(&words.map(|word| [(word.to_owned(), 0_u8), (word.to_owned(), 0xFF)]).concat());
    assert_eq!(key_bytes(&("a\0".to_owned(), -1_i16)), [b'a', 0, 0xFF, 0, 0, 0x7F, 0xFF]);
}

#[test]
fn durations_parse_exactly_or_not_at_all() {
    for (text, micros) in [("6h", 21_600_000_000), ("1m30s", 90_000_000), ("1.5ms", 1_500), ("0s", 0)] {
        assert_eq!(text.parse(), Ok(Span(micros)), "{text}");
    }
    for text in ["", "6", "h", "-1s", "6 hours", "0.5us", "1.2.3s", ".s", "999999999999d"] {
        assert!(text.parse::<Span>().is_err(), "{text}");
    }
}
