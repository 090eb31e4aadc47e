//! Large values stay decoded from one call to the next, or a hot key would decode all of its own for each batch.

use crate::bytes::same_bytes;
use crate::view::ColumnView;

pub(crate) const LARGE_BYTES: usize = 16 << 10;

/// The large values of the last call, each with its bytes. It is only a cache: the host's bytes decide.
pub(crate) struct Kept<S> {
    values: Vec<(Vec<u8>, S)>,
    /// A call that runs out of memory is repeated on a new instance, so the first call spends none on this.
    has_served: bool,
}

impl<S> Default for Kept<S> {
    fn default() -> Self {
        Self { values: Vec::new(), has_served: false }
    }
}

impl<S> Kept<S> {
    /// Those that are among the `count` values of `stored`, by falling index there. The others go, to make room.
    pub fn take(&mut self, stored: &ColumnView<'_>, count: usize) -> Vec<(usize, S)> {
        let mut kept = std::mem::take(&mut self.values);
        let take = |index| {
            let bytes = stored.optional_bytes(index).filter(|bytes| bytes.len() >= LARGE_BYTES)?;
            let place = kept.iter().position(|(known, _)| same_bytes(known, bytes))?;
            Some((index, kept.swap_remove(place).1))
        };
        let count = if stored.data().len() < LARGE_BYTES { 0 } else { count };
        (0..count).rev().filter_map(take).collect()
    }

    /// Keeps the large ones of `values`. `bytes` has the encoding of each, if it is stored.
    pub fn keep<'a>(&mut self, values: Vec<S>, bytes: impl Fn(usize) -> Option<&'a [u8]>) {
        if std::mem::replace(&mut self.has_served, true) && std::mem::needs_drop::<S>() {
            let large = |(index, value)| Some((bytes(index).filter(|it| it.len() >= LARGE_BYTES)?.to_vec(), value));
            self.values = values.into_iter().enumerate().filter_map(large).collect();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builder::bytes_column;

    #[test]
    fn a_value_comes_back_once_and_only_for_the_very_same_bytes() {
        let [first, second, other] = [1, 2, 3].map(|last| [vec![0; LARGE_BYTES], vec![last]].concat());
        let (mut kept, stored) = (Kept::default(), [&first[..], b"small", &second]);
        kept.keep(vec![String::new()], |_| panic!("the first call copies nothing"));
        kept.keep(["first", "small", "second"].map(String::from).into(), |index| Some(stored[index]));
        let next = bytes_column([Some(&other[..]), Some(b"small"), None, Some(&first), Some(&first)]);
        assert_eq!(kept.take(&ColumnView::of_bytes(&next), 5), [(4, "first".into())]);
        assert_eq!(kept.take(&ColumnView::of_bytes(&bytes_column([Some(&second[..])])), 1), []);
    }
}
