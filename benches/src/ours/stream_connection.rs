//! The rows that go through open Stream connections.

use bytes::Buf;
use harewire_codec::message::{Data, Message};
use harewire_codec::stream::{ClientConnection, ClientEvent, Frame, Frames, ListBuf, Scratch};
use harewire_codec::stream::{ServerEvent, Side, command};

use super::open::{self, NOW, Result, receiver, sender};
use crate::values::{APP_ID, PUBLISHER_ID, QUEUE};
use crate::{Checksum, Contender, HAREWIRE, Row};

pub(super) fn contenders() -> Vec<Contender> {
    let mut scratch = Scratch::new();
    vec![
        chunks(),
        receiver(Row::W5Single, open::stream().0, move |client, event, sum| {
            read_chunk(client, event, &mut scratch, sum)
        }),
        sender(Row::W5Publish, open::stream().0, |client, message| {
            Ok(client.publish(PUBLISHER_ID, |out| out.push(message.id, Data(&message.body)))??)
        }),
        receiver(Row::W5Confirm, open::stream().0, |_, event, sum| {
            if let ClientEvent::Confirm { confirm, .. } = event {
                confirm.publishing_ids.iter().for_each(|id| sum.number(id));
            }
            Ok(())
        }),
        sender(Row::W5Store, open::stream().0, |client, message| {
            let (reference, stream) = (APP_ID.into(), QUEUE.into());
            client.send(command::StoreOffset { reference, stream, offset: message.id })?;
            Ok(())
        }),
        caller(),
        server(Row::W5Server),
        server(Row::W5Credit),
        deliverer(),
    ]
}

fn chunks() -> Contender {
    let ((mut client, _), mut scratch) = (open::stream(), Scratch::new());
    Contender::decoder(Row::W5, HAREWIRE, move |mut input| {
        let mut sum = Checksum::default();
        while let Some(event) = client.handle_input(&mut input, NOW).expect("valid frames") {
            read_chunk(&mut client, event, &mut scratch, &mut sum).expect("valid frames");
        }
        sum.bytes(client.output().chunk());
        open::discard(client.output());
        sum
    })
}

/// This stands for the body of one loop, which two rows share.
#[inline(always)]
fn read_chunk(
    client: &mut ClientConnection,
    event: ClientEvent<'_>,
    scratch: &mut Scratch,
    sum: &mut Checksum,
) -> Result<()> {
    let ClientEvent::Delivery { deliver, .. } = event else { return Ok(()) };
    let mut records = deliver.chunk().records(scratch)?;
    while let Some(record) = records.next_record()? {
        sum.bytes(Message::from_bytes(record.data).data()?.unwrap_or_default());
    }
    client.finish_chunk(deliver.subscription_id());
    Ok(())
}

/// Sends one request at a time, and takes its response.
fn caller() -> Contender {
    let (mut client, _) = open::stream();
    Contender::decoder(Row::W5Call, HAREWIRE, move |input| {
        let mut sum = Checksum::default();
        let (reference, stream) = (APP_ID.into(), QUEUE.into());
        for mut response in input.as_chunks::<22>().0.iter().copied() {
            let id = client.call(command::QueryOffset { correlation_id: 0, reference, stream });
            response[8..12].copy_from_slice(&id.expect("short fields").to_be_bytes());
            let event = client.handle_input(&mut &response[..], NOW).expect("valid frames");
            if let Some(ClientEvent::Response {
                response: Frame::QueryOffsetResponse(it), ..
            }) = event
            {
                sum.number(it.offset);
            }
        }
        open::discard(client.output());
        sum
    })
}

fn server(row: Row) -> Contender {
    let mut ids = ListBuf::<u64>::new();
    receiver(row, open::stream().1, move |server, event, sum| {
        match event {
            ServerEvent::Publish { publish, .. } => {
                ids.clear();
                for entry in publish.entries() {
                    let id = entry?.publishing_id;
                    sum.number(id);
                    ids.push(id)?;
                }
                let publisher_id = publish.publisher_id();
                server
                    .send(command::PublishConfirm { publisher_id, publishing_ids: ids.view() })?;
            }
            ServerEvent::Request { command: Frame::Credit(it), .. } => sum.number(it.credit as u64),
            _ => {}
        }
        Ok(())
    })
}

/// A server holds its chunks ready, so they are decoded beforehand.
fn deliverer() -> Contender {
    let frames = Frames::new(&Row::W5Deliver.workload().wire, Side::Server);
    let chunks = frames.filter_map(|frame| match frame {
        Ok(Frame::Deliver(deliver)) => Some(deliver),
        _ => None,
    });
    let chunks: Vec<_> = chunks.collect();
    sender(Row::W5Deliver, open::stream().1, move |server, message| {
        server.send(chunks[message.id as usize - 1])?;
        Ok(())
    })
}
