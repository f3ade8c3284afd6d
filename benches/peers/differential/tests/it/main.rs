//! Generated values that harewire encodes must be read the same by another codec, and the reverse.
//!
//! The generators keep to what both sides can express. Where they differ, a test of its own
//! says what the broker does, which is what harewire follows.

mod amqp;
mod message;
mod value;

use fastrand::Rng;

/// Runs `case` once for each seed below `count`, and names the seed of one that fails.
fn seeded(count: u64, case: impl Fn(&mut Rng)) {
    struct Seed(u64);

    impl Drop for Seed {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("failed with the seed {}", self.0);
            }
        }
    }

    for seed in (0..count).map(Seed) {
        case(&mut Rng::with_seed(seed.0));
    }
}

/// Bits whose value is as often small, or just below zero, as large.
fn bits(rng: &mut Rng) -> u64 {
    let bits = rng.u64(..).checked_shr(rng.u32(..=64)).unwrap_or(0);
    if rng.bool() { bits } else { !bits }
}

/// A length that is short, or close to the most that one byte can count.
fn length(rng: &mut Rng, most: usize) -> usize {
    if rng.u8(..8) == 0 { rng.usize(250..260).min(most) } else { rng.usize(..12) }
}

fn bytes(rng: &mut Rng) -> Vec<u8> {
    (0..length(rng, usize::MAX)).map(|_| rng.u8(..)).collect()
}

/// Text of at most `most` bytes, not all of it ASCII.
fn text(rng: &mut Rng, most: usize) -> String {
    let (len, mut text) = (length(rng, most), String::new());
    while text.len() < len {
        let wide = len - text.len() >= 4 && rng.u8(..8) == 0;
        text.push(if wide { rng.char(..) } else { rng.alphanumeric() });
    }
    text
}

fn several<T>(rng: &mut Rng, mut item: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..6)).map(|_| item(rng)).collect()
}

fn maybe<T>(rng: &mut Rng, item: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    rng.bool().then(|| item(rng))
}
