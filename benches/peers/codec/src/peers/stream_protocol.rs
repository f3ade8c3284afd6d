//! `rabbitmq-stream-protocol`, the codec under the official Rust Stream client.

use harewire_benches::{Checksum, Contender, Row, values};
use rabbitmq_stream_protocol::codec::{Decoder, Encoder};
use rabbitmq_stream_protocol::commands::credit::CreditCommand;
use rabbitmq_stream_protocol::commands::publish::PublishCommand;
use rabbitmq_stream_protocol::message::{Message, SimpleValue};
use rabbitmq_stream_protocol::types::PublishedMessage;
use rabbitmq_stream_protocol::{Request, Response, ResponseKind};

const NAME: &str = "rabbitmq-stream-protocol";

pub(super) fn contenders() -> Vec<Contender> {
    vec![
        credited(),
        decoder(Row::S1, plain),
        decoder(Row::S1Single, plain),
        decoder(Row::S2, rich),
        Contender::encoder(Row::S3, NAME, publish),
        Contender::decoder(Row::S4, NAME, confirms),
    ]
}

fn decoder(row: Row, read: impl Fn(&Message, &mut Checksum) + 'static) -> Contender {
    Contender::decoder(row, NAME, move |mut input| {
        let mut sum = Checksum::default();
        while !input.is_empty() {
            let (rest, response) = Response::decode(input).unwrap();
            check_crc(&input[..input.len() - rest.len()]);
            if let ResponseKind::Deliver(deliver) = response.kind_ref() {
                deliver.messages.iter().for_each(|message| read(message, &mut sum));
            }
            input = rest;
        }
        sum
    })
}

fn credited() -> Contender {
    let mut out = Vec::new();
    Contender::decoder(Row::W5, NAME, move |input| {
        let mut sum = Checksum::default();
        let response = Response::decode(input).unwrap().1;
        check_crc(input);
        out.clear();
        if let ResponseKind::Deliver(deliver) = response.kind_ref() {
            deliver.messages.iter().for_each(|message| plain(message, &mut sum));
            Request::from(CreditCommand::new(deliver.subscription_id, 1)).encode(&mut out).unwrap();
        }
        sum.bytes(&out);
        sum
    })
}

/// The crate neither checks a chunk's CRC nor shows it, so it is read from the Deliver's bytes.
fn check_crc(frame: &[u8]) {
    assert_eq!(crc32fast::hash(&frame[57..]).to_be_bytes(), frame[41..45]);
}

fn plain(message: &Message, sum: &mut Checksum) {
    sum.bytes(message.data().unwrap());
}

fn rich(message: &Message, sum: &mut Checksum) {
    if let Some(SimpleValue::String(text)) = message.application_properties().unwrap().get("tenant")
    {
        sum.bytes(text);
    }
    plain(message, sum);
}

fn publish(messages: &[values::Message], out: &mut Vec<u8>) {
    let entry = |message: &values::Message| {
        PublishedMessage::new(message.id, Message::builder().body(&*message.body).build(), None)
    };
    let entries = messages.iter().map(entry).collect();
    Request::from(PublishCommand::new(values::PUBLISHER_ID, entries, 1)).encode(out).unwrap();
}

fn confirms(input: &[u8]) -> Checksum {
    let mut sum = Checksum::default();
    if let ResponseKind::PublishConfirm(confirm) = Response::decode(input).unwrap().1.kind_ref() {
        confirm.publishing_ids.iter().for_each(|&id| sum.number(id));
    }
    sum
}
