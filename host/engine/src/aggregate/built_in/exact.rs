//! Sums of floats with no rounding, so that taking a value out leaves no trace of it.

use super::stored::{Stored, read_count, write_count};

const DIGIT_BITS: i32 = 32;
/// No sum of floats, or of their squares, has a digit this far from the point.
const FURTHEST_DIGIT: i32 = 128;

/// A number in base 2^32. Digits may be negative, and carry only when it is read.
#[derive(Default)]
pub(super) struct Exact {
    /// The power of the base of the first digit, which is the least.
    first: i32,
    digits: Vec<i128>,
}

/// A finite float's magnitude as an integer times a power of two.
#[inline]
fn parts(value: f64) -> (u64, i32) {
    let (exponent, fraction) = ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & ((1 << 52) - 1));
    if exponent == 0 { (fraction, -1074) } else { (fraction | 1 << 52, exponent - 1075) }
}

/// `value` times two to the power of `exponent`, which alone may be out of range.
pub(super) fn scale(value: f64, exponent: i32) -> f64 {
    value * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}

impl Exact {
    /// Adds a finite value, or takes it out.
    #[inline]
    pub fn add(&mut self, value: f64, retracts: bool) {
        let (integer, exponent) = parts(value);
        self.add_bits(integer, exponent, retracts != value.is_sign_negative());
    }

    /// Likewise its square.
    #[inline]
    pub fn add_square(&mut self, value: f64, retracts: bool) {
        let (integer, exponent) = parts(value);
        let square = u128::from(integer) * u128::from(integer);
        self.add_bits(square as u64, 2 * exponent, retracts);
        self.add_bits((square >> 64) as u64, 2 * exponent + 64, retracts);
    }

    /// A digit has room for 2^31 of these, which is far more than one call has rows.
    #[inline]
    fn add_bits(&mut self, bits: u64, exponent: i32, is_negative: bool) {
        let amount = i128::from(bits) << exponent.rem_euclid(DIGIT_BITS);
        self.add_digit(exponent.div_euclid(DIGIT_BITS), if is_negative { -amount } else { amount });
    }

    #[inline]
    fn add_digit(&mut self, place: i32, amount: i128) {
        match self.digits.get_mut((place - self.first) as usize) {
            Some(digit) => *digit += amount,
            None if amount == 0 => {}
            None => *self.grow(place) = amount,
        }
    }

    fn grow(&mut self, place: i32) -> &mut i128 {
        if self.digits.is_empty() {
            self.first = place;
        } else if place < self.first {
            self.digits.splice(..0, std::iter::repeat_n(0, (self.first - place) as usize));
            self.first = place;
        }
        let index = (place - self.first) as usize;
        self.digits.resize(self.digits.len().max(index + 1), 0);
        &mut self.digits[index]
    }

    /// Its one form in digits that fit an `i32`, with no zero at either end, and the place of the first.
    fn carried(&self) -> (i32, Vec<i32>) {
        let (mut digits, mut carry) = (Vec::with_capacity(self.digits.len() + 3), 0);
        while digits.len() < self.digits.len() || carry != 0 {
            let whole = carry + self.digits.get(digits.len()).unwrap_or(&0);
            digits.push(whole as i32);
            carry = (whole - i128::from(whole as i32)) >> DIGIT_BITS;
        }
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        let zeros = digits.iter().take_while(|&&digit| digit == 0).count();
        digits.drain(..zeros);
        (if digits.is_empty() { 0 } else { self.first + zeros as i32 }, digits)
    }

    /// The number as a correctly rounded float and an even power of two.
    pub fn rounded(&self) -> (f64, i32) {
        let (first, digits) = self.carried();
        let mut downwards = digits.iter().rev().map(|&digit| i128::from(digit));
        let leading = (0..3).fold(0, |leading, _| (leading << DIGIT_BITS) + downwards.next().unwrap_or(0));
        // The rest can only break a tie.
        let rest = downwards.find(|&digit| digit != 0).map_or(0, i128::signum);
        ((leading * 4 + rest) as f64, (first + digits.len() as i32 - 3) * DIGIT_BITS - 2)
    }

    /// `count * squares - sum * sum`, which is `count * (count - 1)` times the sample's variance.
    pub fn spread(count: u64, sum: &Self, squares: &Self) -> Self {
        let (mut spread, (first, digits)) = (Self::default(), squares.carried());
        (first..).zip(digits).for_each(|(place, digit)| spread.add_digit(place, i128::from(digit) * i128::from(count)));
        let (first, digits) = sum.carried();
        for (left_place, &left) in (first..).zip(&digits) {
            for (place, &right) in (left_place + first..).zip(&digits) {
                spread.add_digit(place, -i128::from(left) * i128::from(right));
            }
        }
        spread
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let (first, digits) = self.carried();
        write_count(digits.len() as u64, out);
        write_count((first + FURTHEST_DIGIT) as u64, out);
        digits.into_iter().for_each(|digit| digit.write(out));
    }

    /// Adds a written number from the front of `rest`.
    pub fn absorb(&mut self, rest: &mut &[u8]) -> Option<()> {
        let mut small = || u8::try_from(read_count(rest)?).ok().map(i32::from);
        let (len, first) = (small()?, small()? - FURTHEST_DIGIT);
        (first..first + len).try_for_each(|place| i32::read(rest).map(|digit| self.add_digit(place, digit.into())))
    }
}
