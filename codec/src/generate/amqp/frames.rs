//! Generating single frames.

use alloc::vec::Vec;

use bytes::{Buf, BytesMut};

use crate::amqp::frame::identity::Identity;
use crate::amqp::{AnyMessage, ContentHeader, Frame, Item, Method, OwnedFrame, ReadError, Reader};
use crate::amqp::{PropertiesBuf, ProtocolHeader, UnknownMethod};
use crate::amqp::{access, basic, channel, confirm, connection, exchange, queue, tx};
use crate::generate::choices::{Choices, Generate, VALID};
use crate::generate::conversation::PlayError;
use crate::generate::fields::Fields;

pub(super) type State = crate::generate::conversation::State<OwnedFrame>;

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
    // An owned frame is decoded from its bytes, which turns it into the method that has these ids.
    own(Frame::method(channel, UnknownMethod { class_id, method_id, arguments: &arguments }))
}

pub(super) fn own(frame: Frame<'_>) -> OwnedFrame {
    frame.try_into().expect(VALID)
}

fn channel_number(choices: &mut Choices<'_>) -> u16 {
    (choices.number(2) as u16).max(1)
}

impl Generate for OwnedFrame {
    fn generate(choices: &mut Choices<'_>) -> Self {
        let channel = channel_number(choices);
        match choices.below(32) {
            0 => own(Frame::HEARTBEAT),
            1 => own(Frame::ProtocolHeader(ProtocolHeader::AMQP_0_9_1)),
            2 | 3 => own(Frame::Body { channel, payload: &choices.body() }),
            4..8 => {
                let (body_size, properties) = (choices.number(8), PropertiesBuf::generate(choices));
                let header = ContentHeader::new(body_size, properties.view());
                own(Frame::Header { channel, header })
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
    // A peer's maximum may be below the protocol's minimum, and then even the header would not fit.
    let most = if frame_max == 0 { usize::MAX } else { frame_max.max(4096) as usize - 8 };
    let pieces = body.chunks(body.len().div_ceil(pieces).clamp(1, most));
    let bodies = pieces.map(|payload| Frame::Body { channel, payload });
    [Frame::Header { channel, header }].into_iter().chain(bodies).map(own).collect()
}

impl State {
    pub(super) fn send<'a>(&mut self, channel: u16, method: impl Into<Method<'a>>) {
        self.push(own(Frame::method(channel, method)));
    }

    pub(super) fn send_content<'a>(
        &mut self,
        choices: &mut Choices<'_>,
        (channel, frame_max): (u16, u32),
        method: impl Into<Method<'a>>,
    ) {
        self.send(channel, method);
        header_and_body(choices, channel, frame_max).into_iter().for_each(|frame| self.push(frame));
    }
}

/// The next frame that is not part of a message, or the method frame of the next whole message.
pub(super) fn read_frame(
    reader: &mut Reader,
    input: &mut BytesMut,
) -> Result<Option<OwnedFrame>, PlayError> {
    let mut rest = &input[..];
    let frame = match reader.read(&mut rest) {
        Ok(item) => item.map(|item| match item {
            Item::Frame(_, raw) => raw.detach(),
            Item::Message(whole) => own(Frame::method(whole.channel(), whole.method())),
            Item::Oversized(head) => own(Frame::method(head.channel(), head.method())),
        }),
        Err(ReadError::Decode(error)) => return Err(error.into()),
        Err(ReadError::Assembly(error)) => return Err(error.into()),
    };
    input.advance(input.len() - rest.len());
    Ok(frame)
}
