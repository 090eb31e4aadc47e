//! Spells times by a pattern.

use chrono::format::{Item, StrftimeItems};
use chrono::{DateTime, FixedOffset};

use crate::Zone;

/// A `strftime` pattern.
pub struct TimeFormat {
    items: Vec<Item<'static>>,
    /// Absent: UTC.
    pub zone: Option<Zone>,
    /// Times within one such period have one spelling, which spares formatting each row.
    pub period_micros: i64,
}

impl TimeFormat {
    /// Absent if the pattern is not valid.
    pub fn new(pattern: &str, zone: Option<Zone>) -> Option<Self> {
        let mut format = Self { items: StrftimeItems::new(pattern).parse_to_owned().ok()?, zone, period_micros: 1 };
        // Some patterns parse but cannot be written.
        let first = format.spell(0, 0)?;
        for period_micros in [1_000_000, 60_000_000, 3_600_000_000, 86_400_000_000] {
            if format.spell(period_micros - 1, 0)? != first {
                break;
            }
            format.period_micros = period_micros;
        }
        Some(format)
    }

    /// A time, at which the zone has this offset. Absent if it is beyond the calendar.
    pub fn spell(&self, micros: i64, offset_micros: i64) -> Option<String> {
        let (time, mut text) = (DateTime::from_timestamp_micros(micros)?, String::new());
        let spelled = match FixedOffset::east_opt((offset_micros / 1_000_000) as i32).filter(|_| self.zone.is_some()) {
            Some(offset) => time.with_timezone(&offset).format_with_items(self.items.iter()),
            None => time.format_with_items(self.items.iter()),
        };
        spelled.write_to(&mut text).ok()?;
        Some(text)
    }
}
