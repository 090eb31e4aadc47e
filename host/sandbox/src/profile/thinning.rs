//! Bounds a profile's memory, by sampling less often as it grows.
//!
//! A sample adds at most one entry for each frame, and a frame takes at least 16 bytes of stack. Wasmtime
//! does not say how many frames it found, so a sample is charged the size of its stack.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The rate halves whenever samples have covered this much more stack.
const ROUND_STACK_BYTES: usize = 16 << 20;
/// In the last of them a sample stands for over half a minute.
const ROUNDS: usize = 16;
/// What a sample is charged for itself.
const SAMPLE_BYTES: usize = 256;

#[derive(Debug, Default)]
pub struct Thinning {
    spent_bytes: AtomicUsize,
}

impl Thinning {
    /// Absent once the profile is full.
    pub fn ticks_a_sample(&self) -> Option<u32> {
        let round = self.spent_bytes.load(Relaxed) / ROUND_STACK_BYTES;
        (round < ROUNDS).then(|| 1 << round)
    }

    pub fn spend(&self, stack_bytes: usize) {
        self.spent_bytes.fetch_add(SAMPLE_BYTES + stack_bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deepest_stacks_are_sampled_ever_less_often_and_then_no_more() {
        let thinning = Thinning::default();
        let samples = std::iter::from_fn(|| thinning.ticks_a_sample().inspect(|_| thinning.spend(1 << 20)));
        let weights: Vec<u32> = samples.take(1000).collect();
        assert_eq!(weights, (0..16).flat_map(|round| [1 << round; 16]).collect::<Vec<_>>());
    }
}
