//! The guest's allocator: a list of free blocks for each small size, in front of the standard one.
//!
//! A call decodes, and then drops, the strings and vectors of thousands of states. The standard allocator
//! of Wasm splits and joins blocks for each, which costs more than the decoding.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

/// The step between sizes, and the alignment of every small block.
const GRAIN: usize = 16;
const LARGEST_SMALL: usize = 1024;
const CLASSES: usize = LARGEST_SMALL / GRAIN;
/// Small blocks are cut from chunks, which are never given back.
const CHUNK: Layout = match Layout::from_size_align(64 << 10, GRAIN) {
    Ok(layout) => layout,
    Err(_) => panic!("the size is a multiple of the alignment"),
};

struct SizeClasses {
    /// Each free block starts with the address of the next.
    free: [Cell<*mut u8>; CLASSES],
    /// What is left of the newest chunk.
    uncut: Cell<(*mut u8, usize)>,
}

#[cfg(all(target_arch = "wasm32", not(target_feature = "atomics")))]
mod installed {
    // SAFETY: Wasm without atomics has one thread.
    unsafe impl Sync for super::SizeClasses {}

    #[global_allocator]
    static ALLOCATOR: super::SizeClasses = super::SizeClasses::new();
}

#[inline(always)]
fn class_of(size: usize, align: usize) -> Option<usize> {
    Some(size.wrapping_sub(1) / GRAIN).filter(|&class| class < CLASSES && align <= GRAIN)
}

impl SizeClasses {
    const fn new() -> Self {
        Self { free: [const { Cell::new(null_mut()) }; CLASSES], uncut: Cell::new((null_mut(), 0)) }
    }

    /// A new block, or null if memory has run out.
    #[inline(never)]
    fn cut(&self, size: usize) -> *mut u8 {
        let (mut block, mut left) = self.uncut.get();
        if left < size {
            // SAFETY: a chunk is not empty.
            (block, left) = (unsafe { System.alloc(CHUNK) }, CHUNK.size());
            if block.is_null() {
                return block;
            }
        }
        self.uncut.set((block.wrapping_add(size), left - size));
        block
    }
}

// SAFETY: a layout decides its class, so a block returns to where it came from. Small blocks are disjoint
// parts of chunks, aligned to the grain, and each is either on one list or in use.
unsafe impl GlobalAlloc for SizeClasses {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Some(class) = class_of(layout.size(), layout.align()) else {
            // SAFETY: the caller's promises are the same for any allocator.
            return unsafe { System.alloc(layout) };
        };
        let block = self.free[class].get();
        if block.is_null() {
            return self.cut((class + 1) * GRAIN);
        }
        // SAFETY: `dealloc` wrote the link there, and nothing has had the block since.
        self.free[class].set(unsafe { block.cast::<*mut u8>().read() });
        block
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match class_of(layout.size(), layout.align()) {
            // SAFETY: the block is no longer in use, and is large and aligned enough for a pointer.
            Some(class) => unsafe { block.cast::<*mut u8>().write(self.free[class].replace(block)) },
            // SAFETY: a block of this layout came from the standard allocator.
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        match (class_of(layout.size(), layout.align()), class_of(new_size, layout.align())) {
            // SAFETY: a block of this layout came from the standard allocator, and will go back to it.
            (None, None) => unsafe { System.realloc(block, layout, new_size) },
            (old, new) if old == new => block,
            // SAFETY: the caller promises that the new size is valid, and the copy fits both blocks.
            _ => unsafe {
                let moved = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
                if !moved.is_null() {
                    moved.copy_from_nonoverlapping(block, layout.size().min(new_size));
                    self.dealloc(block, layout);
                }
                moved
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_aligned_and_keep_their_bytes_until_freed() {
        let (heap, mut rng) = (SizeClasses::new(), fastrand::Rng::with_seed(1));
        let mut live: Vec<(*mut u8, Layout, u8)> = Vec::new();
        for turn in 0..20_000 {
            let size = if rng.bool() { rng.usize(1..80) } else { rng.usize(1..2 * LARGEST_SMALL) };
            // SAFETY: each block is used within its layout, and only until it is freed or moved.
            unsafe {
                let (block, layout) = if live.len() < 200 {
                    let layout = Layout::from_size_align(size, 1 << rng.u32(0..7)).unwrap();
                    (heap.alloc(layout), layout)
                } else {
                    let (old, layout, fill) = live.swap_remove(rng.usize(..live.len()));
                    let holds =
                        |block, size| std::slice::from_raw_parts(block, size).iter().all(|&byte: &u8| byte == fill);
                    assert!(holds(old, layout.size()));
                    if rng.bool() {
                        heap.dealloc(old, layout);
                        continue;
                    }
                    let moved = heap.realloc(old, layout, size);
                    assert!(holds(moved, size.min(layout.size())));
                    (moved, Layout::from_size_align(size, layout.align()).unwrap())
                };
                assert_eq!(block.addr() % layout.align(), 0);
                block.write_bytes(turn as u8, size);
                live.push((block, layout, turn as u8));
            }
        }
    }

    #[test]
    fn a_freed_block_serves_the_next_of_its_class() {
        let heap = SizeClasses::new();
        // SAFETY: the blocks are never read or written.
        unsafe {
            let first = heap.alloc(Layout::new::<[u8; 20]>());
            heap.dealloc(first, Layout::new::<[u8; 20]>());
            assert_ne!(heap.alloc(Layout::new::<[u8; 33]>()), first);
            assert_eq!(heap.alloc(Layout::new::<[u8; 32]>()), first);
        }
    }
}
