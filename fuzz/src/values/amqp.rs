//! Frames, whole messages and conversations.

use arbitrary::{Result, Unstructured};
use bytes::BytesMut;
use harewire_codec::Limits;
use harewire_codec::amqp::{AnyMessage, Content, Frame, Frames, Item, Method, OwnedFrame, Reader};
use harewire_codec::amqp::{PropertiesBuf, PropertyFields, Side, TableBuf, Topology, basic, queue};
use harewire_codec::generate::Conversation;

pub(super) fn frame(u: &mut Unstructured<'_>) -> Result<()> {
    let frame: OwnedFrame = u.arbitrary()?;
    assert_eq!(frame.validate(&Limits::default()), Ok(()));
    assert_eq!(&crate::amqp::encode(frame.view()), frame.as_bytes());
    crate::amqp::check(frame.as_bytes());
    Ok(())
}

/// A publish whose names and maximum may not fit.
pub(super) fn content(u: &mut Unstructured<'_>) -> Result<()> {
    let (frame_max, name) = (u.int_in_range(0..=2047)?, vec![b'n'; u.int_in_range(0..=260)?]);
    let (fits_name, whole) = (name.len() <= 255, u.arbitrary::<AnyMessage<'static>>()?);
    let (channel, fields) = (whole.channel(), whole.properties().fields().unwrap());
    let named = PropertyFields { app_id: Some(name[..].into()), ..fields };
    assert_eq!(PropertiesBuf::new(&named).is_ok(), fits_name);
    assert_eq!(TableBuf::from(fields.headers.unwrap_or_default()).set(&name, 1).is_ok(), fits_name);

    let method = basic::Publish { routing_key: name[..].into(), ..Default::default() };
    let content = Content { channel, method, properties: whole.properties(), body: &whole.body() };
    let (mut wire, mut scratch) = (BytesMut::new(), Vec::new());
    let encoded = content.encode(&mut wire, frame_max);
    assert_eq!(content.encoded_len(frame_max), encoded.map(|()| wire.len()));
    let slices = content.encode_vectored(&mut scratch, frame_max);
    let joined = slices.map(|slices| slices.collect::<Vec<_>>().concat());
    assert_eq!(joined, encoded.map(|()| wire.to_vec()));

    let fits = |len| frame_max == 0 || len <= frame_max as usize;
    let (fits_method, mut relayed) = (fits_name && fits(17 + name.len()), Vec::new());
    assert_eq!(content.encode_relayed(&mut relayed, frame_max).is_ok(), fits_method);
    assert_eq!(encoded.is_ok(), fits_method && fits(20 + content.properties.as_bytes().len()));
    if encoded.is_err() {
        assert!(wire.is_empty() && scratch.is_empty());
        return Ok(());
    }
    assert_eq!(relayed, wire);

    for frame in Frames::new(&wire).map(Result::unwrap) {
        assert!(fits(frame.encoded_len().unwrap()));
        assert_eq!(frame.validate(&Limits::default()), Ok(()));
    }
    let mut input = &wire[..];
    let item = Reader::default().read(&mut input);
    let Ok(Some(Item::Message(read))) = item else { panic!("read {item:?}") };
    assert_eq!((read.channel(), read.method()), (channel, method.into()));
    assert_eq!((read.properties().fields(), read.body()), (Ok(fields), whole.body()));
    assert!(input.is_empty());
    Ok(())
}

/// A conversation must end, and the replay of its topology must make the same topology again.
pub(super) fn conversation(u: &mut Unstructured<'_>) -> Result<()> {
    let frames = u.arbitrary::<Conversation<OwnedFrame>>()?.frames();
    assert!(frames.iter().any(|(_, frame)| frame.view().name() == "connection.close-ok"));

    let (mut topology, mut awaited) = (Topology::new(), None);
    for (from, frame) in &frames {
        let Frame::Method { channel, method } = frame.view() else { continue };
        let is_answered = |(on, request): &mut (u16, Method<'_>)| {
            *on == channel && method.answers(request.class_id(), request.method_id())
        };
        match from {
            Side::Client if method.expects_reply() => awaited = Some((channel, method)),
            Side::Client => topology.record(channel, method, None),
            Side::Server => match awaited.take_if(is_answered) {
                Some((_, request)) => topology.record(channel, request, Some(method)),
                None => topology.record_notice(channel, method),
            },
        }
    }
    let mut copy = Topology::new();
    assert_eq!(replay(&mut topology, &mut copy), replay(&mut copy, &mut Topology::new()));
    Ok(())
}

/// The frames of a replay, which `copy` is shown.
fn replay(topology: &mut Topology, copy: &mut Topology) -> Vec<OwnedFrame> {
    let (mut replay, mut frames) = (topology.replay(), Vec::new());
    while let Some(step) = replay.step() {
        let (channel, name) = (step.channel.unwrap_or(u16::MAX), format!("new-{}", frames.len()));
        // Only the declaration of a server-named queue takes note of this.
        let reply =
            Method::from(queue::DeclareOk { queue: name.as_str().into(), ..Default::default() });
        if matches!(step.method, Method::QueueDeclare(probe) if probe.passive) {
            assert!(replay.handle_not_found());
            continue;
        }
        frames.push(Frame::method(channel, step.method).try_into().unwrap());
        copy.record(channel, step.method, Some(reply));
        replay.handle_reply(reply);
    }
    frames
}
