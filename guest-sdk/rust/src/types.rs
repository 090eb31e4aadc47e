//! The Rust values that stand for column types without a primitive.

/// A `decimal(P,S)`, held as its value times 10 to the power of `S`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Decimal<const P: u8, const S: u8>(pub i128);

/// The text of a `json` value, as `Json<&str>` or `Json<String>`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// A value of a column that may be `int64` or `float64`. Numbers compare exactly, whatever their kinds.
///
/// In an output row it is written as `float64`.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// From an `int64` column, or a whole number in the config.
    Int(i64),
    /// From a `float64` column, or any other number in the config.
    Float(f64),
}

impl Number {
    /// The nearest double.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

impl PartialOrd for Number {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        match (*self, *other) {
            (Self::Int(left), Self::Int(right)) => Some(left.cmp(&right)),
            (Self::Float(left), Self::Float(right)) => left.partial_cmp(&right),
            (Self::Int(left), Self::Float(right)) => compare_exactly(left, right),
            (Self::Float(left), Self::Int(right)) => compare_exactly(right, left).map(std::cmp::Ordering::reverse),
        }
    }
}

/// Rounding keeps order, so only a tie needs a closer look, and then the double is whole.
#[inline(always)]
fn compare_exactly(int: i64, float: f64) -> Option<std::cmp::Ordering> {
    Some((int as f64).partial_cmp(&float)?.then_with(|| i128::from(int).cmp(&(float as i128))))
}

impl PartialEq for Number {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other).is_some_and(std::cmp::Ordering::is_eq)
    }
}

impl<'de> serde::Deserialize<'de> for Number {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = serde_json::Number::deserialize(deserializer)?;
        let value = number.as_i64().map(Self::Int).or_else(|| number.as_f64().map(Self::Float));
        value.ok_or_else(|| serde::de::Error::custom("the number is out of range"))
    }
}

/// What a row of a changelog does to its table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Change {
    /// Adds the row.
    #[default]
    Insert = 0,
    /// Withdraws the row, which an `UpdateAfter` replaces.
    UpdateBefore = 1,
    /// Gives the row's new value.
    UpdateAfter = 2,
    /// Withdraws the row.
    Delete = 3,
}

impl Change {
    /// Whether the row is withdrawn.
    #[inline]
    pub fn is_retraction(self) -> bool {
        matches!(self, Self::UpdateBefore | Self::Delete)
    }

    /// The kind of `row` in a buffer of change kinds, which is empty when all are inserts.
    #[inline]
    pub(crate) fn of_row(changes: &[u8], row: usize) -> Self {
        match changes.get(row) {
            Some(1) => Self::UpdateBefore,
            Some(2) => Self::UpdateAfter,
            Some(3) => Self::Delete,
            _ => Self::Insert,
        }
    }
}
