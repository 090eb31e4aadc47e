//! Between days since 1970 and dates.
//!
//! chrono's dates end 30,000 years short of what a timestamp holds. The calendar repeats every 400 years, so
//! it is asked only about the cycle that starts in 1970.

use chrono::{Datelike, NaiveDate};

const CYCLE_DAYS: i64 = 146_097;
const CYCLE_YEARS: i64 = 400;

/// The year, month and day.
#[inline]
pub fn date(days: i64) -> (i64, u32, u32) {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32).expect("chrono has these 400 years");
    (i64::from(date.year()) + days.div_euclid(CYCLE_DAYS) * CYCLE_YEARS, date.month(), date.day())
}

/// Absent if there is no such date.
#[inline]
pub fn days(year: i64, month: i64, day: i64) -> Option<i64> {
    let (cycles, year) = ((year - 1970).div_euclid(CYCLE_YEARS), (year - 1970).rem_euclid(CYCLE_YEARS) + 1970);
    let date = NaiveDate::from_ymd_opt(year as i32, month.try_into().ok()?, day.try_into().ok()?)?;
    Some(i64::from(date.to_epoch_days()) + cycles * CYCLE_DAYS)
}
