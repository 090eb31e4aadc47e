//! Timestamps and dates in their usual spellings. Digits below a microsecond are cut, towards the past.

use wasmill_api::{TimeUnit, Zone, calendar};

use super::Why;
use super::number::{self, Mark, OUT_OF_RANGE};
use super::pattern::Pattern;
use super::stamp::{Scan, rfc3339};
use crate::{DateOrder, ReadOptions};

const UNKNOWN: Why = "is not a timestamp such as 2024-01-31T09:30:00Z; for another spelling set the column's `pattern`";
const NO_DATE: Why = "is not a date such as 2024-01-31; for another spelling set the column's `pattern`";
const NEEDS_UNIT: Why =
    "is a number; set the column's `unit` to \"d\", \"s\", \"ms\", \"us\" or \"ns\", or its `pattern`";
pub const NEEDS_ORDER: Why = "does not say which is the day; set `date-order` to \"day-first\" or \"month-first\"";

pub const MICROS_A_DAY: i64 = 86_400_000_000;

/// How one column spells its timestamps or dates.
pub struct Times {
    declared_unit: Option<TimeUnit>,
    /// What a number counts, and whether that is in local time.
    unit: Option<TimeUnit>,
    counts_local: bool,
    pattern: Option<Pattern>,
    order: Option<DateOrder>,
    /// Of timestamps that state no offset. The zone comes first.
    zone: Option<Zone>,
    offset_seconds: i64,
}

impl Times {
    pub fn new(unit: Option<TimeUnit>, pattern: Option<&str>, options: &ReadOptions) -> Result<Self, Why> {
        let pattern = pattern.map(Pattern::new).transpose()?;
        let (order, offset_seconds) = (options.date_order, options.utc_offset_seconds.into());
        let mut times =
            Self { declared_unit: unit, unit, counts_local: false, pattern, order, zone: None, offset_seconds };
        times.count_in(None);
        Ok(times)
    }

    pub fn in_zone(self, zone: Option<Zone>) -> Self {
        Self { zone, ..self }
    }

    /// A date is the same everywhere.
    pub fn of_dates(self) -> Self {
        Self { offset_seconds: 0, ..self }
    }

    pub fn count_in_days(&mut self) {
        self.declared_unit = Some(TimeUnit::D);
        self.count_in(None);
    }

    /// Whether a time that states no offset is in UTC.
    pub fn is_utc(&self) -> bool {
        self.zone.map_or(self.offset_seconds == 0, |zone| zone == Zone::UTC)
    }

    /// The instant of a time that is written as these microseconds, with this offset or none.
    #[inline]
    pub fn instant(&self, written: i128, offset_seconds: Option<i64>) -> Result<i64, Why> {
        let fit = |micros: i128| i64::try_from(micros).map_err(|_| OUT_OF_RANGE);
        match (offset_seconds, self.zone) {
            (None, Some(zone)) => Ok(zone.instant(fit(written)?)),
            _ => fit(written - i128::from(offset_seconds.unwrap_or(self.offset_seconds) * 1_000_000)),
        }
    }

    /// Goes by the unit that the data's own schema gives, which says too whether it counts local time.
    pub fn count_in(&mut self, stated: Option<(TimeUnit, bool)>) {
        let stated = stated.filter(|(unit, _)| Some(*unit) != self.declared_unit);
        self.unit = stated.map(|(unit, _)| unit).or(self.declared_unit);
        self.counts_local = stated.is_some_and(|(_, is_local)| is_local) || self.unit == Some(TimeUnit::D);
    }

    pub fn has_pattern(&self) -> bool {
        self.pattern.is_some()
    }

    /// The time that a count of the column's unit stands for.
    #[inline]
    pub fn of_integer(&self, count: i64) -> Option<i64> {
        let micros = in_micros(count, self.unit?)?;
        if self.counts_local { self.instant(micros.into(), None).ok() } else { Some(micros) }
    }

    /// As [`Self::of_integer`], for the text of any number.
    pub fn of_number(&self, text: &[u8]) -> Result<i64, Why> {
        let scale = match self.unit.ok_or(NEEDS_UNIT)? {
            TimeUnit::D => return self.of_integer(number::integer(text)?).ok_or(OUT_OF_RANGE),
            TimeUnit::S => 6,
            TimeUnit::Ms => 3,
            TimeUnit::Us => 0,
            TimeUnit::Ns => -3,
        };
        self.instant(number::scaled(text, scale)?.0, (!self.counts_local).then_some(0))
    }

    /// As [`Self::of_number`], in days.
    pub fn date_of_number(&self, text: &[u8]) -> Result<i32, Why> {
        match self.unit {
            Some(TimeUnit::D) => number::integer(text)?.try_into().map_err(|_| OUT_OF_RANGE),
            _ => date_at(self.of_number(text)?.into()),
        }
    }

    /// The days of a date that has no time beside it. Absent if `text` is not such.
    pub fn bare_date(&self, text: &[u8]) -> Option<Result<i32, Why>> {
        let mut scan = Scan(text);
        let date = scan.date(self.order).filter(|_| scan.0.is_empty() && self.pattern.is_none())?;
        let days =
            date.and_then(|[year, month, day]| calendar::days(year, month, day).ok_or("is not a date that exists"));
        Some(days.and_then(|days| days.try_into().map_err(|_| OUT_OF_RANGE)))
    }

    /// The days of a date, which may be spelled as the timestamp of its start.
    pub fn parse_date(&self, text: &[u8], mark: Mark) -> Result<i32, Why> {
        let of_time =
            || date_at(self.parse(text, mark).map_err(|why| if why == UNKNOWN { NO_DATE } else { why })?.into());
        self.bare_date(text).unwrap_or_else(of_time)
    }

    pub fn parse(&self, text: &[u8], mark: Mark) -> Result<i64, Why> {
        if let Some(pattern) = &self.pattern {
            let (written, offset_seconds) = pattern.parse(text).ok_or("does not fit the column's `pattern`")?;
            return self.instant(written.into(), offset_seconds);
        }
        if let Some(stamp) = rfc3339(text) {
            return stamp.micros(self);
        }
        if let Some(micros) = number::plain_integer(text).and_then(|count| self.of_integer(count)) {
            return Ok(micros);
        }
        let mut scan = Scan(text);
        match scan.date(self.order) {
            Some(date) => scan.time(date?).ok_or(UNKNOWN)?.micros(self),
            None => match number::canonical(text, mark, false) {
                Ok(number) if number::scaled(&number, 0) != Err(number::NOT_A_NUMBER) => self.of_number(&number),
                Err(why) if self.unit.is_some() => Err(why),
                _ => Err(UNKNOWN),
            },
        }
    }
}

/// The days of the date that starts at these microseconds.
pub fn date_at(micros: i128) -> Result<i32, Why> {
    if micros % i128::from(MICROS_A_DAY) != 0 {
        return Err("is not a midnight in UTC, and is not cut; declare the column as timestamp");
    }
    (micros / i128::from(MICROS_A_DAY)).try_into().map_err(|_| OUT_OF_RANGE)
}

/// A count of `unit` in microseconds, unless that overflows.
#[inline]
pub fn in_micros(count: i64, unit: TimeUnit) -> Option<i64> {
    match unit {
        TimeUnit::D => count.checked_mul(MICROS_A_DAY),
        TimeUnit::S => count.checked_mul(1_000_000),
        TimeUnit::Ms => count.checked_mul(1000),
        TimeUnit::Us => Some(count),
        TimeUnit::Ns => Some(count.div_euclid(1000)),
    }
}
