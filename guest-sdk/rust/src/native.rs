//! Calls an exported operator without Wasm. It serves wasmill's benchmarks, and may change in any release.

use crate::aggregate::{Aggregator, RowAggregator};
pub use crate::bindings::wire::{
    Batch, Clocks, Column, Due, Effects, Failure, Field, Input, Keyed, Page, Scan, SmallMaps,
};
use crate::call::Processor;
use crate::collections::Stored;
use crate::columns::ColumnProcessor;
use crate::error::failure;
use crate::export::{AggregateExport, ColumnExport, RowExport};
use crate::operator::RowProcessor;
use crate::{Aggregate, ColumnOperator, Operator, Result};

/// Makes an instance from a config and the step's inputs. Natively, `export!` leaves one as `__WASMILL_OPEN`.
pub type Open = fn(&str, &[Input]) -> Result<Instance>;

/// The interfaces `maps` and `small-maps`.
pub trait Maps {
    fn get(&self, state: u32, slots: &[u8], keys: &[Vec<u8>]) -> Column;
    fn range(&self, state: u32, scans: &[Scan]) -> Vec<Page>;
    fn small_maps(&self, state: u32) -> SmallMaps;
}

impl Stored for &dyn Maps {
    fn get(&self, state: u32, slots: &[u8], keys: &[Vec<u8>]) -> Column {
        Maps::get(*self, state, slots, keys)
    }

    fn range(&self, state: u32, scans: &[Scan]) -> Vec<Page> {
        Maps::range(*self, state, scans)
    }

    fn small_maps(&self, state: u32) -> Option<SmallMaps> {
        Some(Maps::small_maps(*self, state))
    }
}

/// An open operator or aggregate. Its callers must keep the interface's promises, as the host does.
pub struct Instance(Role);

enum Role {
    Processor(Box<dyn Processor>),
    Aggregator(Box<dyn Aggregator>),
}

impl<O: Operator> RowExport<O> {
    pub fn open_natively(config: &str, inputs: &[Input]) -> Result<Instance> {
        Ok(Instance(Role::Processor(RowProcessor::<O>::open(config, inputs)?)))
    }
}

impl<O: ColumnOperator> ColumnExport<O> {
    pub fn open_natively(config: &str, inputs: &[Input]) -> Result<Instance> {
        Ok(Instance(Role::Processor(ColumnProcessor::<O>::open(config, inputs)?)))
    }
}

impl<A: Aggregate> AggregateExport<A> {
    pub fn open_natively(config: &str, inputs: &[Input]) -> Result<Instance> {
        Ok(Instance(Role::Aggregator(RowAggregator::<A>::open(config, inputs)?)))
    }
}

impl Instance {
    /// For each input, the columns that it reads.
    pub fn reads(&self) -> &[Vec<String>] {
        match &self.0 {
            Role::Processor(processor) => &processor.layout().manifest.reads,
            Role::Aggregator(aggregator) => &aggregator.layout().manifest.reads,
        }
    }

    pub fn process(&mut self, input: usize, batch: &Batch, maps: &dyn Maps) -> Result<Effects, Failure> {
        self.processor()?.process(input, batch, &maps)
    }

    pub fn fire(&mut self, due: &Due, maps: &dyn Maps) -> Result<Effects, Failure> {
        self.processor()?.fire(due, &maps)
    }

    pub fn add(&self, count: usize, columns: &[Column], slots: &[u8], stored: &Column) -> Result<Column, Failure> {
        self.aggregator()?.add(count, columns, slots, stored)
    }

    pub fn merge(&self, parts: &Column, targets: &[u8], count: usize) -> Result<Column, Failure> {
        self.aggregator()?.merge(parts, targets, count)
    }

    pub fn finish(&self, stored: &Column) -> Result<Vec<Column>, Failure> {
        self.aggregator()?.finish(stored)
    }

    fn processor(&mut self) -> Result<&mut dyn Processor, Failure> {
        match &mut self.0 {
            Role::Processor(processor) => Ok(&mut **processor),
            Role::Aggregator(_) => Err(failure(None, "an aggregate was called as an operator")),
        }
    }

    fn aggregator(&self) -> Result<&dyn Aggregator, Failure> {
        match &self.0 {
            Role::Aggregator(aggregator) => Ok(&**aggregator),
            Role::Processor(_) => Err(failure(None, "an operator was called as an aggregate")),
        }
    }
}
