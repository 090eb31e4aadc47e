//! Time zones. Their rules are in the binary, so that every machine has the same.

use std::str::FromStr;

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::config::{Checked, Node};
use crate::{nearest, quoted};

const DAY: i64 = 86_400_000_000;
/// No zone's offset changes this far from 1970, and chrono's dates reach further.
const FAR_SECONDS: i64 = 1 << 40;

/// A zone of the IANA database. A *local* time is its wall clock's reading, in microseconds as if that were UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display, SerializeDisplay, DeserializeFromStr)]
pub struct Zone(Tz);

impl Zone {
    /// The zone whose local time is UTC.
    pub const UTC: Self = Self(Tz::UTC);

    /// The value of a `time-zone` key.
    pub fn read(node: &Node) -> Checked<Self> {
        node.string()?.parse().map_err(|message: String| node.place.flaw(message))
    }

    /// How far its clocks are ahead of UTC at an instant, in microseconds.
    pub fn offset_at(self, instant: i64) -> i64 {
        let seconds = instant.div_euclid(1_000_000).clamp(-FAR_SECONDS, FAR_SECONDS);
        let time = DateTime::from_timestamp(seconds, 0).unwrap_or_default().naive_utc();
        i64::from(self.0.offset_from_utc_datetime(&time).fix().local_minus_utc()) * 1_000_000
    }

    /// The local time at an instant.
    pub fn local(self, instant: i64) -> i64 {
        instant.saturating_add(self.offset_at(instant))
    }

    /// The first instant with this local time. One that the clocks skipped is read as if they had not yet changed.
    pub fn instant(self, local: i64) -> i64 {
        let by_offset_at = |near: i64| local.saturating_sub(self.offset_at(local.saturating_add(near)));
        let (before, after) = (by_offset_at(-DAY), by_offset_at(DAY));
        if before != after && self.local(before) != local && self.local(after) == local { after } else { before }
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        name.parse().map(Self).map_err(|_| {
            let names = || TZ_VARIANTS.iter().map(|zone| zone.name());
            let city = name.replace(' ', "_");
            let of_city = names().find(|zone| zone.rsplit('/').next().is_some_and(|it| it.eq_ignore_ascii_case(&city)));
            match of_city.or_else(|| nearest(name, names())) {
                Some(meant) => format!("unknown time zone {}; did you mean {}?", quoted(name), quoted(meant)),
                None => format!("unknown time zone {}; write a name such as `America/New_York`", quoted(name)),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_local_time_is_its_first_instant_and_a_skipped_one_keeps_the_old_offset() {
        let micros = |text: &str| DateTime::parse_from_rfc3339(&format!("{text}:00Z")).unwrap().timestamp_micros();
        for (zone, local, instant) in [
            ("America/New_York", "2024-03-10T01:59", "2024-03-10T06:59"),
            ("America/New_York", "2024-03-10T02:30", "2024-03-10T07:30"),
            ("America/New_York", "2024-03-10T03:00", "2024-03-10T07:00"),
            ("America/New_York", "2024-11-03T01:30", "2024-11-03T05:30"),
            ("America/New_York", "2024-11-03T02:00", "2024-11-03T07:00"),
            ("Europe/Berlin", "2024-10-27T02:30", "2024-10-27T00:30"),
            ("Asia/Kolkata", "2024-01-01T00:00", "2023-12-31T18:30"),
        ] {
            assert_eq!(zone.parse::<Zone>().unwrap().instant(micros(local)), micros(instant), "{zone} {local}");
        }
        let tokyo: Zone = "Asia/Tokyo".parse().unwrap();
        assert_eq!((tokyo.local(i64::MAX), tokyo.instant(i64::MIN)), (i64::MAX, i64::MIN));
    }

    #[test]
    fn a_city_suggests_its_zone() {
        assert!("new york".parse::<Zone>().unwrap_err().ends_with("did you mean `America/New_York`?"));
    }
}
