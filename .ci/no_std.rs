//! Compiles only if nothing under the codec links `std`, whose panic handler would clash with this.

#![no_std]

pub use harewire_codec::Limits;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
