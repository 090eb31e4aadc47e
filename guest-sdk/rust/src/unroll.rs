//! The shape of every loop over rows or slots.
//!
//! Wasm checks its time limit at each turn of a loop, and Cranelift keeps a loop's values on the
//! stack if any call in it returns, however rarely. So a hot loop takes several items a turn, has a
//! function to itself, and makes room for its output beforehand.

const ITEMS_A_TURN: usize = 8;

/// Calls `visit` on each index of `range` in order, until it gives an error.
///
/// `visit` is written once, so it is inlined whatever its size. LLVM then unrolls the inner loop if it is small.
#[inline(always)]
pub(crate) fn try_each<E>(
    range: std::ops::Range<usize>,
    mut visit: impl FnMut(usize) -> Result<(), E>,
) -> Result<(), E> {
    let mut index = range.start;
    loop {
        for _ in 0..ITEMS_A_TURN {
            if index >= range.end {
                return Ok(());
            }
            visit(index)?;
            index += 1;
        }
    }
}

/// The same for a `visit` that cannot fail.
#[inline(always)]
pub(crate) fn each(count: usize, mut visit: impl FnMut(usize)) {
    let Ok(()) = try_each(0..count, |index| {
        visit(index);
        Ok::<(), std::convert::Infallible>(())
    });
}
