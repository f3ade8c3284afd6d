//! A client and a server under any calls, split reads, crossings, delays and cuts.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use harewire_codec::amqp::{ClientEvent, ConnectionError, Method, Properties, ServerEvent, Token};
use harewire_codec::amqp::{basic, channel, confirm, queue};
use harewire_codec::{BStr, SendError};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{Client, Server, client, declare, join_with_channels, reason, server};
use crate::connection::pattern;
use crate::support::check;

const CHANNELS: u16 = 3;

#[derive(Clone, Debug)]
enum Step {
    Open,
    Declare(u16),
    Get(u16),
    Select(u16),
    Publish(u16, usize),
    Deliver(u16, usize),
    ClientClosesChannel(u16),
    ServerClosesChannel(u16),
    ClientCloses,
    ServerCloses,
    /// This many bytes reach the server.
    Up(usize),
    Down(usize),
    Wait(u64),
    Cut,
}

fn step() -> impl Strategy<Value = Step> {
    let channel = || 1..=CHANNELS;
    let size = || prop_oneof![4 => 0..50usize, 1 => 4080..4100usize, 1 => 16_000..17_000usize];
    let read = || prop_oneof![1..100usize, 1..10_000usize, Just(usize::MAX)];
    prop_oneof![
        30 => Just(Step::Open),
        20 => channel().prop_map(Step::Declare),
        20 => channel().prop_map(Step::Get),
        10 => channel().prop_map(Step::Select),
        30 => (channel(), size()).prop_map(|(channel, size)| Step::Publish(channel, size)),
        30 => (channel(), size()).prop_map(|(channel, size)| Step::Deliver(channel, size)),
        20 => channel().prop_map(Step::ClientClosesChannel),
        15 => channel().prop_map(Step::ServerClosesChannel),
        1 => Just(Step::ClientCloses),
        1 => Just(Step::ServerCloses),
        50 => read().prop_map(Step::Up),
        50 => read().prop_map(Step::Down),
        5 => (0..70u64).prop_map(Step::Wait),
        1 => Just(Step::Cut),
    ]
}

#[test]
fn every_token_has_one_outcome_and_no_number_leaks() {
    let (crossings, survivors) = (Cell::new(0), Cell::new(0));
    check(200, vec(step(), 0..100), |steps| {
        let mut run = Run::new();
        steps.into_iter().enumerate().for_each(|(serial, step)| run.take(serial, step));
        run.settle();
        if run.client.is_open() {
            run.check_that_nothing_is_lost();
            survivors.set(survivors.get() + 1);
        }
        run.take(0, Step::Cut);
        assert_eq!(run.requests, BTreeMap::new(), "these requests had no outcome");
        crossings.set(crossings.get() + run.crossings);
    });
    assert!(crossings.get() > 30 && survivors.get() > 30, "{crossings:?}, {survivors:?}");
}

/// Requests and messages are named by the serial of their step, and the server echoes the name.
struct Run {
    client: Client,
    server: Server,
    /// The channel and the name of each request that has no outcome yet.
    requests: BTreeMap<Token, (u16, usize)>,
    /// The size and the confirm number of each publish that has not arrived.
    publishes: BTreeMap<usize, (usize, Option<u64>)>,
    /// How often each side has seen each number opened.
    client_opens: [u64; CHANNELS as usize + 1],
    server_opens: [u64; CHANNELS as usize + 1],
    /// The channel of each publish, as its number and its count of opens.
    published_on: BTreeMap<usize, (u16, u64)>,
    refused: Vec<(u16, u64)>,
    is_closing: [bool; CHANNELS as usize + 1],
    crossings: usize,
}

impl Run {
    fn new() -> Self {
        let server = server(|o| (o.channel_max, o.frame_max) = (CHANNELS, 4096));
        let (client, server) = join_with_channels(client(|_| ()), server);
        Self {
            client,
            server,
            requests: BTreeMap::new(),
            publishes: BTreeMap::new(),
            client_opens: Default::default(),
            server_opens: Default::default(),
            published_on: BTreeMap::new(),
            refused: Vec::new(),
            is_closing: Default::default(),
            crossings: 0,
        }
    }

    fn take(&mut self, serial: usize, step: Step) {
        let name = serial.to_string();
        let key = BStr::new(&name);
        match step {
            Step::Open => {
                if let Ok((channel, token)) = self.client.open_channel() {
                    self.client_opens[usize::from(channel)] += 1;
                    assert_eq!(self.requests.insert(token, (channel, serial)), None);
                }
            }
            Step::Declare(channel) => self.call(serial, channel, declare(&name).into()),
            Step::Get(channel) => {
                self.call(serial, channel, basic::Get { queue: key, ..Default::default() }.into());
            }
            Step::Select(channel) => self.call(serial, channel, confirm::Select::default().into()),
            Step::Publish(channel, size) => {
                let method = basic::Publish { routing_key: key, ..Default::default() };
                let body = Bytes::from(pattern(serial, size));
                if let Ok(number) = self.client.publish(channel, method, Properties::EMPTY, &body) {
                    self.publishes.insert(serial, (size, number));
                    let opens = self.client_opens[usize::from(channel)];
                    self.published_on.insert(serial, (channel, opens));
                }
            }
            Step::Deliver(channel, size) => {
                let delivery_tag = self.server_opens[usize::from(channel)];
                let method =
                    basic::Deliver { delivery_tag, routing_key: key, ..Default::default() };
                let body = Bytes::from(pattern(serial, size));
                self.server.send_message(channel, method, Properties::EMPTY, &body).ok();
            }
            Step::ClientClosesChannel(channel) => {
                let before = self.requests.len();
                self.call(serial, channel, channel::Close::default().into());
                self.is_closing[usize::from(channel)] |= self.requests.len() > before;
            }
            Step::ServerClosesChannel(channel) => {
                if self.server.close_channel(channel, &reason(404)).is_ok() {
                    self.refused.push((channel, self.server_opens[usize::from(channel)]));
                }
            }
            Step::ClientCloses => {
                let close = harewire_codec::amqp::connection::Close::default();
                self.call(serial, 0, close.into());
            }
            Step::ServerCloses => _ = self.server.close(&reason(320)),
            Step::Up(most) => self.server.receive(&mut self.client, most),
            Step::Down(most) => self.client.receive(&mut self.server, most),
            Step::Wait(seconds) => {
                self.client.now += Duration::from_secs(seconds);
                self.server.now = self.client.now;
            }
            Step::Cut => {
                self.client.handle_eof();
                self.server.handle_eof();
            }
        }
        for outcome in [self.drive_server(), self.drive_client()] {
            assert!(!matches!(outcome, Err(ConnectionError::Violation(_))), "{outcome:?}");
        }
    }

    fn call(&mut self, serial: usize, channel: u16, request: Method<'_>) {
        match self.client.call(channel, request) {
            Ok(token) => assert_eq!(self.requests.insert(token, (channel, serial)), None),
            Err(error) => {
                assert!(matches!(error, SendError::ChannelNotOpen(_) | SendError::Closed))
            }
        }
    }

    fn drive_server(&mut self) -> Result<(), ConnectionError> {
        self.server.handle(&[], |server, event| match event {
            ServerEvent::ChannelOpened { channel, .. } => {
                self.server_opens[usize::from(channel)] += 1;
            }
            ServerEvent::Request { channel, method, .. } => match method {
                Method::QueueDeclare(queue::Declare { queue, .. }) => {
                    server.send(channel, queue::DeclareOk { queue, ..Default::default() }).unwrap();
                }
                Method::BasicGet(basic::Get { queue, .. })
                    if serial_in(queue).is_multiple_of(2) =>
                {
                    server.send(channel, basic::GetEmpty { cluster_id: queue }).unwrap();
                }
                Method::BasicGet(basic::Get { queue, .. }) => {
                    let get_ok = basic::GetOk { routing_key: queue, ..Default::default() };
                    server.send_message(channel, get_ok, Properties::EMPTY, "x").unwrap();
                }
                _ => server.send(channel, confirm::SelectOk {}).unwrap(),
            },
            ServerEvent::Publish { message, number, .. } => {
                let (serial, channel) =
                    (serial_in(message.method().routing_key), message.channel());
                assert_eq!(self.publishes.remove(&serial), Some((message.body_size(), number)));
                let opens = self.server_opens[usize::from(channel)];
                assert_eq!(self.published_on[&serial], (channel, opens));
                assert!(*message.body() == pattern(serial, message.body_size()));
            }
            ServerEvent::ChannelClosed { .. } | ServerEvent::Closed => {}
            other => panic!("{other:?}"),
        })
    }

    fn drive_client(&mut self) -> Result<(), ConnectionError> {
        self.client.handle(&[], |_, event| {
            let (token, channel, name) = match &event {
                ClientEvent::Reply { token, channel, reply, .. } => match reply {
                    Method::QueueDeclareOk(ok) => (token, *channel, Some(ok.queue)),
                    Method::BasicGetEmpty(empty) => (token, *channel, Some(empty.cluster_id)),
                    _ => (token, *channel, None),
                },
                ClientEvent::Fetched { token, message, .. } => {
                    (token, message.channel(), Some(message.method().routing_key))
                }
                ClientEvent::Unanswered { token, channel, .. } => (token, *channel, None),
                ClientEvent::Delivery(delivery) => {
                    let (method, index) = (delivery.method(), usize::from(delivery.channel()));
                    assert_eq!(
                        method.delivery_tag, self.client_opens[index],
                        "an earlier channel's"
                    );
                    let body = pattern(serial_in(method.routing_key), delivery.body_size());
                    return assert!(*delivery.body() == body && !self.is_closing[index]);
                }
                ClientEvent::ChannelClosed { channel, reason, .. } => {
                    let was_closing = std::mem::take(&mut self.is_closing[usize::from(*channel)]);
                    assert!(was_closing || reason.is_some());
                    self.crossings += usize::from(was_closing && reason.is_some());
                    return assert!(self.requests.values().all(|(on, _)| on != channel));
                }
                ClientEvent::Closed => return assert!(self.requests.is_empty()),
                other => panic!("{other:?}"),
            };
            let (sent_on, serial) = self.requests.remove(token).expect("a second outcome");
            assert_eq!((channel, name.map_or(serial, serial_in)), (sent_on, serial));
        })
    }

    /// Lets everything arrive, and hangs up for a side that has ended.
    fn settle(&mut self) {
        while !self.client.output().is_empty() || !self.server.output().is_empty() {
            self.take(0, Step::Up(usize::MAX));
            self.take(0, Step::Down(usize::MAX));
        }
        if !self.client.is_open() || !self.server.is_open() {
            self.take(0, Step::Cut);
        }
    }

    fn check_that_nothing_is_lost(&mut self) {
        assert_eq!(self.requests, BTreeMap::new(), "these requests are stuck");
        for serial in self.publishes.keys() {
            assert!(self.refused.contains(&self.published_on[serial]), "{serial} was lost");
        }
        (1..=CHANNELS).for_each(|channel| self.take(0, Step::ClientClosesChannel(channel)));
        self.settle();
        let before = self.server_opens;
        (1..=CHANNELS).for_each(|_| self.take(0, Step::Open));
        self.settle();
        assert!((1..before.len()).all(|index| self.server_opens[index] == before[index] + 1));
        assert!(self.client.kept.is_empty() && self.server.kept.is_empty());
    }
}

fn serial_in(name: &BStr) -> usize {
    name.to_string().parse().unwrap()
}
