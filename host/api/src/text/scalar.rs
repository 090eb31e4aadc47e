//! The spelling of single values.

use base64::Engine;

use crate::calendar;

const MICROS_A_DAY: i64 = 86_400_000_000;

/// Appends a date as 2024-03-10. A year outside 0 to 9999 has a sign and as many digits as it needs, as in ISO 8601.
#[inline]
pub fn push_date(days: i32, out: &mut Vec<u8>) {
    let (year, month, day) = calendar::date(days.into());
    let year_digits = year.unsigned_abs() as u32;
    if !(0..=9999).contains(&year) {
        out.push(if year < 0 { b'-' } else { b'+' });
        if year_digits > 9999 {
            out.extend_from_slice(itoa::Buffer::new().format(year_digits / 10_000).as_bytes());
        }
    }
    let pairs = [(0, year_digits / 100 % 100), (2, year_digits % 100), (5, month), (8, day)];
    out.extend_from_slice(&with_pairs(*b"0000-00-00", pairs));
}

/// `text` with two digits put at each of these places.
#[inline]
fn with_pairs<const BYTES: usize, const PAIRS: usize>(
    mut text: [u8; BYTES],
    pairs: [(usize, u32); PAIRS],
) -> [u8; BYTES] {
    for (at, pair) in pairs {
        text[at..at + 2].copy_from_slice(&[b'0' + (pair / 10) as u8, b'0' + (pair % 10) as u8]);
    }
    text
}

/// Appends a time in RFC 3339, UTC, with 0, 3 or 6 digits of fraction. Its date is as [`push_date`] spells it.
pub fn push_timestamp(micros: i64, out: &mut Vec<u8>) {
    push_date(micros.div_euclid(MICROS_A_DAY) as i32, out);
    let within_day = micros.rem_euclid(MICROS_A_DAY) as u64;
    let (seconds, fraction) = ((within_day / 1_000_000) as u32, (within_day % 1_000_000) as u32);
    let text = with_pairs(*b"T00:00:00.000000", [(1, seconds / 3600), (4, seconds / 60 % 60), (7, seconds % 60)]);
    let text = with_pairs(text, [(10, fraction / 10_000), (12, fraction / 100 % 100), (14, fraction % 100)]);
    let unneeded = match fraction {
        0 => 7,
        _ if fraction.is_multiple_of(1000) => 3,
        _ => 0,
    };
    // A copy of fixed length is inlined, and one of varying length is a call.
    out.extend_from_slice(&text);
    out.truncate(out.len() - unneeded);
    out.push(b'Z');
}

/// Appends every digit of a decimal, with exactly `scale` of them after the point.
pub fn push_decimal(value: i128, scale: u8, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    let scale = usize::from(scale);
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// Appends the shortest text that reads back as the same number.
pub(super) fn push_float(value: f64, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let text = match value {
        _ if value.is_finite() => buffer.format_finite(value),
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    };
    out.extend_from_slice(text.as_bytes());
}

/// Appends standard base64, with padding.
pub(super) fn push_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    base64::engine::general_purpose::STANDARD.encode_slice(bytes, &mut out[start..]).expect("there is room");
}

/// Appends valid JSON less its line breaks, which can only stand between tokens.
pub(super) fn push_one_line(json: &str, out: &mut Vec<u8>) {
    let is_break = |byte: u8| byte == b'\n' || byte == b'\r';
    if any_byte(json, is_break) {
        out.extend(json.bytes().filter(|&byte| !is_break(byte)));
    } else {
        out.extend_from_slice(json.as_bytes());
    }
}

/// Appends text as a JSON string, quotes included.
pub fn push_json_string(text: &str, out: &mut Vec<u8>) {
    let needs_escape = |byte: u8| byte < 0x20 || byte == b'"' || byte == b'\\';
    out.push(b'"');
    let mut rest = text.as_bytes();
    if any_byte(text, needs_escape) {
        while let Some(at) = rest.iter().position(|&byte| needs_escape(byte)) {
            out.extend_from_slice(&rest[..at]);
            match rest[at] {
                b'\n' => out.extend_from_slice(b"\\n"),
                b'\r' => out.extend_from_slice(b"\\r"),
                b'\t' => out.extend_from_slice(b"\\t"),
                byte @ (b'"' | b'\\') => out.extend_from_slice(&[b'\\', byte]),
                byte => {
                    out.extend_from_slice(b"\\u00");
                    out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
                }
            }
            rest = &rest[at + 1..];
        }
    }
    out.extend_from_slice(rest);
    out.push(b'"');
}

/// Unlike `any` it never stops early, so the compiler vectorises it.
#[inline]
fn any_byte(text: &str, test: impl Fn(u8) -> bool) -> bool {
    text.bytes().fold(false, |found, byte| found | test(byte))
}
