//! A shelf that is made at its first write, and whose removals wait in memory for the next.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Blob, Disk, DiskResult, Scan, Shelf};
use crate::small::Small;

/// About what a removal takes in memory, beside its name.
const REMOVAL_OVERHEAD_BYTES: usize = 40;

#[derive(Debug)]
pub(crate) struct Shelved {
    disk: Arc<dyn Disk>,
    shelf: Option<Box<dyn Shelf>>,
    removed: BTreeSet<Small>,
    removed_bytes: usize,
}

impl Shelved {
    pub fn new(disk: Arc<dyn Disk>) -> Self {
        Self { disk, shelf: None, removed: BTreeSet::new(), removed_bytes: 0 }
    }

    pub fn memory_bytes(&self) -> usize {
        self.removed_bytes
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> DiskResult<Option<Blob>> {
        self.shelf.as_ref().filter(|_| !self.removed.contains(name)).map_or(Ok(None), |shelf| shelf.get(name))
    }

    pub fn scan(
        &self,
        start: &[u8],
        end: Option<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = DiskResult<(Blob, Blob)>> + use<'_> {
        let scan = self.scan_written(start, end).into_iter().flatten();
        scan.filter(|item| !item.as_ref().is_ok_and(|(name, _)| self.removed.contains(&name[..])))
    }

    /// A scan of the shelf as of its last write, which later changes do not disturb.
    pub fn scan_written(&self, start: &[u8], end: Option<&[u8]>) -> Option<Scan> {
        self.shelf.as_ref().filter(|_| end.is_none_or(|end| start < end)).map(|shelf| shelf.scan(start, end))
    }

    pub fn remove(&mut self, name: Small) {
        let bytes = name.len() + REMOVAL_OVERHEAD_BYTES;
        if self.shelf.is_some() && self.removed.insert(name) {
            self.removed_bytes += bytes;
        }
    }

    /// Carries out the removals, and then sets `values`, whose names rise strictly.
    pub fn write(&mut self, values: impl Iterator<Item = (Blob, Blob)>) -> DiskResult<()> {
        let (mut values, mut removed) = (values.peekable(), std::mem::take(&mut self.removed).into_iter().peekable());
        self.removed_bytes = 0;
        if values.peek().is_none() && removed.peek().is_none() {
            return Ok(());
        }
        let name_bytes = values.peek().map_or(0, |(name, _)| name.len());
        let mut changes = std::iter::from_fn(|| {
            if let Some(name) = removed.next_if(|name| values.peek().is_none_or(|(next, _)| name[..] < next[..])) {
                return Some((Blob::new(&name), None));
            }
            let (name, value) = values.next()?;
            removed.next_if(|removed| removed[..] == name[..]);
            Some((name, Some(value)))
        });
        match &mut self.shelf {
            Some(shelf) => shelf.write(&mut changes),
            none => none.insert(self.disk.shelf(name_bytes)?).write(&mut changes),
        }
    }
}
