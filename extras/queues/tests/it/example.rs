//! The example `orders`, as a process.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use harewire_mock::Version;
use harewire_testbed::wait_until;

#[test]
#[cfg(unix)]
fn orders_retries_parks_and_stops_on_sigterm() {
    assert!(include_str!("../../examples/orders.rs").lines().count() <= 60);
    let example =
        std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples/orders");
    assert!(example.exists(), "build it first: cargo build -p harewire-queues --example orders");
    for version in [Version::V4_2, Version::V4_3] {
        let broker = crate::support::mock(version);
        let mut child =
            Command::new(&example).arg(broker.amqp_uri()).stdout(Stdio::piped()).spawn().unwrap();
        let ready = |name| broker.queue(name).map(|queue| queue.ready.len() + queue.unacknowledged);
        wait_until("an order is parked", || ready("orders.parked") == Some(1));
        assert!(Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut lines: Vec<_> = output.lines().map(Result::unwrap).collect();
        assert!(child.wait().unwrap().success());
        lines.sort();
        let attempts = ["1: cake", "1: coffee", "1: tea", "1: unicorn", "2: unicorn", "3: unicorn"];
        assert_eq!(lines, attempts.map(|attempt| format!("attempt {attempt}")));
        assert_eq!([ready("orders"), ready("orders.retry")], [Some(0); 2]);
    }
}
