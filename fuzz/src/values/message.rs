//! An AMQP 1.0 message, through the builder.

use arbitrary::{Result, Unstructured};
use harewire_codec::Limits;
use harewire_codec::message::{Data, Message, MessageBuf, MessageBuilder, SectionKind, Value};

use crate::messages::encode;

pub(super) fn message(u: &mut Unstructured<'_>) -> Result<()> {
    let generated: MessageBuf = u.arbitrary()?;
    let message = generated.view();
    assert_eq!(message.validate(&Limits::default()), Ok(()));
    crate::messages::check(message.as_bytes());

    let (header, properties) = (message.header().unwrap(), message.properties().unwrap());
    let mut builder = MessageBuilder::new();
    builder = header.map_or(builder, |header| builder.header(header));
    builder = properties.map_or(builder, |properties| builder.properties(properties));
    let (mut pieces, mut lists) = (Vec::new(), Vec::new());
    for section in message.sections().map(|section| section.unwrap()) {
        match (section.kind(), section.value()) {
            (SectionKind::Value, value) => builder = builder.value(value),
            (SectionKind::DeliveryAnnotations, Value::Map(map)) => {
                builder = builder.delivery_annotations(map)
            }
            (SectionKind::MessageAnnotations, Value::Map(map)) => {
                builder = builder.message_annotations(map)
            }
            (SectionKind::ApplicationProperties, Value::Map(map)) => {
                builder = builder.application_properties(map)
            }
            (SectionKind::Footer, Value::Map(map)) => builder = builder.footer(map),
            (SectionKind::Data, Value::Binary(piece)) => pieces.push(Data(piece)),
            (SectionKind::Sequence, Value::List(list)) => lists.push(list),
            _ => {}
        }
    }
    if !pieces.is_empty() {
        builder = builder.data_sections(&pieces);
    } else if !lists.is_empty() {
        builder = builder.sequences(&lists);
    }

    let wire = builder.to_vec().unwrap();
    assert_eq!(builder.encoded_len(), Ok(wire.len()));
    let read = Message::from_bytes(&wire);
    assert_eq!((read.header(), read.properties()), (Ok(header), Ok(properties)));
    assert_eq!(sections(read), sections(message));
    Ok(())
}

/// Each section in order, with its value unless that is a list of fields, whose bytes may differ.
fn sections(message: Message<'_>) -> Vec<(SectionKind, Option<Vec<u8>>)> {
    let has_fields = |kind| matches!(kind, SectionKind::Header | SectionKind::Properties);
    let sections = message.sections().map(|section| section.unwrap());
    sections.map(|s| (s.kind(), (!has_fields(s.kind())).then(|| encode(s.value())))).collect()
}
