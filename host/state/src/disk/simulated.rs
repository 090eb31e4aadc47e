//! A disk in memory, for tests: it has no thread, so a seed reproduces all that it does.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound;
use std::sync::Arc;

use super::{Blob, Disk, DiskResult, Scan, Shelf, Tape};

/// A write copies it if a scan still has it.
type Map = Arc<BTreeMap<Blob, Blob>>;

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
    fn shelf(&self, _: usize) -> DiskResult<Box<dyn Shelf>> {
        Ok(Box::new(OnDisk(self.clone(), Map::default())))
    }

    fn tape(&self) -> DiskResult<Box<dyn Tape>> {
        Ok(Box::new(OnDisk(self.clone(), Vec::new())))
    }
}

#[derive(Debug)]
struct OnDisk<T>(SimulatedDisk, T);

impl<T> OnDisk<T> {
    fn attempt(&self) -> DiskResult<()> {
        (self.0.0)()
    }
}

impl Shelf for OnDisk<Map> {
    fn get(&self, name: &[u8]) -> DiskResult<Option<Blob>> {
        self.attempt().map(|()| self.1.get(&Blob::new(name)).cloned())
    }

    fn scan(&self, start: &[u8], end: Option<&[u8]>) -> Scan {
        if let Err(error) = self.attempt() {
            return Box::new(std::iter::once(Err(error)));
        }
        let end = end.map_or(Bound::Unbounded, |end| Bound::Excluded(Blob::new(end)));
        Box::new(Cursor { map: self.1.clone(), start: Bound::Included(Blob::new(start)), end })
    }

    fn write(&mut self, changes: &mut dyn Iterator<Item = (Blob, Option<Blob>)>) -> DiskResult<()> {
        self.attempt()?;
        let (map, mut last) = (Arc::make_mut(&mut self.1), None);
        for (name, value) in changes {
            assert!(last.replace(name.clone()).is_none_or(|last| last < name), "names rise strictly");
            match value {
                Some(value) => map.insert(name, value),
                None => map.remove(&name),
            };
        }
        Ok(())
    }
}

/// What is left of a scan.
struct Cursor {
    map: Map,
    start: Bound<Blob>,
    end: Bound<Blob>,
}

impl Iterator for Cursor {
    type Item = DiskResult<(Blob, Blob)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (name, value) = self.map.range::<Blob, _>((self.start.as_ref(), self.end.as_ref())).next()?;
        self.start = Bound::Excluded(name.clone());
        Some(Ok((name.clone(), value.clone())))
    }
}

impl DoubleEndedIterator for Cursor {
    fn next_back(&mut self) -> Option<Self::Item> {
        let (name, value) = self.map.range::<Blob, _>((self.start.as_ref(), self.end.as_ref())).next_back()?;
        self.end = Bound::Excluded(name.clone());
        Some(Ok((name.clone(), value.clone())))
    }
}

impl Tape for OnDisk<Vec<u8>> {
    fn append(&mut self, bytes: &[u8]) -> DiskResult<()> {
        self.attempt().map(|()| self.1.extend_from_slice(bytes))
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) -> DiskResult<()> {
        self.attempt().map(|()| bytes.copy_from_slice(&self.1[offset as usize..][..bytes.len()]))
    }
}
