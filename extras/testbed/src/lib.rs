//! Test support: real RabbitMQ nodes, and a relay that injects network faults.
//!
//! - [`shared`] is the node that `scripts/rabbitmq run` started for all tests. Keep out of other
//!   tests' way with [`unique_name`].
//! - [`Cluster`] is one node or three that a single test owns, and may kill, freeze or block.
//! - [`Relay`] stands between a client and any server, and cuts, stalls or splits the traffic.
//!
//! Tests that need a broker are marked `#[ignore]`, and run with
//! `scripts/rabbitmq run --tls -- cargo test -- --include-ignored`.
//!
//! ```no_run
//! use harewire_testbed::{Direction, Relay, shared};
//!
//! let relay = Relay::to(shared().amqp_addr());
//! let uri = relay.amqp_uri(); // Connect the client under test to this.
//! relay.cut_after(Direction::ToClient, 10);
//! ```
//!
//! Every function panics if it cannot do its job, which fails the test with the cause. All of them
//! block the calling thread, and those of [`Cluster`] and [`Node::ctl`] take seconds: where tasks
//! must run meanwhile, use a multi-threaded runtime or `spawn_blocking`.

mod cluster;
mod node;
mod relay;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

pub use cluster::{Alarm, Cluster, ClusterBuilder};
pub use node::{Node, Tls, Version, shared};
pub use relay::{Direction, Relay};

/// A name for a queue, stream or exchange that no other test uses, in this run or another.
pub fn unique_name(prefix: &str) -> String {
    static RUN: LazyLock<String> = LazyLock::new(|| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        format!("{:x}-{:x}", now.as_secs(), std::process::id())
    });
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!("{prefix}-{}-{}", *RUN, NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Blocks until `condition` holds, and panics with `what` if two minutes pass first.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
