//! Lets sources wait for something that other tasks do.

use std::task::Waker;

use parking_lot::Mutex;

/// Opens for good once it has been counted down to zero.
pub struct Latch(Mutex<(usize, Vec<Waker>)>);

impl Latch {
    pub(crate) fn new(count: usize) -> Self {
        Self(Mutex::new((count, Vec::new())))
    }

    /// Has `waker` woken when the latch opens.
    pub(crate) fn subscribe(&self, waker: &Waker) {
        self.0.lock().1.push(waker.clone());
    }

    pub(crate) fn is_open(&self) -> bool {
        self.0.lock().0 == 0
    }

    /// Call it once for each of its count.
    pub fn count_down(&self) {
        let mut inner = self.0.lock();
        inner.0 -= 1;
        if inner.0 == 0 {
            inner.1.drain(..).for_each(Waker::wake);
        }
    }
}
