//! Content assembly, confirm tracking and credit, each against a model under any events.

use std::collections::{BTreeMap, BTreeSet};

use harewire_codec::amqp::{self, AssemblyError, ContentHeader, Frame, Item};
use harewire_codec::amqp::{Properties, ReadError, Reader, basic};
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
    let (mut reader, mut model, mut kept) = (Reader::new(limits()), Model::default(), Vec::new());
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
            _ => Frame::Body { channel, payload: &payload },
        };
        let mut wire = Vec::new();
        frame.encode(&mut wire).unwrap();
        kept.extend_from_slice(&wire);

        let mut input = &kept[..];
        match (reader.read(&mut input), model.handle(&frame, &wire)) {
            (Ok(None), Step::Waiting) => {}
            (Ok(Some(Item::Frame(_, raw))), Step::Passed) => assert_eq!(raw.as_bytes(), wire),
            (Ok(Some(Item::Message(read))), Step::Done(message)) => {
                assert_eq!((read.channel(), read.as_bytes()), (channel, &message.frames[..]));
                assert_eq!((&*read.body(), read.properties()), (&*message.body, Properties::EMPTY));
                assert_eq!(read.detach(), read);
            }
            (Ok(Some(Item::Oversized(read))), Step::Oversized(size)) => {
                assert_eq!((read.channel(), read.body_size()), (channel, size));
            }
            (Err(ReadError::Assembly(error)), step) => match (error, step) {
                (AssemblyError::UnexpectedFrame { .. }, Step::OutOfOrder)
                | (AssemblyError::TooMuchHeld { .. }, Step::TooMuchHeld) => report(&error),
                // The rest of a skipped frame is still in the input.
                (AssemblyError::BodyOverrun { .. }, Step::Overrun) => {
                    assert!(matches!(reader.read(&mut input), Ok(None)));
                }
                other => panic!("the reader and its model disagree: {other:?}"),
            },
            other => panic!("the reader and its model disagree: {other:?}"),
        }
        kept.drain(..kept.len() - input.len());
        assert_eq!(reader.is_idle(), model.0.is_empty());
    }
    show(&reader);
}

/// The unfinished message of each channel.
#[derive(Default)]
struct Model(BTreeMap<u16, Message>);

#[derive(Debug, Default)]
struct Message {
    /// Empty once it is being skipped.
    frames: Vec<u8>,
    body: Vec<u8>,
    size: Option<u64>,
}

#[derive(Debug)]
enum Step {
    Waiting,
    Passed,
    Done(Message),
    Oversized(u64),
    OutOfOrder,
    Overrun,
    TooMuchHeld,
}

impl Model {
    fn handle(&mut self, frame: &Frame<'_>, wire: &[u8]) -> Step {
        if matches!(frame, Frame::Heartbeat { .. }) {
            return Step::Passed;
        }
        let mut message = match (frame, self.0.remove(&frame.channel())) {
            (Frame::Method { method, .. }, None) if !method.has_content() => return Step::Passed,
            (Frame::Method { .. }, None) => Message::default(),
            (Frame::Header { header, .. }, Some(message @ Message { size: None, .. }))
                if header.weight == 0 =>
            {
                Message { size: Some(header.body_size), ..message }
            }
            (Frame::Body { payload, .. }, Some(mut message @ Message { size: Some(size), .. })) => {
                message.body.extend_from_slice(payload);
                if message.body.len() as u64 > size {
                    return Step::Overrun;
                }
                message
            }
            _ => return Step::OutOfOrder,
        };
        let is_body = matches!(frame, Frame::Body { .. });
        let is_whole = message.size == Some(message.body.len() as u64);
        let step = if is_body && message.frames.is_empty() {
            Step::Waiting
        } else {
            message.frames.extend_from_slice(wire);
            let (len, limit) = (message.frames.len(), limits().assembly_size);
            let others: usize = self.0.values().map(|message| message.frames.len()).sum();
            let is_oversized = match message.size {
                Some(_) if is_body => len > limit,
                _ if others + len > limit => return Step::TooMuchHeld,
                Some(size) => size > limits().body_size.min(limit - len) as u64,
                None => false,
            };
            if is_oversized {
                message.frames.clear();
                Step::Oversized(message.size.unwrap())
            } else if others + len > limit {
                return Step::TooMuchHeld;
            } else if is_whole {
                return Step::Done(message);
            } else {
                Step::Waiting
            }
        };
        if !is_whole {
            self.0.insert(frame.channel(), message);
        }
        step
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
