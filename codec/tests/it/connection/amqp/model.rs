//! A client connection between a model of RabbitMQ and a model of an application.
//!
//! The property tests and the `consumers` fuzz target share this file. Each pair of input bytes is
//! one step of either side, so the broker's frames come in every order that it could send them. The
//! broker panics where RabbitMQ would close the channel or the connection, or would not answer.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use harewire_codec::amqp::{
    ClientConnection, ClientEvent, ClientOptions, ConsumerId, Content, ContentMethod, Delivery,
    Frame, Item, Method, OffsetSpec, Properties, PropertiesBuf, PropertyFields, Reader, TableBuf,
    Token, basic, channel, confirm, connection, tx,
};

/// Runs `steps`, lets both sides finish, and checks that nothing was lost or reported twice.
pub(crate) fn check(steps: &[u8]) {
    let (mut broker, mut app) = (Broker::default(), App::new());
    if steps.len() % 2 == 1 {
        app.request(tx::Select {});
        app.is_transactional = true;
    }
    for &[step, choice] in steps.as_chunks().0.iter().take(300) {
        let choice = usize::from(choice);
        match step % 20 {
            0 | 1 => app.consume(choice),
            2 => app.stop(choice),
            3 => app.settle(choice),
            4 | 5 if app.is_transactional && choice % 2 == 0 => app.request(tx::Commit {}),
            4 | 5 if app.is_transactional => app.request(tx::Rollback {}),
            4 | 5 => app.publish(choice),
            6..=8 => app.read(&mut broker.output, choice % 4 + 1),
            9..=11 => broker.read(&mut app.connection, choice % 4 + 1),
            12..=14 => broker.deliver(choice),
            15 | 16 => broker.answer(choice),
            17 if choice % 4 == 0 => broker.cancel(choice / 4),
            _ => broker.confirm(choice),
        }
    }

    for index in 0..app.consumers.len() {
        app.cancel(index);
    }
    loop {
        app.read(&mut broker.output, usize::MAX);
        while !app.unread.is_empty() {
            app.requeue(0);
        }
        broker.read(&mut app.connection, usize::MAX);
        (0..broker.consumers.len()).for_each(|_| broker.answer(0));
        (0..broker.unconfirmed.len()).for_each(|_| broker.confirm(0));
        if broker.output.is_empty() {
            break;
        }
    }

    // What a transaction still holds counts as settled, since the next commit would do that.
    assert_eq!((broker.consumers.len(), app.tokens.len()), (0, 0));
    assert!(app.consumers.iter().all(|consumer| consumer.has_ended));
    for (tag, kind) in &broker.unacked {
        let may_stay = broker.undecidable.contains(tag);
        assert!(*kind == Kind::Stream || may_stay, "delivery {tag} is stuck");
    }
    assert_eq!(app.no_ack_deliveries, broker.no_ack_deliveries);
    assert!(app.unconfirmed.is_empty());
    assert_eq!(app.returned, broker.returned);
}

/// What a consumer reads. It travels as the name of its queue, and with each delivery.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Classic,
    Stream,
    NoAck,
}

const KINDS: [Kind; 3] = [Kind::Classic, Kind::Stream, Kind::NoAck];

#[derive(Default)]
struct Broker {
    input: Vec<u8>,
    output: VecDeque<Vec<u8>>,
    consumers: BTreeMap<Vec<u8>, Consumer>,
    last_tag: u64,
    unacked: BTreeMap<u64, Kind>,
    /// What has been settled since the last commit, for a rollback to undo.
    uncommitted: BTreeMap<u64, Kind>,
    /// Whether it has read an ack or nack of all deliveries, and not yet the fence behind that.
    is_before_fence: bool,
    /// What it delivered meanwhile, and what a transaction held during a `basic.recover`. The client
    /// cannot tell whether these are covered, so they wait for the channel's end.
    undecidable: BTreeSet<u64>,
    no_ack_deliveries: usize,
    published: u64,
    /// The body of each publish, and whether it is mandatory.
    unconfirmed: BTreeMap<u64, (u8, bool)>,
    /// How often each body was returned.
    returned: [usize; 3],
}

struct Consumer {
    /// Its kind and the application's index for it.
    queue: [u8; 2],
    owes_consume_ok: bool,
    owes_cancel_ok: bool,
    /// Whether the broker has cancelled it. RabbitMQ 4.3 keeps such a consumer.
    is_cancelled: bool,
}

impl Broker {
    fn send<'a>(&mut self, method: impl Into<Method<'a>>) {
        self.output.push_back(encode(1, method));
    }

    fn send_message(
        &mut self,
        method: impl ContentMethod,
        properties: Properties<'_>,
        body: &[u8],
    ) {
        let mut wire = Vec::new();
        Content { channel: 1, method, properties, body }.encode(&mut wire, 0).unwrap();
        self.output.push_back(wire);
    }

    fn read(&mut self, client: &mut ClientConnection, count: usize) {
        let mut wire = std::mem::take(&mut self.input);
        client.output().write_to(&mut wire).unwrap();
        let mut input = &wire[..];
        for _ in 0..count {
            match Reader::default().read(&mut input).unwrap() {
                Some(Item::Frame(Frame::Method { method, .. }, _)) => self.handle(method),
                Some(Item::Message(message)) => {
                    let message = message.select::<basic::Publish<'_>>().unwrap();
                    let publish = (message.body()[0], message.method().mandatory);
                    self.published += 1;
                    self.unconfirmed.insert(self.published, publish);
                }
                Some(other) => panic!("{other:?}"),
                None => break,
            }
        }
        self.input = input.into();
    }

    fn handle(&mut self, method: Method<'_>) {
        match method {
            Method::BasicConsume(request) => {
                let consumer = Consumer {
                    queue: [request.queue[0], request.queue[1]],
                    owes_consume_ok: true,
                    owes_cancel_ok: false,
                    is_cancelled: false,
                };
                let earlier = self.consumers.insert(request.consumer_tag.to_vec(), consumer);
                assert!(earlier.is_none(), "a tag is reused before its cancel is answered");
            }
            Method::BasicCancel(basic::Cancel { consumer_tag, nowait }) => {
                let Some(consumer) = self.consumers.get_mut(&**consumer_tag) else {
                    assert_eq!(consumer_tag, "harewire-fence", "a cancel is repeated");
                    self.is_before_fence = false;
                    return self.send(basic::CancelOk { consumer_tag });
                };
                assert!(!consumer.owes_consume_ok, "a cancel does not wait for consume-ok");
                assert!(!consumer.owes_cancel_ok, "a cancel is repeated");
                assert!(!nowait, "a cancel does not ask for the answer that frees its tag");
                consumer.owes_cancel_ok = true;
            }
            Method::BasicAck(basic::Ack { delivery_tag, multiple })
            | Method::BasicNack(basic::Nack { delivery_tag, multiple, .. }) => {
                let covered = match (delivery_tag, multiple) {
                    (0, true) => 0..=u64::MAX,
                    (_, true) => 0..=delivery_tag,
                    (_, false) => delivery_tag..=delivery_tag,
                };
                if delivery_tag == 0 {
                    self.is_before_fence = true;
                } else {
                    let kind = self.unacked.get(&delivery_tag).expect("406 for an unknown tag");
                    let is_requeue = matches!(method, Method::BasicNack(_)) && !multiple;
                    assert!(!is_requeue || *kind != Kind::Stream, "540 for a stream queue");
                }
                let settled = std::mem::take(&mut self.unacked).into_iter();
                let (mut settled, rest) = settled.partition(|(tag, _)| covered.contains(tag));
                self.unacked = rest;
                self.uncommitted.append(&mut settled);
            }
            Method::BasicRecover(_) => {
                self.unacked.clear();
                self.undecidable.extend(self.uncommitted.keys());
                self.send(basic::RecoverOk {});
            }
            Method::TxSelect(_) => self.send(tx::SelectOk {}),
            Method::TxCommit(_) => {
                self.uncommitted.clear();
                self.send(tx::CommitOk {});
            }
            Method::TxRollback(_) => {
                self.unacked.append(&mut self.uncommitted);
                self.send(tx::RollbackOk {});
            }
            other => panic!("the client sent {}", other.name()),
        }
    }

    /// Delivers to any consumer, also ahead of `consume-ok` and behind a cancel from either side.
    fn deliver(&mut self, choice: usize) {
        let Some((tag, consumer)) = pick(self.consumers.iter(), choice) else { return };
        let (tag, [kind, index]) = (tag.clone(), consumer.queue);
        let body = [kind, index];
        self.last_tag += 1;
        self.undecidable.extend(self.is_before_fence.then_some(self.last_tag));
        let mut headers = TableBuf::new();
        match KINDS[usize::from(kind)] {
            Kind::NoAck => self.no_ack_deliveries += 1,
            kind => _ = self.unacked.insert(self.last_tag, kind),
        }
        if KINDS[usize::from(kind)] == Kind::Stream {
            headers.push(OffsetSpec::KEY, 7_i64).unwrap();
        }
        let fields = PropertyFields { headers: Some(headers.view()), ..Default::default() };
        let (consumer_tag, delivery_tag) = (tag[..].into(), self.last_tag);
        let method = basic::Deliver { consumer_tag, delivery_tag, ..Default::default() };
        self.send_message(method, PropertiesBuf::new(&fields).unwrap().view(), &body);
    }

    fn answer(&mut self, choice: usize) {
        let due = self.consumers.iter().filter(|(_, c)| c.owes_consume_ok || c.owes_cancel_ok);
        let Some(tag) = pick(due, choice).map(|(tag, _)| tag.clone()) else { return };
        let consumer_tag = tag[..].into();
        if std::mem::take(&mut self.consumers.get_mut(&tag).unwrap().owes_consume_ok) {
            self.send(basic::ConsumeOk { consumer_tag });
        } else {
            self.consumers.remove(&tag);
            self.send(basic::CancelOk { consumer_tag });
        }
    }

    fn cancel(&mut self, choice: usize) {
        let Some(tag) = pick(self.consumers.keys(), choice).cloned() else { return };
        if !std::mem::replace(&mut self.consumers.get_mut(&tag).unwrap().is_cancelled, true) {
            self.send(basic::Cancel { consumer_tag: tag[..].into(), nowait: true });
        }
    }

    /// Confirms any publish, alone or with all before it, and returns it first if it can.
    fn confirm(&mut self, choice: usize) {
        let Some((&delivery_tag, &(body, mandatory))) = pick(self.unconfirmed.iter(), choice >> 3)
        else {
            return;
        };
        let multiple = choice & 1 != 0;
        self.unconfirmed.retain(|&tag, _| tag > delivery_tag || tag < delivery_tag && !multiple);
        if mandatory && choice & 2 != 0 {
            self.returned[usize::from(body)] += 1;
            self.send_message(basic::Return::default(), Properties::EMPTY, &[body]);
        }
        match choice & 6 {
            4 => self.send(basic::Nack { delivery_tag, multiple, requeue: false }),
            _ => self.send(basic::Ack { delivery_tag, multiple }),
        }
    }
}

struct App {
    connection: ClientConnection,
    is_transactional: bool,
    consumers: Vec<Started>,
    /// The requests that have no reply yet.
    tokens: BTreeSet<Token>,
    unread: Vec<(ConsumerId, Delivery<'static>)>,
    /// The highest tag that it may have settled with `multiple` or `basic.recover`.
    covered: u64,
    no_ack_deliveries: usize,
    unconfirmed: BTreeMap<u64, u8>,
    returned: [usize; 3],
}

struct Started {
    id: ConsumerId,
    has_ended: bool,
}

impl App {
    fn new() -> Self {
        let mut options = ClientOptions::default();
        options.queue_reused_tags = true;
        let mut connection = ClientConnection::new(options, Duration::ZERO).unwrap();
        let login = [
            encode(0, connection::Start { mechanisms: "PLAIN".into(), ..Default::default() }),
            encode(0, connection::Tune::default()),
            encode(0, connection::OpenOk::default()),
        ];
        connection.handle_input(&mut &login.concat()[..], Duration::ZERO).unwrap();
        connection.open_channel().unwrap();
        let opened = encode(1, channel::OpenOk::default());
        connection.handle_input(&mut &opened[..], Duration::ZERO).unwrap();
        connection.send(1, confirm::Select { nowait: true }).unwrap();
        connection.output().write_to(&mut std::io::sink()).unwrap();
        Self {
            connection,
            is_transactional: false,
            consumers: Vec::new(),
            tokens: BTreeSet::new(),
            unread: Vec::new(),
            covered: 0,
            no_ack_deliveries: 0,
            unconfirmed: BTreeMap::new(),
            returned: [0; 3],
        }
    }

    fn request<'a>(&mut self, method: impl Into<Method<'a>>) {
        self.tokens.extend(self.connection.send(1, method).unwrap());
    }

    fn consume(&mut self, choice: usize) {
        let (tag, kind) = [("", 0), ("a", 0), ("a", 1), ("b", 0), ("", 1), ("c", 2)][choice % 6];
        let Ok(index) = u8::try_from(self.consumers.len()) else { return };
        let mut arguments = TableBuf::new();
        if KINDS[usize::from(kind)] == Kind::Stream {
            arguments.push(OffsetSpec::KEY, "first").unwrap();
        }
        let queue = [kind, index];
        let request = basic::Consume {
            queue: queue[..].into(),
            consumer_tag: tag.into(),
            no_ack: KINDS[usize::from(kind)] == Kind::NoAck,
            arguments: arguments.view(),
            ..Default::default()
        };
        match self.connection.consume(1, request) {
            Ok((id, token)) => {
                self.consumers.push(Started { id, has_ended: false });
                self.tokens.insert(token);
            }
            Err(_) => {
                let holds_tag =
                    |c: &Started| self.connection.consumer_tag(c.id) == Some(tag.into());
                assert!(self.consumers.iter().any(|c| !c.has_ended && holds_tag(c)));
            }
        }
    }

    fn cancel(&mut self, index: usize) {
        let consumer = &self.consumers[index];
        assert_eq!(self.connection.cancel(consumer.id), !consumer.has_ended);
        self.read(&mut VecDeque::new(), 0);
    }

    fn stop(&mut self, choice: usize) {
        let Some(index) = pick(0..self.consumers.len(), choice / 3) else { return };
        let id = self.consumers[index].id;
        match (choice % 3, self.connection.consumer_tag(id).map(|tag| tag.to_owned())) {
            (0, _) => return self.cancel(index),
            (1, Some(tag)) => {
                self.request(basic::Cancel { consumer_tag: tag.as_ref(), nowait: true })
            }
            _ => {
                self.connection.abandon(id);
                self.consumers[index].has_ended = true;
            }
        }
        self.read(&mut VecDeque::new(), 0);
    }

    fn requeue(&mut self, index: usize) {
        let (consumer, delivery) = self.unread.remove(index);
        self.connection.requeue(consumer, &delivery);
    }

    fn settle(&mut self, choice: usize) {
        let Some(index) = pick(0..self.unread.len(), choice / 16) else { return };
        let delivery_tag = self.unread[index].1.delivery_tag();
        let (method, covered): (Method<'_>, _) = match choice % 16 {
            0 => (basic::Nack { delivery_tag: 0, multiple: true, requeue: true }.into(), u64::MAX),
            1 => (basic::Recover { requeue: true }.into(), u64::MAX),
            _ if delivery_tag <= self.covered => return self.requeue(index),
            2 | 3 => (basic::Ack { delivery_tag, multiple: true }.into(), delivery_tag),
            4 => (basic::Nack { delivery_tag, multiple: true, requeue: true }.into(), delivery_tag),
            5..10 if !self.is_transactional => {
                (self.unread.remove(index).1.ack().into(), self.covered)
            }
            _ => return self.requeue(index),
        };
        self.covered = covered;
        self.request(method);
    }

    fn publish(&mut self, choice: usize) {
        let (body, mandatory) = ((choice % 3) as u8, !choice.is_multiple_of(4));
        let method = basic::Publish { mandatory, ..Default::default() };
        let number = self.connection.publish(1, method, Properties::EMPTY, &[body]).unwrap();
        self.unconfirmed.insert(number.unwrap(), body);
    }

    fn read(&mut self, frames: &mut VecDeque<Vec<u8>>, count: usize) {
        let wire = frames.drain(..count.min(frames.len())).collect::<Vec<_>>().concat();
        let mut input = &wire[..];
        while let Some(event) = self.connection.handle_input(&mut input, Duration::ZERO).unwrap() {
            match event {
                ClientEvent::Delivery(delivery) => self.receive(&delivery),
                ClientEvent::Reply { token, .. } | ClientEvent::Unanswered { token, .. } => {
                    assert!(self.tokens.remove(&token));
                }
                ClientEvent::Cancelled { consumer: Some(consumer), .. }
                | ClientEvent::ConsumerEnded { consumer, .. } => {
                    let consumer = self.consumers.iter_mut().find(|c| c.id == consumer).unwrap();
                    assert!(!std::mem::replace(&mut consumer.has_ended, true), "a second end");
                }
                ClientEvent::Returned(message) => assert!(self.connection.awaits_confirm(&message)),
                ClientEvent::Confirm(confirm) => {
                    for number in confirm.numbers() {
                        let body = self.unconfirmed.remove(&number).expect("a second outcome");
                        if let Some(message) = &confirm.returned {
                            assert_eq!(*message.body(), [body]);
                            self.returned[usize::from(body)] += 1;
                        }
                    }
                }
                other => panic!("{other:?}"),
            }
        }
    }

    fn receive(&mut self, delivery: &Delivery<'_>) {
        let [kind, index] = *delivery.body() else { panic!("{delivery:?}") };
        let intended = &self.consumers[usize::from(index)];
        self.no_ack_deliveries += usize::from(KINDS[usize::from(kind)] == Kind::NoAck);
        match self.connection.consumer_of(delivery) {
            Some(id) => {
                assert!(id == intended.id && !intended.has_ended);
                if !id.no_ack() {
                    self.unread.push((id, delivery.detach()));
                }
            }
            None => assert!(intended.has_ended && intended.id.no_ack()),
        }
    }
}

fn encode<'a>(channel: u16, method: impl Into<Method<'a>>) -> Vec<u8> {
    let mut wire = Vec::new();
    Frame::method(channel, method).encode(&mut wire).unwrap();
    wire
}

fn pick<T>(mut items: impl Iterator<Item = T> + Clone, choice: usize) -> Option<T> {
    let index = choice.checked_rem(items.clone().count())?;
    items.nth(index)
}
