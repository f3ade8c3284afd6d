//! TLS, to the seed and to the nodes that are discovered.

use std::sync::{Arc, Mutex};

use harewire_streams::{Address, Environment, ErrorKind, Start, client};
use harewire_testbed::{Direction, Relay, shared};

use crate::support::*;

fn trusting(ca: &std::path::Path) -> String {
    format!("{}?cacertfile={}", shared().tls().stream_uri(), ca.display())
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn discovered_nodes_are_reached_over_tls_and_again_after_a_cut() {
    let tls = shared().tls();
    let (relay, advertised) = (Relay::to(tls.stream_addr), Arc::new(Mutex::new(Vec::new())));
    let (addr, seen) = (relay.addr(), advertised.clone());
    relay.record();
    let builder = Environment::builder().seed(trusting(&tls.ca).parse().unwrap());
    let builder = builder.timeout(PATIENCE).map_addresses(move |node: Address| {
        seen.lock().unwrap().push(node.port);
        addr.into()
    });
    let environment = builder.connect().await.unwrap();
    let stream = new_stream(&environment).await;
    let producer = environment.deduplicating_producer("p").open(&stream).await.unwrap();
    let mut consumer = environment.consumer().stream(&stream, Start::First).open().await.unwrap();
    for round in [0..500, 500..1000] {
        for text in texts(round.clone()) {
            producer.send(data(&text)).await.unwrap();
        }
        producer.flush().await.unwrap();
        expect(&mut consumer, round).await;
        relay.cut();
    }

    assert!(advertised.lock().unwrap().iter().all(|&port| port == tls.stream_addr.port()));
    let wires = relay.recorded(Direction::ToServer);
    let handshakes = wires.iter().filter(|wire| wire.starts_with(&[0x16, 0x03])).count();
    assert!(handshakes >= 4, "the producer and the consumer each connect twice");
    assert!(!wires.concat().windows(stream.len()).any(|clear| clear == stream.as_bytes()));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_load_balancer_is_told_the_node_over_tls() {
    let seed = trusting(&shared().tls().ca).parse().unwrap();
    let builder = Environment::builder().seed(seed).load_balancer(1);
    let environment = builder.connect().await.unwrap();
    let stream = new_stream(&environment).await;
    write(&environment, &stream, 0..3).await;
    assert_eq!(log(&environment, &stream).await, texts(0..3));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn an_untrusted_broker_is_a_tls_error() {
    let error = Environment::connect(&trusting(&shared().tls().untrusted_ca)).await.unwrap_err();
    let kinds = (error.kind(), error.client_error().map(client::Error::kind));
    assert_eq!(kinds, (ErrorKind::Connection, Some(client::ErrorKind::Tls)), "{error}");
}
