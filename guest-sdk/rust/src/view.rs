//! Reading a column where the host put it.

use std::ops::Range;

use crate::ColumnType;
use crate::binding::Binding;

/// A column in Arrow's layout. Values are read as byte arrays, so alignment does not matter.
#[derive(Clone, Copy)]
pub struct ColumnView<'a> {
    validity: &'a [u8],
    offsets: &'a [[u8; 4]],
    data: &'a [u8],
    column_type: ColumnType,
    /// Set by `limited`.
    rows: Option<usize>,
    /// All the column's buffers, and where the parts that are read of a list or struct lie among them.
    buffers: &'a [Vec<u8>],
    parts: &'static [Binding],
}

impl<'a> ColumnView<'a> {
    /// `column` must have the buffers of its type, and text in it must be UTF-8.
    #[inline]
    pub(crate) fn new(column: &'a [Vec<u8>], column_type: ColumnType) -> Self {
        let (offsets, data) = match column_type.width() {
            Some(_) => (&[][..], &column[1]),
            None => (column[1].as_chunks().0, &column[2]),
        };
        Self { validity: &column[0], offsets, data, column_type, rows: None, buffers: column, parts: &[] }
    }

    /// Likewise, with the parts of a list or struct at hand.
    #[inline(always)]
    pub(crate) fn bound(column: &'a [Vec<u8>], binding: &Binding) -> Self {
        Self { parts: binding.parts, ..Self::new(column, binding.column_type) }
    }

    /// A list's items, or the field at `index` of the struct that reads this column.
    #[inline(always)]
    pub fn part(&self, index: usize) -> Self {
        let part = &self.parts[index];
        Self::bound(&self.buffers[part.first_buffer..], part)
    }

    /// Says how many rows a loop will read, so that bounds are checked once and not for each row.
    #[inline(always)]
    pub(crate) fn limited(self, rows: usize) -> Self {
        Self { rows: Some(rows), ..self }
    }

    #[inline]
    pub(crate) fn of_bytes(column: &'a [Vec<u8>]) -> Self {
        Self::new(column, ColumnType::Bytes)
    }

    #[inline(always)]
    pub(crate) fn column_type(&self) -> ColumnType {
        self.column_type
    }

    pub(crate) fn data(&self) -> &'a [u8] {
        self.data
    }

    #[inline(always)]
    pub(crate) fn has_value(&self, row: usize) -> bool {
        self.validity.get(row / 8).is_none_or(|bits| bits >> (row % 8) & 1 == 1)
    }

    pub(crate) fn may_have_nulls(&self) -> bool {
        !self.validity.is_empty()
    }

    pub(crate) fn first_null(&self, rows: usize) -> Option<usize> {
        let byte = self.validity.iter().position(|&bits| bits != u8::MAX)?;
        Some(byte * 8 + self.validity[byte].trailing_ones() as usize).filter(|&row| row < rows)
    }

    #[inline(always)]
    pub(crate) fn bit(&self, row: usize) -> bool {
        self.data[row / 8] >> (row % 8) & 1 == 1
    }

    #[inline(always)]
    pub(crate) fn fixed<const N: usize>(&self, row: usize) -> [u8; N] {
        let values = self.data.as_chunks().0;
        self.rows.map_or(values, |rows| &values[..rows])[row]
    }

    /// Where a row's bytes or items lie.
    #[inline(always)]
    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        index_at(self.offsets, row)..index_at(self.offsets, row + 1)
    }

    #[inline(always)]
    pub(crate) fn bytes(&self, row: usize) -> &'a [u8] {
        &self.data[self.range(row)]
    }

    #[inline(always)]
    pub(crate) fn optional_bytes(&self, row: usize) -> Option<&'a [u8]> {
        if self.has_value(row) { Some(self.bytes(row)) } else { None }
    }

    #[inline(always)]
    pub(crate) fn text(&self, row: usize) -> &'a str {
        assert!(matches!(self.column_type, ColumnType::String | ColumnType::Json));
        // SAFETY: the interface promises that each value of these types is UTF-8. The host's columns
        // are Arrow strings, and the test harness fills its own from `str`.
        unsafe { std::str::from_utf8_unchecked(self.bytes(row)) }
    }
}

/// An entry of a buffer of offsets, slots or parents.
#[inline(always)]
pub(crate) fn index_at(indices: &[[u8; 4]], at: usize) -> usize {
    u32::from_le_bytes(indices[at]) as usize
}

/// Whether the entries are 0, `step`, twice `step` and so on. With no early exit, it compiles to vector instructions.
#[inline(never)]
pub(crate) fn rises_by(indices: &[u8], step: u32) -> bool {
    let (mut expected, mut drift) = (0_u32, 0);
    for &index in indices.as_chunks().0 {
        drift |= expected ^ u32::from_le_bytes(index);
        expected = expected.wrapping_add(step);
    }
    drift == 0
}
