//! The system allocator, with the sizes that it is asked for.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// What some work allocated on this thread. What Zstandard's C code allocates is not seen.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    held: isize,
    /// The most bytes held at once.
    pub(crate) peak: usize,
    /// The largest single allocation.
    pub(crate) largest: usize,
}

const NONE: Usage = Usage { held: 0, peak: 0, largest: 0 };

pub(crate) fn measure<T>(work: impl FnOnce() -> T) -> (T, Usage) {
    USAGE.set(NONE);
    let result = work();
    (result, USAGE.get())
}

fn note(old: usize, new: usize) {
    let Usage { held, peak, largest } = USAGE.get();
    let held = held.wrapping_add_unsigned(new).wrapping_sub_unsigned(old);
    USAGE.set(Usage { held, peak: peak.max(held.max(0) as usize), largest: largest.max(new) });
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(NONE) };
}

#[global_allocator]
static ALLOCATOR: Measuring = Measuring;

struct Measuring;

// SAFETY: every call goes to `System` with its arguments unchanged. `USAGE` has no destructor and
// no lazy start, so using it neither allocates nor unwinds.
unsafe impl GlobalAlloc for Measuring {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note(0, layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        note(0, layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        note(layout.size(), new_size);
        unsafe { System.realloc(ptr, layout, new_size) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        note(layout.size(), 0);
        unsafe { System.dealloc(ptr, layout) }
    }
}
