//! The consumer, on a healthy broker.

use std::time::Duration;

use futures_util::StreamExt;
use harewire_streams::client::stream::Event;
use harewire_streams::codec::message::Message;
use harewire_streams::codec::stream::{Batch, Compression, Frame, Frames, Side, command};
use harewire_streams::{ErrorKind, Start};
use harewire_testbed::Direction;

use crate::support::*;

#[tokio::test]
#[ignore = "needs a broker"]
async fn each_stream_has_its_own_start() {
    let (environment, mut streams) = (direct().await, Vec::new());
    let mut builder = environment.consumer().name("c");
    let stored = || Start::stored_or(Start::Offset(18));
    for start in [Start::First, Start::Last, Start::Next, Start::Offset(25), stored(), stored()] {
        let stream = new_stream(&environment).await;
        write(&environment, &stream, 0..10).await;
        write(&environment, &stream, 10..20).await;
        builder = builder.stream(&stream, start);
        streams.push(stream);
    }
    // A stored offset of 0 is not the same as none.
    environment.store_offset("c", &streams[4], 0).await.unwrap();
    let mut consumer = builder.open().await.unwrap();
    for stream in &streams {
        write(&environment, stream, 20..23).await;
        write(&environment, stream, 23..30).await;
    }
    // The name's start was stored at offset 20.
    let expected = [0, 10, 20, 24, 1, 18].map(|first| Vec::from_iter(first..30));
    let mut seen = [const { Vec::new() }; 6];
    for _ in expected.iter().flatten() {
        let record = next(&mut consumer).await;
        seen[streams.iter().position(|name| name == record.stream()).unwrap()]
            .push(number(&record));
    }
    assert_eq!(seen, expected);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn only_marked_offsets_are_stored() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    write(&environment, &stream, 0..10).await;
    let builder = environment.consumer().name("c").stream(&stream, Start::stored_or(Start::First));
    let stored = async || environment.stored_offset("c", &stream).await.unwrap();

    let mut consumer = builder.clone().store_every(Duration::MAX).open().await.unwrap();
    let (first, _second) = (next(&mut consumer).await, next(&mut consumer).await);
    consumer.store_offsets().await.unwrap();
    assert_eq!(stored().await, None);
    first.mark_processed();
    consumer.store_offsets().await.unwrap();
    assert_eq!(stored().await, Some(0));
    consumer.close().await.unwrap();

    let mut consumer = builder.clone().store_every(Duration::from_millis(20)).open().await.unwrap();
    next(&mut consumer).await.mark_processed();
    expect(&mut consumer, [2]).await;
    until("it is stored", async || stored().await == Some(1)).await;
    consumer.close().await.unwrap();

    let mut consumer = builder.store_every(Duration::MAX).open().await.unwrap();
    expect(&mut consumer, [2]).await;
    let rest = consumer.by_chunk().next().await.unwrap().unwrap();
    assert!(rest.records().map(|record| record.offset).eq(3..10));
    rest.mark_processed();
    consumer.close().await.unwrap();
    assert_eq!(stored().await, Some(9));
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_slow_partition_stalls_only_itself() {
    let ((environment, relay), writer) = (relayed().await, direct().await);
    let (slow, fast) = (new_stream(&writer).await, new_stream(&writer).await);
    for chunk in 0..12 {
        write(&writer, &slow, chunk * 2..chunk * 2 + 2).await;
    }
    relay.record();
    let builder = environment.consumer().credit(2).stream(&slow, Start::First);
    let mut consumer = builder.stream(&fast, Start::First).open().await.unwrap();
    expect(&mut consumer, [0]).await;
    consumer.pause(&slow).unwrap();
    for number in 100..110 {
        write(&writer, &fast, number..number + 1).await;
        expect(&mut consumer, [number]).await;
    }
    let wire = relay.recorded(Direction::ToClient).pop().unwrap();
    let chunks = Frames::new(&wire, Side::Server).filter(|f| matches!(f, Ok(Frame::Deliver(_))));
    assert!(chunks.count() <= 10 + 3, "the broker sent more than the credit and the chunk in hand");
    consumer.resume(&slow).unwrap();
    expect(&mut consumer, 1..24).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn filters_are_exact_and_rejected_chunks_return_their_credit() {
    fn tens(message: Message<'_>) -> Option<&[u8]> {
        message.data().ok()??.split_last().map(|(_, tens)| tens)
    }
    if !needs(3, 13) {
        return;
    }
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    let producer = environment.producer().filter_value(tens).open(&stream).await.unwrap();
    for chunk in [&[10, 20, 1][..], &[21, 31], &[22], &[2], &[23], &[40, 11]] {
        producer.send_batch(&each_data(&texts(chunk.iter().copied()))).await.unwrap();
        producer.flush().await.unwrap();
    }
    let builder = environment.consumer().credit(1).stream(&stream, Start::First);
    let wanted = builder.clone().filter(["1", "3"], tens);
    expect(&mut wanted.clone().open().await.unwrap(), [10, 31, 11]).await;
    expect(&mut wanted.match_unfiltered().open().await.unwrap(), [10, 1, 31, 2, 11]).await;
    let picky = builder.filter(["2", "4"], |message| tens(message).filter(|tens| tens == b"4"));
    expect(&mut picky.open().await.unwrap(), [40]).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn an_unknown_compression_is_an_error_in_its_place() {
    let (environment, (connection, mut events)) = (direct().await, raw().await);
    let stream = new_stream(&environment).await;
    let declare =
        command::DeclarePublisher { stream: stream.as_str().into(), ..Default::default() };
    connection.call(declare).await.unwrap();
    let batch = Batch {
        compression: Compression(7),
        num_records: 2,
        uncompressed_length: 8,
        stored: b"??",
    };
    let published = connection.publish(0, |frames| {
        frames.push(1, "0").and(frames.push_batch(2, batch)).and(frames.push(3, "3"))
    });
    published.await.unwrap().unwrap();
    assert!(matches!(events.next().await, Some(Event::Confirm(_))));

    let mut consumer = environment.consumer().stream(&stream, Start::First).open().await.unwrap();
    expect(&mut consumer, [0]).await;
    let error = consumer.next().await.unwrap().unwrap_err();
    assert_eq!((error.kind(), error.stream()), (ErrorKind::Unreadable, Some(&*stream)));
    assert_eq!(next(&mut consumer).await.offset(), 3);
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn a_wrong_checksum_is_an_error() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let addr = listener.local_addr().unwrap();
    // Turns every `777` that a chunk ends in into `778`.
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = listener.accept().await?.0.into_split();
        let broker = tokio::net::TcpStream::connect(harewire_testbed::shared().stream_addr());
        let (mut from_broker, mut to_broker) = broker.await?.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_broker).await });
        while let Ok(size) = from_broker.read_u32().await {
            let mut frame = vec![0; size as usize];
            from_broker.read_exact(&mut frame).await?;
            frame[size as usize - 1] += u8::from(frame.ends_with(b"777"));
            to_client.write_all(&[&size.to_be_bytes()[..], &frame].concat()).await?;
        }
        std::io::Result::Ok(())
    });
    let writer = direct().await;
    let stream = new_stream(&writer).await;
    write(&writer, &stream, 777..778).await;
    write(&writer, &stream, 5..6).await;
    let seed = harewire_testbed::shared().stream_uri().parse().unwrap();
    let builder = harewire_streams::Environment::builder().seed(seed).timeout(Duration::MAX);
    let environment = builder.map_addresses(move |_| addr.into()).connect().await.unwrap();
    let mut consumer = environment.consumer().stream(&stream, Start::First).open().await.unwrap();
    assert_eq!(consumer.next().await.unwrap().unwrap_err().kind(), ErrorKind::Unreadable);
    expect(&mut consumer, [5]).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn filter_values_can_be_computed() {
    fn parity(message: Message<'_>) -> Option<String> {
        let number: u64 = str::from_utf8(message.data().ok()??).ok()?.parse().ok()?;
        Some(format!("mod-{}", number % 2))
    }
    if !needs(3, 13) {
        return;
    }
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    let producer =
        environment.producer().computed_filter_value(parity).open(&stream).await.unwrap();
    for chunk in [&[0, 2][..], &[3, 4], &[5]] {
        producer.send_batch(&each_data(&texts(chunk.iter().copied()))).await.unwrap();
        producer.flush().await.unwrap();
    }
    let odd =
        environment.consumer().stream(&stream, Start::First).computed_filter(["mod-1"], parity);
    expect(&mut odd.open().await.unwrap(), [3, 5]).await;
}

#[tokio::test]
#[ignore = "needs a broker"]
async fn offsets_are_stored_by_count() {
    let environment = direct().await;
    let stream = new_stream(&environment).await;
    write(&environment, &stream, 0..100).await;
    let builder = environment.consumer().name("c").store_after(10).store_every(Duration::MAX);
    let mut consumer = builder.stream(&stream, Start::Offset(50)).open().await.unwrap();
    let stored = async || environment.stored_offset("c", &stream).await.unwrap();
    for (before, due) in [(None, 59), (Some(59), 69)] {
        for _ in 0..10 {
            assert_eq!(stored().await, before);
            next(&mut consumer).await.mark_processed();
        }
        until("it is stored", async || stored().await == Some(due)).await;
    }
    next(&mut consumer).await.mark_processed();
    consumer.close().await.unwrap();
    assert_eq!(stored().await, Some(70));
}
