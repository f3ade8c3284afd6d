//! AMQP 1.0 messages, against `fe2o3-amqp-types`.

use fastrand::Rng;
use fe2o3_amqp_types::messaging::message::__private::{Deserializable, Serializable};
use fe2o3_amqp_types::messaging::{self as peer, Body, MessageId, annotations::OwnedKey};
use fe2o3_amqp_types::primitives::{SimpleValue, Timestamp, Value as Theirs};
use harewire_codec::message::{
    Data, Header, Message, MessageBuilder, Properties, SectionKind, Value,
};
use harewire_codec::{BStr, Limits};

use crate::value::{any, encode, read, string, symbol};
use crate::{bits, bytes, maybe, seeded, several};

type TheirMessage = peer::Message<Body<Theirs>>;

#[test]
fn the_peer_reads_our_values() {
    seeded(5000, |rng| {
        let theirs = any(rng, 3);
        assert_eq!(serde_amqp::from_slice::<Theirs>(&encode(&theirs)).unwrap(), theirs);
    });
}

#[test]
fn we_read_the_peers_values() {
    seeded(5000, |rng| {
        let theirs = any(rng, 3);
        assert_eq!(read(Value::decode(&serde_amqp::to_vec(&theirs).unwrap()).unwrap()), theirs);
    });
}

#[test]
fn whole_messages() {
    seeded(1000, |rng| {
        let theirs = message(rng);
        let annotations = [
            theirs.delivery_annotations.as_ref().map(|map| &map.0),
            theirs.message_annotations.as_ref().map(|map| &map.0),
            theirs.footer.as_ref().map(|map| &map.0),
        ];
        let [delivery, annotated, footer] = annotations.map(|map| {
            let key = |key: &OwnedKey| match key {
                OwnedKey::Symbol(name) => Theirs::Symbol(name.clone()),
                OwnedKey::Ulong(code) => Theirs::Ulong(*code),
            };
            Some(Theirs::Map(map?.iter().map(|(k, value)| (key(k), value.clone())).collect()))
        });
        let application = theirs.application_properties.as_ref().map(|map| {
            let entry = |(key, value): (&String, &SimpleValue)| {
                (Theirs::String(key.clone()), value.clone().into())
            };
            Theirs::Map(map.0.iter().map(entry).collect())
        });
        let maps = [delivery, annotated, application, footer];
        let (kind, body): (_, Vec<_>) = match &theirs.body {
            Body::Data(data) => {
                (SectionKind::Data, data.iter().map(|d| Theirs::Binary(d.0.clone())).collect())
            }
            Body::Sequence(lists) => {
                (SectionKind::Sequence, lists.iter().map(|l| Theirs::List(l.0.clone())).collect())
            }
            Body::Value(value) => (SectionKind::Value, vec![value.0.clone()]),
            Body::Empty => unreachable!(),
        };
        let header = theirs.header.as_ref().map(our_header);
        let properties = theirs.properties.as_ref().map(our_properties);

        let wire = build(header, properties, &maps, kind, &body);
        assert_eq!(
            serde_amqp::from_slice::<Deserializable<TheirMessage>>(&wire).unwrap().0,
            theirs
        );

        let wire = serde_amqp::to_vec(&Serializable(&theirs)).unwrap();
        let ours = Message::from_bytes(&wire);
        assert_eq!(ours.validate(&Limits::default()), Ok(()));
        assert_eq!(ours.header().unwrap().map(with_defaults), header);
        assert_eq!(ours.properties(), Ok(properties));
        let read_maps = [
            ours.delivery_annotations(),
            ours.message_annotations(),
            ours.application_properties(),
            ours.footer(),
        ];
        assert_eq!(read_maps.map(|map| map.unwrap().map(|map| read(map.into()))), maps);
        let sections = ours.sections().map(Result::unwrap).filter(|s| s.kind() == kind);
        assert_eq!(sections.map(|section| read(section.value())).collect::<Vec<_>>(), body);
    });
}

/// The broker stores a 0-9-1 correlation id as a string, whatever its bytes.
#[test]
fn only_we_read_a_string_that_is_not_utf8() {
    let wire = b"\xa1\x01\xff";
    assert_eq!(Value::decode(wire), Ok(Value::String(BStr::new(b"\xff"))));
    assert!(serde_amqp::from_slice::<Theirs>(wire).is_err());
}

/// The broker reads an empty array with its type, as we write it, and refuses one without.
#[test]
fn the_peer_gets_empty_arrays_wrong() {
    let empty = Theirs::Array(Vec::new().into());
    let untyped = serde_amqp::to_vec(&empty).unwrap();
    assert_eq!(untyped, b"\xe0\x01\x00");
    assert!(Value::decode(&untyped).is_err());

    let list = Theirs::List(vec![empty, Theirs::Bool(true)]);
    assert_ours(&list, b"\xc0\x06\x02\xe0\x02\x00\x71\x41");
    assert!(serde_amqp::from_slice::<Theirs>(&encode(&list)).is_err());
}

/// The broker takes the size of a string in an array as bytes, and refuses what the peer writes.
#[test]
fn the_peer_counts_characters_in_an_array_of_strings() {
    let array = Theirs::Array(vec![Theirs::String("é".into())].into());
    assert_ours(&array, b"\xe0\x08\x01\xb1\0\0\0\x02\xc3\xa9");
    let wire = serde_amqp::to_vec(&array).unwrap();
    assert_eq!(wire, b"\xe0\x08\x01\xb1\0\0\0\x01\xc3\xa9");
    assert!(Value::decode(&wire).unwrap().validate(&Limits::default()).is_err());
}

/// The broker reads these bytes as we do.
#[test]
fn only_we_read_an_array_of_maps() {
    let map = Theirs::Map([(Theirs::Bool(true), Theirs::Ubyte(7))].into_iter().collect());
    let array = Theirs::Array(vec![map].into());
    assert_ours(&array, b"\xe0\x0d\x01\xd1\0\0\0\x07\0\0\0\x02\x41\x50\x07");
    assert!(serde_amqp::from_slice::<Theirs>(&encode(&array)).is_err());
}

/// The broker reads our bytes as the map that was meant.
#[test]
fn the_peer_writes_a_long_under_a_timestamp_key_as_a_timestamp() {
    let key = Theirs::Timestamp(1.into());
    let map = |value| Theirs::Map([(key.clone(), value)].into_iter().collect());
    assert_ours(&map(Theirs::Long(7)), b"\xc1\x0c\x02\x83\0\0\0\0\0\0\0\x01\x55\x07");
    let wire = serde_amqp::to_vec(&map(Theirs::Long(7))).unwrap();
    assert_eq!(read(Value::decode(&wire).unwrap()), map(Theirs::Timestamp(7.into())));
}

#[track_caller]
fn assert_ours(value: &Theirs, wire: &[u8]) {
    assert_eq!(encode(value), wire);
    assert_eq!(&read(Value::decode(wire).unwrap()), value);
}

fn build(
    header: Option<Header>,
    properties: Option<Properties<'_>>,
    maps: &[Option<Theirs>; 4],
    kind: SectionKind,
    body: &[Theirs],
) -> Vec<u8> {
    let maps = maps.each_ref().map(|map| map.as_ref().map(encode));
    let body: Vec<_> = body.iter().map(encode).collect();
    let body: Vec<_> = body.iter().map(|bytes| Value::decode(bytes).unwrap()).collect();
    let pieces: Vec<_> = body.iter().filter_map(Value::as_bytes).map(Data).collect();
    let lists: Vec<_> = body.iter().filter_map(Value::as_list).collect();

    let mut builder = MessageBuilder::new();
    builder = header.map_or(builder, |header| builder.header(header));
    builder = properties.map_or(builder, |properties| builder.properties(properties));
    let setters = [
        MessageBuilder::delivery_annotations,
        MessageBuilder::message_annotations,
        MessageBuilder::application_properties,
        MessageBuilder::footer,
    ];
    for (set, map) in setters.into_iter().zip(&maps) {
        if let Some(bytes) = map {
            builder = set(builder, Value::decode(bytes).unwrap().as_map().unwrap());
        }
    }
    builder = match kind {
        SectionKind::Data => builder.data_sections(&pieces),
        SectionKind::Sequence => builder.sequences(&lists),
        _ => builder.value(body[0]),
    };
    builder.to_vec().unwrap()
}

fn our_header(header: &peer::Header) -> Header {
    Header {
        durable: Some(header.durable),
        priority: Some(header.priority.0),
        ttl: header.ttl,
        first_acquirer: Some(header.first_acquirer),
        delivery_count: Some(header.delivery_count),
    }
}

/// The peer leaves out a field that has its default.
fn with_defaults(header: Header) -> Header {
    Header {
        durable: header.durable.or(Some(false)),
        priority: header.priority.or(Some(4)),
        first_acquirer: header.first_acquirer.or(Some(false)),
        delivery_count: header.delivery_count.or(Some(0)),
        ..header
    }
}

fn our_properties(properties: &peer::Properties) -> Properties<'_> {
    fn id(id: &MessageId) -> Value<'_> {
        match id {
            MessageId::Ulong(id) => Value::U64(*id),
            MessageId::Uuid(id) => Value::Uuid(*id.as_inner()),
            MessageId::Binary(id) => Value::Binary(id),
            MessageId::String(id) => id.into(),
        }
    }
    Properties {
        message_id: properties.message_id.as_ref().map(id),
        user_id: properties.user_id.as_ref().map(BStr::new),
        to: properties.to.as_ref().map(BStr::new),
        subject: properties.subject.as_ref().map(BStr::new),
        reply_to: properties.reply_to.as_ref().map(BStr::new),
        correlation_id: properties.correlation_id.as_ref().map(id),
        content_type: properties.content_type.as_ref().map(|name| BStr::new(&name.0)),
        content_encoding: properties.content_encoding.as_ref().map(|name| BStr::new(&name.0)),
        absolute_expiry_time: properties.absolute_expiry_time.as_ref().map(Timestamp::milliseconds),
        creation_time: properties.creation_time.as_ref().map(Timestamp::milliseconds),
        group_id: properties.group_id.as_ref().map(BStr::new),
        group_sequence: properties.group_sequence,
        reply_to_group_id: properties.reply_to_group_id.as_ref().map(BStr::new),
    }
}

fn message(rng: &mut Rng) -> TheirMessage {
    let time = |rng: &mut Rng| Timestamp::from(bits(rng) as i64);
    let id = |rng: &mut Rng| match rng.u8(..4) {
        0 => MessageId::Ulong(bits(rng)),
        1 => MessageId::Uuid(rng.u128(..).to_be_bytes().into()),
        2 => MessageId::Binary(bytes(rng).into()),
        _ => MessageId::String(string(rng)),
    };
    let annotations = |rng: &mut Rng| {
        let key = |rng: &mut Rng| match rng.bool() {
            true => OwnedKey::Symbol(symbol(rng)),
            false => OwnedKey::Ulong(bits(rng)),
        };
        several(rng, |rng| (key(rng), any(rng, 2))).into_iter().collect()
    };
    let pieces = 0..rng.u8(1..4);
    peer::Message {
        header: maybe(rng, |rng| peer::Header {
            durable: rng.bool(),
            priority: peer::Priority(rng.u8(..10)),
            ttl: maybe(rng, |rng| bits(rng) as u32),
            first_acquirer: rng.bool(),
            delivery_count: bits(rng) as u32,
        }),
        delivery_annotations: maybe(rng, annotations).map(peer::DeliveryAnnotations),
        message_annotations: maybe(rng, annotations).map(peer::MessageAnnotations),
        properties: maybe(rng, |rng| peer::Properties {
            message_id: maybe(rng, id),
            user_id: maybe(rng, bytes).map(Into::into),
            to: maybe(rng, string),
            subject: maybe(rng, string),
            reply_to: maybe(rng, string),
            correlation_id: maybe(rng, id),
            content_type: maybe(rng, symbol),
            content_encoding: maybe(rng, symbol),
            absolute_expiry_time: maybe(rng, time),
            creation_time: maybe(rng, time),
            group_id: maybe(rng, string),
            group_sequence: maybe(rng, |rng| bits(rng) as u32),
            reply_to_group_id: maybe(rng, string),
        }),
        application_properties: maybe(rng, |rng| {
            let entries = several(rng, |rng| (string(rng), any(rng, 0).try_into().unwrap()));
            peer::ApplicationProperties(entries.into_iter().collect())
        }),
        body: match rng.u8(..3) {
            0 => Body::Data(pieces.map(|_| peer::Data(bytes(rng).into())).collect()),
            1 => Body::Sequence(
                pieces.map(|_| peer::AmqpSequence(several(rng, |rng| any(rng, 1)))).collect(),
            ),
            _ => Body::Value(peer::AmqpValue(any(rng, 2))),
        },
        footer: maybe(rng, annotations).map(peer::Footer),
    }
}
