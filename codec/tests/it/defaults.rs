//! A `Default` is a value that can be sent, wherever the protocol fixes a field.

use harewire_codec::amqp::{ContentHeader, Properties, ProtocolHeader, basic, channel, connection};
use harewire_codec::stream::{ChunkHeader, OffsetSpec, ResponseCode, command};

#[test]
fn amqp_defaults_are_what_a_broker_accepts() {
    assert_eq!(ProtocolHeader::default(), ProtocolHeader::AMQP_0_9_1);
    assert_eq!(ContentHeader::default(), ContentHeader::new(0, Properties::EMPTY));
    let start = connection::Start::default();
    assert_eq!((start.version_major, start.version_minor), (0, 9));
    assert_eq!(connection::Open::default().virtual_host, "/");
    assert!(channel::Flow::default().active && channel::FlowOk::default().active);
    assert!(basic::Recover::default().requeue && basic::RecoverAsync::default().requeue);
}

#[test]
fn stream_defaults_are_what_a_peer_expects() {
    assert_eq!((ChunkHeader::default().magic_version(), ChunkHeader::default().epoch()), (0x50, 1));
    assert_eq!(command::Open::default().virtual_host, "/");
    assert_eq!(command::ResolveOffsetSpecResponse::default().offset_type, 4);
    assert_eq!(
        command::MetadataUpdate::default().response_code,
        ResponseCode::STREAM_NOT_AVAILABLE
    );
    assert_eq!(command::PublishFailure::default().response_code, ResponseCode::INTERNAL_ERROR);
}

#[test]
fn a_default_answer_to_a_consumer_update_skips_no_message() {
    let update = command::ConsumerUpdate { correlation_id: 7, ..Default::default() };
    let answer = command::ConsumerUpdateResponse { correlation_id: 7, ..Default::default() };
    assert_eq!(answer, update.respond(OffsetSpec::None));
}
