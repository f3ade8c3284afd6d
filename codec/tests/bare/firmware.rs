//! Links `client.rs` for a microcontroller, so that `scripts/check-targets size` can measure its
//! code. The allocator, socket and clock are opaque to the optimiser and empty, so it cannot run.
#![cfg_attr(target_os = "none", no_std, no_main)]

mod client;

use core::{hint::black_box, time::Duration};

struct Opaque;

impl client::Device for Opaque {
    fn read(&mut self, buffer: &mut [u8], deadline: Option<Duration>) -> Option<usize> {
        black_box((buffer, deadline));
        black_box(None)
    }

    fn write(&mut self, bytes: &[u8]) {
        black_box(bytes);
    }

    fn now(&self) -> Duration {
        black_box(Duration::ZERO)
    }
}

fn main() {
    black_box(client::run(&mut Opaque).is_ok());
}

#[cfg(target_os = "none")]
mod runtime {
    use core::alloc::{GlobalAlloc, Layout};

    use super::{Opaque, black_box};

    #[global_allocator]
    static ALLOCATOR: Opaque = Opaque;

    // SAFETY: every allocation fails, which an allocator is allowed to do.
    unsafe impl GlobalAlloc for Opaque {
        unsafe fn alloc(&self, _: Layout) -> *mut u8 {
            black_box(core::ptr::null_mut())
        }

        unsafe fn dealloc(&self, pointer: *mut u8, _: Layout) {
            black_box(pointer);
        }
    }

    #[unsafe(no_mangle)]
    extern "C" fn _start() {
        super::main();
    }

    #[panic_handler]
    fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
        loop {}
    }
}
