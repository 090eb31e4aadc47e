//! Finds the fields of a date and a time in text.

use chrono::format::{Fixed, Item, Parsed, parse_and_remainder};
use wasmill_api::calendar;

use super::time::{NEEDS_ORDER, Times};
use super::{Why, number};
use crate::DateOrder;

const NO_SUCH_TIME: Why = "is not a date and time that exists";

/// A timestamp's fields, not yet checked.
pub struct Stamp {
    date: [i64; 3],
    time: [i64; 3],
    micros: i64,
    offset_seconds: Option<i64>,
}

impl Stamp {
    #[inline]
    pub fn micros(&self, times: &Times) -> Result<i64, Why> {
        let ([year, month, day], [hour, minute, second]) = (self.date, self.time);
        // A leap second counts as the first of the next minute.
        let days = calendar::days(year, month, day)
            .filter(|_| hour < 24 && minute < 60 && second <= 60)
            .ok_or(NO_SUCH_TIME)?;
        let seconds = days * 86_400 + hour * 3600 + minute * 60 + second;
        times.instant(i128::from(seconds) * 1_000_000 + i128::from(self.micros), self.offset_seconds)
    }
}

/// The commonest spelling, whose fields are at fixed places. Without a zone it takes a quarter of chrono's time (20 ns
/// against 84), and half of [`Scan`]'s. With one it takes 0.9 to 1.15 of chrono's.
#[inline]
pub fn rfc3339(text: &[u8]) -> Option<Stamp> {
    let (head, rest) = text.split_first_chunk::<19>()?;
    if !matches!(head, [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _]) {
        return None;
    }
    let pair = |at: usize| {
        let (tens, ones) = (head[at].wrapping_sub(b'0'), head[at + 1].wrapping_sub(b'0'));
        (tens < 10 && ones < 10).then(|| i64::from(tens * 10 + ones))
    };
    let (date, time) = ([pair(0)? * 100 + pair(2)?, pair(5)?, pair(8)?], [pair(11)?, pair(14)?, pair(17)?]);
    let mut scan = Scan(rest);
    let micros = scan.fraction()?;
    let offset_seconds = if scan.0 == b"Z" { Some(0) } else { scan.zone()? };
    Some(Stamp { date, time, micros, offset_seconds })
}

/// The text that is left to read.
pub struct Scan<'a>(pub &'a [u8]);

impl Scan<'_> {
    fn eat(&mut self, among: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| among.contains(first))?;
        self.0 = rest;
        Some(first)
    }

    fn skip(&mut self, among: &[u8]) {
        while self.eat(among).is_some() {}
    }

    /// Newer systems put a narrow no-break space before AM and PM.
    fn skip_spaces(&mut self) {
        self.skip(b" ");
        self.0 = self.0.strip_prefix("\u{202f}".as_bytes()).unwrap_or(self.0);
    }

    fn word(&mut self, word: &str) -> bool {
        let found = self.0.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.0 = &self.0[word.len()..];
        }
        found
    }

    /// Takes the name of a month or weekday, or its first three letters.
    fn name(&mut self, kind: Fixed) -> Option<Parsed> {
        self.0.first().filter(|first| first.is_ascii_alphabetic())?;
        let (text, mut parsed) = (self.0.utf8_chunks().next()?.valid(), Parsed::new());
        let rest = parse_and_remainder(&mut parsed, text, [Item::Fixed(kind)].iter()).ok()?;
        self.0 = &self.0[text.len() - rest.len()..];
        Some(parsed)
    }

    fn digits_ahead(&self) -> usize {
        number::digits(self.0).0.len()
    }

    fn number(&mut self, fewest: usize, most: usize) -> Option<i64> {
        let (digits, rest) = self.0.split_at(self.digits_ahead().min(most));
        self.0 = rest;
        (digits.len() >= fewest).then(|| digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
    }

    /// Year, month and day. Absent if the text does not start with a date.
    pub fn date(&mut self, order: Option<DateOrder>) -> Option<Result<[i64; 3], Why>> {
        if self.name(Fixed::LongWeekdayName).is_some() {
            self.skip(b", ");
        }
        if let Some(month) = self.name(Fixed::LongMonthName).and_then(|it| it.month()).map(i64::from) {
            self.skip(b". ");
            let day = self.number(1, 2)?;
            self.eat(b", ")?;
            self.skip(b" ");
            return Some(Ok([self.number(4, 4)?, month, day]));
        }
        let sign = self.eat(b"+-");
        let width = self.digits_ahead();
        if width == 8 && sign.is_none() && self.0.get(8) == Some(&b'T') {
            return Some(Ok([self.number(4, 4)?, self.number(2, 2)?, self.number(2, 2)?]));
        }
        let first = self.number(1, 7)?;
        let separator = [self.eat(b"-/. ")?];
        let named = self.name(Fixed::LongMonthName).and_then(|it| it.month()).map(i64::from);
        let second = named.or_else(|| self.number(1, 2))?;
        self.eat(&separator)?;
        if width >= 4 {
            return Some(Ok([if sign == Some(b'-') { -first } else { first }, second, self.number(1, 2)?]));
        }
        let year = self.number(4, 4).filter(|_| sign.is_none())?;
        Some(match (named, order) {
            (Some(_), _) | (_, Some(DateOrder::DayFirst)) => Ok([year, second, first]),
            (_, Some(DateOrder::MonthFirst)) => Ok([year, first, second]),
            (None, None) => Err(NEEDS_ORDER),
        })
    }

    /// All that follows the date.
    pub fn time(&mut self, date: [i64; 3]) -> Option<Stamp> {
        if self.0.is_empty() {
            return Some(Stamp { date, time: [0; 3], micros: 0, offset_seconds: None });
        }
        self.eat(b"Tt ,:_")?;
        self.skip(b" ");
        let compact = matches!(self.digits_ahead(), 4 | 6);
        let mut hour = self.number(1, 2)?;
        if !compact {
            self.eat(b":")?;
        }
        let minute = self.number(2, 2)?;
        let has_seconds = if compact { self.digits_ahead() > 0 } else { self.eat(b":").is_some() };
        let (second, micros) = if has_seconds { (self.number(2, 2)?, self.fraction()?) } else { (0, 0) };
        self.skip_spaces();
        if let Some(half) = ["am", "pm"].iter().position(|half| self.word(half)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half as i64)?;
        }
        Some(Stamp { date, time: [hour, minute, second], micros, offset_seconds: self.zone()? })
    }

    #[inline]
    fn fraction(&mut self) -> Option<i64> {
        if self.eat(b".,").is_none() {
            return Some(0);
        }
        let width = self.digits_ahead().min(6);
        let micros = self.number(1, 6)? * 10_i64.pow(6 - width as u32);
        self.0 = number::digits(self.0).1;
        Some(micros)
    }

    /// The offset, if any, with which the text must end.
    fn zone(&mut self) -> Option<Option<i64>> {
        self.skip_spaces();
        let mut offset = ["z", "utc", "gmt"].iter().any(|name| self.word(name)).then_some(0);
        if let Some(sign) = self.eat(b"+-") {
            let hours = self.number(2, 2).filter(|&hours| hours < 24)?;
            let has_minutes = self.eat(b":").is_some() || self.digits_ahead() > 0;
            let minutes = if has_minutes { self.number(2, 2).filter(|&minutes| minutes < 60)? } else { 0 };
            offset = Some((hours * 3600 + minutes * 60) * if sign == b'-' { -1 } else { 1 });
            // Go prints both the offset and the zone's name.
            self.word(" utc");
        }
        self.0.is_empty().then_some(offset)
    }
}
