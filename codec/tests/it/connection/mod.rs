//! Whole connections, joined in memory under a clock that the test advances.

mod amqp;
mod brief;
mod end;
mod live;
mod memory;
mod secrets;
mod stream;
mod time;

/// What a connection gives or sends when nothing happens.
const NOTHING: [&str; 0] = [];

/// Bytes that tell their `serial` and their place, so that any mix-up shows.
fn pattern(serial: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| ((serial + at) % 251) as u8).collect()
}
