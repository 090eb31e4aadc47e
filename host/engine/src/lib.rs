//! Tasks, exchanges, time, windows and swaps for wasmill.
//!
//! The engine knows sources, sinks, guests, storage and the clock only as traits, so it builds
//! without a Wasm runtime and runs unchanged under simulation.
//!
//! Each module imports only from the groups above its own.

pub mod backend;
pub mod barrier;
mod latch;
pub mod sizing;
mod stored;

pub mod exchange;

pub mod metrics;
pub mod portion;

mod context;
pub mod job;

mod migration;
pub mod revision;

pub mod control;
mod operator;

mod aggregate;
mod feed;
mod join;
mod lookup;

mod window;

mod build;
pub mod dry_run;

pub mod solo;
pub mod task;

pub mod pool;

pub mod run;

pub mod shadow;
