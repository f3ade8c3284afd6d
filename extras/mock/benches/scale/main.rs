//! How long the mock takes to start, and how its time and memory grow with what it holds.
//!
//! A client in this process talks AMQP 0-9-1 to it over loopback.

mod client;
mod crowds;

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use harewire_codec::amqp::{Frame, Method, TableBuf, basic, queue};
use harewire_mock::Broker;

use crate::client::{BODY, Client};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const PREFETCH: u16 = 2000;

fn main() -> Result {
    // `cargo test --benches` only checks that it runs.
    let is_measured = std::env::args().any(|argument| argument == "--bench");
    let sizes: &[u32] = if is_measured { &[10_000, 100_000, 1_000_000] } else { &[1000] };

    let (mut started, mut usable) = (Vec::new(), Vec::new());
    for _ in 0..if is_measured { 1000 } else { 1 } {
        let start = Instant::now();
        let broker = Broker::start()?;
        started.push(start.elapsed());
        drop((Client::connect(&broker)?, broker));
        usable.push(start.elapsed());
    }
    for (name, mut times) in [("start", started), ("start, open a channel and stop", usable)] {
        times.sort();
        let (median, tail) = (times[times.len() / 2], times[times.len() * 99 / 100]);
        println!("{name}: median {median:.2?}, 99th percentile {tail:.2?}");
    }

    println!("\nFor each message of {} bytes:", BODY.len());
    println!("{:8}{:>10}{:>12}{:>12}{:>8}", "queue", "messages", "publish", "consume", "bytes");
    for kind in ["classic", "quorum", "stream"] {
        for &count in sizes {
            let (publish, consume, memory) = fill_and_drain(kind, count)?;
            let (publish, consume, memory) =
                (publish / count, consume / count, memory / count as usize);
            println!("{kind:8}{count:>10}{publish:>12.2?}{consume:>12.2?}{memory:>8}");
        }
    }
    crowds::measure(is_measured)
}

/// The times to publish and then to consume `count` messages, and the memory that they took.
fn fill_and_drain(kind: &str, count: u32) -> Result<(Duration, Duration, usize)> {
    let broker = Broker::start()?;
    let (mut client, queue) = (Client::connect(&broker)?, "q".into());
    let arguments = TableBuf::new().with("x-queue-type", kind)?;
    let declare =
        queue::Declare { queue, durable: true, arguments: arguments.view(), ..Default::default() };
    client.call(declare)?;

    let (before, start) = (HELD.load(Relaxed), Instant::now());
    for _ in 0..count {
        client.publish("", "q")?;
    }
    let reply = client.call(declare)?;
    let (publish, memory) = (start.elapsed(), HELD.load(Relaxed) - before);
    let Frame::Method { method: Method::QueueDeclareOk(ok), .. } = reply.view() else {
        return Err(format!("unexpected {reply:?}").into());
    };
    // A stream counts offsets, and each new segment takes one for its snapshot.
    assert!(ok.message_count >= count);

    let mut arguments = TableBuf::new();
    if kind == "stream" {
        arguments.push("x-stream-offset", "first")?;
    }
    let start = Instant::now();
    client.call(basic::Qos { prefetch_count: PREFETCH, ..Default::default() })?;
    client.call(basic::Consume { queue, arguments: arguments.view(), ..Default::default() })?;
    for delivery_tag in 1..=u64::from(count) {
        client.receive()?;
        if delivery_tag % u64::from(PREFETCH / 2) == 0 {
            Frame::method(1, basic::Ack { delivery_tag, multiple: true })
                .encode(&mut client.output)?;
        }
    }
    Ok((publish, start.elapsed(), memory))
}

/// The bytes that are allocated at the moment.
static HELD: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: every call goes to `System` with its arguments unchanged.
#[allow(unsafe_code)]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.fetch_add(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(ptr, layout) }
    }
}
