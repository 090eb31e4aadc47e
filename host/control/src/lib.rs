//! The control API of a running wasmill job. docs/control.md is its manual.
//!
//! A job is [`Controlled`] and [`Served`]. A [`Server`] offers it over HTTP at an [`Endpoint`], which it may
//! publish in the job's state folder, and a [`Client`] of that endpoint is [`Controlled`] in its turn.

mod client;
mod contract;
mod endpoint;
mod exposition;
mod server;
mod status;
#[cfg(test)]
mod tests;
mod wire;

pub use client::Client;
pub use contract::*;
pub use endpoint::{Endpoint, Published, Token};
pub use exposition::Family;
pub use server::Server;
pub use status::*;
pub use wire::MAX_MODULE_BYTES;
