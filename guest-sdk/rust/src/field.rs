//! The Rust types that a row's fields may have.

use std::mem::discriminant;

use crate::builder::ColumnBuilder;
use crate::view::ColumnView;
use crate::{ColumnType, Date, Decimal, Json, Number, Timestamp};

/// A value of one column, which may borrow from its batch for `'a`.
///
/// | Column | Rust |
/// |---|---|
/// | `bool`, `int64`, `float64` | `bool`, `i64`, `f64`; [`Number`] reads either kind of number |
/// | `decimal(p,s)` | [`Decimal`] of the same scale and at least that precision |
/// | `timestamp` | [`Timestamp`] |
/// | `date` | [`Date`] |
/// | `string` | `&str`, `String` |
/// | `bytes` | `&[u8]`, `Vec<u8>` |
/// | `json` | [`Json`] of `&str` or `String` |
/// | `list<T>` | `Vec` or [`Items`](crate::Items) of any of these |
/// | `struct<...>` | A struct that derives [`Row`](crate::Row). It reads fields by name, and may leave some out |
///
/// `Option` of any of these takes nulls.
pub trait Field<'a>: Sized {
    /// The type of the column that it writes.
    const TYPE: ColumnType;
    #[doc(hidden)]
    const ALSO_READS: Option<ColumnType> = None;
    #[doc(hidden)]
    const NULLABLE: bool = false;
    /// A list's item, or a struct's fields.
    #[doc(hidden)]
    const PARTS: &'static [FieldSpec] = &[];

    #[doc(hidden)]
    fn read(column: &ColumnView<'a>, row: usize) -> Self;

    /// Without `keep` the same row will be written again or cut off, so a type may skip the
    /// write or spare itself the branch.
    #[doc(hidden)]
    fn write(&self, column: &mut ColumnBuilder, row: usize, keep: bool);
}

/// A field's name and what it can hold.
#[derive(Clone, Copy, Debug)]
pub struct FieldSpec {
    pub(crate) name: &'static str,
    pub(crate) column_type: ColumnType,
    also_reads: Option<ColumnType>,
    pub(crate) nullable: bool,
    pub(crate) parts: &'static [FieldSpec],
}

impl FieldSpec {
    /// A field of type `F`.
    pub const fn of<'a, F: Field<'a>>(name: &'static str) -> Self {
        Self { name, column_type: F::TYPE, also_reads: F::ALSO_READS, nullable: F::NULLABLE, parts: F::PARTS }
    }

    /// Whether it reads that type, whatever the parts of a list or struct are.
    #[inline]
    pub(crate) fn suits(&self, given: ColumnType) -> bool {
        match (self.column_type, given) {
            (ColumnType::Decimal { precision: room, scale: own }, ColumnType::Decimal { precision, scale }) => {
                scale == own && precision <= room
            }
            (own, _) => {
                let is_given = |wanted| discriminant(&wanted) == discriminant(&given);
                is_given(own) || self.also_reads.is_some_and(is_given)
            }
        }
    }

    /// Says that `column`, of type `given`, is not one that this field reads.
    #[cold]
    #[inline(never)]
    pub(crate) fn mismatch(&self, column: &str, given: impl std::fmt::Display) -> String {
        let or_else = self.also_reads.map(|other| format!(" or {other}")).unwrap_or_default();
        format!("column {column:?} is {given}, but the operator reads it as {}{or_else}", self.column_type)
    }
}

macro_rules! fixed_field {
    ([$($generics:tt)*] $type:ty, $column_type:expr, $decode:expr, $encode:expr) => {
        impl<$($generics)*> Field<'_> for $type {
            const TYPE: ColumnType = $column_type;

            #[inline(always)]
            fn read(column: &ColumnView<'_>, row: usize) -> Self {
                $decode(column.fixed(row))
            }

            #[inline(always)]
            fn write(&self, column: &mut ColumnBuilder, row: usize, _keep: bool) {
                column.set_fixed(row, $encode(*self));
            }
        }
    };
}

fixed_field!([] i64, ColumnType::Int64, i64::from_le_bytes, i64::to_le_bytes);
fixed_field!([] f64, ColumnType::Float64, f64::from_le_bytes, f64::to_le_bytes);
fixed_field!([] Timestamp, ColumnType::Timestamp, |raw| Self(i64::from_le_bytes(raw)), |time: Self| time.0.to_le_bytes());
fixed_field!([] Date, ColumnType::Date, |raw| Self(i32::from_le_bytes(raw)), |date: Self| date.0.to_le_bytes());
fixed_field!(
    [const P: u8, const S: u8] Decimal<P, S>,
    ColumnType::Decimal { precision: P, scale: S },
    |raw| Self(i128::from_le_bytes(raw)),
    |decimal: Self| decimal.0.to_le_bytes()
);

macro_rules! varying_field {
    ($type:ty, $column_type:ident, $accessor:ident, $convert:expr, |$value:ident| $bytes:expr) => {
        impl<'a> Field<'a> for $type {
            const TYPE: ColumnType = ColumnType::$column_type;

            #[inline(always)]
            fn read(column: &ColumnView<'a>, row: usize) -> Self {
                $convert(column.$accessor(row))
            }

            #[inline(always)]
            fn write(&self, column: &mut ColumnBuilder, row: usize, keep: bool) {
                if keep {
                    let $value = self;
                    column.append(row, $bytes);
                }
            }
        }
    };
}

varying_field!(&'a str, String, text, Self::from, |text| text.as_bytes());
varying_field!(String, String, text, Self::from, |text| text.as_bytes());
varying_field!(&'a [u8], Bytes, bytes, Self::from, |bytes| bytes);
varying_field!(Vec<u8>, Bytes, bytes, Self::from, |bytes| bytes);
varying_field!(Json<&'a str>, Json, text, Json, |json| json.0.as_bytes());
varying_field!(Json<String>, Json, text, |text: &str| Json(text.to_owned()), |json| json.0.as_bytes());

impl Field<'_> for bool {
    const TYPE: ColumnType = ColumnType::Bool;

    #[inline(always)]
    fn read(column: &ColumnView<'_>, row: usize) -> Self {
        column.bit(row)
    }

    #[inline(always)]
    fn write(&self, column: &mut ColumnBuilder, row: usize, _keep: bool) {
        column.set_fixed(row, [u8::from(*self)]);
    }
}

impl Field<'_> for Number {
    const TYPE: ColumnType = ColumnType::Float64;
    const ALSO_READS: Option<ColumnType> = Some(ColumnType::Int64);

    #[inline(always)]
    fn read(column: &ColumnView<'_>, row: usize) -> Self {
        match column.column_type() {
            ColumnType::Int64 => Self::Int(i64::read(column, row)),
            _ => Self::Float(f64::read(column, row)),
        }
    }

    #[inline(always)]
    fn write(&self, column: &mut ColumnBuilder, row: usize, keep: bool) {
        self.to_f64().write(column, row, keep);
    }
}

impl<'a, F: Field<'a>> Field<'a> for Option<F> {
    const TYPE: ColumnType = F::TYPE;
    const ALSO_READS: Option<ColumnType> = F::ALSO_READS;
    const NULLABLE: bool = true;
    const PARTS: &'static [FieldSpec] = F::PARTS;

    #[inline(always)]
    fn read(column: &ColumnView<'a>, row: usize) -> Self {
        if column.has_value(row) { Some(F::read(column, row)) } else { None }
    }

    #[inline(always)]
    fn write(&self, column: &mut ColumnBuilder, row: usize, keep: bool) {
        match self {
            Some(value) => value.write(column, row, keep),
            None if keep => column.set_null(row, F::TYPE),
            None => {}
        }
    }
}
