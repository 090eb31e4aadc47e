//! Writing a column.
//!
//! Values are stored at their row's index in a buffer sized up front, so all the columns of an
//! output share one row counter, and a row can be written without being kept.

use std::mem::take;

use crate::bindings::wire::Column;
use crate::view::index_at;
use crate::{ColumnType, bytes};

/// The most that one buffer of a call's output may hold. It keeps offsets within 32 bits.
const MAX_BUFFER_BYTES: usize = 1 << 30;

/// A buffer of fixed-size cells that grows when one past its end is set.
#[derive(Default)]
pub(crate) struct Cells(Vec<u8>);

impl Cells {
    pub(crate) fn zeroed(bytes: usize) -> Self {
        Self(vec![0; bytes])
    }

    #[inline(always)]
    pub(crate) fn set<const N: usize>(&mut self, at: usize, value: [u8; N]) {
        match self.0.as_chunks_mut().0.get_mut(at) {
            Some(cell) => *cell = value,
            // Passing the vector by value lets the caller's loop keep its address in a register.
            None => self.0 = grown_with(take(&mut self.0), at, value),
        }
    }

    #[inline(always)]
    pub(crate) fn has_room(&self, at: usize, width: usize) -> bool {
        at < self.0.len() / width
    }

    pub(crate) fn make_room(&mut self, at: usize, width: usize) {
        if !self.has_room(at, width) {
            grow(&mut self.0, at, width);
        }
    }

    #[inline(always)]
    pub(crate) fn set_index(&mut self, at: usize, index: usize) {
        self.set(at, (index as u32).to_le_bytes());
    }

    pub(crate) fn finish(mut self, bytes: usize) -> Vec<u8> {
        self.0.resize(bytes, 0);
        self.0
    }
}

#[cold]
#[inline(never)]
fn grown_with<const N: usize>(mut cells: Vec<u8>, at: usize, value: [u8; N]) -> Vec<u8> {
    grow(&mut cells, at, N);
    cells.as_chunks_mut().0[at] = value;
    cells
}

fn grow(cells: &mut Vec<u8>, at: usize, width: usize) {
    reserve(cells, at.saturating_add(1).saturating_mul(width) - cells.len());
    cells.resize(cells.capacity(), 0);
}

/// Panics with a reason where a `Vec` would abort without one.
#[cold]
#[inline(never)]
fn reserve(buffer: &mut Vec<u8>, more: usize) {
    let needed = buffer.len().saturating_add(more);
    let wanted = needed.max(buffer.capacity().saturating_mul(2)).clamp(64, MAX_BUFFER_BYTES);
    let fits = needed <= wanted && buffer.try_reserve_exact(wanted - buffer.len()).is_ok();
    assert!(fits, "the output of one call outgrew the guest's memory at {needed} bytes in one column; emit less");
}

/// One column of an output.
#[derive(Default)]
pub struct ColumnBuilder {
    /// Values of a fixed size, with a byte for each bool; or offsets into `data` or a list's items.
    cells: Cells,
    data: Vec<u8>,
    null_rows: Vec<u32>,
    /// A list's items or a struct's fields, once a row is written.
    parts: Vec<ColumnBuilder>,
    /// How many items a list's rows have so far.
    items: usize,
}

impl ColumnBuilder {
    pub(crate) fn with_capacity(column_type: ColumnType, rows: usize) -> Self {
        let bytes = column_type.width().map_or((rows + 1) * 4, |width| rows * width);
        Self { cells: Cells::zeroed(bytes), ..Self::default() }
    }

    /// Whether a value of a fixed size fits without growing. Those that vary may always have to.
    #[inline(always)]
    pub(crate) fn has_room(&self, row: usize, column_type: ColumnType) -> bool {
        column_type.width().is_none_or(|width| self.cells.has_room(row, width))
    }

    pub(crate) fn make_room(&mut self, row: usize, column_type: ColumnType) {
        if let Some(width) = column_type.width() {
            self.cells.make_room(row, width);
        }
    }

    #[inline(always)]
    pub(crate) fn set_fixed<const N: usize>(&mut self, row: usize, value: [u8; N]) {
        self.cells.set(row, value);
    }

    /// Values of varying size must be appended in row order, as must their nulls.
    #[inline(always)]
    pub(crate) fn append_with(&mut self, row: usize, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.data);
        self.cells.set_index(row + 1, self.data.len());
    }

    #[inline(always)]
    pub(crate) fn append(&mut self, row: usize, value: &[u8]) {
        if self.data.capacity() - self.data.len() < value.len() {
            reserve(&mut self.data, value.len());
        }
        self.append_with(row, |data| bytes::append(data, value));
    }

    /// A value of varying size that has been appended.
    #[inline(always)]
    pub(crate) fn bytes(&self, row: usize) -> &[u8] {
        let offsets = self.cells.0.as_chunks().0;
        &self.data[index_at(offsets, row)..index_at(offsets, row + 1)]
    }

    /// The columns of a struct of `count` fields. Each must be given every row, in order.
    #[inline(always)]
    pub fn parts(&mut self, count: usize) -> &mut [Self] {
        if self.parts.len() != count {
            self.make_parts(count);
        }
        &mut self.parts
    }

    #[cold]
    #[inline(never)]
    fn make_parts(&mut self, count: usize) {
        self.parts.resize_with(count, Self::default);
    }

    /// Lists must be appended in row order. `write` puts an item at a row of the items' column.
    #[inline(always)]
    pub(crate) fn append_list<T>(
        &mut self,
        row: usize,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(T, &mut Self, usize),
    ) {
        let mut end = self.items;
        let column = &mut self.parts(1)[0];
        for item in items {
            write(item, column, end);
            end += 1;
        }
        self.items = end;
        self.cells.set_index(row + 1, end);
    }

    #[inline(always)]
    pub(crate) fn set_null(&mut self, row: usize, column_type: ColumnType) {
        match column_type {
            ColumnType::List(_) => self.cells.set_index(row + 1, self.items),
            ColumnType::Struct(fields) => self.set_fields_null(row, fields),
            _ if column_type.width().is_none() => self.append_with(row, |_| ()),
            _ => {}
        }
        self.null_rows.push(row as u32);
    }

    #[inline(never)]
    fn set_fields_null(&mut self, row: usize, fields: &[(&str, ColumnType)]) {
        self.parts(fields.len()).iter_mut().zip(fields).for_each(|(part, &(_, field))| part.set_null(row, field));
    }

    pub(crate) fn finish(self, column_type: ColumnType, rows: usize) -> Column {
        let mut validity = if self.null_rows.is_empty() { Vec::new() } else { vec![u8::MAX; rows.div_ceil(8)] };
        for row in self.null_rows {
            validity[row as usize / 8] &= !(1 << (row % 8));
        }
        let mut parts = self.parts.into_iter();
        let mut next_part = |column_type, rows| parts.next().unwrap_or_default().finish(column_type, rows);
        match (column_type, column_type.width()) {
            (ColumnType::List(&item), _) => {
                [validity, self.cells.finish((rows + 1) * 4)].into_iter().chain(next_part(item, self.items)).collect()
            }
            (ColumnType::Struct(fields), _) => {
                [validity].into_iter().chain(fields.iter().flat_map(|&(_, field)| next_part(field, rows))).collect()
            }
            (_, None) => vec![validity, self.cells.finish((rows + 1) * 4), self.data],
            (_, Some(1)) => vec![validity, self.cells.finish(rows).chunks(8).map(pack_bits).collect()],
            (_, Some(width)) => vec![validity, self.cells.finish(rows * width)],
        }
    }
}

fn pack_bits(bools: &[u8]) -> u8 {
    bools.iter().rev().fold(0, |bits, &bit| bits << 1 | bit)
}

/// A `bytes` column of these values.
pub(crate) fn bytes_column<'a>(values: impl IntoIterator<Item = Option<&'a [u8]>>) -> Column {
    let (mut column, mut rows) = (ColumnBuilder::default(), 0);
    for value in values {
        match value {
            Some(bytes) => column.append(rows, bytes),
            None => column.set_null(rows, ColumnType::Bytes),
        }
        rows += 1;
    }
    column.finish(ColumnType::Bytes, rows)
}

/// A buffer of slots or parents.
pub(crate) fn index_buffer(indices: impl IntoIterator<Item = u32>) -> Vec<u8> {
    indices.into_iter().map(u32::to_le_bytes).collect::<Vec<_>>().into_flattened()
}
