//! A sketch with the values that it has yet to take.
//!
//! Decoding a sketch costs as much as adding hundreds of values, and a call may bring a key only one. So values wait
//! beside the sketch, which most calls then only copy.

use super::stored::{Stored, read_bytes, read_count, write_bytes, write_count};

/// The most values that wait in a stored accumulator.
const MOST_PENDING: usize = 256;

/// A summary of 64-bit words, which does not depend on their order.
pub(super) trait Sketch: Clone + Send {
    fn empty() -> Self;
    fn take(&mut self, word: u64);
    /// Merges an encoded one into `sketch`.
    fn absorb(sketch: &mut Option<Box<Self>>, encoded: &[u8]) -> Option<()>;
    /// Absent if it holds nothing.
    fn encode(&self) -> Option<Vec<u8>>;
}

/// All three parts count. Each method that gives an `Option` fails if `encoded` is damaged.
pub(super) struct Pending<S> {
    /// Empty unless `decoded` is absent.
    encoded: Vec<u8>,
    decoded: Option<Box<S>>,
    pub words: Vec<u64>,
}

impl<S> Default for Pending<S> {
    fn default() -> Self {
        Self { encoded: Vec::new(), decoded: None, words: Vec::new() }
    }
}

impl<S: Sketch> Pending<S> {
    /// The sketch of everything, from now on decoded.
    pub fn settle(&mut self) -> Option<&mut S> {
        if !self.encoded.is_empty() {
            S::absorb(&mut self.decoded, &std::mem::take(&mut self.encoded))?;
        }
        let sketch = self.decoded.get_or_insert_with(|| Box::new(S::empty()));
        self.words.drain(..).for_each(|word| sketch.take(word));
        Some(sketch)
    }

    pub fn settle_if_full(&mut self) -> Option<()> {
        if self.words.len() > MOST_PENDING { self.settle().map(drop) } else { Some(()) }
    }

    /// Asks the sketch of everything.
    pub fn read<T>(&self, ask: impl FnOnce(&S) -> T) -> Option<T> {
        if let Some(sketch) = self.decoded.as_ref().filter(|_| self.words.is_empty()) {
            return Some(ask(sketch));
        }
        let mut copy = Self { encoded: self.encoded.clone(), decoded: self.decoded.clone(), words: self.words.clone() };
        copy.settle().map(|sketch| ask(sketch))
    }

    pub fn absorb(&mut self, rest: &mut &[u8]) -> Option<()> {
        match read_bytes(rest)? {
            Some(encoded) if self.encoded.is_empty() && self.decoded.is_none() => self.encoded = encoded.into(),
            Some(encoded) => {
                self.settle()?;
                S::absorb(&mut self.decoded, encoded)?;
            }
            None => {}
        }
        let count = usize::try_from(read_count(rest)?).ok()?;
        let words = rest.split_off(..count.checked_mul(size_of::<u64>())?)?;
        self.words.extend(words.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        self.settle_if_full()
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        match &self.decoded {
            Some(sketch) => write_bytes(sketch.encode().as_deref(), out),
            None => write_bytes(Some(&self.encoded[..]).filter(|encoded| !encoded.is_empty()), out),
        }
        write_count(self.words.len() as u64, out);
        self.words.iter().for_each(|word| word.write(out));
    }
}
