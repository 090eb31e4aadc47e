//! Durations and sizes, as a job file spells them.

use std::time::Duration;

use crate::quoted;

const DAY_MICROS: u64 = 86_400_000_000;

/// Keeps sums of many durations, in microseconds, far inside an `i64`.
const MAX_DURATION_DAYS: u64 = 100_000;

const DURATION_UNITS: [(&str, u64); 6] =
    [("d", DAY_MICROS), ("h", 3_600_000_000), ("m", 60_000_000), ("s", 1_000_000), ("ms", 1000), ("us", 1)];

const SIZE_UNITS: [(&str, u64); 9] = [
    ("TiB", 1 << 40),
    ("TB", 1_000_000_000_000),
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1000),
    ("B", 1),
];

/// Reads a duration such as `500ms`, `1.5s` or `1h30m`. The units are `us`, `ms`, `s`, `m`, `h` and
/// `d`. It must be a whole number of microseconds, and at most 100,000 days.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let malformed =
        || format!("{} is not a duration; write a number and a unit (us, ms, s, m, h or d), as in `10s`", quoted(text));
    let mut rest = text.trim();
    let mut micros = 0_u128;
    loop {
        let (number, unit, after) = split_term(rest);
        let (_, scale) = DURATION_UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(malformed)?;
        let (whole, exact) = multiply(number, *scale).ok_or_else(malformed)?;
        if !exact {
            return Err(format!("{} is not a whole number of microseconds", quoted(text)));
        }
        micros = micros.saturating_add(whole);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    match u64::try_from(micros) {
        Ok(micros) if micros <= MAX_DURATION_DAYS * DAY_MICROS => Ok(Duration::from_micros(micros)),
        _ => Err(format!("{} is longer than the limit of {MAX_DURATION_DAYS} days", quoted(text))),
    }
}

/// As [`parse_duration`], and above zero.
pub fn parse_period(text: &str) -> Result<Duration, String> {
    Some(parse_duration(text)?).filter(|time| !time.is_zero()).ok_or_else(|| "it must be longer than zero".to_owned())
}

/// Reads a size such as `64MiB`, `1.5GB` or `512`, in bytes, rounded down. `KiB`, `MiB`, `GiB` and
/// `TiB` are powers of 1,024; `kB`, `MB`, `GB` and `TB` of 1,000. Case does not matter.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let (number, unit, rest) = split_term(text.trim());
    let unit = if unit.is_empty() { "B" } else { unit };
    let scale = SIZE_UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit) && rest.is_empty());
    let (bytes, _) = scale.and_then(|(_, scale)| multiply(number, *scale)).ok_or_else(|| {
        format!("{} is not a size; write a number and a unit (B, KiB, MiB, GiB or TiB), as in `64MiB`", quoted(text))
    })?;
    u64::try_from(bytes).map_err(|_| format!("{} is too large a size", quoted(text)))
}

/// Spells a duration, less any part of a microsecond, so that [`parse_duration`] reads it back.
pub fn display_duration(duration: Duration) -> String {
    let mut micros = duration.as_micros();
    let mut text = String::new();
    for (unit, scale) in DURATION_UNITS {
        let count = micros / u128::from(scale);
        micros %= u128::from(scale);
        if count > 0 {
            text += &format!("{count}{unit}");
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// Spells a size exactly, in the largest unit that divides it, so that [`parse_size`] reads it back.
pub fn display_size(bytes: u64) -> String {
    let dividing = SIZE_UNITS.into_iter().find(|(_, scale)| bytes >= *scale && bytes.is_multiple_of(*scale));
    let (unit, scale) = dividing.unwrap_or(("B", 1));
    format!("{}{unit}", bytes / scale)
}

/// The leading number, its unit, and the rest.
fn split_term(text: &str) -> (&str, &str, &str) {
    let rest = text.trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
    let number = &text[..text.len() - rest.len()];
    let rest = rest.trim_start();
    let after = rest.trim_start_matches(char::is_alphabetic);
    (number, &rest[..rest.len() - after.len()], after.trim_start())
}

/// A decimal number times `scale`, rounded down, and whether that is exact. It saturates.
fn multiply(number: &str, scale: u64) -> Option<(u128, bool)> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if whole.is_empty() || fraction.len() > 18 {
        return None;
    }
    let divisor = 10_u128.pow(fraction.len() as u32);
    let part = fraction.parse::<u128>().ok()? * u128::from(scale);
    let whole = whole.parse().unwrap_or(u128::MAX).saturating_mul(scale.into());
    Some((whole.saturating_add(part / divisor), part.is_multiple_of(divisor)))
}
