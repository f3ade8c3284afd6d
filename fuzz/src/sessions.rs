//! Content assembly, confirm tracking and credit, each against a model under any events.

use std::collections::{BTreeMap, BTreeSet};

use bytes::BytesMut;
use harewire_codec::amqp::{self, Assembled, Assembler, AssemblyError, ContentHeader, Frame};
use harewire_codec::amqp::{Method, OwnedFrame, Properties, basic};
use harewire_codec::stream::{self, CreditWindow};

use crate::{limits, report, show};

/// Reads `data` as a choice of state machine, and then as events of two bytes each.
pub fn check(data: &[u8]) {
    let Some((mode, events)) = data.split_first() else { return };
    // Longer runs reach no other state, and slow the fuzzer down.
    let (events, _) = events[..events.len().min(256)].as_chunks();
    match mode % 4 {
        0 => assembly(events),
        1 => amqp_confirms(events),
        2 => stream_confirms(events),
        _ => credit(events, (mode / 4).into()),
    }
}

fn assembly(events: &[[u8; 2]]) {
    let (mut assembler, mut model) = (Assembler::new().with_limits(&limits()), Model::default());
    for (index, &[event, number]) in events.iter().enumerate() {
        let (channel, payload) = (u16::from(event >> 4), vec![index as u8; number.into()]);
        let (key, delivery_tag) = (payload[..].into(), index as u64);
        let header = ContentHeader::new(number.into(), Properties::EMPTY);
        let frame = match event & 15 {
            0 => Frame::method(channel, basic::Publish { routing_key: key, ..Default::default() }),
            1 => Frame::method(channel, basic::Deliver { delivery_tag, ..Default::default() }),
            2 => Frame::method(channel, basic::GetOk { delivery_tag, ..Default::default() }),
            3 => Frame::method(channel, basic::Return::default()),
            4 => Frame::method(channel, basic::Ack::default()),
            5 => Frame::Heartbeat { channel },
            6 => Frame::Header { channel, header: ContentHeader { weight: 1, ..header } },
            7 => Frame::Header { channel, header: ContentHeader { body_size: u64::MAX, ..header } },
            8..=10 => Frame::Header { channel, header },
            11..=14 => Frame::Body { channel, payload: &payload },
            _ => {
                assembler.discard(channel);
                model.0.remove(&channel);
                continue;
            }
        };
        let mut wire = BytesMut::new();
        frame.encode(&mut wire).unwrap();
        let frame = OwnedFrame::decode(&mut wire, &limits()).unwrap().unwrap();

        match (assembler.handle_frame(frame.clone()), model.handle(&frame)) {
            (Ok(None), Step::Waiting) => {}
            (Ok(Some(Assembled::Frame(passed))), Step::Passed) => assert_eq!(passed, frame),
            (Ok(Some(Assembled::Content(content))), Step::Done(message)) => {
                assert_eq!(content.method(), method_of(&message.method));
                assert_eq!((content.channel(), &content.body()[..]), (channel, &message.body[..]));
                assert_eq!(
                    (content.size(), content.properties()),
                    (message.held, Properties::EMPTY)
                );
                assert_eq!(content.detach(), content);
            }
            (Err(error @ AssemblyError::UnexpectedFrame { .. }), Step::OutOfOrder)
            | (Err(error @ AssemblyError::BodyOverrun { .. }), Step::Overrun)
            | (Err(error @ AssemblyError::BodyTooLarge { .. }), Step::TooLarge)
            | (Err(error @ AssemblyError::TooMuchHeld { .. }), Step::TooMuchHeld) => report(&error),
            other => panic!("the assembler and its model disagree: {other:?}"),
        }
        assert_eq!(assembler.held(), model.held());
    }
    show(&assembler);
}

fn method_of(frame: &OwnedFrame) -> Method<'_> {
    let Frame::Method { method, .. } = frame.view() else { unreachable!() };
    method
}

/// The unfinished message of each channel.
#[derive(Default)]
struct Model(BTreeMap<u16, Message>);

#[derive(Debug)]
struct Message {
    method: OwnedFrame,
    size: Option<usize>,
    body: Vec<u8>,
    held: usize,
}

#[derive(Debug)]
enum Step {
    Waiting,
    Passed,
    Done(Message),
    OutOfOrder,
    Overrun,
    TooLarge,
    TooMuchHeld,
}

impl Model {
    fn held(&self) -> usize {
        self.0.values().map(|message| message.held).sum()
    }

    fn handle(&mut self, frame: &OwnedFrame) -> Step {
        let (view, len) = (frame.view(), frame.as_bytes().len());
        if matches!(view, Frame::Heartbeat { .. }) {
            return Step::Passed;
        }
        let message = match (view, self.0.remove(&view.channel())) {
            (Frame::Method { method, .. }, None) if !method.has_content() => return Step::Passed,
            (Frame::Method { .. }, None) => {
                Message { method: frame.clone(), size: None, body: Vec::new(), held: len }
            }
            (Frame::Header { header, .. }, Some(message @ Message { size: None, .. }))
                if header.weight == 0 =>
            {
                if header.body_size > limits().body_size as u64 {
                    return Step::TooLarge;
                }
                Message {
                    size: Some(header.body_size as usize),
                    held: message.held + len,
                    ..message
                }
            }
            (Frame::Body { payload, .. }, Some(mut message @ Message { size: Some(size), .. })) => {
                message.body.extend_from_slice(payload);
                message.held += payload.len();
                if message.body.len() > size {
                    return Step::Overrun;
                }
                message
            }
            _ => return Step::OutOfOrder,
        };
        if self.held() + message.held > limits().assembly_size {
            Step::TooMuchHeld
        } else if message.size == Some(message.body.len()) {
            Step::Done(message)
        } else {
            self.0.insert(view.channel(), message);
            Step::Waiting
        }
    }
}

fn amqp_confirms(events: &[[u8; 2]]) {
    let (mut tracker, mut model, mut last) = (amqp::ConfirmTracker::new(), BTreeSet::new(), 0);
    for &[event, number] in events {
        let tag = if event & 4 == 0 { number.into() } else { u64::MAX - u64::from(number) };
        if event & 1 == 0 {
            for _ in 0..=number % 4 {
                last += 1;
                assert_eq!(tracker.handle_publish(last, !last), Ok(()));
                model.insert(last);
            }
        } else {
            let multiple = event & 2 != 0;
            let covered = match (multiple, tag) {
                (true, 0) => 0..=u64::MAX,
                (true, _) => 0..=tag,
                (false, _) => tag..=tag,
            };
            let settled: Vec<_> = model.range(covered).map(|&tag| (tag, !tag)).collect();
            settled.iter().for_each(|(tag, _)| assert!(model.remove(tag)));
            // What the caller leaves untaken is settled too.
            let taken = usize::from(event >> 3);
            let given = tracker.handle_confirm(tag, multiple).take(taken);
            assert!(given.eq(settled.into_iter().take(taken)));
        }
        assert_eq!((tracker.len(), tracker.is_empty()), (model.len(), model.is_empty()));
    }
    assert!(tracker.iter().map(|(tag, _)| tag).eq(model.iter().copied()));
    assert!(tracker.drain().eq(model.iter().map(|&tag| (tag, !tag))));
    assert!(tracker.is_empty());
}

fn stream_confirms(events: &[[u8; 2]]) {
    let (mut tracker, mut model, mut last) = (stream::ConfirmTracker::new(), BTreeSet::new(), None);
    for &[event, number] in events {
        let id = if event & 2 == 0 { number.into() } else { u64::MAX - u64::from(number) };
        if event & 1 == 0 {
            let rises = Some(id) > last;
            assert_eq!(tracker.handle_publish(id, !id).is_ok(), rises);
            if rises {
                last = Some(id);
                model.insert(id);
            }
        } else {
            assert_eq!(tracker.handle_confirm(id), model.remove(&id).then_some(!id));
        }
        assert_eq!((tracker.len(), tracker.is_empty()), (model.len(), model.is_empty()));
    }
    assert!(tracker.iter().map(|(id, _)| id).eq(model.iter().copied()));
    assert!(tracker.drain().eq(model.iter().map(|&id| (id, !id))));
    assert!(tracker.is_empty());
}

/// Credit never lets the application hold more than the window, and never leaves an idle
/// subscription at or below the share at which a broker stops, even if it overdraws.
fn credit(events: &[[u8; 2]], initial: u16) {
    let mut window = CreditWindow::new(initial);
    let initial = u32::from(window.initial());
    let (mut granted, mut held) = (initial, 0);
    for &[event, number] in events {
        for _ in 0..=number % 8 {
            if event & 1 == 0 {
                window.handle_delivered();
                (granted, held) = (granted.saturating_sub(1), held + 1);
            } else if held > 0 {
                window.handle_finished();
                held -= 1;
            }
        }
        if let Some(credit) = window.poll_credit() {
            assert!(credit > 0);
            granted += credit as u32;
            assert!(granted + held <= initial);
        }
        assert!(held > 0 || granted > initial / 2);
    }
}
