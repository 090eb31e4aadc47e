//! The Rust types of a `list` column.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use crate::builder::ColumnBuilder;
use crate::field::FieldSpec;
use crate::view::ColumnView;
use crate::{ColumnType, Field};

/// A list that stays in its batch. Unlike a `Vec`, it allocates nothing, and reads only the items that are asked for.
pub struct Items<'a, F> {
    column: ColumnView<'a>,
    rows: Range<usize>,
    item: PhantomData<fn() -> F>,
}

impl<'a, F: Field<'a>> Items<'a, F> {
    /// The number of items.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether it has none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The item at `index`, counting from 0.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<F> {
        self.rows.clone().nth(index).map(|row| F::read(&self.column, row))
    }

    /// The items, in order.
    #[inline(always)]
    pub fn iter(&self) -> ItemIter<'a, F> {
        ItemIter(self.clone())
    }
}

impl<F> Clone for Items<'_, F> {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { rows: self.rows.clone(), ..*self }
    }
}

impl<'a, F: Field<'a> + fmt::Debug> fmt::Debug for Items<'a, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

impl<'a, F: Field<'a> + PartialEq> PartialEq for Items<'a, F> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other)
    }
}

/// Goes through [`Items`].
pub struct ItemIter<'a, F>(Items<'a, F>);

impl<'a, F: Field<'a>> Iterator for ItemIter<'a, F> {
    type Item = F;

    #[inline(always)]
    fn next(&mut self) -> Option<F> {
        self.0.rows.next().map(|row| F::read(&self.0.column, row))
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.rows.size_hint()
    }
}

impl<'a, F: Field<'a>> DoubleEndedIterator for ItemIter<'a, F> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<F> {
        self.0.rows.next_back().map(|row| F::read(&self.0.column, row))
    }
}

impl<'a, F: Field<'a>> ExactSizeIterator for ItemIter<'a, F> {}

impl<'a, F: Field<'a>> IntoIterator for Items<'a, F> {
    type Item = F;
    type IntoIter = ItemIter<'a, F>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        ItemIter(self)
    }
}

impl<'a, F: Field<'a>> IntoIterator for &Items<'a, F> {
    type Item = F;
    type IntoIter = ItemIter<'a, F>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, F: Field<'a>> Field<'a> for Items<'a, F> {
    const TYPE: ColumnType = ColumnType::List(&F::TYPE);
    const PARTS: &'static [FieldSpec] = &[FieldSpec::of::<F>("")];

    #[inline(always)]
    fn read(column: &ColumnView<'a>, row: usize) -> Self {
        Self { column: column.part(0), rows: column.range(row), item: PhantomData }
    }

    #[inline(always)]
    fn write(&self, column: &mut ColumnBuilder, row: usize, keep: bool) {
        if keep {
            column.append_list(row, self, |item, items, at| item.write(items, at, true));
        }
    }
}

impl<'a, F: Field<'a>> Field<'a> for Vec<F> {
    const TYPE: ColumnType = Items::<F>::TYPE;
    const PARTS: &'static [FieldSpec] = Items::<F>::PARTS;

    #[inline(always)]
    fn read(column: &ColumnView<'a>, row: usize) -> Self {
        Items::read(column, row).into_iter().collect()
    }

    #[inline(always)]
    fn write(&self, column: &mut ColumnBuilder, row: usize, keep: bool) {
        if keep {
            column.append_list(row, self, |item, items, at| item.write(items, at, true));
        }
    }
}
