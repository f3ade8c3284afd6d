//! Generating frames and conversations.

mod client;
mod server;
mod values;

use alloc::boxed::Box;
use alloc::vec::Vec;

use bytes::{Buf, BytesMut};

use crate::amqp::frame::identity::Identity;
use crate::amqp::{AnyMessage, ContentHeader, Frame, Item, Method, OwnedFrame, ReadError, Reader};
use crate::amqp::{PropertiesBuf, ProtocolHeader, Side, UnknownMethod};
use crate::amqp::{access, basic, channel, confirm, connection, exchange, queue, tx};
use crate::generate::{Choices, Fields, Generate, PlayError, Protocol, Role, VALID};

type Stage = crate::generate::Stage<OwnedFrame>;

/// Makes the frame of one method.
type MakeMethod = fn(&mut Choices<'_>, u16) -> OwnedFrame;

macro_rules! makers {
    ($($variant:ident($class:ident::$name:ident $(<$lt:lifetime>)?) $(-> $reply:ty)?,)*) => {
        const METHODS: &[MakeMethod] = &[$(method::<$class::$name>),*];
    };
}

each_method!(makers);

fn method<M: Identity + Fields>(choices: &mut Choices<'_>, channel: u16) -> OwnedFrame {
    let (class_id, method_id, mut arguments) = ((M::ID >> 16) as u16, M::ID as u16, Vec::new());
    M::generate_fields(choices, &mut arguments);
    let channel = if class_id == connection::CLASS_ID { 0 } else { channel };
    // Keeping a frame decodes it, which turns it into the method that has these ids.
    keep(Frame::method(channel, UnknownMethod { class_id, method_id, arguments: &arguments }))
}

fn keep(frame: Frame<'_>) -> OwnedFrame {
    frame.try_into().expect(VALID)
}

fn channel_number(choices: &mut Choices<'_>) -> u16 {
    (choices.number(2) as u16).max(1)
}

impl Generate for OwnedFrame {
    fn generate(choices: &mut Choices<'_>) -> Self {
        let channel = channel_number(choices);
        match choices.below(32) {
            0 => keep(Frame::HEARTBEAT),
            1 => keep(Frame::ProtocolHeader(ProtocolHeader::AMQP_0_9_1)),
            2 | 3 => keep(Frame::Body { channel, payload: &choices.body() }),
            4..8 => {
                let (body_size, properties) = (choices.number(8), PropertiesBuf::generate(choices));
                keep(Frame::Header {
                    channel,
                    header: ContentHeader::new(body_size, properties.view()),
                })
            }
            _ => choices.pick(METHODS)(choices, channel),
        }
    }
}

impl Generate for AnyMessage<'static> {
    fn generate(choices: &mut Choices<'_>) -> Self {
        let methods: [MakeMethod; 4] = [
            method::<basic::Deliver>,
            method::<basic::Publish>,
            method::<basic::Return>,
            method::<basic::GetOk>,
        ];
        let channel = channel_number(choices);
        let mut frames = alloc::vec![choices.pick(&methods)(choices, channel)];
        frames.extend(header_and_body(choices, channel, 0));
        let wire: Vec<u8> = frames.iter().flat_map(OwnedFrame::as_bytes).copied().collect();
        match Reader::default().read(&mut &wire[..]) {
            Ok(Some(Item::Message(message))) => message.detach(),
            _ => unreachable!("the frames make one message"),
        }
    }
}

/// The frames after a method that has content. A peer may cut a body wherever it likes.
fn header_and_body(choices: &mut Choices<'_>, channel: u16, frame_max: u32) -> Vec<OwnedFrame> {
    let (pieces, body) = (choices.pick(&[1, 1, 1, 2, 3]), choices.body());
    let properties = PropertiesBuf::generate(choices);
    let header = ContentHeader::new(body.len() as u64, properties.view());
    // A peer's maximum may be below the protocol's least, and then even the header would not fit.
    let most = if frame_max == 0 { usize::MAX } else { frame_max.max(4096) as usize - 8 };
    let pieces = body.chunks(body.len().div_ceil(pieces).clamp(1, most));
    let bodies = pieces.map(|payload| Frame::Body { channel, payload });
    [Frame::Header { channel, header }].into_iter().chain(bodies).map(keep).collect()
}

impl Protocol for OwnedFrame {
    fn role(side: Side) -> Box<dyn Role<Self>> {
        match side {
            Side::Client => Box::new(client::Client::default()),
            Side::Server => Box::new(server::Server::default()),
        }
    }

    fn wire(&self) -> &[u8] {
        self.as_bytes()
    }
}

impl Stage {
    fn say<'a>(&mut self, channel: u16, method: impl Into<Method<'a>>) {
        self.push(keep(Frame::method(channel, method)));
    }

    fn say_content<'a>(
        &mut self,
        choices: &mut Choices<'_>,
        (channel, frame_max): (u16, u32),
        method: impl Into<Method<'a>>,
    ) {
        self.say(channel, method);
        header_and_body(choices, channel, frame_max).into_iter().for_each(|frame| self.push(frame));
    }
}

/// The next frame that is no part of a message, or the method frame of the next whole message.
fn next_heard(reader: &mut Reader, input: &mut BytesMut) -> Result<Option<OwnedFrame>, PlayError> {
    let mut rest = &input[..];
    let heard = match reader.read(&mut rest) {
        Ok(item) => item.map(|item| match item {
            Item::Frame(_, raw) => raw.detach(),
            Item::Message(whole) => keep(Frame::method(whole.channel(), whole.method())),
            Item::Oversized(head) => keep(Frame::method(head.channel(), head.method())),
        }),
        Err(ReadError::Decode(error)) => return Err(error.into()),
        Err(ReadError::Assembly(error)) => return Err(error.into()),
    };
    input.advance(input.len() - rest.len());
    Ok(heard)
}
