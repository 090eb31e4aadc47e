//! Swaps, rollbacks and rescales of a running job. docs/swap.md gives the rules.
//!
//! The engine's job is the one record of what runs, and its history of how that came about. Each
//! change plans the text that the run started with again, and hands the engine the result.

mod apply;
mod candidate;
pub mod note;
mod records;
pub mod replan;
mod rescale;
pub mod resume;
pub mod trials;
mod watch;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use self::records::Latest;
use self::trials::TrialReport;
use crate::running::Running;
use crate::savepoints::Savepoints;

pub(crate) struct Swaps {
    run: Arc<Running>,
    savepoints: Savepoints,
    /// What rescales have set.
    parallelism: Mutex<BTreeMap<String, usize>>,
    latest: Mutex<Option<Latest>>,
    trials: Mutex<VecDeque<TrialReport>>,
}

impl Swaps {
    pub fn new(run: Arc<Running>) -> Self {
        let (parallelism, latest, trials) = Default::default();
        Self { savepoints: Savepoints(run.clone()), run, parallelism, latest, trials }
    }
}

/// Enough of a hash for a person to tell modules apart.
fn short(sha256: &str) -> &str {
    sha256.get(..12).unwrap_or(sha256)
}
