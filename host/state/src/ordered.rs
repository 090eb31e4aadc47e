//! A sorted list of small items, whose order its owner knows.
//!
//! A tree would need its own copy of each key. Here an item is an id and the start of its key, and the rest stays
//! in the store.

use std::cmp::Ordering;
use std::collections::VecDeque;

const CHUNK_ITEMS: usize = 128;
const NEAR_ITEMS: usize = 8;

#[derive(Debug)]
pub(crate) struct Ordered<T> {
    /// None is empty.
    chunks: VecDeque<Chunk<T>>,
    len: usize,
    /// Where the last item went in. The next is often close behind it, as when two streams interleave.
    finger: Position,
}

#[derive(Debug)]
struct Chunk<T> {
    /// A copy, so that a search visits only one chunk's items.
    last: T,
    items: VecDeque<T>,
}

/// The place of an item, or the end. Any change outdates it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    chunk: usize,
    item: usize,
}

impl<T> Default for Ordered<T> {
    fn default() -> Self {
        Self { chunks: VecDeque::new(), len: 0, finger: Position::default() }
    }
}

impl<T: Copy> Ordered<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn first(&self) -> Option<T> {
        self.chunks.front().map(|chunk| chunk.items[0])
    }

    pub fn end(&self) -> Position {
        Position { chunk: self.chunks.len(), item: 0 }
    }

    #[inline]
    pub fn get(&self, at: Position) -> T {
        self.chunks[at.chunk].items[at.item]
    }

    /// As [`slice::binary_search_by`]. The two ends are tried first, since most lists are queues.
    #[inline]
    pub fn search(&self, compare: impl Fn(&T) -> Ordering) -> Result<Position, Position> {
        if self.chunks.back().is_none_or(|chunk| compare(&chunk.last).is_lt()) {
            return Err(self.end());
        }
        match compare(&self.chunks[0].items[0]) {
            Ordering::Equal => return Ok(Position::default()),
            Ordering::Greater => return Err(Position::default()),
            Ordering::Less => {}
        }
        let Position { chunk, item } = self.finger;
        if let Some(Chunk { items, .. }) = self.chunks.get(chunk)
            && items.get(item).is_some_and(|known| compare(known).is_lt())
            && let Some(item) = (item + 1..items.len().min(item + NEAR_ITEMS)).find(|&at| compare(&items[at]).is_ge())
        {
            return if compare(&items[item]).is_eq() {
                Ok(Position { chunk, item })
            } else {
                Err(Position { chunk, item })
            };
        }
        let chunk = self.chunks.partition_point(|chunk| compare(&chunk.last).is_lt());
        let at = |item| Position { chunk, item };
        self.chunks[chunk].items.binary_search_by(compare).map(at).map_err(at)
    }

    #[inline]
    pub fn insert(&mut self, at: Position, item: T) {
        (self.len, self.finger) = (self.len + 1, at);
        let Some(chunk) = self.chunks.get_mut(at.chunk) else {
            // Items that come in order fill their chunks.
            match self.chunks.back_mut().filter(|chunk| chunk.items.len() < CHUNK_ITEMS) {
                Some(chunk) => {
                    chunk.items.push_back(item);
                    chunk.last = item;
                }
                None => self.chunks.push_back(Chunk { last: item, items: [item].into() }),
            }
            return;
        };
        if chunk.items.len() < CHUNK_ITEMS {
            return chunk.items.insert(at.item, item);
        }
        let mut lower: VecDeque<T> = chunk.items.drain(..CHUNK_ITEMS / 2).collect();
        match at.item.checked_sub(lower.len()) {
            Some(place) => chunk.items.insert(place, item),
            None => lower.insert(at.item, item),
        }
        self.chunks.insert(at.chunk, Chunk { last: lower[lower.len() - 1], items: lower });
    }

    #[inline]
    pub fn remove(&mut self, at: Position) {
        self.len -= 1;
        let Chunk { last, items } = &mut self.chunks[at.chunk];
        items.remove(at.item);
        let Some(&back) = items.back() else { return drop(self.chunks.remove(at.chunk)) };
        *last = back;
        if items.len() * 8 < items.capacity() && at.chunk > 0 {
            items.shrink_to_fit();
        }
    }

    /// The items from `start` up to but not including `end`.
    #[inline]
    pub fn range(&self, start: Position, end: Position) -> Items<'_, T> {
        Items { list: self, start, end }
    }

    pub fn iter(&self) -> Items<'_, T> {
        self.range(Position::default(), self.end())
    }
}

/// The items must be in order.
impl<T: Copy> FromIterator<T> for Ordered<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::default();
        items.into_iter().for_each(|item| list.insert(list.end(), item));
        list
    }
}

#[derive(Clone)]
pub(crate) struct Items<'a, T> {
    list: &'a Ordered<T>,
    start: Position,
    end: Position,
}

impl<T: Copy> Iterator for Items<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let Position { chunk, item } = Some(self.start).filter(|start| *start < self.end)?;
        let items = &self.list.chunks[chunk].items;
        self.start = if item + 1 < items.len() {
            Position { chunk, item: item + 1 }
        } else {
            Position { chunk: chunk + 1, item: 0 }
        };
        Some(items[item])
    }
}

impl<T: Copy> DoubleEndedIterator for Items<'_, T> {
    fn next_back(&mut self) -> Option<T> {
        self.end = match Some(self.end).filter(|end| self.start < *end)? {
            Position { chunk, item: 0 } => {
                Position { chunk: chunk - 1, item: self.list.chunks[chunk - 1].items.len() - 1 }
            }
            Position { chunk, item } => Position { chunk, item: item - 1 },
        };
        Some(self.list.get(self.end))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_tree_while_it_grows_and_shrinks() {
        let (mut rng, mut list, mut tree) = (fastrand::Rng::with_seed(1), Ordered::default(), BTreeSet::new());
        for turn in 0..60_000 {
            let (item, grows) = (rng.u32(..3000), turn % 30_000 < 8000);
            match list.search(|known: &u32| known.cmp(&item)) {
                Err(at) if grows => (list.insert(at, item), assert!(tree.insert(item))).0,
                Ok(at) if !grows => (list.remove(at), assert!(tree.remove(&item))).0,
                found => assert_eq!(found.is_ok(), tree.contains(&item)),
            }
            if turn % 100 == 0 {
                let [start, end] =
                    [item, item + 700].map(|it| list.search(|known| known.cmp(&it)).unwrap_or_else(|at| at));
                assert!(list.range(start, end).rev().eq(tree.range(item..item + 700).rev().copied()));
                assert!(list.iter().eq(tree.iter().copied()) && list.len() == tree.len());
            }
        }
    }
}
