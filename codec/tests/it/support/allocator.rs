//! The system allocator, with a tally for each thread.
#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// The sum of the sizes that `work` allocates or reallocates to on this thread.
pub(crate) fn allocated(work: impl FnOnce()) -> usize {
    let before = TALLY.get();
    work();
    TALLY.get().wrapping_sub(before)
}

thread_local! {
    static TALLY: Cell<usize> = const { Cell::new(0) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: every call goes to `System` with its arguments unchanged. `TALLY` has no destructor and
// no lazy start, so using it neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        TALLY.set(TALLY.get().wrapping_add(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        TALLY.set(TALLY.get().wrapping_add(new_size));
        unsafe { System.realloc(ptr, layout, new_size) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        unsafe { System.dealloc(ptr, layout) }
    }
}
