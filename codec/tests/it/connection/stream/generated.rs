//! A client and a server under any calls, split reads, crossings, delays and cuts.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use harewire_codec::SendError;
use harewire_codec::stream::{ClientEvent, ConnectionError, Frame, OffsetSpec, ResponseCode};
use harewire_codec::stream::{ServerEvent, command};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{Client, Server, client, deliver, join, reason, server};
use crate::connection::pattern;
use crate::support::check;

#[derive(Clone, Debug)]
enum Step {
    /// Under this id or a free one, and with this credit. A credit of 0 names a missing stream.
    Subscribe(Option<u8>, u16),
    Unsubscribe(u8),
    /// Under this id or a free one.
    Declare(Option<u8>),
    Delete(u8),
    Query {
        is_forgotten: bool,
    },
    Publish(Vec<usize>),
    Deliver(u8),
    Finish(u8),
    ClientCloses,
    ServerCloses,
    /// This many bytes reach the server.
    Up(usize),
    Down(usize),
    Wait(u64),
    Cut,
}

fn step() -> impl Strategy<Value = Step> {
    let id = || 0..3u8;
    let read = || prop_oneof![1..40usize, 1..2000usize, Just(usize::MAX)];
    prop_oneof![
        30 => (proptest::option::of(id()), 0..5u16).prop_map(|(id, n)| Step::Subscribe(id, n)),
        10 => id().prop_map(Step::Unsubscribe),
        15 => proptest::option::of(id()).prop_map(Step::Declare),
        10 => id().prop_map(Step::Delete),
        15 => any::<bool>().prop_map(|is_forgotten| Step::Query { is_forgotten }),
        15 => vec(0..900usize, 0..4).prop_map(Step::Publish),
        60 => id().prop_map(Step::Deliver),
        40 => id().prop_map(Step::Finish),
        1 => Just(Step::ClientCloses),
        1 => Just(Step::ServerCloses),
        50 => read().prop_map(Step::Up),
        50 => read().prop_map(Step::Down),
        5 => (0..70u64).prop_map(Step::Wait),
        1 => Just(Step::Cut),
    ]
}

#[test]
fn every_request_has_one_outcome_and_no_id_or_credit_leaks() {
    let (chunks, survivors) = (Cell::new(0), Cell::new(0));
    check(120, vec(step(), 0..120), |steps| {
        let mut run = Run::new();
        steps.into_iter().for_each(|step| run.take(step));
        run.settle();
        if run.client.is_open() {
            run.check_that_nothing_is_lost();
            survivors.set(survivors.get() + 1);
        }
        run.take(Step::Cut);
        assert_eq!(run.requests, BTreeMap::new(), "these requests had no outcome");
        chunks.set(chunks.get() + run.chunks);
    });
    assert!(chunks.get() > 100 && survivors.get() > 30, "{chunks:?}, {survivors:?}");
}

/// A subscription as one side sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Subscription {
    id: u8,
    /// The correlation id that made it, which each of its chunks holds.
    made_by: u32,
    initial: u16,
    /// The credit that the server has, or the chunks that the client holds.
    count: u16,
}

#[derive(Debug, PartialEq)]
enum Request {
    Subscribe(Subscription),
    Unsubscribe(u8),
    Other,
}

struct Run {
    client: Client,
    server: Server,
    /// The requests that have no outcome yet.
    requests: BTreeMap<u32, Request>,
    /// The requests that were made under an id which the client said was free.
    under_free_ids: BTreeSet<u32>,
    consuming: BTreeMap<u8, Subscription>,
    serving: BTreeMap<u8, Subscription>,
    publishers: BTreeSet<u8>,
    /// The size of each entry that was published, by its id, and how many have arrived.
    entries: Vec<usize>,
    arrived: usize,
    chunks: usize,
}

impl Run {
    fn new() -> Self {
        let (client, server) = join(client(|_| ()), server(|o| o.frame_max = 1000));
        Self {
            client,
            server,
            requests: BTreeMap::new(),
            under_free_ids: BTreeSet::new(),
            consuming: BTreeMap::new(),
            serving: BTreeMap::new(),
            publishers: BTreeSet::new(),
            entries: Vec::new(),
            arrived: 0,
            chunks: 0,
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Subscribe(chosen, initial) => {
                let id = chosen.unwrap_or_else(|| self.client.reserve_subscription_id().unwrap());
                let made = self.call(command::Subscribe::new(id, "s", OffsetSpec::First, initial));
                self.under_free_ids.extend(made.filter(|_| chosen.is_none()));
                self.requests.extend(made.map(|made_by| {
                    (made_by, Request::Subscribe(Subscription { id, made_by, initial, count: 0 }))
                }));
            }
            Step::Unsubscribe(id) => {
                let made =
                    self.call(command::Unsubscribe { subscription_id: id, correlation_id: 0 });
                self.requests.extend(made.map(|made| (made, Request::Unsubscribe(id))));
            }
            Step::Declare(chosen) => {
                let publisher_id =
                    chosen.unwrap_or_else(|| self.client.reserve_publisher_id().unwrap());
                let made =
                    self.call(command::DeclarePublisher { publisher_id, ..Default::default() });
                self.under_free_ids.extend(made.filter(|_| chosen.is_none()));
            }
            Step::Delete(publisher_id) => {
                self.call(command::DeletePublisher { publisher_id, correlation_id: 0 });
            }
            Step::Query { is_forgotten } => {
                if let (Some(id), true) = (self.call(command::QueryOffset::default()), is_forgotten)
                {
                    self.client.forget(id);
                    self.requests.remove(&id);
                }
            }
            Step::Publish(sizes) => {
                _ = self.client.publish(0, |entries| {
                    for size in sizes {
                        let id = self.entries.len();
                        entries.push(id as u64, &pattern(id, size)[..]).unwrap();
                        self.entries.push(size);
                    }
                });
            }
            Step::Deliver(id) => {
                let ready = self.serving.get_mut(&id).filter(|served| served.count > 0);
                if let (Some(served), true) = (ready, self.server.is_open()) {
                    served.count -= 1;
                    deliver(&mut self.server, id, &served.made_by.to_be_bytes());
                }
            }
            Step::Finish(id) => {
                if let Some(held) = self.consuming.get_mut(&id).filter(|held| held.count > 0) {
                    held.count -= 1;
                    self.client.finish_chunk(id);
                }
            }
            Step::ClientCloses => _ = self.call(command::Close::default()),
            Step::ServerCloses => _ = self.server.close(&reason(15)),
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

    fn call<'a>(&mut self, request: impl Into<Frame<'a>>) -> Option<u32> {
        let outcome = self.client.call(request);
        let id = outcome.inspect_err(|error| assert_eq!(*error, SendError::Closed)).ok()?;
        assert_eq!(self.requests.insert(id, Request::Other), None);
        Some(id)
    }

    fn drive_server(&mut self) -> Result<(), ConnectionError> {
        self.server.handle(&[], |server, event| {
            let request = match event {
                ServerEvent::Request { command, .. } => command,
                ServerEvent::Publish { publish, .. } => {
                    for entry in publish.entries().map(Result::unwrap) {
                        let message = pattern(self.arrived, self.entries[self.arrived]);
                        assert_eq!(entry.publishing_id, self.arrived as u64);
                        assert!(entry.entry == harewire_codec::stream::Entry::Simple(&message));
                        self.arrived += 1;
                    }
                    return;
                }
                ServerEvent::Closed => return,
                other => panic!("{other:?}"),
            };
            let correlation_id = request.correlation_id().unwrap_or_default();
            let code = |is_ok| ResponseCode(if is_ok { 1 } else { 17 });
            let was_free = self.under_free_ids.contains(&correlation_id);
            let response: Frame<'_> = match request {
                Frame::Subscribe(subscribe) => {
                    let (id, initial) = (subscribe.subscription_id(), subscribe.credit());
                    let is_taken = self.serving.contains_key(&id);
                    assert!(!(is_taken && was_free));
                    let response_code = code(!is_taken && initial > 0);
                    if response_code == ResponseCode::OK {
                        let made_by = correlation_id;
                        self.serving
                            .insert(id, Subscription { id, made_by, initial, count: initial });
                    }
                    command::SubscribeResponse { correlation_id, response_code }.into()
                }
                Frame::Unsubscribe(request) => {
                    let response_code =
                        code(self.serving.remove(&request.subscription_id).is_some());
                    command::UnsubscribeResponse { correlation_id, response_code }.into()
                }
                Frame::DeclarePublisher(request) => {
                    let is_new = self.publishers.insert(request.publisher_id);
                    assert!(is_new || !was_free);
                    let response_code = code(is_new);
                    command::DeclarePublisherResponse { correlation_id, response_code }.into()
                }
                Frame::DeletePublisher(request) => {
                    let response_code = code(self.publishers.remove(&request.publisher_id));
                    command::DeletePublisherResponse { correlation_id, response_code }.into()
                }
                Frame::Credit(credit) => {
                    let served = self.serving.get_mut(&credit.subscription_id).unwrap();
                    served.count += credit.credit as u16;
                    return assert!(served.count <= served.initial);
                }
                _ => command::QueryOffsetResponse { correlation_id, ..Default::default() }.into(),
            };
            server.send(response).unwrap();
        })
    }

    fn drive_client(&mut self) -> Result<(), ConnectionError> {
        self.client.handle(&[], |_, event| match event {
            ClientEvent::Response { correlation_id, response, .. } => {
                let is_ok = response.response_code() == Some(ResponseCode::OK);
                match self.requests.remove(&correlation_id).expect("a second outcome") {
                    Request::Subscribe(new) if is_ok => _ = self.consuming.insert(new.id, new),
                    Request::Unsubscribe(id) => _ = self.consuming.remove(&id),
                    _ => {}
                }
            }
            ClientEvent::Unanswered { correlation_id, .. } => {
                self.requests.remove(&correlation_id).expect("a second outcome");
            }
            ClientEvent::Delivery { deliver, frame, .. } => {
                let held = self.consuming.get_mut(&deliver.subscription_id()).unwrap();
                assert!(frame.as_bytes().ends_with(&held.made_by.to_be_bytes()), "another's chunk");
                held.count += 1;
                assert!(held.count <= held.initial);
                self.chunks += 1;
            }
            ClientEvent::Closed => assert!(self.requests.is_empty()),
            other => panic!("{other:?}"),
        })
    }

    /// Lets everything arrive, and hangs up for a side that has ended.
    fn settle(&mut self) {
        while !self.client.output().is_empty() || !self.server.output().is_empty() {
            self.take(Step::Up(usize::MAX));
            self.take(Step::Down(usize::MAX));
        }
        if !self.client.is_open() || !self.server.is_open() {
            self.take(Step::Cut);
        }
    }

    fn check_that_nothing_is_lost(&mut self) {
        assert_eq!(self.requests, BTreeMap::new(), "these requests are stuck");
        assert_eq!(self.arrived, self.entries.len());
        for held in self.consuming.clone().values() {
            (0..held.count).for_each(|_| self.take(Step::Finish(held.id)));
        }
        self.settle();
        // With no more than half of its credit, a subscription would never resume.
        assert!(self.serving.values().all(|served| served.count > served.initial / 2));

        while let Ok(id) = self.client.reserve_subscription_id() {
            self.take(Step::Subscribe(Some(id), 1));
        }
        while let Ok(id) = self.client.reserve_publisher_id() {
            self.take(Step::Declare(Some(id)));
        }
        self.settle();
        assert_eq!((self.serving.len(), self.publishers.len()), (256, 256));
    }
}
