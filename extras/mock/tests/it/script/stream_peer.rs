//! A Stream connection, and the commands that it sends.

use std::collections::VecDeque;
use std::net::SocketAddr;

use harewire_codec::Limits;
use harewire_codec::message::{Data, Message};
use harewire_codec::stream::{
    Batch, BatchBuilder, ClientConnection, Compression, ConnectionError, Entry, Frame,
    HandshakeError, HandshakeOptions, OffsetSpec, OwnedFrame, PublishBuilder, Scratch, Side,
    StringsBuf, command,
};

use super::line::{Line, Outcome, hex};
use super::show;
use super::wire::Wire;

pub(super) struct Peer {
    wire: Wire,
    addr: SocketAddr,
    replies: VecDeque<String>,
    /// The confirm or error of each publishing id.
    receipts: Vec<(u64, String)>,
    /// Whatever came unasked.
    pub(super) events: VecDeque<OwnedFrame>,
    /// The correlation id of the consumer update that was shown last.
    update: u32,
    pub(super) reason: String,
}

impl Peer {
    pub(super) fn connect(addr: SocketAddr, line: &Line<'_>) -> Result<(Self, String), String> {
        let mut options = HandshakeOptions::default();
        options.credentials = line.credentials();
        options.virtual_host = line.text("vhost").unwrap_or("/").into();
        options.connection_name = line.text("name").map(Into::into);
        options.heartbeat = Some(line.option("heartbeat").unwrap_or(0));
        let mut wire = Wire::connect(addr);
        let mut client = ClientConnection::new(options.into(), Default::default()).unwrap();
        let agreed = loop {
            client.output().write_to(&mut wire.output).unwrap();
            let frame = read(&mut wire)?;
            if matches!(frame.view(), Frame::Tune(_)) && line.text("heartbeat").is_some() {
                Frame::HEARTBEAT.encode(&mut wire.heartbeat).unwrap();
            }
            match client.handle_input(&mut &frame.as_bytes()[..], Default::default()) {
                Ok(None) => {}
                Ok(Some(_)) => break client.negotiated().clone(),
                Err(ConnectionError::Handshake(
                    HandshakeError::LoginRefused { code, .. }
                    | HandshakeError::VirtualHostRefused { code, .. },
                )) => return Err(format!("connection refused {}", code.name().unwrap())),
                Err(other) => return Err(format!("connection failed: {other}")),
            }
        };
        let commands = agreed.commands.unwrap();
        let mut commands: Vec<_> = commands.view().iter().map(|c| (c.key, c.max_version)).collect();
        commands.sort_unstable();
        let commands: Vec<_> = commands.iter().map(|(key, max)| format!("{key}v{max}")).collect();
        let summary =
            format!("connected frame-max={} commands={}", agreed.frame_max, commands.join(","));
        let (replies, receipts, events, reason) = Default::default();
        Ok((Self { wire, addr, replies, receipts, events, update: 0, reason }, summary))
    }

    pub(super) fn run(&mut self, line: &Line<'_>) -> Outcome {
        let (correlation_id, first, second, map) = (7, line.name(0), line.name(1), line.map());
        let strings =
            |index| StringsBuf::from_items(line.list(index).iter().map(String::as_str)).unwrap();
        let (names, keys);
        let frame: Frame<'_> = match line.command {
            "s.publish" => return self.publish(line),
            "s.receipts" => return self.receipts(line.number(0)),
            "s.recv" => return self.recv(line),
            "s.early" => return Ok(vec![format!("{} events", self.events.len())]),
            "s.end" => {
                self.wire.heartbeat.clear();
                self.wire.output.extend(hex(line.word(0)));
                loop {
                    self.receive()?;
                }
            }
            "s.create" => {
                command::Create { correlation_id, stream: first, arguments: map.view() }.into()
            }
            "s.delete" => command::Delete { correlation_id, stream: first }.into(),
            "s.stats" => command::StreamStats { correlation_id, stream: first }.into(),
            "s.metadata" => {
                names = strings(0);
                command::Metadata { correlation_id, streams: names.view() }.into()
            }
            "s.create-super" => {
                (names, keys) = (strings(1), strings(2));
                let (partitions, binding_keys, arguments) = (names.view(), keys.view(), map.view());
                command::CreateSuperStream {
                    correlation_id,
                    super_stream: first,
                    partitions,
                    binding_keys,
                    arguments,
                }
                .into()
            }
            "s.delete-super" => {
                command::DeleteSuperStream { correlation_id, super_stream: first }.into()
            }
            "s.partitions" => command::Partitions { correlation_id, super_stream: first }.into(),
            "s.route" => {
                command::Route { correlation_id, super_stream: first, routing_key: second }.into()
            }
            "s.publisher" => {
                let reference = line.list(2).concat();
                let declare = command::DeclarePublisher {
                    correlation_id,
                    publisher_id: line.number(0),
                    stream: second,
                    reference: reference.as_str().into(),
                };
                return self.call(declare).map(Vec::from_iter);
            }
            "s.resolve" => {
                let (offset, properties) = (spec(line.word(1)), None);
                command::ResolveOffsetSpec { correlation_id, stream: first, offset, properties }
                    .into()
            }
            "s.delete-publisher" => {
                command::DeletePublisher { correlation_id, publisher_id: line.number(0) }.into()
            }
            "s.sequence" => {
                command::QueryPublisherSequence { correlation_id, stream: first, reference: second }
                    .into()
            }
            "s.subscribe" => {
                let subscribe = command::Subscribe::new(
                    line.number(0),
                    second,
                    spec(line.word(2)),
                    line.number(3),
                );
                if map.view().is_empty() {
                    subscribe
                } else {
                    subscribe.with_properties(map.view())
                }
                .into()
            }
            "s.unsubscribe" => {
                command::Unsubscribe { correlation_id, subscription_id: line.number(0) }.into()
            }
            "s.credit" => {
                command::Credit { subscription_id: line.number(0), credit: line.number(1) }.into()
            }
            "s.store" => {
                command::StoreOffset { stream: first, reference: second, offset: line.number(2) }
                    .into()
            }
            "s.offset" => {
                command::QueryOffset { correlation_id, stream: first, reference: second }.into()
            }
            "s.answer" => command::ConsumerUpdateResponse {
                correlation_id: self.update,
                offset: spec(line.word(0)),
                ..Default::default()
            }
            .into(),
            "s.close" => command::Close { correlation_id, ..Default::default() }.into(),
            other => panic!("unknown command {other}"),
        };
        self.call(frame).map(Vec::from_iter)
    }

    /// Sends a command and returns its response. One with no response is followed by a round trip.
    fn call<'a>(&mut self, frame: impl Into<Frame<'a>>) -> Result<Option<String>, String> {
        let frame = frame.into();
        frame.encode(&mut self.wire.output).unwrap();
        if frame.correlation_id().is_none() || frame.is_response() {
            return self.round_trip().map(|()| None);
        }
        while self.replies.is_empty() {
            self.receive()?;
        }
        Ok(self.replies.pop_front())
    }

    pub(super) fn round_trip(&mut self) -> Result<(), String> {
        self.call(command::Metadata::default()).map(drop)
    }

    /// `s.publish PUBLISHER IDS BODIES`. Each entry is confirmed before the next is sent, which
    /// makes it a chunk, unless `burst` puts all in one frame or `batch` all in one entry.
    fn publish(&mut self, line: &Line<'_>) -> Outcome {
        let ids: Vec<u64> = line.list(1).iter().map(|id| id.parse().unwrap()).collect();
        let (bodies, publisher) = (line.list(2), line.number(0));
        let step = if line.flag("burst") { ids.len() } else { 1 };
        let mut receipts = Vec::new();
        for (ids, some) in ids.chunks(step).zip(bodies.chunks(step)) {
            let mut frames = PublishBuilder::new(&mut self.wire.output, publisher, 0);
            for (&id, body) in ids.iter().zip(some) {
                if line.flag("batch") {
                    let mut batch = BatchBuilder::new(Compression::NONE);
                    bodies.iter().for_each(|body| batch.push(Data(body.as_bytes())).unwrap());
                    // Brokers never decompress, so a label is all that it takes.
                    let compression = Compression(line.option("compression").unwrap_or(0));
                    frames.push_batch(id, Batch { compression, ..batch.finish().unwrap() })
                } else if let Some(value) = line.text("filter") {
                    frames.push_filtered(id, value, Data(body.as_bytes()))
                } else if line.flag("hex") {
                    frames.push(id, hex(body))
                } else {
                    frames.push(id, Data(body.as_bytes()))
                }
                .unwrap();
            }
            drop(frames);
            self.wire.flush();
            if !line.flag("nowait") {
                receipts.extend(self.receipts(ids.len())?);
            }
        }
        Ok(Vec::from_iter((!receipts.is_empty()).then(|| receipts.join(", "))))
    }

    fn receipts(&mut self, count: usize) -> Outcome {
        while self.receipts.len() < count {
            self.receive()?;
        }
        self.receipts.sort();
        Ok(self.receipts.drain(..).map(|(id, verdict)| format!("{verdict} {id}")).collect())
    }

    /// `s.recv N` waits for N events, and with `records` for N records in any number of chunks.
    fn recv(&mut self, line: &Line<'_>) -> Outcome {
        let mut lines = Vec::new();
        while lines.len() < line.number(0) {
            let event = self.next_event(line)?;
            match event.split_once(": ").filter(|_| line.flag("records")) {
                Some((_, records)) => lines.extend(records.split(' ').map(String::from)),
                None => lines.push(event),
            }
        }
        if line.flag("sorted") {
            lines.sort();
        }
        Ok(if line.flag("records") { vec![lines.join(" ")] } else { lines })
    }

    pub(super) fn next_event(&mut self, line: &Line<'_>) -> Result<String, String> {
        while self.events.is_empty() {
            self.receive()?;
        }
        let event = self.events.pop_front().unwrap();
        Ok(match event.view() {
            Frame::Deliver(deliver) => chunk(deliver, line),
            Frame::MetadataUpdate(m) => {
                format!("metadata-update {} {}", m.response_code.name().unwrap(), m.stream)
            }
            Frame::CreditResponse(m) => {
                format!("credit-response {} {}", m.subscription_id, m.response_code.name().unwrap())
            }
            Frame::ConsumerUpdate(m) => {
                self.update = m.correlation_id;
                format!("consumer-update {} active={}", m.subscription_id, m.active)
            }
            other => other.name().into(),
        })
    }

    /// Reads one frame. Fails if the connection has ended.
    fn receive(&mut self) -> Result<(), String> {
        let frame = read(&mut self.wire)?;
        let mut words =
            Vec::from_iter(frame.view().response_code().map(|c| c.name().unwrap().into()));
        match frame.view() {
            Frame::Close(close) => {
                let correlation_id = close.correlation_id;
                let response = command::CloseResponse { correlation_id, ..Default::default() };
                Frame::from(response).encode(&mut self.wire.output).unwrap();
                self.wire.flush();
                self.reason = close.reason.to_string();
                return Err(format!("connection closed {}", close.response_code.name().unwrap()));
            }
            Frame::PublishConfirm(m) => {
                self.receipts.extend(m.publishing_ids.iter().map(|id| (id, "confirm".into())));
                return Ok(());
            }
            Frame::PublishError(m) => {
                let errors = m
                    .errors
                    .iter()
                    .map(|e| (e.publishing_id, e.response_code.name().unwrap().into()));
                self.receipts.extend(errors);
                return Ok(());
            }
            Frame::QueryOffsetResponse(m) => words.push(m.offset.to_string()),
            Frame::ResolveOffsetSpecResponse(m) => words.push(m.offset.to_string()),
            Frame::QueryPublisherSequenceResponse(m) => words.push(m.sequence.to_string()),
            Frame::RouteResponse(m) => words.extend(m.streams.iter().map(ToString::to_string)),
            Frame::PartitionsResponse(m) => words.extend(m.streams.iter().map(ToString::to_string)),
            Frame::StreamStatsResponse(m) => {
                words.extend(m.stats.iter().map(|stat| format!("{}={}", stat.key, stat.value)));
                words[1..].sort();
            }
            Frame::MetadataResponse(m) => {
                words.extend(m.streams.iter().map(|stream| {
                    let leader = m.broker(stream.leader_reference);
                    let here = leader.map(|node| {
                        node.port == u32::from(self.addr.port())
                            && node.host == self.addr.ip().to_string()
                    });
                    let (code, replicas) =
                        (stream.response_code.name().unwrap(), stream.replica_references);
                    format!(
                        "({} {code} leader-here={here:?} replicas={})",
                        stream.stream,
                        replicas.len()
                    )
                }));
                words.sort();
                words.push(format!("nodes={}", m.brokers.len()));
            }
            _ if words.is_empty() => {
                self.events.push_back(frame);
                return Ok(());
            }
            _ => {}
        }
        self.replies.push_back(words.join(" "));
        Ok(())
    }
}

/// A chunk as `offset=body` for each record. `header` adds the header, and `sections` shows each
/// record's sections in place of its body.
fn chunk(deliver: command::Deliver<'_>, line: &Line<'_>) -> String {
    let header = deliver.chunk().header();
    let mut records = Vec::new();
    for entry in deliver.chunk().entries().unwrap() {
        match entry.unwrap() {
            Entry::Simple(record) => records.push(record.to_vec()),
            Entry::Batch(batch) => {
                let plain = Batch { compression: Compression::NONE, ..batch };
                records.extend(plain.records(&mut Scratch::new()).unwrap().map(Vec::from));
            }
        }
    }
    let mut text = format!("subscription {}", deliver.subscription_id());
    if line.flag("header") {
        let (entries, count, epoch) = (header.num_entries(), header.num_records(), header.epoch());
        let (data, trailer, bloom) =
            (header.data_length(), header.trailer_length(), header.bloom_size());
        text += &format!(" entries={entries} records={count} epoch={epoch} data={data}");
        text +=
            &format!(" trailer={trailer} bloom={bloom} version={}", Frame::from(deliver).version());
    }
    text.push(':');
    for (offset, record) in (header.first_offset()..).zip(&records) {
        let message = Message::from_bytes(record);
        text += &match line.flag("sections") {
            true => format!(" {offset}={:?}", message.sections().flatten().collect::<Vec<_>>()),
            false => format!(" {offset}={}", show::bytes(&message.payload())),
        };
    }
    text
}

fn spec(text: &str) -> OffsetSpec {
    match (text, text.strip_prefix("T:")) {
        ("none", _) => OffsetSpec::None,
        ("first", _) => OffsetSpec::First,
        ("last", _) => OffsetSpec::Last,
        ("next", _) => OffsetSpec::Next,
        (_, Some(time)) => OffsetSpec::TimestampMillis(time.parse().unwrap()),
        _ => OffsetSpec::Offset(text.parse().unwrap()),
    }
}

fn read(wire: &mut Wire) -> Result<OwnedFrame, String> {
    wire.read(|input| OwnedFrame::decode(input, Side::Server, &Limits::default()).unwrap())
}
