//! Numbers. Integers and decimals never pass through a float.

use std::borrow::Cow;

use super::{NOT_UTF8, Why};
use crate::ReadOptions;

pub const NOT_A_NUMBER: Why = "is not a number";
pub const OUT_OF_RANGE: Why = "is out of this type's range";
const AMBIGUOUS: Why = "has a mark that may start decimals or group thousands; set `decimal-mark` to \",\" or \".\"";
const BAD_GROUPS: Why = "is not a number with thousands in groups of three; check `decimal-mark`";

/// What is known of the mark before a number's decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The job says `.`.
    Point,
    /// The job says `,`.
    Comma,
    /// The job does not say, so a point is assumed and a comma is refused.
    Unstated,
    /// As `Unstated`, in a file of the kind in which `1.234` often means 1234.
    Doubtful,
}

impl Mark {
    pub fn of(options: &ReadOptions) -> Self {
        match options.decimal_mark {
            Some(',') => Self::Comma,
            Some(_) => Self::Point,
            None => Self::Unstated,
        }
    }
}

/// The integer at the start of `text` and its length, if it has 1 to 18 digits, which cannot overflow.
#[inline]
pub fn leading_integer(text: &[u8]) -> Option<(i64, usize)> {
    let sign = usize::from(text.first() == Some(&b'-'));
    if let Some(word) = text[sign..].first_chunk::<8>()
        && let Some((value, digits)) = short_integer(u64::from_le_bytes(*word))
    {
        return Some((if sign == 1 { -value } else { value }, sign + digits));
    }
    let (mut value, mut end) = (0_i64, sign);
    while let Some(digit @ 0..=9) = text.get(end).map(|byte| byte.wrapping_sub(b'0')) {
        value = value.wrapping_mul(10).wrapping_add(digit.into());
        end += 1;
    }
    (1..=18).contains(&(end - sign)).then(|| (if sign == 1 { -value } else { value }, end))
}

/// The 1 to 7 digits at the start of eight bytes. It has no loop, whose end would be mispredicted.
#[inline]
fn short_integer(word: u64) -> Option<(i64, usize)> {
    let each = |byte: u8| u64::from_ne_bytes([byte; 8]);
    let values = word ^ each(b'0');
    let others = (values.wrapping_add(each(0x76)) | values) & each(0x80);
    let digits = others.trailing_zeros() / 8;
    if !(1..8).contains(&digits) {
        return None;
    }
    // Neighbours join into pairs, then fours, then all eight.
    let values = values << (64 - 8 * digits);
    let pairs = (values.wrapping_mul(10) + (values >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100) + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((((fours & 0xffff) * 10_000 + (fours >> 32)) as i64, digits as usize))
}

/// As [`leading_integer`], for the whole of `text`.
#[inline]
pub fn plain_integer(text: &[u8]) -> Option<i64> {
    leading_integer(text).filter(|&(_, length)| length == text.len()).map(|(value, _)| value)
}

/// Whether `text` is like `1.234`, which is a thousand times more where points group thousands.
pub fn may_group_by_point(text: &[u8]) -> bool {
    match text.strip_prefix(b"-").unwrap_or(text) {
        [b'1'..=b'9', lead @ .., b'.', a, b, c] => {
            lead.len() <= 2 && lead.iter().chain([a, b, c]).all(u8::is_ascii_digit)
        }
        _ => false,
    }
}

/// Respells a person's number as programs do. `whole` says that no decimals are expected.
pub fn canonical(text: &[u8], mark: Mark, whole: bool) -> Result<Cow<'_, [u8]>, Why> {
    if (mark == Mark::Doubtful || (whole && mark == Mark::Unstated)) && may_group_by_point(text) {
        return Err(AMBIGUOUS);
    }
    let plain = |&byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.');
    let points = text.iter().filter(|&&byte| byte == b'.').count();
    if text.iter().all(plain) && points <= usize::from(mark != Mark::Comma) {
        return Ok(Cow::Borrowed(text));
    }
    let text = str::from_utf8(text).map_err(|_| NOT_UTF8)?.trim().replace('\u{2212}', "-");
    let is_gap = |c: char| matches!(c, ' ' | '\u{a0}' | '\u{2009}' | '\u{202f}' | '\'' | '\u{2019}');
    if !text.chars().all(|c| c.is_ascii_digit() || is_gap(c) || "+-.,eE".contains(c)) {
        return Err(NOT_A_NUMBER);
    }
    let (point, group) = match mark {
        Mark::Comma => (',', '.'),
        Mark::Unstated | Mark::Doubtful if text.contains(',') || points > 1 => return Err(AMBIGUOUS),
        _ => ('.', ','),
    };
    let (integer, fraction) = text.split_once(point).map_or((&*text, None), |(left, right)| (left, Some(right)));
    let mut groups = integer.split(|c| c == group || is_gap(c));
    let mut result = groups.next().unwrap_or_default().to_owned();
    let lead = result.trim_start_matches(['-', '+']);
    let may_lead = (1..=3).contains(&lead.len()) && !lead.starts_with('0');
    for digits in groups {
        if !may_lead || digits.len() != 3 || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(BAD_GROUPS);
        }
        result += digits;
    }
    if let Some(fraction) = fraction {
        if fraction.contains(group) {
            return Err(BAD_GROUPS);
        }
        result.extend([".", fraction]);
    }
    Ok(Cow::Owned(result.into_bytes()))
}

/// The number times ten to the `scale`, rounded down, and whether that was exact.
pub fn scaled(text: &[u8], scale: i64) -> Result<(i128, bool), Why> {
    let (negative, text) = sign(text);
    let (whole, rest) = digits(text);
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), digits);
    let exponent = match rest {
        _ if whole.is_empty() && fraction.is_empty() => return Err(NOT_A_NUMBER),
        [] => 0,
        [b'e' | b'E', rest @ ..] => {
            let (negative, rest) = sign(rest);
            let (exponent @ [_, ..], []) = digits(rest) else { return Err(NOT_A_NUMBER) };
            let size = exponent.iter().fold(0, |sum, digit| (sum * 10 + i64::from(digit - b'0')).min(1 << 40));
            if negative { -size } else { size }
        }
        _ => return Err(NOT_A_NUMBER),
    };
    // Counts down the digits that lie before the point once it has moved.
    let mut before_point = whole.len() as i64 + exponent + scale;
    let (mut value, mut exact) = (0_u128, true);
    let append = |value: u128, digit: u8| match value < 10_u128.pow(37) {
        true => Ok(value * 10 + u128::from(digit)),
        false => Err(OUT_OF_RANGE),
    };
    for digit in whole.iter().chain(fraction).map(|digit| digit - b'0') {
        if before_point > 0 {
            value = append(value, digit)?;
        } else {
            exact &= digit == 0;
        }
        before_point -= 1;
    }
    while before_point > 0 && value != 0 {
        value = append(value, 0)?;
        before_point -= 1;
    }
    Ok((if negative { -(value as i128) - i128::from(!exact) } else { value as i128 }, exact))
}

fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// The digits at the start of `text`, and the rest.
pub fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

pub fn integer(text: &[u8]) -> Result<i64, Why> {
    match scaled(text, 0)? {
        (value, true) => value.try_into().map_err(|_| OUT_OF_RANGE),
        _ => Err("is not a whole number; declare the column as float64 or decimal(p,s)"),
    }
}

pub fn decimal(text: &[u8], precision: u8, scale: u8) -> Result<i128, Why> {
    match scaled(text, scale.into())? {
        (_, false) => Err("has more decimals than this type holds, and is not rounded; declare a larger scale"),
        (value, _) if value.unsigned_abs() >= 10_u128.pow(precision.into()) => Err(OUT_OF_RANGE),
        (value, _) => Ok(value),
    }
}

pub fn float(text: &[u8]) -> Result<f64, Why> {
    let value: f64 = str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(NOT_A_NUMBER)?;
    // The standard parser turns 1e999 into infinity and 1e-999 into zero.
    let mut mantissa = text.iter().take_while(|byte| !matches!(byte, b'e' | b'E'));
    if (value == 0.0 || value.is_infinite()) && mantissa.any(|byte| matches!(byte, b'1'..=b'9')) {
        return Err(OUT_OF_RANGE);
    }
    Ok(value)
}

/// Spells an integer with a point before its last `scale` digits.
pub fn with_point(unscaled: &str, scale: usize) -> String {
    let (sign, digits) = unscaled.split_at(usize::from(unscaled.starts_with('-')));
    let mut text = format!("{sign}{digits:0>width$}", width = scale + 1);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}

/// How many bytes hold an integer in two's complement.
pub fn signed_bytes(value: i128) -> usize {
    (128 - (value ^ value >> 127).leading_zeros() as usize) / 8 + 1
}
