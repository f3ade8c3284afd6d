//! Every recorded AMQP 1.0 message.

use harewire_codec::message::{Message, SectionKind};
use serde_json::{Value, to_value};

use crate::support::corpus::MESSAGES;
use crate::support::rebuild;

fn readable() -> impl Iterator<Item = (Message<'static>, &'static Value)> {
    let lines = MESSAGES.iter().filter(|(_, line)| !line["sections"].is_null());
    lines.map(|(bytes, line)| (Message::from_bytes(bytes), line))
}

#[test]
fn each_decodes_to_the_expected_json() {
    for (bytes, line) in MESSAGES.iter() {
        let actual = to_value(Message::from_bytes(bytes)).unwrap();
        assert_eq!(actual["sections"], line["sections"], "{}", line["source"]);
    }
}

#[test]
fn each_means_the_same_once_rebuilt_from_its_values() {
    // A rebuilt section has the numeric descriptor, whichever form the recorded one had.
    let meaning = |mut sections: Value| {
        for section in sections.as_array_mut().unwrap() {
            section["descriptor"].take();
        }
        sections
    };
    for (message, line) in readable() {
        let rebuilt = rebuild::message(message);
        let actual = to_value(Message::from_bytes(&rebuilt)).unwrap()["sections"].take();
        assert_eq!(meaning(actual), meaning(line["sections"].clone()), "{}", line["source"]);
    }
}

#[test]
fn the_accessors_agree_with_the_sections() {
    for (message, line) in readable() {
        let sections: Vec<_> = message.sections().map(Result::unwrap).collect();
        let all = |kind| sections.iter().filter(move |s| s.kind() == kind).map(|s| s.value());
        let map = |kind| all(kind).next().and_then(|value| value.as_map());
        let list = |kind| all(kind).next().and_then(|value| value.as_list());

        assert_eq!(message.delivery_annotations(), Ok(map(SectionKind::DeliveryAnnotations)));
        assert_eq!(message.message_annotations(), Ok(map(SectionKind::MessageAnnotations)));
        assert_eq!(message.application_properties(), Ok(map(SectionKind::ApplicationProperties)));
        assert_eq!(message.footer(), Ok(map(SectionKind::Footer)));
        assert_eq!(message.header().unwrap().is_some(), list(SectionKind::Header).is_some());
        let properties = message.properties().unwrap();
        assert_eq!(properties.is_some(), list(SectionKind::Properties).is_some());
        assert_eq!(
            to_value(message.value().unwrap()).unwrap(),
            to_value(all(SectionKind::Value).next()).unwrap()
        );

        let pieces: Vec<_> = all(SectionKind::Data).filter_map(|data| data.as_bytes()).collect();
        assert_eq!(message.data(), Ok((pieces.len() == 1).then(|| pieces[0])), "{}", line["hex"]);
        if !pieces.is_empty() {
            assert_eq!(message.payload(), pieces.concat());
        }

        for map in sections.iter().filter_map(|section| section.value().as_map()) {
            for (key, value) in map.iter().map(Result::unwrap) {
                let Some(key) = key.as_str() else { continue };
                assert_eq!(to_value(map.get(key).unwrap()).unwrap(), to_value(value).unwrap());
            }
            assert_eq!(map.get("no such key"), Ok(None));
        }
    }
}

#[test]
fn what_is_not_amqp_stays_usable_as_bytes() {
    let foreign: Vec<_> = MESSAGES.iter().filter(|(_, line)| line["sections"].is_null()).collect();
    assert!(!foreign.is_empty());
    for (bytes, _) in foreign {
        assert_eq!(Message::from_bytes(bytes).payload(), &bytes[..]);
    }
}
