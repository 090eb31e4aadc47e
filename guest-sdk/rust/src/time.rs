//! Points and spans of time. Their arithmetic saturates, so no time in the data can overflow it.

use std::ops::{Add, Sub};
use std::str::FromStr;

/// Microseconds since 1970, UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The watermark before any row.
    pub const MIN: Self = Self(i64::MIN);
    /// The watermark once the input has ended.
    pub const MAX: Self = Self(i64::MAX);
}

/// A length of time in microseconds. In a config it is text such as `"250ms"`, `"1.5s"` or `"1h30m"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub i64);

/// One of a step's two clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    /// The watermark.
    Event,
    /// The wall clock.
    Processing,
}

impl Add<Span> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Timestamp {
    type Output = Self;

    #[inline]
    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

impl Sub for Timestamp {
    type Output = Span;

    #[inline]
    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

const UNIT_MICROS: [(&str, u128); 6] =
    [("us", 1), ("ms", 1_000), ("s", 1_000_000), ("m", 60_000_000), ("h", 3_600_000_000), ("d", 86_400_000_000)];

fn parse_micros(text: &str) -> Option<i64> {
    let (mut rest, mut micros) = (text.trim(), 0_i64);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let (unit, tail) = tail.split_at(tail.find(|c: char| c.is_ascii_digit()).unwrap_or(tail.len()));
        let (_, unit_micros) = UNIT_MICROS.iter().find(|(name, _)| *name == unit.trim())?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(*unit_micros)?;
        let divisor = 10_u128.checked_pow(fraction.len() as u32).filter(|&divisor| scaled.is_multiple_of(divisor))?;
        micros = micros.checked_add((scaled / divisor).try_into().ok()?)?;
        if tail.is_empty() {
            return Some(micros);
        }
        rest = tail;
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_micros(text).map(Self).ok_or_else(|| {
            format!(
                "{text:?} is not a duration of whole microseconds under 292,000 years; \
                 write a number and a unit (us, ms, s, m, h or d), as in \"1h30m\""
            )
        })
    }
}

impl<'de> serde::Deserialize<'de> for Span {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
