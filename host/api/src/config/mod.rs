//! The keys of a job file, as the planner and connectors read them: values that know their place, and flaws in them.

mod flaw;
mod key;
mod node;
mod read;

pub use flaw::*;
pub use key::*;
pub use node::*;
pub use read::*;
