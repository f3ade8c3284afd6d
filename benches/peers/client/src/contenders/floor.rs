//! A blocking socket that moves the same bytes and parses nothing, or only follows frame lengths
//! where the other side must be answered. The codec does the login and the close.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use harewire_client::codec::amqp::{self, Frame, Method, basic, confirm};
use harewire_client::codec::stream::{self, OffsetSpec, command};

use crate::contender::{Contender, FLOOR};
use crate::job::{ACK_EVERY, AMQP_WINDOW, CONSUMER_TAG, HOST, Job, PERIOD, PREFETCH};
use crate::job::{Result, TARGET};
use crate::prepared;
use crate::round_trips::RoundTrips;
use crate::row::{Protocol, Row};
use crate::wire::Wire;

pub(super) const CONTENDER: Contender = Contender {
    name: FLOOR,
    takes: |row| !matches!(row, Row::C3 | Row::C4 | Row::F12),
    run: |job| Box::pin(async move { run(&job) }),
};

const NOW: Duration = Duration::ZERO;
const METHOD: u8 = 1;
const BODY: u8 = 3;

fn run(job: &Job) -> Result {
    let wire = Wire::new(TcpStream::connect((HOST, job.port))?, job, false)?;
    if job.row.protocol() == Protocol::Stream {
        return read_chunks(job, wire);
    }
    let mut options = amqp::ClientOptions::default();
    options.handshake.heartbeat = Some(0);
    let mut session = Session { connection: amqp::ClientConnection::new(options, NOW)?, wire };
    session.exchange()?;
    let channel = session.open_channel()?;
    match job.row {
        Row::F2 | Row::F4 => {
            let block = prepared::publishes(job, channel, job.row.block())?;
            for _ in 0..job.messages / job.row.block() {
                session.wire.socket.write_all(&block)?;
            }
        }
        Row::F6 => call(job, channel, &mut session.wire)?,
        Row::F8 | Row::F10 => publish(job, channel, job.round() * job.row.tasks(), &mut session)?,
        Row::F9 => acknowledge(job, channel, &mut session)?,
        Row::C1 => publish(job, channel, AMQP_WINDOW / 2, &mut session)?,
        Row::C2 => consume(job, channel, &mut session)?,
        _ => read_deliveries(job, channel, &mut session)?,
    }
    session.connection.close(&Default::default())?;
    session.exchange()
}

struct Session {
    connection: amqp::ClientConnection,
    wire: Wire,
}

impl Session {
    fn open_channel(&mut self) -> Result<u16> {
        let (channel, _) = self.connection.open_channel()?;
        self.exchange().map(|()| channel)
    }

    fn call<'a>(&mut self, channel: u16, request: impl Into<Method<'a>>) -> Result {
        self.connection.call(channel, request)?;
        self.exchange()
    }

    /// Drives the connection up to its next event.
    fn exchange(&mut self) -> Result {
        loop {
            let mut input = self.wire.unread();
            let has_event = self.connection.handle_input(&mut input, NOW)?.is_some();
            self.wire.keep(input.len());
            if has_event {
                return Ok(());
            }
            self.connection.output().write_to(&mut self.wire.socket)?;
            self.wire.read()?;
        }
    }
}

fn read_deliveries(job: &Job, first: u16, session: &mut Session) -> Result {
    let mut channels = vec![first];
    while channels.len() < job.row.tasks() as usize {
        channels.push(session.open_channel()?);
    }
    let (queue, consumer_tag) = (TARGET.into(), CONSUMER_TAG.into());
    let consume = basic::Consume { queue, consumer_tag, no_ack: true, ..Default::default() };
    channels.iter().try_for_each(|&channel| session.call(channel, consume))?;
    discard(job, &prepared::deliveries(job, &channels)?, &mut session.wire)
}

fn read_chunks(job: &Job, mut wire: Wire) -> Result {
    let mut connection = stream::ClientConnection::new(Default::default(), NOW)?;
    loop {
        connection.output().write_to(&mut wire.socket)?;
        wire.read()?;
        let mut input = wire.unread();
        while let Some(event) = connection.handle_input(&mut input, NOW)? {
            if !matches!(event, stream::ClientEvent::Opened) {
                wire.keep(input.len());
                return discard(job, &prepared::chunks(job, 0)?, &mut wire);
            }
            connection.call(command::Subscribe::new(0, TARGET, OffsetSpec::First, 1))?;
        }
        wire.keep(input.len());
    }
}

/// Reads as many bytes as the job's blocks have.
fn discard(job: &Job, block: &[u8], wire: &mut Wire) -> Result {
    let mut missing = block.len() * (job.messages / job.row.block()) as usize;
    loop {
        missing = missing.checked_sub(wire.unread().len()).ok_or("too many bytes came")?;
        wire.keep(0);
        if missing == 0 {
            return Ok(());
        }
        wire.read()?;
    }
}

fn call(job: &Job, channel: u16, wire: &mut Wire) -> Result {
    let (mut request, mut round_trips) = (Vec::new(), RoundTrips::new(job));
    Frame::method(channel, basic::Qos::default()).encode(&mut request)?;
    while round_trips.is_call_due() {
        wire.socket.write_all(&request)?;
        wire.read()?;
        wire.keep(0);
    }
    Ok(())
}

/// Writes `size` publishes at a time. F8 and F10 then wait for all their confirms, and C1 for those of the
/// burst before.
fn publish(job: &Job, channel: u16, size: u64, session: &mut Session) -> Result {
    assert!(size.is_multiple_of(PERIOD));
    session.call(channel, confirm::Select::default())?;
    let (burst, wire) = (prepared::publishes(job, channel, size)?, &mut session.wire);
    let (mut sent, mut confirmed) = (0, 0);
    while sent < job.messages {
        let count = size.min(job.messages - sent);
        wire.socket.write_all(&burst[..burst.len() * count as usize / size as usize])?;
        sent += count;
        let ahead = if job.row == Row::C1 && sent < job.messages { size } else { 0 };
        while sent - confirmed > ahead {
            wire.read()?;
            walk(wire, |kind, payload| {
                if let (METHOD, Some(tag)) = (kind, payload.get(4..).and_then(<[u8]>::first_chunk))
                {
                    confirmed = u64::from_be_bytes(*tag).max(confirmed);
                }
            });
        }
    }
    Ok(())
}

fn consume(job: &Job, channel: u16, session: &mut Session) -> Result {
    session.call(channel, basic::Qos { prefetch_count: PREFETCH, ..Default::default() })?;
    session.call(channel, basic::Consume { queue: TARGET.into(), ..Default::default() })?;
    let (wire, mut ack, mut received, mut acked) = (&mut session.wire, Vec::new(), 0, 0);
    loop {
        walk(wire, |kind, _| received += u64::from(kind == BODY));
        let due = if received == job.messages { received } else { received - received % ACK_EVERY };
        if due > acked {
            ack.clear();
            Frame::method(channel, basic::Ack { delivery_tag: due, multiple: true })
                .encode(&mut ack)?;
            wire.socket.write_all(&ack)?;
            acked = due;
        }
        if acked == job.messages {
            return Ok(());
        }
        wire.read()?;
    }
}

/// Answers each read with as many prepared acks as it had deliveries.
fn acknowledge(job: &Job, channel: u16, session: &mut Session) -> Result {
    let (queue, consumer_tag) = (TARGET.into(), CONSUMER_TAG.into());
    session.call(channel, basic::Consume { queue, consumer_tag, ..Default::default() })?;
    let (wire, mut ack, mut received) = (&mut session.wire, Vec::new(), 0);
    Frame::method(channel, basic::Ack { delivery_tag: 1, multiple: false }).encode(&mut ack)?;
    let acks = ack.repeat(4096);
    loop {
        let mut count = 0;
        walk(wire, |kind, _| count += usize::from(kind == BODY));
        wire.socket.write_all(&acks[..count * ack.len()])?;
        received += count as u64;
        if received == job.messages {
            return Ok(());
        }
        wire.read()?;
    }
}

/// Takes the whole frames that have been read, and gives `visit` the type and payload of each.
fn walk(wire: &mut Wire, mut visit: impl FnMut(u8, &[u8])) {
    let mut input = wire.unread();
    while let Some((&[kind, _, _, size @ ..], rest)) = input.split_first_chunk::<7>()
        && let Some((payload, [_, rest @ ..])) =
            rest.split_at_checked(u32::from_be_bytes(size) as usize)
    {
        visit(kind, payload);
        input = rest;
    }
    wire.keep(input.len());
}
