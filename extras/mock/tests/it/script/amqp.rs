//! The commands of AMQP 0-9-1.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use harewire_codec::amqp::{
    Method, Table, basic, channel, confirm, connection, exchange, queue, tx,
};

use super::amqp_peer::Peer;
use super::context::Script;
use super::line::{Line, Outcome, hex};

impl Script<'_> {
    pub(super) fn run_amqp(&mut self, line: &Line<'_>) -> Outcome {
        let outcome = self.amqp_command(line);
        if let Some(peer) = self.peers.get_mut(&self.connection) {
            self.aliases.extend(peer.reply_address.take().map(|address| ("@reply", address)));
            self.reason = peer.reason.clone();
        }
        if outcome.as_ref().is_err_and(|end| end.starts_with("connection")) {
            self.peers.remove(&self.connection);
        }
        for word in outcome.iter().flatten().flat_map(|line| line.split([' ', ':'])) {
            self.aliases.extend(word.starts_with("amq.gen-").then(|| ("@queue", word.into())));
            self.aliases.extend(word.starts_with("amq.ctag-").then(|| ("@tag", word.into())));
        }
        outcome
    }

    fn peer(&mut self) -> Result<&mut Peer, String> {
        if !self.peers.contains_key(&self.connection) {
            self.amqp_command(&Line::new("connect"))?;
        }
        Ok(self.peers.get_mut(&self.connection).unwrap())
    }

    pub(super) fn open_channel(&mut self, confirms: bool) -> Result<&mut Peer, String> {
        let id = self.channel;
        let peer = self.peer()?;
        if !peer.channels.contains_key(&id) {
            peer.call(id, channel::Open::default())?;
            if confirms {
                peer.call(id, confirm::Select::default())?;
                peer.channel(id).last_publish = Some(0);
            }
        }
        Ok(peer)
    }

    fn amqp_command(&mut self, line: &Line<'_>) -> Outcome {
        let id = self.channel;
        Ok(match line.command {
            "connect" => {
                self.peers.insert(self.connection.clone(), Peer::connect(self.addrs().0, line)?);
                vec!["connected".into()]
            }
            "disconnect" => {
                let reply = self.peer()?.call(0, connection::Close::default())?;
                self.peers.remove(&self.connection);
                reply.into_iter().collect()
            }
            "drop" => {
                self.peers.remove(&self.connection);
                Vec::new()
            }
            // Waits for a heartbeat or a notice of blocking.
            "notice" => loop {
                match self.peer()?.notices.pop_front() {
                    Some(notice) => break vec![notice.into()],
                    None => self.peer()?.receive()?,
                }
            },
            // Sends bytes, if any are given, and waits in silence for the connection to end.
            "end" => {
                let peer = self.open_channel(true)?;
                peer.wire.heartbeat.clear();
                peer.wire.output.extend(hex(line.word(0)));
                loop {
                    peer.receive()?;
                }
            }
            // Sends bytes, and returns the channel's close if they cause one.
            "send" => {
                let peer = self.open_channel(true)?;
                peer.wire.output.extend(hex(line.word(0)));
                peer.round_trip(id).map(|()| Vec::new())?
            }
            "recv" => {
                let (count, peer) = (line.number(0), self.open_channel(true)?);
                let enough = |events: &mut VecDeque<String>| {
                    (events.len() >= count).then(|| events.drain(..count).collect::<Vec<_>>())
                };
                let mut events = peer.wait(id, |channel| enough(&mut channel.events))?;
                if line.flag("sorted") {
                    events
                        .iter_mut()
                        .for_each(|text| *text = text.split_once(' ').unwrap().1.into());
                    events.sort();
                }
                events
            }
            "quiet" => {
                self.open_channel(true)?.round_trip(id)?;
                self.linger();
                let peer = self.peer()?;
                peer.round_trip(id)?;
                let events: Vec<_> = peer.channel(id).events.drain(..).collect();
                if events.is_empty() { vec!["nothing".into()] } else { events }
            }
            // Returns what has arrived unasked so far, and reads no further.
            "early" => {
                let events = self.peer()?.channel(id).events.drain(..);
                vec![format!("[{}]", events.collect::<Vec<_>>().join(", "))]
            }
            // Its outcome is left for a later command to find.
            "ack" if line.flag("nowait") => {
                self.peer()?.send(id, method(line, Table::EMPTY));
                Vec::new()
            }
            "bounce" => self.bounce(line)?,
            "turns" => self.turns(line.number(0))?,
            "publish" => self.publish(line)?,
            "receipts" => self.peer()?.receipts(id)?,
            "await" => self.await_queue(line)?,
            // Empties a queue, and returns the bodies in order.
            "drain" => vec![format!("[{}]", self.drain(line.word(0))?.join(" "))],
            "shards" => self.shards(line)?,
            _ => {
                let table = line.table();
                let method = method(line, table.view());
                let peer = self.open_channel(true)?;
                let mut lines = Vec::from_iter(peer.call(id, method)?);
                match method {
                    Method::ChannelClose(_) => drop(peer.channels.remove(&id)),
                    Method::ConfirmSelect(_) => {
                        peer.channel(id).last_publish.get_or_insert(0);
                    }
                    Method::TxCommit(_) => drop(lines.splice(..0, peer.receipts(id)?)),
                    _ => {}
                }
                lines
            }
        })
    }

    /// Waits, on a connection of its own, until a queue has so many messages or is `gone`.
    fn await_queue(&mut self, line: &Line<'_>) -> Outcome {
        let (name, consumers) = (line.word(0), line.text("consumers").unwrap_or("0"));
        let (look, wanted) = match line.word(1) {
            // A passive declare would count as use, and keep a queue from expiring.
            "gone" => (format!("publish '' {name} probe mandatory"), "return 312".into()),
            count => (
                format!("declare {name} passive"),
                format!("queue.declare-ok {name} messages={count} consumers={consumers}"),
            ),
        };
        let connection = std::mem::replace(&mut self.connection, "observer".into());
        let outcome = self.poll(|script| {
            let found = script.run_amqp(&Line::new(&look)).map_or_else(|end| end, |l| l.concat());
            if found.starts_with(&wanted) { Ok(()) } else { Err(found) }
        });
        self.connection = connection;
        outcome
    }

    /// Publishes each body and waits for its confirm: all at once with `burst`, never with `nowait`.
    fn publish(&mut self, line: &Line<'_>) -> Outcome {
        let (id, properties, mut receipts) = (self.channel, line.properties(), Vec::new());
        let method = basic::Publish {
            exchange: line.name(0),
            routing_key: line.name(1),
            mandatory: line.flag("mandatory"),
            immediate: line.flag("immediate"),
            ..Default::default()
        };
        let peer = self.open_channel(true)?;
        for body in line.list(2) {
            peer.publish(id, method, properties.view(), body.as_bytes());
            if !line.flag("burst") && !line.flag("nowait") {
                receipts.extend(peer.receipts(id)?);
            }
        }
        peer.wire.flush();
        if line.flag("burst") {
            receipts = peer.receipts(id)?;
        }
        Ok(Vec::from_iter((!receipts.is_empty()).then(|| receipts.join(", "))))
    }

    fn drain(&mut self, queue: &str) -> Outcome {
        let (id, mut bodies) = (self.channel, Vec::new());
        let get = basic::Get { queue: queue.into(), no_ack: true, ..Default::default() };
        let peer = self.open_channel(true)?;
        while let Some(body) = peer.call(id, get)?.unwrap().split(' ').nth(4) {
            bodies.push(body.to_owned());
        }
        Ok(bodies)
    }

    /// Gets and requeues a message until it stays away, or so many times.
    fn bounce(&mut self, line: &Line<'_>) -> Outcome {
        let (id, mut deliveries) = (self.channel, 0);
        let get = basic::Get { queue: line.name(0), ..Default::default() };
        let peer = self.open_channel(true)?;
        while deliveries < line.number(1) && peer.call(id, get)?.unwrap().starts_with('#') {
            peer.call(id, basic::Nack { delivery_tag: 0, multiple: true, requeue: true })?;
            deliveries += 1;
        }
        Ok(vec![format!("deliveries={deliveries}")])
    }

    /// Acknowledges deliveries one by one, and names the consumers that got any. RabbitMQ draws
    /// lots for the order.
    fn turns(&mut self, count: u64) -> Outcome {
        let (id, mut served) = (self.channel, BTreeSet::new());
        let peer = self.peer()?;
        for delivery_tag in 1..=count {
            let event = peer.wait(id, |channel| channel.events.pop_front())?;
            served.insert(event.split([' ', ':']).nth(1).unwrap().to_owned());
            peer.call(id, basic::Ack { delivery_tag, multiple: false })?;
        }
        Ok(vec![format!("served {}", Vec::from_iter(served).join(" "))])
    }

    /// Publishes 100 values twice, as the routing key or as the property or header that is named,
    /// and sums up how some queues share them. Which queue gets which differs between brokers.
    fn shards(&mut self, line: &Line<'_>) -> Outcome {
        for value in (1..=100).chain(1..=100) {
            let rest = match line.word(1) {
                "key" => format!("{value} {value}"),
                name => format!("same {value} {name}={value}"),
            };
            self.publish(&Line::new(&format!("publish {} {rest} nowait", line.word(0))))?;
        }
        let id = self.channel;
        self.peer()?.receipts(id)?;
        let (mut homes, mut sizes) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
        for queue in line.list(2) {
            let bodies = self.drain(&queue)?;
            sizes.push(bodies.len());
            for body in bodies {
                homes.entry(body).or_default().insert(queue.clone());
            }
        }
        let mut summary = format!(
            "messages={} queues-used={} values-split={}",
            sizes.iter().sum::<usize>(),
            sizes.iter().filter(|&&size| size > 0).count(),
            homes.values().filter(|queues| queues.len() > 1).count(),
        );
        if line.flag("compare") {
            summary += &format!(" first-has-most={}", sizes[0] > 140);
        }
        Ok(vec![summary])
    }
}

fn method<'a>(line: &Line<'a>, arguments: Table<'a>) -> Method<'a> {
    let (ticket, first, second, routing_key) = (0, line.name(0), line.name(1), line.name(2));
    let [passive, durable, exclusive, auto_delete, internal, nowait] =
        ["passive", "durable", "exclusive", "auto-delete", "internal", "nowait"]
            .map(|f| line.flag(f));
    let [if_unused, if_empty, no_ack, multiple, requeue, global] =
        ["if-unused", "if-empty", "no-ack", "multiple", "requeue", "global"].map(|f| line.flag(f));
    match line.command {
        "x.declare" => exchange::Declare {
            ticket,
            exchange: first,
            kind: second,
            passive,
            durable,
            auto_delete,
            internal,
            nowait,
            arguments,
        }
        .into(),
        "x.delete" => exchange::Delete { ticket, exchange: first, if_unused, nowait }.into(),
        "x.bind" => exchange::Bind {
            ticket,
            destination: first,
            source: second,
            routing_key,
            nowait,
            arguments,
        }
        .into(),
        "x.unbind" => exchange::Unbind {
            ticket,
            destination: first,
            source: second,
            routing_key,
            nowait,
            arguments,
        }
        .into(),
        "declare" => queue::Declare {
            ticket,
            queue: first,
            passive,
            durable,
            exclusive,
            auto_delete,
            nowait,
            arguments,
        }
        .into(),
        "bind" => {
            queue::Bind { ticket, queue: first, exchange: second, routing_key, nowait, arguments }
                .into()
        }
        "unbind" => {
            queue::Unbind { ticket, queue: first, exchange: second, routing_key, arguments }.into()
        }
        "purge" => queue::Purge { ticket, queue: first, nowait }.into(),
        "delete" => queue::Delete { ticket, queue: first, if_unused, if_empty, nowait }.into(),
        "qos" => basic::Qos {
            prefetch_size: line.option("size").unwrap_or(0),
            prefetch_count: line.number(0),
            global,
        }
        .into(),
        "consume" => basic::Consume {
            ticket,
            queue: first,
            consumer_tag: second,
            no_local: false,
            no_ack,
            exclusive,
            nowait,
            arguments,
        }
        .into(),
        "cancel" => basic::Cancel { consumer_tag: first, nowait }.into(),
        "get" => basic::Get { ticket, queue: first, no_ack }.into(),
        "ack" => basic::Ack { delivery_tag: line.number(0), multiple }.into(),
        "nack" => basic::Nack { delivery_tag: line.number(0), multiple, requeue }.into(),
        "reject" => basic::Reject { delivery_tag: line.number(0), requeue }.into(),
        "recover" => basic::Recover { requeue }.into(),
        "confirm" => confirm::Select { nowait }.into(),
        "tx" => tx::Select {}.into(),
        "commit" => tx::Commit {}.into(),
        "rollback" => tx::Rollback {}.into(),
        "flow" => channel::Flow { active: line.flag("on") }.into(),
        "open" => channel::Open::default().into(),
        "close" => channel::Close::default().into(),
        other => panic!("unknown command {other}"),
    }
}
