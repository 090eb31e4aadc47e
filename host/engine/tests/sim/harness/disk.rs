//! The back end of a simulated process.

use std::cell::Cell;
use std::io::ErrorKind;
use std::sync::Arc;

use wasmill_engine::backend::Backend;
use wasmill_state::{DiskError, SimulatedDisk};

use super::{Site, World};

thread_local! {
    static BUDGET_BYTES: Cell<Option<u64>> = const { Cell::new(None) };
}

/// Runs `test` with its machines' state on disk.
pub fn with_disk_budget(bytes: u64, test: fn()) {
    BUDGET_BYTES.set(Some(bytes));
    test();
    BUDGET_BYTES.set(None);
}

/// The disk budget of a new machine.
pub fn first_budget() -> Option<u64> {
    BUDGET_BYTES.get()
}

/// State in memory, or with a budget on a disk whose calls meet the world's faults.
pub fn backend(world: &Arc<World>, disk_budget_bytes: Option<u64>) -> Arc<Backend> {
    let Some(budget_bytes) = disk_budget_bytes else { return Arc::new(Backend::memory(u64::MAX)) };
    let world = world.clone();
    let attempt = move || {
        world.count("calls to disk");
        let result = world.call(Site::Disk, "disk", || Ok(()));
        result.map_err(|fault| DiskError { kind: ErrorKind::Other, message: fault.message })
    };
    Arc::new(Backend::disk(Arc::new(SimulatedDisk::new(attempt)), budget_bytes))
}
