//! Rows: structs whose fields are columns.

use crate::builder::ColumnBuilder;
use crate::field::FieldSpec;
use crate::view::ColumnView;

/// A struct with a [`Field`](crate::Field) for each column. Derive it; `()` is the row without columns.
///
/// A derived row is also a field, of a `struct` column.
pub trait Row<'a>: Sized {
    /// The same struct with its lifetime, if it has one, made `'static`.
    #[doc(hidden)]
    type Static: Row<'static>;
    /// An array with an item for each field. Its fixed length lets a loop keep the items in registers.
    #[doc(hidden)]
    type Each<Item>: AsRef<[Item]> + AsMut<[Item]>;
    #[doc(hidden)]
    const FIELDS: &'static [FieldSpec];

    #[doc(hidden)]
    fn each<Item>(make: impl FnMut(usize) -> Item) -> Self::Each<Item>;
    #[doc(hidden)]
    fn read(columns: &[ColumnView<'a>], row: usize) -> Self;
    #[doc(hidden)]
    fn write(&self, columns: &mut [ColumnBuilder], row: usize, keep: bool);
}

impl Row<'_> for () {
    type Static = ();
    type Each<Item> = [Item; 0];
    const FIELDS: &'static [FieldSpec] = &[];

    fn each<Item>(_: impl FnMut(usize) -> Item) -> [Item; 0] {
        []
    }

    #[inline(always)]
    fn read(_: &[ColumnView<'_>], _: usize) {}

    #[inline(always)]
    fn write(&self, _: &mut [ColumnBuilder], _: usize, _: bool) {}
}

/// The name of the input that a row type is for, if it is for one in particular, and its fields.
pub type Variant = (Option<&'static str>, &'static [FieldSpec]);

/// What an operator reads: a [`Row`], or an enum that derives `Inputs` and has a variant for each input.
pub trait Inputs<'a>: Sized {
    #[doc(hidden)]
    type Views;
    #[doc(hidden)]
    const VARIANTS: &'static [Variant];

    #[doc(hidden)]
    fn views(columns: &[ColumnView<'a>], rows: usize) -> Self::Views;
    #[doc(hidden)]
    fn read_variant(variant: usize, columns: &Self::Views, row: usize) -> Self;
}

impl<'a, R: Row<'a>> Inputs<'a> for R {
    type Views = R::Each<ColumnView<'a>>;
    const VARIANTS: &'static [Variant] = &[(None, R::FIELDS)];

    #[inline(always)]
    fn views(columns: &[ColumnView<'a>], rows: usize) -> Self::Views {
        R::each(|field| columns[field].limited(rows))
    }

    #[inline(always)]
    fn read_variant(_: usize, columns: &Self::Views, row: usize) -> Self {
        R::read(columns.as_ref(), row)
    }
}
