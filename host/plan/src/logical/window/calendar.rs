//! Windows that follow a zone's clock, or the months.

use serde::{Deserialize, Serialize};
use wasmill_api::{Zone, calendar};

use crate::render::span;

pub(crate) const DAY_MICROS: i64 = 86_400_000_000;

/// Windows whose lengths are the same only by a *reading*: the local time less the offset, or the month that is in.
///
/// One starts at each reading that is a multiple of `slide`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Calendar {
    /// Whose clock is read.
    pub zone: Zone,
    /// Readings and lengths are months, and not microseconds.
    pub in_months: bool,
    /// A window's length.
    pub size: i64,
    /// From one window's start to the next's.
    pub slide: i64,
    /// Shifts windows, in local time.
    pub offset_micros: i64,
}

impl Calendar {
    /// The greatest reading up to an instant. It stands still while the clocks repeat an hour.
    pub fn reading(&self, instant: i64) -> i64 {
        let mut local = self.zone.local(instant);
        let first = self.zone.instant(local);
        if first < instant {
            local = self.zone.local(self.change_within(first, instant) - 1);
        }
        let shifted = local.saturating_sub(self.offset_micros);
        if !self.in_months {
            return shifted;
        }
        let (year, month, _) = calendar::date(shifted.div_euclid(DAY_MICROS));
        (year - 1970) * 12 + i64::from(month) - 1
    }

    /// The first instant with this reading or, if the clocks skipped it, with a later one.
    pub fn instant(&self, reading: i64) -> i64 {
        let first_day = || calendar::days(1970 + reading.div_euclid(12), reading.rem_euclid(12) + 1, 1);
        let shifted = if self.in_months { first_day().unwrap_or(0).saturating_mul(DAY_MICROS) } else { reading };
        let local = shifted.saturating_add(self.offset_micros);
        let instant = self.zone.instant(local);
        match self.zone.local(instant) - local {
            skipped @ 1.. => self.change_within(instant - skipped, instant),
            _ => instant,
        }
    }

    /// About how long `size` or `slide` lasts, in microseconds. A month counts as 31 days.
    pub fn micros(&self, length: i64) -> i64 {
        if self.in_months { length * 31 * DAY_MICROS } else { length }
    }

    /// `size` or `slide`, as a job file spells it.
    pub(super) fn spell(&self, length: i64) -> String {
        if self.in_months { format!("{length}mo") } else { span(length) }
    }

    /// The instant at which the zone's offset changes, which is after `before` and by `after`.
    fn change_within(&self, mut before: i64, mut after: i64) -> i64 {
        let old = self.zone.offset_at(before);
        while after - before > 1 {
            let middle = before.midpoint(after);
            *(if self.zone.offset_at(middle) == old { &mut before } else { &mut after }) = middle;
        }
        after
    }
}
