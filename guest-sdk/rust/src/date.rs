//! Days of the Gregorian calendar, which runs back before its adoption and has a year 0.

use std::fmt;

/// Days since 1970-01-01. It prints as `2024-02-29`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Date(pub i32);

/// The calendar repeats every 400 years.
const DAYS_IN_400_YEARS: i64 = 146_097;

/// The day on which a month starts. Months are counted from January of the year 0.
fn month_start(months: i64) -> i64 {
    // In a year that starts in March the leap day comes last, and every five months have 153 days.
    const FROM_MARCH_OF_0_TO_1970: i64 = 719_468;
    let (year, month) = ((months - 2).div_euclid(12), (months - 2).rem_euclid(12));
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    365 * year + leap_days + (153 * month + 2) / 5 - FROM_MARCH_OF_0_TO_1970
}

impl Date {
    /// Months and days count from 1. `None` if there is no such day.
    pub fn from_ymd(year: i32, month: u8, day: u8) -> Option<Self> {
        let months = i64::from(year) * 12 + i64::from(month) - 1;
        let days = month_start(months) + i64::from(day) - 1;
        let exists = (1..=12).contains(&month) && day >= 1 && days < month_start(months + 1);
        days.try_into().ok().filter(|_| exists).map(Self)
    }

    /// Its year, month and day.
    pub fn ymd(self) -> (i32, u8, u8) {
        let days = i64::from(self.0);
        // A month of average length starts within a few days of the real one.
        let guess = 1970 * 12 + (days * 400 * 12).div_euclid(DAYS_IN_400_YEARS);
        let months = guess + i64::from(days >= month_start(guess + 1)) - i64::from(days < month_start(guess));
        (months.div_euclid(12) as i32, months.rem_euclid(12) as u8 + 1, (days - month_start(months)) as u8 + 1)
    }

    /// That many days later, or earlier if negative. It stops at the ends of `i32`.
    #[inline]
    pub fn plus_days(self, days: i32) -> Self {
        Self(self.0.saturating_add(days))
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (year, month, day) = self.ymd();
        write!(f, "{}{:04}-{month:02}-{day:02}", if year < 0 { "-" } else { "" }, year.abs())
    }
}

#[cfg(test)]
mod tests {
    use super::Date;

    #[test]
    fn every_day_of_twelve_centuries_follows_the_one_before() {
        let mut expected = Date(-719_528 - 146_097);
        for year in -400..800 {
            let february = 28 + u8::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
            for (month, length) in (1..).zip([31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) {
                for day in 1..=length {
                    assert_eq!(
                        (Date::from_ymd(year, month, day), expected.ymd()),
                        (Some(expected), (year, month, day))
                    );
                    expected = expected.plus_days(1);
                }
                assert_eq!([0, length + 1].map(|day| Date::from_ymd(year, month, day)), [None, None]);
            }
        }
    }

    #[test]
    fn the_ends_and_known_days_are_right() {
        assert_eq!(
            [0, 19_782, -719_162].map(|days| Date(days).to_string()),
            ["1970-01-01", "2024-02-29", "0001-01-01"]
        );
        for end in [Date(i32::MIN), Date(i32::MAX)] {
            let (year, month, day) = end.ymd();
            assert_eq!((Date::from_ymd(year, month, day), end.plus_days(end.0)), (Some(end), end));
            assert_eq!(Date::from_ymd(year + year.signum(), month, day), None);
        }
        assert_eq!([0, 13].map(|month| Date::from_ymd(2024, month, 1)), [None, None]);
    }
}
