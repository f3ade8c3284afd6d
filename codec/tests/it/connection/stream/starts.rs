//! A delivery's records begin at the offset that its subscription asked for.

use harewire_codec::stream::{Chunk, ChunkBuf, ChunkHeader, ClientEvent, Frame, OffsetSpec};
use harewire_codec::stream::{Scratch, command};

use super::{Client, frame, opened, rabbitmq, response};

fn subscribe(client: &mut Client, id: u8, start: OffsetSpec, code: u16) {
    let request = client.call(command::Subscribe::new(id, "s", start, 10)).unwrap();
    client.feed(&response(command::Subscribe::KEY, request, code));
}

fn offsets(chunk: Chunk<'_>) -> Vec<u64> {
    let mut scratch = Scratch::new();
    let mut records = chunk.records(&mut scratch).unwrap();
    std::iter::from_fn(|| records.next_record().unwrap().map(|record| record.offset)).collect()
}

/// Delivers the offsets 10 to 13, and returns those that every way of reading them yields.
fn read(client: &mut Client, id: u8) -> Vec<u64> {
    let mut chunk = ChunkBuf::new(ChunkHeader::new(10, 0));
    (0..4).for_each(|_| chunk.push("x").unwrap());
    let (wire, mut read) = (frame(command::Deliver::new(id, chunk.view())), None);
    let handled = client.handle(&wire, |_, event| {
        assert_eq!((event.subscription_id(), event.publisher_id()), (Some(id), None));
        let ClientEvent::Delivery { deliver, frame, .. } = event else { panic!("{event:?}") };
        for kept in [frame.detach(), frame.keep(&Default::default()).detach()] {
            assert_eq!(kept.view(), Frame::Deliver(deliver));
            assert_eq!(kept.as_bytes(), &wire);
        }
        assert_eq!(ChunkBuf::from(deliver.chunk()).view(), deliver.chunk());
        assert_eq!(deliver.chunk().records_from(0, &mut Scratch::new()).unwrap().next_offset(), 10);
        let mut stored = Vec::new();
        deliver.chunk().encode(&mut stored);
        assert_eq!(stored, wire[9..]);
        read = Some(offsets(deliver.chunk()));
    });
    handled.unwrap();
    read.unwrap()
}

#[test]
fn each_subscription_skips_what_lies_before_its_own_start() {
    let (mut client, _) = opened();
    let cases: [(_, &[u64]); 5] = [
        (OffsetSpec::Offset(12), &[12, 13]),
        (OffsetSpec::Offset(3), &[10, 11, 12, 13]),
        (OffsetSpec::Offset(99), &[]),
        (OffsetSpec::First, &[10, 11, 12, 13]),
        (OffsetSpec::TimestampMillis(12), &[10, 11, 12, 13]),
    ];
    (0..).zip(cases).for_each(|(id, (start, _))| subscribe(&mut client, id, start, 1));
    for (id, (start, expected)) in (0..).zip(cases) {
        assert_eq!(read(&mut client, id), expected, "{start:?}");
    }
}

#[test]
fn the_start_lasts_exactly_as_long_as_the_subscription() {
    let (mut client, _) = opened();
    subscribe(&mut client, 0, OffsetSpec::Offset(12), 1);
    subscribe(&mut client, 0, OffsetSpec::Offset(13), 3);
    let end = client.call(command::Unsubscribe::default()).unwrap();
    assert_eq!(read(&mut client, 0), [12, 13]);
    client.feed(&response(command::Unsubscribe::KEY, end, 1));
    subscribe(&mut client, 0, OffsetSpec::First, 1);
    assert_eq!(read(&mut client, 0), [10, 11, 12, 13]);
}

#[test]
fn the_answer_to_an_activation_moves_the_start() {
    let (mut client, _) = opened();
    [0, 1].into_iter().for_each(|id| subscribe(&mut client, id, OffsetSpec::Offset(12), 1));
    let cases: [(_, _, &[u64]); 5] = [
        (true, OffsetSpec::Offset(13), &[13]),
        (true, OffsetSpec::Offset(11), &[11, 12, 13]),
        (false, OffsetSpec::Offset(99), &[11, 12, 13]),
        (true, OffsetSpec::First, &[10, 11, 12, 13]),
        (true, OffsetSpec::None, &[12, 13]),
    ];
    for (correlation_id, (active, start, expected)) in (1..).zip(cases) {
        let update = command::ConsumerUpdate { correlation_id, subscription_id: 0, active };
        client.feed(&frame(update));
        client.send(update.respond(start)).unwrap();
        assert_eq!(read(&mut client, 0), expected, "{start:?}");
        assert_eq!(read(&mut client, 1), [12, 13]);
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_subscription_to_rabbitmq_starts_inside_a_chunk() {
    let (mut live, name) = (rabbitmq(), format!("starts-{}", std::process::id()));
    let stream = name.as_str().into();
    live.end.call(command::Create { stream, ..Default::default() }).unwrap();
    live.until("create-response 1");
    live.end.call(command::DeclarePublisher { stream, ..Default::default() }).unwrap();
    live.until("declare-publisher-response 1");
    // One batch is never split between chunks.
    let mut batch = harewire_codec::stream::BatchBuilder::default();
    (0..100).for_each(|_| batch.push("x").unwrap());
    live.end.publish(0, |out| out.push_batch(1, batch.finish()?)).unwrap().unwrap();
    live.until("confirm");
    live.end.call(command::Subscribe::new(0, &name, OffsetSpec::Offset(97), 1)).unwrap();
    let mut read = None;
    while read.is_none() {
        let bytes = live.exchange();
        let handled = live.end.handle(&bytes, |_, event| {
            if let ClientEvent::Delivery { deliver, .. } = event {
                read = Some((deliver.chunk().header().first_offset(), offsets(deliver.chunk())));
            }
        });
        handled.unwrap();
    }
    live.end.call(command::Delete { stream, ..Default::default() }).unwrap();
    live.until("delete-response");
    assert_eq!(read, Some((0, vec![97, 98, 99])));
}

#[test]
fn an_activation_that_overtakes_the_response_moves_the_start_too() {
    let (mut client, _) = opened();
    let request = client.call(command::Subscribe::new(0, "s", OffsetSpec::Offset(13), 10)).unwrap();
    let update = command::ConsumerUpdate { correlation_id: 1, subscription_id: 0, active: true };
    client.feed(&frame(update));
    client.send(update.respond(OffsetSpec::Offset(12))).unwrap();
    client.feed(&response(command::Subscribe::KEY, request, 1));
    assert_eq!(read(&mut client, 0), [12, 13]);
}
