//! The narrowest type that holds every value seen without loss.

use wasmill_api::{ColumnType, MAX_DECIMAL_PRECISION};

use crate::value::number::{self, Mark};
use crate::value::time::{NEEDS_ORDER, Times};

/// What all of a column's values so far could be.
#[derive(Default)]
pub struct Guess {
    values: usize,
    booleans: usize,
    timestamps: usize,
    /// Those of the timestamps that are only a date.
    dates: usize,
    /// Numbers that an int64, a float64 and a decimal give back as they were.
    integers: usize,
    floats: usize,
    decimals: usize,
    whole_digits: usize,
    scale: usize,
    /// Text that would be a number with `decimal-mark`, and a timestamp with `date-order`.
    numbers_without_mark: usize,
    dates_without_order: usize,
}

impl Guess {
    /// Takes in a value that only text can hold.
    pub fn text(&mut self) {
        self.values += 1;
    }

    pub fn boolean(&mut self) {
        self.values += 1;
        self.booleans += 1;
    }

    /// Takes in text that may be a timestamp.
    pub fn time(&mut self, text: &[u8], times: &Times) {
        self.values += 1;
        let fraction =
            text.rsplit(|byte| matches!(byte, b'.' | b',')).next().map_or(text, |rest| number::digits(rest).0);
        let is_cut = fraction.iter().skip(6).any(|&digit| digit != b'0');
        let parsed = times.parse(text, Mark::Unstated);
        self.timestamps += usize::from(!is_cut && parsed.is_ok());
        self.dates += usize::from(parsed.is_ok() && times.bare_date(text).is_some());
        self.dates_without_order += usize::from(parsed == Err(NEEDS_ORDER));
    }

    /// Takes in a number that the reader refuses for want of `decimal-mark`. False, and nothing taken, if it is not one.
    pub fn ambiguous_number(&mut self, text: &[u8], mark: Mark) -> bool {
        let is_number = |mark| number::canonical(text, mark, false).is_ok_and(|plain| number::float(&plain).is_ok());
        let is_ambiguous = matches!(mark, Mark::Unstated | Mark::Doubtful)
            && !is_number(mark)
            && (is_number(Mark::Point) || is_number(Mark::Comma));
        self.values += usize::from(is_ambiguous);
        self.numbers_without_mark += usize::from(is_ambiguous);
        is_ambiguous
    }

    /// Warns if the column or field at `path` is text only for want of an option.
    pub fn warn_if_ambiguous(&self, path: &str) {
        if let Some(why) = self.ambiguity() {
            tracing::warn!("the column {path:?} is left as text, because {why}");
        }
    }

    /// What is ambiguous about the values, and the option that settles it, if that alone keeps them text.
    fn ambiguity(&self) -> Option<&'static str> {
        let completes = |unsettled: usize, settled: usize| unsettled > 0 && unsettled + settled == self.values;
        if completes(self.numbers_without_mark, self.floats.max(self.decimals)) {
            Some(
                "a mark in its numbers may start decimals or group thousands; pass `--decimal-mark ,` or `--decimal-mark .`",
            )
        } else if completes(self.dates_without_order, self.timestamps) {
            Some("its dates do not say which is the day; pass `--date-order day-first` or `--date-order month-first`")
        } else {
            None
        }
    }

    /// Takes in a number that is spelled as programs do. False, and nothing taken, if it is not one.
    pub fn number(&mut self, text: &[u8]) -> bool {
        let Ok(float) = number::float(text) else { return false };
        let (whole, rest) = number::digits(text.strip_prefix(b"-").unwrap_or(text));
        self.values += 1;
        // A code such as 007 or +4912 would not come back the same.
        if matches!(whole, [b'0', _, ..]) || text.starts_with(b"+") {
            return true;
        }
        self.integers += usize::from(rest.is_empty() && number::integer(text).is_ok());
        let mantissa = text.iter().take_while(|byte| !matches!(byte, b'e' | b'E')).filter(|byte| byte.is_ascii_digit());
        let significant = mantissa.map(|&digit| char::from(digit)).collect::<String>().trim_matches('0').to_owned();
        // Up to 15 digits always survive. More do if they are the float's own, as programs print them.
        let survives = significant.len() <= 15 || {
            let printed = format!("{:.*e}", significant.len() - 1, float.abs()).replace('.', "");
            significant.len() <= 17 && printed.starts_with(&significant)
        };
        self.floats += usize::from(survives && !(rest.is_empty() && float.abs() >= 2_f64.powi(53)));
        if let (fraction, []) = rest.strip_prefix(b".").map_or((&[][..], rest), number::digits) {
            self.decimals += 1;
            self.whole_digits = self.whole_digits.max(whole.len());
            self.scale = self.scale.max(fraction.len());
        }
        true
    }

    /// Absent if the values have no type in common but text.
    pub fn column_type(&self) -> Option<ColumnType> {
        let all = |count: usize| count > 0 && count == self.values;
        let decimal = ColumnType::Decimal { precision: MAX_DECIMAL_PRECISION, scale: self.scale as u8 };
        [
            (all(self.booleans), ColumnType::Bool),
            (all(self.integers), ColumnType::Int64),
            (all(self.floats), ColumnType::Float64),
            (all(self.decimals) && self.whole_digits + self.scale <= MAX_DECIMAL_PRECISION.into(), decimal),
            (all(self.dates), ColumnType::Date),
            (all(self.timestamps), ColumnType::Timestamp),
        ]
        .into_iter()
        .find_map(|(fits, column_type)| fits.then_some(column_type))
    }
}
