//! Which confirms are sent together. The input is written at once, in memory, so it is read at once.

use harewire_codec::Limits;
use harewire_codec::amqp::{Content, Frame, Method, OwnedFrame, Properties, basic, confirm};
use harewire_mock::{Broker, BrokerBuilder};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::robustness::amqp_opening;
use crate::script::Script;

/// The confirms of publishes with these routing keys, where the queue `full` refuses every message.
async fn confirms(options: BrokerBuilder, keys: &[&str]) -> String {
    let (broker, mut wire) = (options.start().unwrap(), amqp_opening(0));
    Script::on(&broker).ask("declare full x-max-length=0 x-overflow=reject-publish");
    Frame::method(1, confirm::Select::default()).encode(&mut wire).unwrap();
    for &key in keys {
        let method = basic::Publish { routing_key: key.into(), ..Default::default() };
        let content = Content { channel: 1, method, properties: Properties::EMPTY, body: b"m" };
        content.encode(&mut wire, 0).unwrap();
    }
    let mut pipe = broker.connect_amqp();
    pipe.write_all(&wire).await.unwrap();

    let (mut input, mut seen, mut last) = (bytes::BytesMut::new(), Vec::new(), 0);
    while last < keys.len() as u64 {
        let Some(frame) = OwnedFrame::decode(&mut input, &Limits::default()).unwrap() else {
            assert_ne!(pipe.read_buf(&mut input).await.unwrap(), 0);
            continue;
        };
        if let Frame::Method { method, .. } = frame.view()
            && let Method::BasicAck(basic::Ack { delivery_tag, multiple })
            | Method::BasicNack(basic::Nack { delivery_tag, multiple, .. }) = method
        {
            let range = if multiple { "..=" } else { "" };
            seen.push(format!("{} {range}{delivery_tag}", &method.name()["basic.".len()..]));
            last = delivery_tag;
        }
    }
    seen.join(", ")
}

#[tokio::test]
async fn each_publish_gets_its_own_confirm_by_default() {
    assert_eq!(confirms(Broker::builder(), &["a", "a", "full"]).await, "ack 1, ack 2, nack 3");
}

#[tokio::test]
async fn a_batch_covers_what_was_read_together_and_never_a_nack() {
    let options = Broker::builder().batch_confirms();
    assert_eq!(confirms(options.clone(), &["a"; 100]).await, "ack ..=100");
    let keys = ["a", "a", "full", "a", "full", "full", "a", "a"];
    assert_eq!(confirms(options, &keys).await, "ack ..=2, nack 3, ack 4, nack 5, nack 6, ack ..=8");
}
