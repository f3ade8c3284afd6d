//! An AMQP 0-9-1 connection that sorts what arrives by channel.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;

use bytes::Buf;
use harewire_codec::Limits;
use harewire_codec::amqp::{
    AnyMessage, ClientConnection, ConnectionError, Content, Frame, HandshakeError,
    HandshakeOptions, Item, Method, OwnedFrame, Properties, Reader, TableBuf, basic, channel,
    connection, exchange,
};

use super::line::Line;
use super::show;
use super::wire::Wire;

pub(super) struct Peer {
    pub(super) wire: Wire,
    pub(super) channels: BTreeMap<u16, Channel>,
    /// Heartbeats, and notices of blocking.
    pub(super) notices: VecDeque<&'static str>,
    /// The words of the last close, which differ between brokers.
    pub(super) reason: String,
    /// The address that the last request asked for a direct reply to.
    pub(super) reply_address: Option<String>,
    reader: Reader,
    frame_max: u32,
}

#[derive(Default)]
pub(super) struct Channel {
    pub(super) replies: VecDeque<String>,
    /// Deliveries and cancellations.
    pub(super) events: VecDeque<String>,
    /// Returns and confirms, in the order of their arrival.
    pub(super) receipts: Vec<(u64, String)>,
    pub(super) unconfirmed: Vec<u64>,
    /// `None` unless it confirms.
    pub(super) last_publish: Option<u64>,
    end: Option<String>,
}

impl Peer {
    pub(super) fn connect(addr: SocketAddr, line: &Line<'_>) -> Result<Self, String> {
        let mut options = HandshakeOptions::default();
        options.credentials = line.credentials();
        options.virtual_host = line.text("vhost").unwrap_or("/").into();
        options.connection_name = line.text("name").map(Into::into);
        options.heartbeat = Some(line.option("heartbeat").unwrap_or(0));
        options.frame_max = line.option("frame-max").unwrap_or(0);
        options.channel_max = line.option("channel-max").unwrap_or(0);
        if line.flag("incapable") {
            options.client_properties.push("capabilities", &TableBuf::new()).unwrap();
        }
        let mut wire = Wire::connect(addr);
        // Scenarios send frames that a connection would refuse, so it only logs in.
        let mut login = ClientConnection::new(options.into(), Default::default()).unwrap();
        login.output().write_to(&mut wire.output).unwrap();
        let frame_max = loop {
            let frame = read(&mut wire)?;
            if matches!(frame.view(), Frame::Method { method: Method::ConnectionTune(_), .. })
                && line.text("heartbeat").is_some()
            {
                Frame::HEARTBEAT.encode(&mut wire.heartbeat).unwrap();
            }
            let outcome = login.handle_input(&mut &frame.as_bytes()[..], Default::default());
            login.output().write_to(&mut wire.output).unwrap();
            match outcome {
                Ok(None) => {}
                Ok(Some(_)) => break login.negotiated().frame_max,
                Err(ConnectionError::Handshake(
                    HandshakeError::LoginRefused { code, .. }
                    | HandshakeError::VirtualHostRefused { code, .. },
                )) => {
                    wire.flush();
                    return Err(format!("connection closed {}", code.0));
                }
                Err(other) => return Err(format!("connection failed: {other}")),
            }
        };
        Ok(Self {
            wire,
            channels: BTreeMap::from([(0, Channel::default())]),
            notices: VecDeque::new(),
            reason: String::new(),
            reply_address: None,
            reader: Reader::default(),
            frame_max,
        })
    }

    pub(super) fn channel(&mut self, id: u16) -> &mut Channel {
        self.channels.entry(id).or_default()
    }

    pub(super) fn send(&mut self, id: u16, method: Method<'_>) {
        Frame::method(id, method).encode(&mut self.wire.output).unwrap();
    }

    /// Sends a method and returns its reply. One with no reply is followed by a round trip, which
    /// brings out any error.
    pub(super) fn call<'a>(
        &mut self,
        id: u16,
        method: impl Into<Method<'a>>,
    ) -> Result<Option<String>, String> {
        let method = method.into();
        self.send(id, method);
        if !method.expects_reply() {
            return self.round_trip(id).map(|()| None);
        }
        self.wait(id, |channel| channel.replies.pop_front()).map(Some)
    }

    pub(super) fn round_trip(&mut self, id: u16) -> Result<(), String> {
        let look = exchange::Declare {
            exchange: "amq.direct".into(),
            passive: true,
            ..Default::default()
        };
        assert_eq!(self.call(id, look)?.unwrap(), "exchange.declare-ok");
        Ok(())
    }

    pub(super) fn publish(
        &mut self,
        id: u16,
        method: basic::Publish<'_>,
        properties: Properties<'_>,
        body: &[u8],
    ) {
        let content = Content { channel: id, method, properties, body };
        content.encode(&mut self.wire.output, self.frame_max).unwrap();
        let channel = self.channel(id);
        if let Some(last) = &mut channel.last_publish {
            *last += 1;
            channel.unconfirmed.push(*last);
        }
    }

    /// Waits until the broker has dealt with every publish, and collects the returns and confirms.
    pub(super) fn receipts(&mut self, id: u16) -> Result<Vec<String>, String> {
        if self.channel(id).last_publish.is_none() {
            self.round_trip(id)?;
        }
        self.wait(id, |channel| channel.unconfirmed.is_empty().then_some(()))?;
        // Confirms may come in any order, so they are sorted. Returns keep their places.
        let mut receipts = std::mem::take(&mut self.channel(id).receipts);
        if receipts.iter().all(|&(number, _)| number > 0) {
            receipts.sort();
        }
        Ok(receipts.into_iter().map(|(_, text)| text).collect())
    }

    pub(super) fn wait<T>(
        &mut self,
        id: u16,
        take: impl Fn(&mut Channel) -> Option<T>,
    ) -> Result<T, String> {
        loop {
            if let Some(item) = take(self.channel(id)) {
                return Ok(item);
            }
            if let Some(end) = self.channel(id).end.take() {
                self.channels.remove(&id);
                return Err(end);
            }
            self.receive()?;
        }
    }

    /// Reads one message or other frame. Fails if the connection has ended.
    pub(super) fn receive(&mut self) -> Result<(), String> {
        let item = self.wire.read(|buffer| {
            let mut input = &buffer[..];
            let item = self.reader.read(&mut input).unwrap().map(|item| match item {
                Item::Message(message) => Ok(message.detach()),
                Item::Frame(_, raw) => Err(raw.as_bytes().into()),
                Item::Oversized(message) => panic!("{message:?}"),
            });
            buffer.advance(buffer.len() - input.len());
            item
        });
        let frame = match item? {
            Ok(message) => {
                self.receive_content(&message);
                return Ok(());
            }
            Err(mut frame) => OwnedFrame::decode(&mut frame, &Limits::default()).unwrap().unwrap(),
        };
        let Frame::Method { channel: id, method } = frame.view() else {
            self.notices.push_back(frame.view().name());
            return Ok(());
        };
        let name = method.name();
        let details = match method {
            Method::ConnectionClose(close) => {
                Frame::method(0, connection::CloseOk {}).encode(&mut self.wire.output).unwrap();
                self.wire.flush();
                self.reason = close.reply_text.to_string();
                return Err(format!("connection closed {}", close.reply_code.0));
            }
            Method::ChannelClose(close) => {
                Frame::method(id, channel::CloseOk {}).encode(&mut self.wire.output).unwrap();
                self.wire.flush();
                self.reason = close.reply_text.to_string();
                let (code, class, method) = (close.reply_code.0, close.class_id, close.method_id);
                self.channel(id).end = Some(format!("channel closed {code} by {class}.{method}"));
                return Ok(());
            }
            Method::ConnectionBlocked(_) | Method::ConnectionUnblocked(_) => {
                self.notices.push_back(name);
                return Ok(());
            }
            Method::BasicCancel(cancel) => {
                self.channel(id).events.push_back(format!("{name} {}", cancel.consumer_tag));
                return Ok(());
            }
            Method::BasicAck(basic::Ack { delivery_tag, multiple })
            | Method::BasicNack(basic::Nack { delivery_tag, multiple, .. }) => {
                let Channel { unconfirmed, receipts, .. } = self.channel(id);
                let covered = |n: &mut u64| *n == delivery_tag || multiple && *n < delivery_tag;
                let settled = unconfirmed.extract_if(.., covered);
                receipts.extend(settled.map(|n| (n, format!("{} {n}", &name["basic.".len()..]))));
                return Ok(());
            }
            Method::QueueDeclareOk(ok) => {
                format!(
                    " {} messages={} consumers={}",
                    ok.queue, ok.message_count, ok.consumer_count
                )
            }
            Method::QueuePurgeOk(ok) => format!(" messages={}", ok.message_count),
            Method::QueueDeleteOk(ok) => format!(" messages={}", ok.message_count),
            Method::BasicConsumeOk(ok) => format!(" {}", ok.consumer_tag),
            Method::BasicCancelOk(ok) => format!(" {}", ok.consumer_tag),
            _ => String::new(),
        };
        self.channel(id).replies.push_back(format!("{name}{details}"));
        Ok(())
    }

    fn receive_content(&mut self, content: &AnyMessage<'_>) {
        let reply_to = content.properties().reply_to().unwrap().unwrap_or_default().to_string();
        if reply_to.starts_with("amq.rabbitmq.reply-to.") {
            self.reply_address = Some(reply_to);
        }
        let message = |exchange: &[u8], key: &[u8], redelivered| {
            let [exchange, key, body] = [exchange, key, &content.body()].map(show::bytes);
            let again = if redelivered { " redelivered" } else { "" };
            format!("{exchange} {key} {body}{again}{}", show::properties(content.properties()))
        };
        let channel = self.channel(content.channel());
        match content.method() {
            Method::BasicDeliver(m) => {
                let message = message(m.exchange, m.routing_key, m.redelivered);
                channel
                    .events
                    .push_back(format!("#{} {}: {message}", m.delivery_tag, m.consumer_tag));
            }
            Method::BasicGetOk(m) => {
                let message = message(m.exchange, m.routing_key, m.redelivered);
                channel
                    .replies
                    .push_back(format!("#{} left={}: {message}", m.delivery_tag, m.message_count));
            }
            Method::BasicReturn(m) => {
                let message = message(m.exchange, m.routing_key, false);
                channel
                    .receipts
                    .push((0, format!("return {} {}: {message}", m.reply_code.0, m.reply_text)));
            }
            other => panic!("a broker sent {}", other.name()),
        }
    }
}

fn read(wire: &mut Wire) -> Result<OwnedFrame, String> {
    wire.read(|input| OwnedFrame::decode(input, &Limits::default()).unwrap())
}
