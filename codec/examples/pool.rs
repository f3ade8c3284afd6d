//! A pooling proxy: each channel of each client becomes a channel of one connection to the broker.
//!
//! `cargo run --example pool amqp://USER:PASSWORD@HOST:PORT/VHOST`. Clients log in as that user.
//! They share what belongs to the connection: exclusive queues last as long as it does, an error
//! that closes it closes every client, and a client that stops reading holds up the others.

#[path = "shared/polled.rs"]
mod polled;

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::task::Poll;
use std::time::Duration;

use harewire_codec::amqp::{self, ClientConnection, ClientEvent, CloseReason, ConnectionError};
use harewire_codec::amqp::{ReplyCode, ServerConnection, ServerEvent, basic, connection};
use harewire_codec::{Protocol, SendError, Uri};
use smol::Async;

use self::polled::{Peer, Result};

/// While this much waits for a socket, those who would add to it are not read.
const BACKLOG: usize = 1 << 20;

/// Each client, with the broker's number for each of its channels.
type Clients = BTreeMap<u64, (Peer<ServerConnection>, BTreeMap<u16, u16>)>;
/// The client and its number for each of the broker's channels.
type Routes = BTreeMap<u16, (u64, u16)>;

fn main() -> Result<()> {
    let uri = std::env::args().nth(1).ok_or("give a broker's URI")?;
    let uri = Some(Uri::parse_as(&uri, Protocol::Amqp)?).filter(|uri| uri.tls.is_none());
    let uri = uri.ok_or("this example has no TLS")?;
    let listener = Async::<TcpListener>::bind(([127, 0, 0, 1], 0))?;
    println!("connect to amqp://{}", listener.get_ref().local_addr()?);
    let mut clients = Clients::new();
    loop {
        let Err(error) = serve(&uri, &listener, &mut clients) else { return Ok(()) };
        let Some(ConnectionError::Closed(reason)) = error.downcast_ref() else { return Err(error) };
        clients.values_mut().for_each(|(client, _)| _ = client.connection.close(reason));
    }
}

/// Connects to the broker, and serves clients until that connection ends.
fn serve(uri: &Uri, listener: &Async<TcpListener>, clients: &mut Clients) -> Result<()> {
    let connection =
        ClientConnection::new(amqp::HandshakeOptions::from(uri).into(), Duration::ZERO)?;
    let mut broker = Peer::new(TcpStream::connect((uri.host.as_str(), uri.port))?, connection)?;
    let (mut routes, mut options) = (Routes::new(), amqp::ServerOptions::default());
    options.defer_replies = true;
    smol::block_on(smol::future::poll_fn(|cx| -> Poll<Result<()>> {
        while listener.poll_readable(cx).is_ready() {
            while let Ok((socket, _)) = listener.get_ref().accept() {
                let id = clients.last_key_value().map_or(0, |(last, _)| last + 1);
                let client =
                    Peer::new(socket, ServerConnection::new(options.clone(), Duration::ZERO));
                clients.extend(client.map(|client| (id, (client, BTreeMap::new()))));
            }
        }
        let upstream = &mut broker.connection;
        let has_room = upstream.is_open() && upstream.output().len() < BACKLOG;
        clients.retain(|&id, (client, numbers)| {
            let outcome = client.poll(cx, has_room, |client, event, now| match event {
                ServerEvent::Login(_) | ServerEvent::Open { .. } => admit(&event, client, uri, now),
                event => Ok(from_client(event, (id, client, numbers), upstream, &mut routes)?),
            });
            if !client.connection.is_open() || outcome.is_ready() {
                let mut own = routes.iter().filter(|(_, route)| route.0 == id).peekable();
                if own.peek().is_none() && client.connection.accept_close().is_ok() {
                    cx.waker().wake_by_ref();
                }
                own.for_each(|(&number, _)| {
                    _ = upstream.close_channel(number, &Default::default())
                });
            }
            if outcome.is_ready() {
                routes.retain(|_, route| route.0 != id);
            }
            outcome.is_pending()
        });
        let has_room = clients.values_mut().all(|(it, _)| it.connection.output().len() < BACKLOG);
        broker.poll(cx, has_room, |upstream, event, _| {
            // A client's channel can end while the broker's events for it are on their way.
            from_broker(event, upstream, clients, &mut routes).ok();
            Ok(())
        })
    }))
}

fn admit(
    event: &ServerEvent<'_>,
    client: &mut ServerConnection,
    uri: &Uri,
    now: Duration,
) -> Result<()> {
    let ours = (uri.credentials.user(), uri.credentials.password());
    Ok(match event {
        ServerEvent::Login(login) if (login.user(), login.password()) != ours => {
            client.close(&CloseReason::new(ReplyCode::ACCESS_REFUSED, "wrong user or password"))
        }
        ServerEvent::Open { virtual_host, .. } if *virtual_host != uri.virtual_host => {
            client.close(&CloseReason::new(ReplyCode::NOT_ALLOWED, "no such vhost"))
        }
        _ => client.accept(now),
    }?)
}

fn from_client(
    event: ServerEvent<'_>,
    (id, client, numbers): (u64, &mut ServerConnection, &mut BTreeMap<u16, u16>),
    upstream: &mut ClientConnection,
    routes: &mut Routes,
) -> std::result::Result<(), SendError> {
    let Some(channel) = event.channel() else {
        let ServerEvent::Request { .. } = event else { return Ok(()) };
        return client.close(&CloseReason::new(ReplyCode::NOT_IMPLEMENTED, "the login is shared"));
    };
    let number = numbers.get(&channel).copied().unwrap_or_default();
    let sent = match event {
        ServerEvent::ChannelOpenRequested { .. } => upstream.open_channel().map(|(number, _)| {
            numbers.insert(channel, number);
            routes.insert(number, (id, channel));
        }),
        ServerEvent::Request { method, .. } => upstream.send(number, method).map(drop),
        ServerEvent::Publish { message, .. } => {
            upstream.publish(number, message.method(), message.properties(), &message).map(drop)
        }
        ServerEvent::ChannelCloseRequested { reason, .. } => {
            upstream.close_channel(number, &reason).map(drop)
        }
        _ => Err(SendError::ChannelNotOpen(channel)),
    };
    if let Err(error) = sent {
        if routes.get(&number) == Some(&(id, channel)) {
            routes.remove(&number);
            upstream.close_channel(number, &Default::default()).ok();
        }
        client
            .close_channel(channel, &CloseReason::new(ReplyCode::PRECONDITION_FAILED, error))
            .ok();
    }
    Ok(())
}

fn from_broker(
    event: ClientEvent<'_>,
    upstream: &mut ClientConnection,
    clients: &mut Clients,
    routes: &mut Routes,
) -> Result<()> {
    let Some(number) = event.channel() else {
        let news: amqp::Method<'_> = match event {
            ClientEvent::Blocked { reason, .. } => connection::Blocked { reason }.into(),
            ClientEvent::Unblocked => connection::Unblocked {}.into(),
            _ => return Ok(()),
        };
        let all = clients.values_mut().map(|(client, _)| &mut client.connection);
        all.filter(|it| it.client_can("connection.blocked")).for_each(|it| _ = it.send(0, news));
        return Ok(());
    };
    let &(id, channel) = routes.get(&number).ok_or("its client has gone")?;
    let client = &mut clients.get_mut(&id).ok_or("its client has gone")?.0.connection;
    match event {
        ClientEvent::Reply { reply, .. } => client.send(channel, reply)?,
        ClientEvent::Delivery(m) => client.send_message(channel, m.method(), m.properties(), &m)?,
        ClientEvent::Returned(m) => client.send_message(channel, m.method(), m.properties(), &m)?,
        ClientEvent::Fetched { message: m, .. } => {
            client.send_message(channel, m.method(), m.properties(), &m)?;
        }
        ClientEvent::Confirm(amqp::Confirm { delivery_tag, multiple, ack, .. }) => match ack {
            true => client.send(channel, basic::Ack { delivery_tag, multiple })?,
            false => {
                client.send(channel, basic::Nack { delivery_tag, multiple, requeue: false })?
            }
        },
        ClientEvent::Cancelled { consumer_tag, .. } => {
            client.send(channel, basic::Cancel { consumer_tag, nowait: true })?;
        }
        ClientEvent::Oversized { .. } => {
            routes.remove(&number);
            upstream.close_channel(number, &Default::default())?;
            client.close_channel(channel, &CloseReason::new(ReplyCode(311), "body too large"))?;
        }
        ClientEvent::ChannelClosed { reason, .. } => match (routes.remove(&number), reason) {
            (_, Some(reason)) if client.close_reason().is_some() => client.close(&reason)?,
            (_, Some(reason)) => client.close_channel(channel, &reason)?,
            (_, None) => {}
        },
        _ => {}
    }
    Ok(())
}
