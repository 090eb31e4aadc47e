//! A disk in memory, for tests.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Disk, DiskResult, Tape};

/// A disk that asks before each call whether to fail.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<dyn Fn() -> DiskResult<()> + Send + Sync>);

impl SimulatedDisk {
    /// Each read and write first calls `attempt`, and has its error.
    pub fn new(attempt: impl Fn() -> DiskResult<()> + Send + Sync + 'static) -> Self {
        Self(Arc::new(attempt))
    }
}

impl fmt::Debug for SimulatedDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SimulatedDisk")
    }
}

impl Disk for SimulatedDisk {
    fn tape(&self) -> DiskResult<Box<dyn Tape>> {
        Ok(Box::new(InMemory(self.clone(), Mutex::default())))
    }
}

#[derive(Debug)]
struct InMemory(SimulatedDisk, Mutex<Vec<u8>>);

impl Tape for InMemory {
    fn write(&self, offset: u64, bytes: &[u8]) -> DiskResult<()> {
        (self.0.0)()?;
        let (mut file, end) = (self.1.lock(), offset as usize + bytes.len());
        let length = file.len().max(end);
        file.resize(length, 0);
        file[offset as usize..end].copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> DiskResult<()> {
        (self.0.0)().map(|()| bytes.copy_from_slice(&self.1.lock()[offset as usize..][..bytes.len()]))
    }
}
