//! A shelf that is made at its first write, and whose removals wait in memory for the next.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Bound;

use hashbrown::HashSet;

use super::scan::{Bounds, Scan};
use super::shelf::Shelf;
use super::{DiskResult, Order, Overflow};
use crate::small::{Small, head_of};

/// About what a removal takes in memory, beside its name.
const REMOVAL_OVERHEAD_BYTES: usize = 40;
/// A scan that has passed this many removed names in a row looks for a gap, and leaves one.
const GAP_NAMES: usize = 16;
const MAX_GAPS: usize = 1 << 12;

#[derive(Debug)]
pub(crate) struct Shelved {
    overflow: Overflow,
    order: Order,
    shelf: Option<Shelf>,
    removed: HashSet<Small>,
    removed_bytes: usize,
    /// The first and last of stretches of removed names. Without them, each scan of a queue would pass all that has
    /// left it.
    gaps: RefCell<BTreeMap<Small, Small>>,
}

impl Shelved {
    pub fn new(overflow: &Overflow, order: Order) -> Self {
        let (removed, gaps) = Default::default();
        Self { overflow: overflow.clone(), order, shelf: None, removed, removed_bytes: 0, gaps }
    }

    pub fn memory_bytes(&self) -> usize {
        self.removed_bytes
    }

    #[inline]
    fn is_removed(&self, name: &[u8]) -> bool {
        !self.removed.is_empty() && self.removed.contains(name)
    }

    /// What `read` makes of the value under a name.
    #[inline]
    pub fn get<T>(&self, name: &[u8], read: impl FnOnce(&[u8]) -> T) -> DiskResult<Option<T>> {
        self.shelf.as_ref().filter(|_| !self.is_removed(name)).map_or(Ok(None), |shelf| shelf.get(name, read))
    }

    /// The names from `start` up to but not including `end`, which are those of one key if its hash is given.
    pub fn scan(&self, start: Vec<u8>, end: Option<Vec<u8>>, reverse: bool, key: Option<u64>) -> LiveScan<'_> {
        LiveScan { shelved: self, start, end, reverse, key, scan: None }
    }

    /// Everything as of the last write, which later changes do not disturb.
    pub fn scan_written(&self) -> DiskResult<Scan> {
        let all = Bounds { start: &[], end: None, reverse: false, key: None };
        self.shelf.as_ref().map_or_else(|| Ok(Scan::default()), |shelf| shelf.scan(all))
    }

    pub fn remove(&mut self, name: &[u8]) {
        if self.shelf.is_some() && self.removed.insert(name.into()) {
            self.removed_bytes += name.len() + REMOVAL_OVERHEAD_BYTES;
        }
    }

    /// Carries out the removals, and then sets `count` values. `spell` gives the name and value of each, and the
    /// names rise.
    pub fn write(&mut self, count: usize, mut spell: impl FnMut(usize, &mut Vec<u8>, &mut Vec<u8>)) -> DiskResult<()> {
        let mut removed =
            Vec::from_iter(std::mem::take(&mut self.removed).into_iter().map(|name| (head_of(&name), name)));
        removed.sort_unstable();
        self.removed_bytes = 0;
        if count == 0 && removed.is_empty() {
            return Ok(());
        }
        let shelf = match &mut self.shelf {
            Some(shelf) => shelf,
            none => none.insert(Shelf::new(&self.overflow, self.order)?),
        };
        let (mut removed, gaps) = (removed.iter().peekable(), self.gaps.get_mut());
        shelf.write(|writer| {
            let (mut name, mut value) = (Vec::new(), Vec::new());
            for index in 0..count {
                spell(index, &mut name, &mut value);
                let head = head_of(&name);
                while let Some((_, gone)) = removed.next_if(|gone| (gone.0, &gone.1[..]) <= (head, &name[..])) {
                    if gone[..] != name[..] {
                        writer.push(gone, None)?;
                    }
                }
                if let Some((first, _)) = gap_at(gaps, &name) {
                    gaps.remove(&first);
                }
                writer.push(&name, Some(&value))?;
            }
            removed.try_for_each(|(_, gone)| writer.push(gone, None))
        })
    }
}

#[inline]
fn gap_at(gaps: &BTreeMap<Small, Small>, name: &[u8]) -> Option<(Small, Small)> {
    let gap = gaps.range::<[u8], _>((Bound::Unbounded, Bound::Included(name))).next_back();
    gap.filter(|(_, last)| name <= &last[..]).map(|(first, last)| (first.clone(), last.clone()))
}

/// Goes through the names that have values.
pub(crate) struct LiveScan<'a> {
    shelved: &'a Shelved,
    start: Vec<u8>,
    end: Option<Vec<u8>>,
    reverse: bool,
    key: Option<u64>,
    scan: Option<Scan>,
}

impl LiveScan<'_> {
    /// The next name and its value. It is not called again after the last.
    pub fn next(&mut self) -> DiskResult<Option<(&[u8], &[u8])>> {
        let Some(shelf) = &self.shelved.shelf else { return Ok(None) };
        // The removed names that this call has passed: how many, and the first and last.
        let (mut passed, mut first, mut last) = (0, Small::default(), Small::default());
        let is_found = loop {
            let Self { shelved, start, end, reverse, key, scan: open } = self;
            let scan = match open {
                Some(scan) => scan,
                None => open.insert(shelf.scan(Bounds { start, end: end.as_deref(), reverse: *reverse, key: *key })?),
            };
            let record = scan.advance()?.then(|| scan.record());
            let is_within =
                |name: &[u8]| if *reverse { &start[..] <= name } else { end.as_deref().is_none_or(|end| name < end) };
            let Some((name, value)) = record.filter(|(name, _)| is_within(name)) else { break false };
            if value.is_some() && !shelved.is_removed(name) {
                break true;
            }
            passed += 1;
            if passed == 1 {
                first.assign(name);
            } else if passed >= GAP_NAMES {
                last.assign(name);
            }
            if passed % GAP_NAMES == 0
                && let Some(gap) = gap_at(&shelved.gaps.borrow(), name)
            {
                last = if *reverse { gap.0 } else { gap.1 };
                if *reverse {
                    *end = Some(last.to_vec())
                } else {
                    *start = [&last[..], &[0]].concat()
                }
                *open = None;
            }
        };
        if passed >= GAP_NAMES {
            self.note_gap(if self.reverse { (last, first) } else { (first, last) });
        }
        let record = self.scan.as_ref().filter(|_| is_found).map(Scan::record);
        Ok(record.and_then(|(name, value)| Some((name, value?))))
    }

    fn note_gap(&self, (mut first, mut last): (Small, Small)) {
        let gaps = &mut *self.shelved.gaps.borrow_mut();
        first = gap_at(gaps, &first).map_or(first, |gap| gap.0);
        last = gap_at(gaps, &last).map_or(last, |gap| gap.1);
        gaps.extract_if(&first..=&last, |_, _| true).for_each(drop);
        if gaps.len() >= MAX_GAPS {
            gaps.clear();
        }
        gaps.insert(first, last);
    }
}
