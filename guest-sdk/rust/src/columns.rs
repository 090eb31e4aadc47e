//! The column API: a whole batch at once, as typed slices.

use std::borrow::Cow;

use crate::binding::Binding;
use crate::bindings::wire::{self, Effects, Failure, Rows};
use crate::builder::{ColumnBuilder, index_buffer};
use crate::call::{Call, Processor};
use crate::collections::Stored;
use crate::error::failure;
use crate::field::FieldSpec;
use crate::kept::Kept;
use crate::layout::{Layout, Shape};
use crate::view::ColumnView;
use crate::{ColumnType, Date, Decimal, Field, Inputs, Result, RowError, Setup, State, Timestamp, slots};

/// An operator of one input and one output that works on whole columns. Export it with `export!(Name, columns)`.
pub trait ColumnOperator: Sized + 'static {
    /// What the host stores for each key, as for an [`Operator`](crate::Operator).
    type State: State + Default;

    /// Reads the config, and declares columns with [`Setup::read_column`] and [`Setup::give_column`].
    fn new(setup: &mut Setup<'_>) -> Result<Self>;

    /// Handles a batch. Row `i` has the state `states[batch.slots()[i]]`. A [`RowError`] blames one row.
    fn process(&mut self, batch: &Batch<'_>, states: &mut [Self::State]) -> Result<Columns>;
}

/// A column that the operator reads, from [`Setup::read_column`].
#[derive(Clone, Copy, Debug)]
pub struct Column(pub(crate) usize);

/// A number that a buffer holds just as memory does.
///
/// # Safety
///
/// The type must have no padding, and every bit pattern must be a value of it.
pub unsafe trait Plain: Copy {}

// SAFETY: a primitive number.
unsafe impl Plain for u32 {}
// SAFETY: a primitive number.
unsafe impl Plain for i64 {}
// SAFETY: a primitive number.
unsafe impl Plain for f64 {}
// SAFETY: a transparent `i64`.
unsafe impl Plain for Timestamp {}
// SAFETY: a transparent `i32`.
unsafe impl Plain for Date {}
// SAFETY: a transparent `i128`.
unsafe impl<const P: u8, const S: u8> Plain for Decimal<P, S> {}

const _: () = assert!(cfg!(target_endian = "little"), "buffers are little-endian");

/// The interface promises no alignment, so this copies if it must. The host writes into memory from
/// Rust's Wasm allocator, which aligns everything to 8 bytes: only decimals are ever copied there.
pub(crate) fn cast<T: Plain>(bytes: &[u8]) -> Cow<'_, [T]> {
    let (start, count) = (bytes.as_ptr().cast::<T>(), bytes.len() / size_of::<T>());
    if start.is_aligned() {
        // SAFETY: `count` values fit in `bytes`, `start` is aligned, and any bytes are a `T`.
        Cow::Borrowed(unsafe { std::slice::from_raw_parts(start, count) })
    } else {
        // SAFETY: each of the `count` values lies within `bytes`, and any bytes are a `T`.
        (0..count).map(|index| unsafe { start.add(index).read_unaligned() }).collect()
    }
}

/// The rows of one call, as columns.
pub struct Batch<'a> {
    call: Call<'a>,
    columns: &'a [wire::Column],
}

impl<'a> Batch<'a> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.call.count
    }

    /// A column of numbers, times or dates. A null in it is that row's error.
    pub fn values<T: Plain + Field<'a>>(&self, column: Column) -> Result<Cow<'a, [T]>> {
        Ok(cast(&self.view::<T>(column)?.data()[..self.rows() * size_of::<T>()]))
    }

    /// Any column, a value at a time. Unless `F` is an `Option`, a null is that row's error.
    pub fn iter<F: Field<'a>>(&self, column: Column) -> Result<impl Iterator<Item = F> + use<'a, F>> {
        let view = self.view::<F>(column)?;
        Ok((0..self.rows()).map(move |row| F::read(&view, row)))
    }

    /// Each row's index into the states. Empty if the input has no key.
    pub fn slots(&self) -> Cow<'a, [u32]> {
        cast(&self.call.keyed.slots)
    }

    /// The key column at `position` for a slot. Needs [`Setup::reads_key`].
    pub fn key<F: Field<'a>>(&self, slot: u32, position: usize) -> Result<F> {
        self.call.key(slot as usize, position)
    }

    /// Each row's event time. Empty without [`Setup::reads_time`].
    pub fn times(&self) -> Cow<'a, [Timestamp]> {
        cast(self.call.times)
    }

    /// The change kind of a row.
    pub fn change(&self, row: usize) -> crate::Change {
        crate::Change::of_row(self.call.changes, row)
    }

    fn view<F: Field<'a>>(&self, column: Column) -> Result<ColumnView<'a>> {
        let (name, column_type) = &self.call.layout.inputs[0].columns[column.0];
        let field = Binding::new(&FieldSpec::of::<F>(""), name, *column_type)?;
        let view = ColumnView::bound(&self.columns[column.0], &field);
        match field.first_bad_null(&view, name, self.rows()) {
            Some((row, message)) => Err(RowError { row, message }.into()),
            None => Ok(view),
        }
    }
}

/// The output of one call: its columns, in the order of [`Setup::give_column`].
#[must_use]
pub struct Columns {
    parents: Option<Vec<u32>>,
    /// Each with its type and length.
    columns: Vec<(wire::Column, ColumnType, usize)>,
}

impl Columns {
    /// An output row for each input row.
    pub fn for_each_row() -> Self {
        Self { parents: None, columns: Vec::new() }
    }

    /// An output row for each of these indices of input rows, which may skip and repeat.
    pub fn for_parents(parents: Vec<u32>) -> Self {
        Self { parents: Some(parents), columns: Vec::new() }
    }

    /// Adds a column of numbers, times or dates.
    pub fn with_values<'a, T: Plain + Field<'a>>(mut self, values: &[T]) -> Self {
        // SAFETY: `T` has no padding, so all these bytes are initialised.
        let bytes = unsafe { std::slice::from_raw_parts(values.as_ptr().cast::<u8>(), size_of_val(values)) };
        self.columns.push((vec![Vec::new(), bytes.to_vec()], T::TYPE, values.len()));
        self
    }

    /// Adds a column of any type.
    pub fn with<'a, F: Field<'a>>(mut self, values: impl IntoIterator<Item = F>) -> Self {
        let values = values.into_iter();
        let (mut builder, mut count) = (ColumnBuilder::with_capacity(F::TYPE, values.size_hint().0), 0);
        for value in values {
            value.write(&mut builder, count, true);
            count += 1;
        }
        self.columns.push((builder.finish(F::TYPE, count), F::TYPE, count));
        self
    }

    /// Adds a column of the input as it is, nulls included, which is faster than a value at a time.
    pub fn with_copy(mut self, batch: &Batch<'_>, column: Column) -> Self {
        let (_, column_type) = batch.call.layout.inputs[0].columns[column.0];
        self.columns.push((batch.columns[column.0].clone(), column_type, batch.rows()));
        self
    }

    fn into_rows(self, input_rows: usize, declared: &[ColumnType]) -> Result<Option<Rows>, Failure> {
        let count = self.parents.as_ref().map_or(input_rows, Vec::len);
        let given = || self.columns.iter().map(|&(_, column_type, rows)| (column_type, rows));
        if !given().eq(declared.iter().map(|&column_type| (column_type, count))) {
            let given: Vec<_> = given().collect();
            let reason = format!("the output needs {count} rows each of {declared:?}, but the operator gave {given:?}");
            return Err(failure(None, reason));
        }
        Ok((count > 0).then(|| Rows {
            output: 0,
            count: count as u32,
            parents: self.parents.map(index_buffer).unwrap_or_default(),
            columns: self.columns.into_iter().map(|(column, ..)| column).collect(),
            times: Vec::new(),
            changes: Vec::new(),
        }))
    }
}

pub(crate) struct ColumnProcessor<O: ColumnOperator> {
    operator: O,
    kept: Kept<O::State>,
    layout: Layout,
}

impl<O: ColumnOperator> ColumnProcessor<O> {
    pub fn open(config: &str, inputs: &[wire::Input]) -> Result<Box<dyn Processor>> {
        if inputs.len() > 1 {
            return Err("the operator takes one input".into());
        }
        let value_type = slots::stored_type::<O::State>();
        let shape =
            Shape { variants: <()>::VARIANTS, output: &[], value_type, sets_timers: false, is_aggregate: false };
        let (operator, layout) = Setup::run(config, inputs, shape, O::new)?;
        Ok(Box::new(Self { operator, layout, kept: Kept::default() }))
    }
}

impl<O: ColumnOperator> Processor for ColumnProcessor<O> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn process(&mut self, input: usize, rows: &wire::Batch, stored: &dyn Stored) -> Result<Effects, Failure> {
        let batch = Batch { call: Call::of_rows(&self.layout, input, rows, stored), columns: &rows.columns };
        let mut states = slots::load(&rows.keyed, &mut self.kept)
            .map_err(|error| slots::blame_first_row(error, &rows.keyed.slots))?;
        let columns = self.operator.process(&batch, &mut states);
        let columns = columns.map_err(|error| failure(error.downcast_ref().map(|own: &RowError| own.row), error))?;
        Ok(Effects {
            outputs: Vec::from_iter(columns.into_rows(batch.rows(), &self.layout.outputs[0].types)?),
            values: slots::store(&rows.keyed, states, &[], &mut self.kept)?,
            maps: Vec::new(),
            timers: None,
        })
    }

    fn fire(&mut self, _: &wire::Due, _: &dyn Stored) -> Result<Effects, Failure> {
        Err(failure(None, "the operator sets no timers"))
    }
}
