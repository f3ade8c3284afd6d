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

/// What `work` allocates on this thread and has not freed, less what it frees of older memory.
pub(crate) fn retained(work: impl FnOnce()) -> isize {
    let before = FREED.get();
    let allocated = allocated(work);
    allocated.wrapping_sub(FREED.get().wrapping_sub(before)) as isize
}

/// The most that `work` holds at once on this thread. A reallocation counts as a copy.
pub(crate) fn peak(work: impl FnOnce()) -> usize {
    let before = held();
    PEAK.set(before);
    work();
    PEAK.get().abs_diff(before)
}

fn held() -> isize {
    TALLY.get().wrapping_sub(FREED.get()) as isize
}

fn count(size: usize) {
    TALLY.set(TALLY.get().wrapping_add(size));
    PEAK.set(PEAK.get().max(held()));
}

thread_local! {
    static PEAK: Cell<isize> = const { Cell::new(0) };
    static TALLY: Cell<usize> = const { Cell::new(0) };
    static FREED: Cell<usize> = const { Cell::new(0) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: every call goes to `System` with its arguments unchanged. The tallies have no destructor
// and no lazy start, so using them neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size);
        FREED.set(FREED.get().wrapping_add(layout.size()));
        unsafe { System.realloc(ptr, layout, new_size) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        FREED.set(FREED.get().wrapping_add(layout.size()));
        unsafe { System.dealloc(ptr, layout) }
    }
}
