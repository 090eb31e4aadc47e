//! Where a job keeps its state, and how much memory that may take. `docs/state.md` has the rules.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use wasmill_api::Fault;
use wasmill_checkpoint::restore::over_budget;
use wasmill_state::{Disk, LocalDisk, Overflow};

/// The fifths of a budget for cached entries. The rest is for indexes, eviction and checkpoints.
const ENTRY_FIFTHS: u64 = 2;
/// A store keeps indexes of its files up to this part of its subtask's share.
const INDEXES_IN_SHARE: u64 = 4;
/// A store gathers records up to this part of its subtask's share, and no more than the limit.
const BUFFERS_IN_SHARE: u64 = 16;
const MAX_BUFFER_BYTES: u64 = 4 << 20;

/// One job's back end, and its account of memory.
#[derive(Debug)]
pub struct Backend {
    disk: Option<Arc<dyn Disk>>,
    /// What the entries in memory may take, of all subtasks together.
    limit_bytes: u64,
    used_bytes: AtomicU64,
}

impl Backend {
    /// All state is in memory, and the job fails if it passes `budget_bytes`.
    pub fn memory(budget_bytes: u64) -> Self {
        Self { disk: None, limit_bytes: budget_bytes, used_bytes: AtomicU64::new(0) }
    }

    /// State goes to `folder`, which must be empty and this job's alone, when memory is short.
    pub fn local(folder: &Path, budget_bytes: u64) -> Self {
        Self::disk(Arc::new(LocalDisk::new(folder)), budget_bytes)
    }

    /// The same on any disk.
    pub fn disk(disk: Arc<dyn Disk>, budget_bytes: u64) -> Self {
        Self { disk: Some(disk), ..Self::memory(budget_bytes / 5 * ENTRY_FIFTHS) }
    }

    pub(crate) fn has_disk(&self) -> bool {
        self.disk.is_some()
    }
}

/// One subtask's part in its job's account.
pub(crate) struct Lease {
    backend: Arc<Backend>,
    /// It may keep this much whatever the others hold, and more while they leave room.
    share_bytes: u64,
    used_bytes: u64,
}

impl Lease {
    /// For one of `subtasks` that may have keyed state.
    pub fn new(backend: Arc<Backend>, subtasks: usize) -> Self {
        Self { share_bytes: backend.limit_bytes / subtasks.max(1) as u64, backend, used_bytes: 0 }
    }

    pub fn overflow(&self) -> Option<Overflow> {
        let buffer_bytes = (self.share_bytes / BUFFERS_IN_SHARE).min(MAX_BUFFER_BYTES) as usize;
        let index_bytes = (self.share_bytes / INDEXES_IN_SHARE) as usize;
        self.backend.disk.clone().map(|disk| Overflow { disk, buffer_bytes, index_bytes })
    }

    /// How much a restore may put in each of the subtask's `stores`.
    pub fn load_limit_bytes(&self, stores: usize) -> u64 {
        if self.backend.disk.is_some() { self.share_bytes / stores.max(1) as u64 } else { self.backend.limit_bytes }
    }

    /// Records what the subtask takes now, and returns whether it should evict.
    pub fn report(&mut self, bytes: u64) -> Result<bool, Fault> {
        let growth = bytes.wrapping_sub(std::mem::replace(&mut self.used_bytes, bytes));
        let Backend { disk, limit_bytes, used_bytes } = &*self.backend;
        // Most calls change no size, and need not take the counter from another core.
        let before = if growth == 0 { used_bytes.load(Relaxed) } else { used_bytes.fetch_add(growth, Relaxed) };
        match disk {
            _ if before.wrapping_add(growth) <= *limit_bytes => Ok(false),
            Some(_) => Ok(bytes > self.share_bytes),
            // Only a step that is growing is named.
            None if growth as i64 <= 0 => Ok(false),
            None => Err(over_budget(*limit_bytes)),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.backend.used_bytes.fetch_sub(self.used_bytes, Relaxed);
    }
}
