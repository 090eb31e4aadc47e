//! Exports an operator from a Wasm module.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;

use crate::aggregate::{Aggregator, RowAggregator};
use crate::bindings::aggregating::exports::wasmill::operator::aggregate;
use crate::bindings::base::exports::wasmill::operator::setup;
use crate::bindings::base::wasmill::operator::{maps, small_maps, telemetry};
use crate::bindings::migrating::exports::wasmill::operator::migrate;
use crate::bindings::processing::exports::wasmill::operator::processor;
use crate::bindings::timing::exports::wasmill::operator::timers;
use crate::bindings::wire::{Batch, Column, Context, Due, Effects, Failure, Input, Manifest, Page, Scan};
use crate::call::Processor;
use crate::collections::Stored;
use crate::columns::ColumnProcessor;
use crate::error::failure;
use crate::operator::RowProcessor;
use crate::{Aggregate, ColumnOperator, Operator, Result};

/// Makes a type the operator of this module. Use it once in a `cdylib` crate.
///
/// | Form | For |
/// |---|---|
/// | `export!(Name)` | An [`Operator`] |
/// | `export!(Name, timers)` | An [`Operator`] that sets timers |
/// | `export!(Name, columns)` | A [`ColumnOperator`] |
/// | `export!(Name, aggregate)` | An [`Aggregate`] |
#[macro_export]
macro_rules! export {
    ($operator:ty) => {
        const _: () = assert!(!<$operator as $crate::Operator>::SETS_TIMERS, "write `export!(Name, timers)`");
        $crate::export!(@as RowExport<$operator>, processing::export_processor);
    };
    ($operator:ty, timers) => {
        const _: () = assert!(<$operator as $crate::Operator>::SETS_TIMERS, "add `const SETS_TIMERS: bool = true`");
        $crate::export!(@as RowExport<$operator>, processing::export_processor, timing::export_timers);
    };
    ($operator:ty, columns) => {
        $crate::export!(@as ColumnExport<$operator>, processing::export_processor);
    };
    ($operator:ty, aggregate) => {
        $crate::export!(@as AggregateExport<$operator>, aggregating::export_aggregator);
    };
    (@as $kind:ident<$operator:ty>, $($world:ident::$export:ident),*) => {
        #[cfg(not(target_arch = "wasm32"))]
        #[doc(hidden)]
        pub const __WASMILL_OPEN: $crate::native::Open = $crate::__private::$kind::<$operator>::open_natively;
        const _: () = {
            type WasmillGuest = $crate::__private::$kind<$operator>;
            // Natively nothing is exported, and the operator would count as dead code.
            let _ = <WasmillGuest as $crate::__private::bindings::base::exports::wasmill::operator::setup::Guest>::open;
            #[cfg(target_arch = "wasm32")]
            $crate::__private::bindings::base::export_setup!(WasmillGuest with_types_in $crate::__private::bindings::base);
            #[cfg(target_arch = "wasm32")]
            $crate::__private::bindings::migrating::export_migrate!(WasmillGuest with_types_in $crate::__private::bindings::migrating);
            $(
                #[cfg(target_arch = "wasm32")]
                $crate::__private::bindings::$world::$export!(WasmillGuest with_types_in $crate::__private::bindings::$world);
            )*
        };
    };
}

thread_local! {
    static PROCESSOR: RefCell<Option<Box<dyn Processor>>> = const { RefCell::new(None) };
    static AGGREGATOR: RefCell<Option<Box<dyn Aggregator>>> = const { RefCell::new(None) };
}

/// A trap carries no message, so a panic first tells the host its own.
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|location| format!(" at {location}")).unwrap_or_default();
        telemetry::panicked(&format!("{}{place}", panic_message(panic.payload())));
    }));
}

pub(crate) fn panic_message(payload: &dyn Any) -> &str {
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("a panic without a message")
}

fn not_open() -> Failure {
    failure(None, "the module was called before it was opened")
}

struct HostMaps;

impl Stored for HostMaps {
    fn get(&self, state: u32, slots: &[u8], keys: &[Vec<u8>]) -> Column {
        maps::get(state, slots, keys)
    }

    fn range(&self, state: u32, scans: &[Scan]) -> Vec<Page> {
        maps::range(state, scans)
    }

    fn small_maps(&self, state: u32) -> Option<small_maps::Entries> {
        Some(small_maps::read_all(state))
    }
}

macro_rules! guest {
    ($(#[$doc:meta])* $name:ident<$bound:ident>, $runner:ident, $instance:ident) => {
        $(#[$doc])*
        pub struct $name<T>(PhantomData<T>);

        impl<T: $bound> setup::Guest for $name<T> {
            fn describe(config: String, inputs: Vec<Input>) -> Result<Manifest, String> {
                report_panics();
                let instance = $runner::<T>::open(&config, &inputs).map_err(|error| error.to_string())?;
                Ok(instance.layout().manifest.clone())
            }

            fn open(config: String, context: Context) -> Result<(), String> {
                report_panics();
                $instance.set(Some($runner::<T>::open(&config, &context.inputs).map_err(|error| error.to_string())?));
                Ok(())
            }
        }

        impl<T: $bound> migrate::Guest for $name<T> {
            fn migrate(state: u32, from_version: u32, values: Column) -> Result<Column, Failure> {
                $instance.with_borrow(|instance| {
                    instance.as_ref().ok_or_else(not_open)?.layout().migrations.run(state, from_version, &values)
                })
            }
        }
    };
}

guest! {
    /// The exports of an [`Operator`].
    RowExport<Operator>, RowProcessor, PROCESSOR
}
guest! {
    /// The exports of a [`ColumnOperator`].
    ColumnExport<ColumnOperator>, ColumnProcessor, PROCESSOR
}
guest! {
    /// The exports of an [`Aggregate`].
    AggregateExport<Aggregate>, RowAggregator, AGGREGATOR
}

fn with_processor(call: impl FnOnce(&mut dyn Processor) -> Result<Effects, Failure>) -> Result<Effects, Failure> {
    PROCESSOR.with_borrow_mut(|processor| call(processor.as_deref_mut().ok_or_else(not_open)?))
}

fn with_aggregator<T>(call: impl FnOnce(&dyn Aggregator) -> Result<T, Failure>) -> Result<T, Failure> {
    AGGREGATOR.with_borrow(|aggregator| call(aggregator.as_deref().ok_or_else(not_open)?))
}

impl<O: Operator> processor::Guest for RowExport<O> {
    fn process(input: u32, batch: Batch) -> Result<Effects, Failure> {
        with_processor(|processor| processor.process(input as usize, &batch, &HostMaps))
    }
}

impl<O: Operator> timers::Guest for RowExport<O> {
    fn fire(due: Due) -> Result<Effects, Failure> {
        with_processor(|processor| processor.fire(&due, &HostMaps))
    }
}

impl<O: ColumnOperator> processor::Guest for ColumnExport<O> {
    fn process(input: u32, batch: Batch) -> Result<Effects, Failure> {
        with_processor(|processor| processor.process(input as usize, &batch, &HostMaps))
    }
}

impl<A: Aggregate> aggregate::Guest for AggregateExport<A> {
    fn add(count: u32, columns: Vec<Column>, slots: Vec<u8>, accumulators: Column) -> Result<Column, Failure> {
        with_aggregator(|aggregator| aggregator.add(count as usize, &columns, &slots, &accumulators))
    }

    fn merge(parts: Column, targets: Vec<u8>, count: u32) -> Result<Column, Failure> {
        with_aggregator(|aggregator| aggregator.merge(&parts, &targets, count as usize))
    }

    fn finish(accumulators: Column) -> Result<Vec<Column>, Failure> {
        with_aggregator(|aggregator| aggregator.finish(&accumulators))
    }
}
