//! Aggregates for window steps.

use std::cell::RefCell;

use crate::bindings::wire::{self, Column, Failure};
use crate::builder::ColumnBuilder;
use crate::describe::Held;
use crate::error::failure;
use crate::kept::{Kept, LARGE_BYTES};
use crate::layout::{Layout, Shape};
use crate::unroll::try_each;
use crate::view::{ColumnView, index_at};
use crate::{Inputs, Result, Row, Setup, State, slots};

/// Folds a window's rows into one. Export it with `export!(Name, aggregate)`.
///
/// The host splits and joins windows as it likes, so the result must not depend on how rows are
/// grouped into accumulators.
pub trait Aggregate: Sized + 'static {
    /// The columns that it reads.
    type In<'a>: Row<'a>;
    /// The columns that it adds to the window's key and bounds.
    type Out<'a>: Row<'a>;
    /// What is stored for an open window. The default is that of a window without rows.
    type Accumulator: State + Default;

    /// Reads the config. An error refuses the job.
    fn new(setup: &mut Setup<'_>) -> Result<Self>;

    /// Adds one row.
    fn add(&self, accumulator: &mut Self::Accumulator, row: Self::In<'_>) -> Result;

    /// Adds all the rows that went into `other`.
    fn merge(&self, accumulator: &mut Self::Accumulator, other: Self::Accumulator) -> Result;

    /// Gives the window's result.
    fn finish<'a>(&'a self, accumulator: &'a Self::Accumulator) -> Result<Self::Out<'a>>;
}

/// An aggregate as the boundary and the test harness see it.
pub(crate) trait Aggregator {
    fn layout(&self) -> &Layout;
    fn add(&self, count: usize, columns: &[Column], slots: &[u8], stored: &Column) -> Result<Column, Failure>;
    fn merge(&self, parts: &Column, targets: &[u8], count: usize) -> Result<Column, Failure>;
    fn finish(&self, stored: &Column) -> Result<Vec<Column>, Failure>;
}

pub(crate) struct RowAggregator<A: Aggregate> {
    kept: RefCell<Kept<A::Accumulator>>,
    aggregate: A,
    layout: Layout,
}

impl<A: Aggregate> RowAggregator<A> {
    pub fn open(config: &str, inputs: &[wire::Input]) -> Result<Box<dyn Aggregator>> {
        let (variants, output) = (A::In::VARIANTS, A::Out::FIELDS);
        let value_type = Some(Held::with_default::<A::Accumulator>());
        let shape = Shape { variants, output, value_type, sets_timers: false, is_aggregate: true };
        let (aggregate, layout) = Setup::run(config, inputs, shape, A::new)?;
        Ok(Box::new(Self { aggregate, layout, kept: RefCell::default() }))
    }
}

#[inline(never)]
fn add_rows<A: Aggregate>(
    aggregate: &A,
    columns: &[ColumnView<'_>],
    row_slots: &[[u8; 4]],
    accumulators: &mut [A::Accumulator],
) -> Result<(), Failure> {
    let views = A::In::views(columns, row_slots.len());
    let added = try_each(0..row_slots.len(), |row| {
        let accumulator = &mut accumulators[index_at(row_slots, row)];
        aggregate.add(accumulator, A::In::read_variant(0, &views, row)).map_err(|error| (row, error))
    });
    added.map_err(|(row, error)| failure(Some(row), error))
}

impl<A: Aggregate> Aggregator for RowAggregator<A> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn add(&self, count: usize, columns: &[Column], row_slots: &[u8], stored: &Column) -> Result<Column, Failure> {
        let columns = self.layout.inputs[0].views(columns, count)?;
        let kept = &mut *self.kept.borrow_mut();
        let mut accumulators =
            slots::decode_all(stored, kept).map_err(|error| slots::blame_first_row(error, row_slots))?;
        add_rows(&self.aggregate, &columns, &row_slots.as_chunks().0[..count], &mut accumulators)?;
        let added = match stored[2].len() {
            bytes if bytes >= LARGE_BYTES * accumulators.len() => slots::encode_large(&accumulators, bytes),
            _ => slots::encode_all(&accumulators),
        };
        let encoded = ColumnView::of_bytes(&added);
        kept.keep(accumulators, |index| Some(encoded.bytes(index)));
        Ok(added)
    }

    fn merge(&self, parts: &Column, targets: &[u8], count: usize) -> Result<Column, Failure> {
        let target_of = |part: usize| index_at(targets.as_chunks().0, part);
        let parts = slots::decode_all(parts, &mut Kept::default())
            .map_err(|error| failure(error.row.map(|part| target_of(part as usize)), error.message))?;
        let mut merged = slots::defaults(count);
        for (index, part) in parts.into_iter().enumerate() {
            let target = target_of(index);
            self.aggregate.merge(&mut merged[target], part).map_err(|error| failure(Some(target), error))?;
        }
        Ok(slots::encode_all(&merged))
    }

    fn finish(&self, stored: &Column) -> Result<Vec<Column>, Failure> {
        let accumulators = slots::decode_all(stored, &mut Kept::default())?;
        let (count, types) = (accumulators.len(), &self.layout.outputs[0].types);
        let mut builders: Vec<_> = types.iter().map(|&kind| ColumnBuilder::with_capacity(kind, count)).collect();
        for (index, accumulator) in accumulators.iter().enumerate() {
            let row = self.aggregate.finish(accumulator).map_err(|error| failure(Some(index), error))?;
            row.write(&mut builders, index, true);
        }
        Ok(builders.into_iter().zip(types).map(|(builder, &kind)| builder.finish(kind, count)).collect())
    }
}
