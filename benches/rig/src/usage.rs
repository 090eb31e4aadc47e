//! What the process has used. Memory is known only on Linux.

use std::fs;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// What `/proc/self/clear_refs` takes to lower the peak resident size to the present one.
const RESET_PEAK: &str = "5";

unsafe extern "C" {
    fn mi_collect(force: bool);
}

/// Of all threads.
pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// Forgets what setting up needed, and gives the resident size. Freed pages go back to the system, or else the job
/// could grow into them unseen.
pub fn settle_memory() -> Option<u64> {
    // SAFETY: mimalloc is the process's allocator, and this releases only memory that is free.
    unsafe { mi_collect(true) };
    if let Err(error) = fs::write("/proc/self/clear_refs", RESET_PEAK) {
        tracing::warn!("the peak memory includes setting up, since it cannot be reset: {error}");
    }
    status_bytes("VmRSS:")
}

/// The greatest resident size since [`settle_memory`].
pub fn peak_memory_bytes() -> Option<u64> {
    status_bytes("VmHWM:")
}

fn status_bytes(label: &str) -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: u64 = status.split_once(label)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}
