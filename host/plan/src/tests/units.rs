use std::time::Duration;

use super::*;

#[test]
fn durations_are_read_exactly_and_spelled_back() {
    for (text, micros, spelled) in [
        ("0s", 0, "0s"),
        ("1600ms", 1_600_000, "1s600ms"),
        ("1.5 h", 5_400_000_000, "1h30m"),
        ("0.1s", 100_000, "100ms"),
        ("1d 7us", 86_400_000_007, "1d7us"),
        ("100000d", 8_640_000_000_000_000, "100000d"),
    ] {
        let duration = Duration::from_micros(micros);
        assert_eq!((parse_duration(text), parse_duration(spelled)), (Ok(duration), Ok(duration)));
        assert_eq!(display_duration(duration), spelled);
    }
    let huge = format!("{}d", "9".repeat(60));
    for text in ["", "10", "s", "-1s", "1.s", "1.2.3s", "1M", "1e3s", "0.5us", "100000d1us", "1s!", "1é", &huge] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}

#[test]
fn sizes_are_read_exactly_and_spelled_back() {
    for (text, bytes, spelled) in
        [("0", 0, "0B"), ("1025", 1025, "1025B"), ("64 mib", 64 << 20, "64MiB"), ("1.5GB", 1_500_000_000, "1500MB")]
    {
        assert_eq!((parse_size(text), parse_size(spelled)), (Ok(bytes), Ok(bytes)));
        assert_eq!(display_size(bytes), spelled);
    }
    for text in ["", "MiB", "-1", "1M", "1MiB2", "99999999TiB"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
}

#[test]
fn printable_text_cannot_drive_a_terminal() {
    assert_eq!(printable("é\t\n\x1b[2J\r\u{9b}\u{202e}"), "é\t\n\\u{1b}[2J\\r\\u{9b}\\u{202e}");
}
