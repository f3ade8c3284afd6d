//! Brokers that answer differently from RabbitMQ. See docs/compatibility.md.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread::spawn;

use harewire_client::codec::amqp::exchange;
use harewire_ingest::{ErrorKind, Reader, Settings, Writer};
use harewire_testbed::shared;

use crate::support::{Client, name, rows, table, with};

/// Returns settings whose next connection gets `other` wherever the broker says `words`.
fn reworded(settings: &Settings, words: &'static str, other: &'static str) -> Settings {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    spawn(move || -> io::Result<()> {
        let (mut client, mut broker) =
            (listener.accept()?.0, TcpStream::connect(shared().amqp_addr())?);
        let (mut from, mut to) = (client.try_clone()?, broker.try_clone()?);
        spawn(move || io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Both)));
        loop {
            let mut frame = vec![0; 7];
            broker.read_exact(&mut frame)?;
            frame.resize(8 + u32::from_be_bytes(frame[3..].try_into().unwrap()) as usize, 0);
            broker.read_exact(&mut frame[7..])?;
            if let Some(at) = frame.windows(words.len()).position(|it| it == words.as_bytes()) {
                frame[at..at + words.len()].copy_from_slice(other.as_bytes());
            }
            client.write_all(&frame)?;
        }
    });
    with(settings, &[("host_port", &address)])
}

async fn declare(settings: &Settings, name: &str, kind: &str) {
    let (exchange, kind) = (name.into(), kind.into());
    let declare = exchange::Declare { exchange, kind, durable: true, ..Default::default() };
    Client::new(settings).await.channel.call(declare).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_refusal_in_unknown_words_does_not_mean_that_the_exchange_fits() {
    let settings = table(&[("exchange_type", "topic"), ("routing_key_list", "#")]);
    declare(&settings, &settings.exchange_name, "direct").await;
    let other = || reworded(&settings, "inequivalent arg 'type'", "it has other arguments,");
    assert_eq!(Reader::open(&other()).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(Writer::open(&other()).await.unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_404_in_unknown_words_does_not_mean_that_there_are_no_more_shards() {
    let error = Reader::open(&reworded(&table(&[]), "no queue", "far away")).await.unwrap_err();
    assert!(error.to_string().contains("far away"), "{error}");
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn inserts_are_spread_by_an_exchange_that_hashes_only_the_routing_key() {
    let given = [("exchange_type", "fanout"), ("num_queues", "8"), ("rows_per_message", "1")];
    let settings = table(&given);
    // RabbitMQ ignores the `hash-property` of a later declaration.
    declare(&settings, &name(&settings, "shards"), "x-consistent-hash").await;
    Writer::open(&settings).await.unwrap().insert_serialized(rows(0..1600)).await.unwrap();
    let depths = Client::new(&settings).await.depths(&settings, 8).await;
    assert!(depths.iter().all(|depth| (100..300).contains(depth)), "{depths:?}");
}
