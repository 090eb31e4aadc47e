//! Runs wasmill operators as WebAssembly components, within limits.
//!
//! A [`Sandbox`] tells the planner what each module declares, and gives the engine guests to call.
//! Nothing that a guest returns is trusted: it is copied out within a limit, and validated, before
//! the engine sees it.
//!
//! ```
//! use wasmill_plan::{Describe, ModuleSpec};
//! use wasmill_sandbox::{Sandbox, SandboxOptions};
//!
//! let sandbox = Sandbox::new(SandboxOptions::default())?;
//! let module = ModuleSpec { path: "Cargo.toml".into(), ..ModuleSpec::default() };
//! let refusal = sandbox.describe("totals", &module, &[]).unwrap_err();
//! assert!(refusal.contains("is not a WebAssembly component"));
//! # Ok::<(), wasmill_api::Fault>(())
//! ```
//!
//! The modules that these pages hide serve `wasmill replay` and the benchmarks' native baseline.

#[cfg(target_endian = "big")]
compile_error!("columns cross the boundary as the host's own bytes, which must be little-endian");

mod cache;
mod compile;
mod componentize;
#[doc(hidden)]
pub mod encode;
mod failure;
mod file;
mod guest;
mod host;
mod imports;
mod instance;
mod limits;
mod log_allowance;
#[doc(hidden)]
pub mod manifest;
mod metrics;
mod profile;
mod progress;
mod sandbox;
#[doc(hidden)]
pub mod saved_call;
mod step;
mod stopwatch;
mod ticker;
#[doc(hidden)]
pub mod validate;
#[doc(hidden)]
pub mod wire;

pub use cache::default_cache_folder;
pub use compile::serve_as_compiler;
pub use componentize::componentize;
pub use file::ModuleFile;
pub use metrics::{LogLine, Observed, StepMetrics};
pub use profile::Profile;
pub use sandbox::{Cores, Loaded, Reveal, Sandbox, SandboxOptions};
