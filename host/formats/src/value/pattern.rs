//! A column's `pattern`, which means what it does to Python's `strptime`.
//!
//! chrono reads each item but those to which it gives another meaning: to it `%f` is a count of nanoseconds,
//! `%Y` takes `24` for the year 24, and `%Z` passes over any name.

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};

use super::Why;
use super::number::digits;

pub struct Pattern(Vec<Item<'static>>);

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, Why> {
        let items = StrftimeItems::new(pattern).parse_to_owned();
        items.map(Self).map_err(|_| "`pattern` is not a strftime pattern such as \"%d.%m.%Y %H:%M\"")
    }

    /// The time in microseconds as it is written, and its offset in seconds if it states one. Absent unless `text` fits.
    pub fn parse(&self, text: &[u8]) -> Option<(i64, Option<i64>)> {
        let mut parsed = Parsed::new();
        let rest = self.0.iter().try_fold(str::from_utf8(text).ok()?, |text, item| read(item, text, &mut parsed))?;
        if !rest.is_empty() {
            return None;
        }
        let mut offset_seconds = Some(0);
        if parsed.timestamp().is_none() {
            complete(&mut parsed)?;
            offset_seconds = parsed.offset().map(i64::from);
        }
        Some((parsed.to_naive_datetime_with_offset(0).ok()?.and_utc().timestamp_micros(), offset_seconds))
    }
}

/// Reads one item, and gives the text after it.
fn read<'a>(item: &Item<'_>, text: &'a str, parsed: &mut Parsed) -> Option<&'a str> {
    let digits_ahead = || digits(text.as_bytes()).0.len();
    let after = |word: &str| text.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word));
    match item {
        Item::Numeric(Numeric::Nanosecond, _) => {
            let (fraction, rest) = text.split_at(digits_ahead().min(9));
            let nanos = fraction.parse::<i64>().ok()? * 10_i64.pow(9 - fraction.len() as u32);
            parsed.set_nanosecond(nanos).ok().map(|()| rest)
        }
        Item::Numeric(Numeric::Year | Numeric::IsoYear, _) if digits_ahead() < 4 => None,
        Item::Numeric(Numeric::YearMod100, _) if digits_ahead() < 2 => None,
        Item::OwnedLiteral(literal) => after(literal).map(|(_, rest)| rest),
        // Other names stand for several zones.
        Item::Fixed(Fixed::TimezoneName) => {
            let (_, rest) = after("UTC").or_else(|| after("GMT"))?;
            // In `GMT+0100` the offset follows.
            if rest.starts_with(['+', '-']) { Some(rest) } else { parsed.set_offset(0).ok().map(|()| rest) }
        }
        Item::Fixed(Fixed::TimezoneOffset | Fixed::TimezoneOffsetColon) if text.starts_with('Z') => {
            parsed.set_offset(0).ok().map(|()| &text[1..])
        }
        _ => parse_and_remainder(parsed, text, std::iter::once(item)).ok(),
    }
}

/// Takes what the pattern leaves out from 1900-01-01T00:00:00.
fn complete(parsed: &mut Parsed) -> Option<()> {
    let has_week = parsed.week_from_mon().or(parsed.week_from_sun()).or(parsed.isoweek()).is_some();
    match (parsed.year().or(parsed.year_div_100()).or(parsed.isoyear()), parsed.year_mod_100()) {
        (None, None) if parsed.isoweek().is_none() => parsed.set_year(1900).ok()?,
        // chrono's centuries turn a year later.
        (None, Some(69)) => parsed.set_year(1969).ok()?,
        _ => {}
    }
    if !has_week && parsed.ordinal().is_none() {
        parsed.set_month(parsed.month().unwrap_or(1).into()).ok()?;
        parsed.set_day(parsed.day().unwrap_or(1).into()).ok()?;
    }
    match (parsed.hour_mod_12(), parsed.hour_div_12()) {
        (None, _) => parsed.set_hour(0).ok()?,
        (_, None) => parsed.set_ampm(false).ok()?,
        _ => {}
    }
    parsed.set_minute(parsed.minute().unwrap_or(0).into()).ok()?;
    parsed.set_second(parsed.second().unwrap_or(0).into()).ok()
}
