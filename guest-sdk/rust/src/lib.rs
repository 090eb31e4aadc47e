//! Write wasmill operators in Rust.
//!
//! An [`Operator`] is a typed function of one row and its key's state. The SDK runs it over each
//! batch inside the guest, as one loop.
//!
//! ```
//! use wasmill_sdk::prelude::*;
//!
//! #[derive(Row)]
//! struct Bid {
//!     price: i64,
//! }
//!
//! #[derive(Row)]
//! struct Best {
//!     best: i64,
//! }
//!
//! struct BestBid;
//!
//! impl Operator for BestBid {
//!     type In<'a> = Bid;
//!     type Out<'a> = Best;
//!     type State = i64;
//!
//!     fn new(_: &mut Setup) -> Result<Self> {
//!         Ok(Self)
//!     }
//!
//!     fn process(&mut self, bid: Bid, best: &mut i64, cx: &mut Context<Self>) -> Result {
//!         *best = bid.price.max(*best);
//!         cx.emit(Best { best: *best });
//!         Ok(())
//!     }
//! }
//!
//! export!(BestBid);
//! ```
//!
//! A [`ColumnOperator`] takes whole columns instead, and an [`Aggregate`] serves a window step.
//! The module `testing` runs any of them natively, under plain `cargo test`.
//!
//! Items that these pages hide serve the macros and wasmill's benchmarks, and may change in any release.
//! So derive [`Row`] and [`Inputs`], and implement neither them nor [`Field`] by hand.

mod aggregate;
#[cfg(any(test, all(feature = "allocator", target_arch = "wasm32", not(target_feature = "atomics"))))]
mod allocator;
mod binding;
mod bindings;
mod builder;
mod bytes;
mod call;
mod collections;
mod column_type;
mod columns;
mod context;
mod date;
mod describe;
mod error;
mod export;
mod field;
mod items;
mod kept;
mod layout;
mod migrate;
#[cfg(not(target_arch = "wasm32"))]
#[doc(hidden)]
pub mod native;
mod operator;
mod options;
mod output;
mod row;
mod setup;
mod slots;
mod state;
pub mod telemetry;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod time;
mod types;
mod unroll;
mod view;

pub use aggregate::Aggregate;
pub use collections::{Cursor, List, Lookups, Map, MapKey, Set};
pub use column_type::ColumnType;
pub use columns::{Batch, Column, ColumnOperator, Columns, Plain};
pub use context::Context;
pub use date::Date;
pub use describe::Parts;
pub use error::{Error, Result, RowError};
pub use field::Field;
pub use items::{ItemIter, Items};
pub use operator::{Operator, Timer};
pub use options::{Keeps, OutputOptions, StateOptions};
pub use output::{Emitted, Side};
pub use row::{Inputs, Row};
pub use setup::{Input, Setup};
pub use state::{Encoder, State};
pub use telemetry::Counter;
pub use time::{Clock, Span, Timestamp};
pub use types::{Change, Decimal, Json, Number};
pub use wasmill_sdk_derive::{Inputs, Row, State};

/// What most operators need.
pub mod prelude {
    pub use crate::{
        Aggregate, Change, Clock, Context, Counter, Date, Decimal, Inputs, Items, Json, Keeps, List, Lookups, Map,
        Number, Operator, OutputOptions, Result, Row, Set, Setup, Side, Span, State, StateOptions, Timer, Timestamp,
        export,
    };
}

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::builder::ColumnBuilder;
    pub use crate::describe::compound;
    pub use crate::export::{AggregateExport, ColumnExport, RowExport};
    pub use crate::field::FieldSpec;
    pub use crate::row::Variant;
    pub use crate::state::fixed_sum;
    pub use crate::view::ColumnView;

    pub mod bindings {
        pub use crate::bindings::{aggregating, base, migrating, processing, timing};
    }
}

#[cfg(test)]
mod tests;
// The derive macros name this crate as its users do.
#[cfg(test)]
extern crate self as wasmill_sdk;

/// Compiles and runs the examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct Manual;
