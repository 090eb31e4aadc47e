//! Tasks, exchanges, time, windows and checkpoints for wasmill.
//!
//! The engine knows sources, sinks, guests, storage and the clock only as traits, so it builds
//! without a Wasm runtime and runs unchanged under simulation.

pub mod batch;
pub mod clock;
pub mod fault;
pub mod guest;
pub mod sink;
pub mod source;
pub mod storage;
pub mod text;
