//! The row API, and the loop that runs it over a batch.

use crate::bindings::wire::{self, Effects, Failure};
use crate::builder::ColumnBuilder;
use crate::call::{Call, Pending, Processor};
use crate::collections::{Lookups, Stored};
use crate::error::failure;
use crate::kept::Kept;
use crate::layout::{Layout, Shape};
use crate::output::Writer;
use crate::unroll::try_each;
use crate::view::{ColumnView, index_at};
use crate::{Clock, Context, Inputs, Result, Row, Setup, State, Timestamp, slots, state};

/// A function of one row and its key's state.
///
/// The host may replace the instance between batches, so `self` is for config and caches only.
pub trait Operator: Sized + 'static {
    /// The columns that it reads: a [`Row`], or an enum of [`Inputs`].
    type In<'a>: Inputs<'a>;
    /// The columns that it adds; `()` for none.
    type Out<'a>: Row<'a>;
    /// What the host stores for each key; `()` for nothing. A key starts with the default value,
    /// and takes no space while it has it.
    type State: State + Default;

    /// Whether it sets timers. If so, export it with `export!(Name, timers)`.
    const SETS_TIMERS: bool = false;

    /// Reads the config and declares what the operator needs. An error refuses the job.
    fn new(setup: &mut Setup<'_>) -> Result<Self>;

    /// Handles one row. After an error or a panic, nothing that the row did is kept.
    fn process(&mut self, row: Self::In<'_>, state: &mut Self::State, cx: &mut Context<'_, Self>) -> Result;

    /// Handles a timer that is due. Rows that it emits take the timer's time.
    fn on_timer(&mut self, _timer: Timer<'_>, _state: &mut Self::State, _cx: &mut Context<'_, Self>) -> Result {
        Err("a timer is due, but the operator has no `on_timer`".into())
    }

    /// Names the map entries that `row` will read, so that a whole batch's are fetched in one call to the host.
    fn look_ahead(&self, _row: Self::In<'_>, lookups: &mut Lookups<'_>) {
        lookups.stop();
    }
}

/// A timer that is due.
#[derive(Clone, Copy, Debug)]
pub struct Timer<'a> {
    /// The clock that it was set on.
    pub clock: Clock,
    /// The time that it was set for.
    pub time: Timestamp,
    tag: &'a [u8],
}

impl Timer<'_> {
    /// The tag that it was set with.
    pub fn tag<T: State>(&self) -> Result<T> {
        state::from_bytes(self.tag)
    }
}

pub(crate) struct RowProcessor<O: Operator> {
    operator: O,
    kept: Kept<O::State>,
    layout: Layout,
}

impl<O: Operator> RowProcessor<O> {
    pub fn open(config: &str, inputs: &[wire::Input]) -> Result<Box<dyn Processor>> {
        let shape = Shape {
            variants: O::In::VARIANTS,
            output: O::Out::FIELDS,
            value_type: slots::stored_type::<O::State>(),
            sets_timers: O::SETS_TIMERS,
            is_aggregate: false,
        };
        let (operator, layout) = Setup::run(config, inputs, shape, O::new)?;
        Ok(Box::new(Self { operator, layout, kept: Kept::default() }))
    }
}

/// Gives `work` the context of a call, and gathers what it did. An error is that of the row in hand.
fn transact<O: Operator>(
    call: &Call<'_>,
    mut pending: Pending,
    kept: &mut Kept<O::State>,
    work: impl FnOnce(&mut [O::State], &mut Context<'_, O>) -> Result,
) -> Result<Effects, Failure> {
    let mut states = slots::load(call.keyed, kept).map_err(|error| slots::blame_first_row(error, &call.keyed.slots))?;
    let builders = O::Out::each(|field| ColumnBuilder::with_capacity(O::Out::FIELDS[field].column_type, call.count));
    let mut cx = Context::<O> { main: Writer::new(builders, call.count), row: 0, call, pending: &mut pending };
    work(&mut states, &mut cx).map_err(|error| failure(Some(cx.row), error))?;
    let main = cx.main.finish(0, call, &cx.pending.marks)?;
    let values = slots::store(call.keyed, states, &pending.renewed, kept)?;
    pending.finish(call, main, values)
}

/// The hot loop: handles rows from `cx.row` on, until they or the room for output run out.
#[inline(never)]
fn process_rows<O: Operator>(
    operator: &mut O,
    (variant, columns): (usize, &[ColumnView<'_>]),
    row_slots: &[[u8; 4]],
    states: &mut [O::State],
    cx: &mut Context<'_, O>,
) -> Result {
    let count = cx.call.count;
    let views = O::In::views(columns, count);
    let row_slots = if slots::is_stored::<O::State>() { &row_slots[..count] } else { &[] };
    let stopped = try_each(cx.row..count, |row| {
        cx.row = row;
        if !cx.main.has_room(O::Out::FIELDS) {
            return Err(None);
        }
        let slot = if slots::is_stored::<O::State>() { index_at(row_slots, row) } else { 0 };
        operator.process(O::In::read_variant(variant, &views, row), &mut states[slot], cx).map_err(Some)
    });
    match stopped {
        Ok(()) => cx.row = count,
        Err(None) => {}
        Err(Some(error)) => return Err(error),
    }
    Ok(())
}

impl<O: Operator> Processor for RowProcessor<O> {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn process(&mut self, input: usize, batch: &wire::Batch, stored: &dyn Stored) -> Result<Effects, Failure> {
        let (operator, layout) = (&mut self.operator, &self.layout.inputs[input]);
        let call = Call::of_rows(&self.layout, input, batch, stored);
        let (variant, columns) = (layout.variant, layout.views(&batch.columns, call.count)?);

        let mut pending = Pending::new(&call);
        let (views, mut lookups) = (O::In::views(&columns, call.count), Lookups::new(&call));
        while let Some(row) = lookups.next_row() {
            operator.look_ahead(O::In::read_variant(variant, &views, row), &mut lookups);
        }
        lookups.fetch(&mut pending.maps);

        let no_slots = if batch.keyed.count == 0 && slots::is_stored::<O::State>() { call.count * 4 } else { 0 };
        let no_slots = vec![0; no_slots];
        let row_slots = if batch.keyed.count == 0 { &no_slots } else { &batch.keyed.slots }.as_chunks().0;
        transact::<O>(&call, pending, &mut self.kept, |states, cx| {
            while cx.row < call.count {
                cx.main.make_room(O::Out::FIELDS);
                process_rows(operator, (variant, &columns), row_slots, states, cx)?;
            }
            Ok(())
        })
    }

    fn fire(&mut self, due: &wire::Due, stored: &dyn Stored) -> Result<Effects, Failure> {
        if !O::SETS_TIMERS {
            return Err(failure(None, "the operator sets no timers"));
        }
        let call = Call::of_timers(&self.layout, due, stored);
        let clock = if due.processing_time { Clock::Processing } else { Clock::Event };
        let tags = ColumnView::of_bytes(&due.tags);
        transact::<O>(&call, Pending::new(&call), &mut self.kept, |states, cx| {
            (0..call.count).try_for_each(|index| {
                cx.row = index;
                let timer = Timer { clock, time: cx.time()?, tag: tags.bytes(index) };
                self.operator.on_timer(timer, &mut states[call.slot(index)? as usize], cx)
            })
        })
    }
}
