//! The records of the .NET client up to 1.0.0, whose wide sizes leave out the count.

use harewire_codec::Limits;
use harewire_codec::message::{Message, Value};

use crate::support::hex;

#[test]
fn an_old_record_gives_its_payload_and_properties() {
    let bytes = hex("005374 d1 00000006 00000002 a1016b a10176  005375 a0 02 6869");
    let message = Message::from_bytes(&bytes);
    assert_eq!(message.payload(), &b"hi"[..]);
    assert_eq!(message.application_properties().unwrap().unwrap().get("k"), Ok(Some("v".into())));
    assert_eq!(message.validate(&Limits::default()), Ok(()));

    let mut rewritten = Vec::new();
    message.sections().for_each(|section| section.unwrap().encode(&mut rewritten).unwrap());
    assert_eq!(rewritten, hex("005374 c1 07 02 a1016b a10176  005375 a0 02 6869"));
}

#[test]
fn every_section_may_be_short_wherever_it_stands() {
    let sections = [
        "005370 d0 00000001 00000001 41",
        "005372 d1 00000000 00000000",
        "005373 d0 00000004 00000001 a1026964",
        "005374 d1 0000000a 00000002 a1016b a10176",
        "005375 a0 02 6869",
        "005378 d1 00000004 00000002 a30166 40",
    ];
    for first in 0..sections.len() {
        let bytes = hex(&[&sections[first..], &sections[..first]].concat().concat());
        let message = Message::from_bytes(&bytes);
        assert_eq!(message.validate(&Limits::default()), Ok(()));
        assert_eq!(message.header().unwrap().unwrap().durable, Some(true));
        assert!(message.message_annotations().unwrap().unwrap().is_empty());
        assert_eq!(message.properties().unwrap().unwrap().message_id, Some("id".into()));
        assert_eq!(
            message.application_properties().unwrap().unwrap().get("k"),
            Ok(Some("v".into()))
        );
        assert_eq!(message.data(), Ok(Some(&b"hi"[..])));
        assert_eq!(message.footer().unwrap().unwrap().get("f"), Ok(Some(Value::Null)));
    }
}

#[test]
fn the_last_bytes_of_a_short_section_are_not_taken_for_another_section() {
    let bytes = hex("005374 d1 00000008 00000002 a1016b 71 00537540  005375 a0 02 6869");
    let message = Message::from_bytes(&bytes);
    let properties = message.application_properties().unwrap().unwrap();
    assert_eq!(properties.get("k"), Ok(Some(Value::I32(0x0053_7540))));
    assert_eq!(message.data(), Ok(Some(&b"hi"[..])));
}

#[test]
fn a_sound_message_that_looks_short_is_read_as_it_is() {
    // Four bytes follow the map, and then the end or another section.
    for after in ["005377 41", "005377 41 005378 40"] {
        let bytes = hex(&format!("005374 d1 0000000a 00000002 a1016b a10176 {after}"));
        let message = Message::from_bytes(&bytes);
        assert_eq!(message.application_properties().unwrap().unwrap().iter().count(), 1);
        assert_eq!(message.value(), Ok(Some(true.into())));
    }
}

#[test]
fn any_other_wrong_size_is_still_an_error() {
    for size in [0, 2, 5, 7, 9, 11, 14] {
        let bytes = hex(&format!("005374 d1 {size:08x} 00000002 a1016b a10176 005375 a0 02 6869"));
        assert!(Message::from_bytes(&bytes).validate(&Limits::default()).is_err(), "{size}");
    }
    let nested = hex("005377 c0 0b 01 d0 00000001 00000001 41");
    assert!(Message::from_bytes(&nested).validate(&Limits::default()).is_err());
}

#[test]
fn no_last_four_bytes_of_a_short_section_mislead_an_accessor() {
    let maps = ["005374 d1 00000004 00000002 a1016b 41", "005374 c1 05 02 a1016b 41", ""];
    for (kind, code) in (0x70..=0x78).flat_map(|kind| (0..=255).map(move |code| (kind, code))) {
        for (map, body) in maps.iter().flat_map(|map| ["", "61", "616263"].map(|body| (map, body)))
        {
            let annotations =
                format!("005372 d1 00000008 00000002 a30178 71 0053{kind:02x}{code:02x}");
            let bytes =
                hex(&format!("{annotations} {map} 005375 a0 {:02x} {body}", body.len() / 2));
            let message = Message::from_bytes(&bytes);
            assert_eq!(message.data(), Ok(Some(&hex(body)[..])));
            let found = message.application_properties().unwrap().map(|map| map.get("k"));
            assert_eq!(found, (!map.is_empty()).then_some(Ok(Some(true.into()))));
            assert_eq!((message.header(), message.properties()), (Ok(None), Ok(None)));
            assert_eq!((message.value(), message.footer()), (Ok(None), Ok(None)));
        }
    }
}
