//! Tasks, exchanges, time, windows and checkpoints for wasmill.
//!
//! The engine knows sources, sinks, guests, storage and the clock only as traits, so it builds
//! without a Wasm runtime and runs unchanged under simulation.

pub mod backend;
pub mod checkpoint;
pub mod control;
pub mod exchange;
mod feed;
pub mod job;
pub mod metrics;
mod migration;
mod operator;
pub mod pool;
pub mod portion;
pub mod revision;
pub mod run;
pub mod shadow;
pub mod solo;
pub mod task;
mod throttle;
mod window;
