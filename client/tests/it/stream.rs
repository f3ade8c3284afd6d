//! Calls, publishing and subscriptions over the Stream protocol.

use harewire_client::ErrorKind;
use harewire_client::codec::message::{Data, Message};
use harewire_client::codec::stream::{
    BatchBuilder, Compression, Frame, MapBuf, OffsetSpec, PublishingIds,
};
use harewire_client::codec::stream::{ResponseCode, Scratch, StringsBuf, command};
use harewire_client::stream::{Connection, Event, Events};
use harewire_testbed::{Direction, Relay, unique_name};

use crate::support::*;

async fn connect() -> (Connection, Events) {
    Connection::connect(&stream_options()).await.unwrap()
}

/// The offsets and bodies of the next `count` records, with credit returned for each chunk.
async fn read(connection: &Connection, events: &mut Events, count: usize) -> Vec<(u64, String)> {
    let (mut found, mut scratch) = (Vec::new(), Scratch::new());
    while found.len() < count {
        let deliver = event!(*events, Event::Delivery(deliver) => deliver);
        let mut records = deliver.view().chunk().records(&mut scratch).unwrap();
        while let Some(record) = records.next_record().unwrap() {
            found.push((
                record.offset,
                String::from_utf8(Message::from_bytes(record.data).payload().into()).unwrap(),
            ));
        }
        connection
            .try_send(command::Credit {
                subscription_id: deliver.view().subscription_id(),
                credit: 1,
            })
            .unwrap();
    }
    found
}

async fn read_all(
    connection: &Connection,
    events: &mut Events,
    stream: &str,
    count: usize,
) -> Vec<String> {
    connection.call(command::Subscribe::new(0, stream, OffsetSpec::First, 1)).await.unwrap();
    let (offsets, bodies): (Vec<_>, _) = read(connection, events, count).await.into_iter().unzip();
    assert_eq!(offsets, Vec::from_iter(0..count as u64));
    bodies
}

#[tokio::test(flavor = "multi_thread")]
async fn many_calls_are_in_flight_at_once() {
    let (connection, _events) = connect().await;
    let mut tasks = tokio::task::JoinSet::new();
    for index in 0..200 {
        let connection = connection.clone();
        tasks.spawn(async move {
            let name = format!("absent-{index}");
            let names = StringsBuf::from_items([name.as_str()]).unwrap();
            let reply = connection
                .call(command::Metadata { correlation_id: 0, streams: names.view() })
                .await
                .unwrap();
            connection.flush().await.unwrap();
            let stream = reply.view().streams.iter().next().unwrap();
            assert_eq!(
                (stream.stream, stream.response_code),
                (name.as_str().into(), ResponseCode::STREAM_DOES_NOT_EXIST)
            );
        });
    }
    tasks.join_all().await;
}

#[tokio::test]
async fn offsets_are_stored_and_refusals_have_their_code() {
    let (connection, mut events) = connect().await;
    let name = new_stream(&connection, "").await;
    let (reference, stream) = ("reader".into(), name.as_str().into());
    let query = command::QueryOffset { correlation_id: 0, reference, stream };
    let error = connection.call(query).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.response_code()),
        (ErrorKind::Refused, Some(ResponseCode::NO_OFFSET))
    );
    assert_eq!(
        connection.send(command::StoreOffset { reference, stream, offset: 0 }).await.unwrap(),
        None
    );
    while let Err(error) = connection.call(query).await {
        assert_eq!(error.response_code(), Some(ResponseCode::NO_OFFSET));
    }

    let id = connection.send(query).await.unwrap().unwrap();
    let expected = command::QueryOffsetResponse {
        correlation_id: id,
        response_code: ResponseCode::OK,
        offset: 0,
    };
    assert_eq!(event!(events, Event::Frame(frame) => frame).view(), Frame::from(expected));
    connection.send(command::Credit { subscription_id: 9, credit: 1 }).await.unwrap();
    event!(events, Event::CreditResponse(response) if response.subscription_id == 9 => ());
}

#[tokio::test]
async fn sub_entries_arrive_in_every_compression() {
    let (connection, mut events) = connect().await;
    let stream = new_stream(&connection, "").await;
    let mut expected = Vec::new();
    for compression in (0..5).map(Compression) {
        let mut batch = BatchBuilder::new(compression);
        for index in 0..3 {
            expected.push(format!("{compression} {index}"));
            batch.push(Data(expected.last().unwrap().as_bytes())).unwrap();
        }
        let batch = batch.finish().unwrap();
        connection
            .publish(0, |frames| frames.push_batch(compression.0.into(), batch))
            .await
            .unwrap()
            .unwrap();
    }
    assert_eq!(confirmed(&mut events, 5).await, [0, 1, 2, 3, 4]);
    assert_eq!(read_all(&connection, &mut events, &stream, 15).await, expected);
}

#[tokio::test]
async fn tiny_messages_are_split_by_encoded_size_and_one_too_large_fails_alone() {
    let relay = Relay::to(stream_addr());
    relay.record();
    let mut options: harewire_client::stream::Options = relay.stream_uri().parse().unwrap();
    options.handshake.frame_max = 4096;
    let (connection, mut events) = Connection::connect(&options).await.unwrap();
    let stream = new_stream(&connection, "").await;
    let filled = connection.publish(0, |frames| {
        (1..=2000).try_for_each(|id| frames.push(id, "x"))?;
        frames.push(2001, [0; 4096])
    });
    assert_eq!(filled.await.unwrap().unwrap_err().what(), "a message");
    assert_eq!(confirmed(&mut events, 2000).await, Vec::from_iter(1..=2000));
    assert_eq!(read_all(&connection, &mut events, &stream, 2000).await, ["x"; 2000]);

    // These brokers do not enforce the maximum, so the wire is the only witness.
    let sent = relay.recorded(Direction::ToServer).remove(0);
    let frames = harewire_client::codec::stream::Frames::new(
        &sent,
        harewire_client::codec::stream::Side::Client,
    );
    let largest = frames.map(|frame| frame.unwrap().encoded_len().unwrap() - 4).max().unwrap();
    assert!((4096 - 13..=4096).contains(&largest), "{largest}");
}

#[tokio::test]
async fn a_named_publisher_resumes_above_the_stored_id_and_an_unnamed_one_is_never_deduplicated() {
    let (connection, mut events) = connect().await;
    let name = new_stream(&connection, "writer").await;
    let (reference, stream) = ("writer".into(), name.as_str().into());
    for (id, body) in [(1, "a"), (2, "b"), (2, "resent")] {
        connection.publish(0, |frames| frames.push(id, body)).await.unwrap().unwrap();
        assert_eq!(confirmed(&mut events, 1).await, [id]);
    }
    let stored = connection
        .call(command::QueryPublisherSequence { correlation_id: 0, reference, stream })
        .await
        .unwrap();
    let id = PublishingIds::resume(stored.view().sequence).next_id().unwrap();
    connection.publish(0, |frames| frames.push(id, "c")).await.unwrap().unwrap();
    assert_eq!(confirmed(&mut events, 1).await, [3]);

    connection
        .call(command::DeclarePublisher { publisher_id: 1, stream, ..Default::default() })
        .await
        .unwrap();
    connection
        .publish(1, |frames| frames.push(1, "d").and(frames.push(1, "e")))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(confirmed(&mut events, 2).await, [1, 1]);
    assert_eq!(read_all(&connection, &mut events, &name, 5).await, ["a", "b", "c", "d", "e"]);
}

#[tokio::test]
async fn deleting_a_stream_is_announced_and_later_publishes_are_refused() {
    let (connection, mut events) = connect().await;
    let name = new_stream(&connection, "").await;
    connect()
        .await
        .0
        .call(command::Delete { correlation_id: 0, stream: name.as_str().into() })
        .await
        .unwrap();
    assert_eq!(event!(events, Event::MetadataUpdate(update) => update).view().stream, name);
    connection.publish(0, |frames| frames.push(7, "late")).await.unwrap().unwrap();
    let failure = command::PublishFailure {
        publishing_id: 7,
        response_code: ResponseCode::PUBLISHER_DOES_NOT_EXIST,
    };
    assert!(event!(events, Event::PublishError(error) => error).view().errors.iter().eq([failure]));
}

#[tokio::test]
async fn filter_values_select_chunks_or_are_refused_on_an_old_broker() {
    let (connection, mut events) = connect().await;
    let stream = new_stream(&connection, "").await;
    for (id, colour) in [(1, "red"), (2, "blue")] {
        let sent = connection.publish(0, |frames| frames.push_filtered(id, colour, colour)).await;
        if !broker_is_at_least(3, 13) {
            assert_eq!(sent.unwrap_err().kind(), ErrorKind::Unsupported);
            return connection.close().await.unwrap();
        }
        assert_eq!(confirmed(&mut events, 1).await, [id]);
    }
    let filter = MapBuf::new().with(("filter.0", "blue")).unwrap();
    connection
        .call(
            command::Subscribe::new(0, &stream, OffsetSpec::First, 5)
                .with_properties(filter.view()),
        )
        .await
        .unwrap();
    assert_eq!(read(&connection, &mut events, 1).await, [(1, "blue".into())]);
}

#[tokio::test]
async fn a_group_member_starts_where_it_answers_or_at_once_on_an_old_broker() {
    let (connection, mut events) = connect().await;
    let stream = new_stream(&connection, "").await;
    for id in 0..3 {
        connection.publish(0, |frames| frames.push(id, "x")).await.unwrap().unwrap();
        confirmed(&mut events, 1).await;
    }
    let group =
        MapBuf::from_items([("single-active-consumer", "true"), ("name", "group")]).unwrap();
    connection
        .call(
            command::Subscribe::new(3, &stream, OffsetSpec::First, 5).with_properties(group.view()),
        )
        .await
        .unwrap();
    let has_groups = broker_is_at_least(3, 11);
    if has_groups {
        let update = event!(events, Event::ConsumerUpdate(update) if update.active => update);
        let (correlation_id, offset) = (update.correlation_id, OffsetSpec::Offset(2));
        connection
            .send(command::ConsumerUpdateResponse { correlation_id, offset, ..Default::default() })
            .await
            .unwrap();
    }
    let deliver = event!(events, Event::Delivery(deliver) => deliver);
    assert_eq!(deliver.view().chunk().header().first_offset(), if has_groups { 2 } else { 0 });
    assert_eq!(deliver.view().committed_chunk_id().is_some(), has_groups);
}

#[tokio::test]
async fn super_streams_and_stats_work_or_are_refused_on_an_old_broker() {
    let (connection, _events) = connect().await;
    let name = unique_name("super");
    let (first, second) = (format!("{name}-b"), format!("{name}-a"));
    let partitions = StringsBuf::from_items([first.as_str(), second.as_str()]).unwrap();
    let keys = StringsBuf::from_items(["b", "a"]).unwrap();
    let (super_stream, partitions, binding_keys) =
        (name.as_str().into(), partitions.view(), keys.view());
    let (list, route) = (
        command::Partitions { correlation_id: 0, super_stream },
        command::Route { correlation_id: 0, routing_key: "a".into(), super_stream },
    );
    // 3.10 sends these two answers under the key of the request.
    for error in
        [connection.call(list).await.unwrap_err(), connection.call(route).await.unwrap_err()]
    {
        assert_eq!(error.response_code(), Some(ResponseCode::STREAM_DOES_NOT_EXIST));
    }

    let create =
        command::CreateSuperStream { super_stream, partitions, binding_keys, ..Default::default() };
    let created = connection.call(create).await;
    if !broker_is_at_least(3, 13) {
        return assert_eq!(created.unwrap_err().kind(), ErrorKind::Unsupported);
    }
    assert_eq!(connection.call(list).await.unwrap().view().streams, partitions);
    assert!(connection.call(route).await.unwrap().view().streams.iter().eq([second.as_str()]));
    let stats = connection
        .call(command::StreamStats { correlation_id: 0, stream: first.as_str().into() })
        .await
        .unwrap();
    assert!(stats.view().stats.iter().any(|stat| stat.key == "first_chunk_id" && stat.value == -1));
    connection.call(command::DeleteSuperStream { correlation_id: 0, super_stream }).await.unwrap();
}
