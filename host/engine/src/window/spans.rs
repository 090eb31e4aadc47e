//! One key's panes or sessions, in order of their starts.

use std::collections::BTreeMap;

use wasmill_state::EntryId;

/// How many spans a key holds without allocating.
pub(super) const FEW: usize = 8;

/// A start and its accumulator.
pub(super) type Span = (i64, EntryId);

/// An ordered map from starts to accumulators.
#[derive(Debug)]
pub(super) enum Spans {
    Few { len: u8, starts: [i64; FEW], ids: [EntryId; FEW] },
    Many(BTreeMap<i64, EntryId>),
}

impl Default for Spans {
    fn default() -> Self {
        Self::Few { len: 0, starts: [0; FEW], ids: [0; FEW] }
    }
}

impl Spans {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Few { len, .. } => usize::from(*len),
            Self::Many(tree) => tree.len(),
        }
    }

    /// The span that starts at `start`.
    #[inline]
    pub fn get(&self, start: i64) -> Option<EntryId> {
        self.last_through(start).filter(|&(found, _)| found == start).map(|(_, id)| id)
    }

    /// The first span that starts at `time` or later.
    #[inline]
    pub fn first_from(&self, time: i64) -> Option<Span> {
        match self {
            Self::Few { len, starts, ids } => {
                starts[..usize::from(*len)].iter().position(|&start| start >= time).map(|at| (starts[at], ids[at]))
            }
            Self::Many(tree) => tree.range(time..).next().map(|(&start, &id)| (start, id)),
        }
    }

    /// The last span that starts at `time` or earlier.
    #[inline]
    pub fn last_through(&self, time: i64) -> Option<Span> {
        match self {
            Self::Few { len, starts, ids } => {
                starts[..usize::from(*len)].iter().rposition(|&start| start <= time).map(|at| (starts[at], ids[at]))
            }
            Self::Many(tree) => tree.range(..=time).next_back().map(|(&start, &id)| (start, id)),
        }
    }

    /// Every span, in order.
    pub fn iter(&self) -> impl Iterator<Item = Span> {
        std::iter::successors(self.first_from(i64::MIN), |(start, _)| self.first_from(start.checked_add(1)?))
    }

    /// Shows `visit` the spans that start from `first` to `last`, which is not before it.
    #[inline(always)]
    pub fn for_each_within(&self, first: i64, last: i64, mut visit: impl FnMut(EntryId)) {
        match self {
            Self::Few { len, starts, ids } => {
                for (start, &id) in starts[..usize::from(*len)].iter().zip(ids) {
                    if (first..=last).contains(start) {
                        visit(id);
                    }
                }
            }
            Self::Many(tree) => tree.range(first..=last).for_each(|(_, &id)| visit(id)),
        }
    }

    /// Adds a span whose start is new.
    #[inline]
    pub fn insert(&mut self, start: i64, id: EntryId) {
        match self {
            Self::Few { len, starts, ids } if usize::from(*len) < FEW => {
                let mut at = usize::from(*len);
                while at > 0 && starts[at - 1] > start {
                    (starts[at], ids[at]) = (starts[at - 1], ids[at - 1]);
                    at -= 1;
                }
                (starts[at], ids[at]) = (start, id);
                *len += 1;
            }
            Self::Few { starts, ids, .. } => {
                *self = Self::Many(starts.iter().copied().zip(*ids).chain([(start, id)]).collect());
            }
            Self::Many(tree) => drop(tree.insert(start, id)),
        }
    }

    /// Removes the span that starts at `start`, and returns its accumulator.
    #[inline]
    pub fn remove(&mut self, start: i64) -> Option<EntryId> {
        match self {
            Self::Few { len, starts, ids } => {
                let at = starts[..usize::from(*len)].iter().position(|&known| known == start)?;
                let id = ids[at];
                *len -= 1;
                for at in at..usize::from(*len) {
                    (starts[at], ids[at]) = (starts[at + 1], ids[at + 1]);
                }
                Some(id)
            }
            Self::Many(tree) => {
                let id = tree.remove(&start);
                if tree.is_empty() {
                    *self = Self::default();
                }
                id
            }
        }
    }
}
