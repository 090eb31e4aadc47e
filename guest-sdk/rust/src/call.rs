//! One call from the host: what it brings, and the effects gathered so far.

use crate::binding::null_message;
use crate::bindings::wire::{self, Clocks, Effects, Failure, Keyed, Rows, TimerWrites, ValueWrites};
use crate::builder::ColumnBuilder;
use crate::collections::{Overlay, Stored};
use crate::field::FieldSpec;
use crate::layout::Layout;
use crate::output::{Marked, Writer};
use crate::view::{ColumnView, index_at};
use crate::{Clock, ColumnType, Field, Result, State, Timestamp, telemetry};

/// Bits of a timer write's action.
pub(crate) const TIMER_ON_PROCESSING_TIME: u8 = 1;
pub(crate) const TIMER_DELETE: u8 = 2;

/// An operator as the boundary and the test harness see it.
pub(crate) trait Processor {
    fn layout(&self) -> &Layout;
    fn process(&mut self, input: usize, batch: &wire::Batch, stored: &dyn Stored) -> Result<Effects, Failure>;
    fn fire(&mut self, due: &wire::Due, stored: &dyn Stored) -> Result<Effects, Failure>;
}

/// What a batch of rows and a batch of timers have in common.
pub(crate) struct Call<'a> {
    pub layout: &'a Layout,
    pub stored: &'a dyn Stored,
    /// Rows or timers.
    pub count: usize,
    pub times: &'a [u8],
    pub changes: &'a [u8],
    pub keyed: &'a Keyed,
    pub clocks: Clocks,
    pub is_broadcast: bool,
}

impl<'a> Call<'a> {
    pub fn of_rows(layout: &'a Layout, input: usize, batch: &'a wire::Batch, stored: &'a dyn Stored) -> Self {
        let wire::Batch { count, times, changes, keyed, clocks, .. } = batch;
        let is_broadcast = layout.inputs[input].is_broadcast;
        Self { layout, stored, count: *count as usize, times, changes, keyed, clocks: *clocks, is_broadcast }
    }

    pub fn of_timers(layout: &'a Layout, due: &'a wire::Due, stored: &'a dyn Stored) -> Self {
        let wire::Due { count, times, keyed, clocks, .. } = due;
        let count = *count as usize;
        Self { layout, stored, count, times, changes: &[], keyed, clocks: *clocks, is_broadcast: false }
    }

    #[inline]
    pub fn time(&self, row: usize) -> Option<Timestamp> {
        self.times.as_chunks().0.get(row).map(|&raw| Timestamp(i64::from_le_bytes(raw)))
    }

    #[inline]
    pub fn slot(&self, row: usize) -> Result<u32> {
        if self.keyed.count == 0 {
            return Err("a row of a broadcast input has no key, so it has no keyed state or timers".into());
        }
        Ok(index_at(self.keyed.slots.as_chunks().0, row) as u32)
    }

    #[inline]
    pub fn key<F: Field<'a>>(&self, slot: usize, position: usize) -> Result<F> {
        let (Some(column), Some((name, column_type))) = (self.keyed.keys.get(position), self.layout.key.get(position))
        else {
            return Err(format!("key column {position} was not given; check `key-by` and `setup.reads_key()`").into());
        };
        let (field, view) = (FieldSpec::of::<F>(""), ColumnView::new(column, *column_type));
        if !field.suits(*column_type) {
            return Err(field.mismatch(name, column_type).into());
        }
        if !field.nullable && !view.has_value(slot) {
            return Err(null_message(name, "").into());
        }
        Ok(F::read(&view, slot))
    }

    #[inline]
    pub fn key_has_null(&self, slot: usize) -> Result<bool> {
        if self.layout.key.is_empty() {
            return Err("the key was not given; check `key-by` and `setup.reads_key()`".into());
        }
        let mut columns = self.keyed.keys.iter().zip(&self.layout.key);
        Ok(columns.any(|(column, &(_, column_type))| !ColumnView::new(column, column_type).has_value(slot)))
    }
}

#[derive(Default)]
pub(crate) struct TimerLog {
    slots: Vec<u8>,
    times: Vec<u8>,
    actions: Vec<u8>,
    tags: ColumnBuilder,
}

impl TimerLog {
    pub fn push(&mut self, slot: u32, clock: Clock, time: Timestamp, tag: &impl State, delete: bool) {
        self.slots.extend(slot.to_le_bytes());
        self.times.extend(time.0.to_le_bytes());
        self.tags.append_with(self.actions.len(), |data| tag.encode(data));
        let clock_bit = if clock == Clock::Processing { TIMER_ON_PROCESSING_TIME } else { 0 };
        self.actions.push(clock_bit | if delete { TIMER_DELETE } else { 0 });
    }

    fn finish(self) -> Option<TimerWrites> {
        let Self { slots, times, actions, tags } = self;
        let count = actions.len();
        (count > 0).then(|| TimerWrites { slots, times, actions, tags: tags.finish(ColumnType::Bytes, count) })
    }
}

/// A call's effects, other than its main output and value state.
pub(crate) struct Pending {
    pub side_outputs: Vec<Writer<Vec<ColumnBuilder>>>,
    pub marks: Vec<Marked>,
    pub maps: Overlay,
    pub timers: TimerLog,
    /// For each slot, whether its state is written even if unchanged. Empty until one is.
    pub renewed: Vec<bool>,
    pub counts: Vec<u64>,
}

impl Pending {
    pub fn new(call: &Call<'_>) -> Self {
        let layout = call.layout;
        let builders = |types: &[ColumnType]| types.iter().map(|_| ColumnBuilder::default()).collect();
        Self {
            side_outputs: layout.outputs[1..].iter().map(|output| Writer::new(builders(&output.types), 0)).collect(),
            marks: Vec::new(),
            maps: Overlay::new(layout.manifest.states.len(), call.keyed.count as usize),
            timers: TimerLog::default(),
            renewed: Vec::new(),
            counts: vec![0; layout.counters.len()],
        }
    }

    pub fn finish(self, call: &Call<'_>, main: Option<Rows>, values: Vec<ValueWrites>) -> Result<Effects, Failure> {
        let mut outputs = Vec::from_iter(main);
        for (index, writer) in self.side_outputs.into_iter().enumerate() {
            outputs.extend(writer.finish(index + 1, call, &self.marks)?);
        }
        for (name, amount) in call.layout.counters.iter().zip(self.counts).filter(|&(_, amount)| amount > 0) {
            telemetry::count(name, amount);
        }
        Ok(Effects { outputs, values, maps: self.maps.finish(), timers: self.timers.finish() })
    }
}
