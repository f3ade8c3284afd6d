//! Forwarding the bytes, closes and resets of one connection in both directions.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use harewire_codec::stream::Side;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::rewrite::Rewriter;
use super::shared::Shared;
use super::upstream::End;

/// The most that is read at once, which is also the most that waits for a slow receiver.
pub(super) const READ_SIZE: usize = 64 * 1024;
/// How long the remaining bytes of a side that has reset may wait for a slow receiver.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(250);
/// No client sends more than this before the broker's first byte.
const MAX_GREETING: usize = 64 * 1024;

/// The broker has refused TLS before sending any data, as it does for a bad client certificate in
/// TLS 1.3. The client is still waiting.
pub(super) struct Unanswered {
    /// What the client has sent.
    pub(super) greeting: Vec<u8>,
    pub(super) cause: io::Error,
}

struct Relay<'a> {
    shared: &'a Shared,
    connection: u64,
    /// What the client has sent, kept until the broker's first byte.
    greeting: RefCell<Option<Vec<u8>>>,
    /// The side whose socket failed first.
    broken: Cell<Option<Side>>,
    tls_failure: Cell<Option<io::Error>>,
}

/// One direction.
struct Pump<'a> {
    relay: &'a Relay<'a>,
    from: Side,
    reader: &'a mut (dyn AsyncRead + Unpin),
    writer: &'a mut (dyn AsyncWrite + Unpin),
    rewriter: Option<Rewriter>,
}

/// A socket has failed, and [`Relay::broken`] says whose.
struct Broken;

enum Step {
    /// These bytes of a read did not fit into the receiver's socket.
    Left(Vec<u8>),
    Closed,
}

/// Relays until both sides have closed, or one has failed. `rewriter` applies to the server's
/// bytes.
pub(super) async fn run(
    shared: &Shared,
    mut client: End,
    mut server: End,
    rewriter: Option<Rewriter>,
) -> Result<(), Unanswered> {
    let protocol = shared.upstream.protocol;
    let connection = shared.live().open([client.socket.peer, server.socket.peer], protocol);
    let relay = &Relay {
        shared,
        connection,
        greeting: Some(Vec::new()).into(),
        broken: None.into(),
        tls_failure: None.into(),
    };
    let pump =
        |from, reader, writer, rewriter| Pump { relay, from, reader, writer, rewriter }.run();
    let mut up = pin!(pump(Side::Client, &mut *client.reader, &mut *server.writer, None));
    let mut down = pin!(pump(Side::Server, &mut *server.reader, &mut *client.writer, rewriter));
    // A side that is under back-pressure or half-closed is not read, so its reset needs a watcher.
    let (mut client_failed, mut server_failed) =
        (pin!(client.socket.failed()), pin!(server.socket.failed()));

    let (mut is_up, mut is_down) = (true, true);
    while (is_up || is_down) && relay.broken.get().is_none() {
        tokio::select! {
            _ = &mut up, if is_up => is_up = false,
            _ = &mut down, if is_down => is_down = false,
            () = &mut client_failed => relay.fail(Side::Client),
            () = &mut server_failed => relay.fail(Side::Server),
        }
    }

    let mut outcome = Ok(());
    if let Some(side) = relay.broken.get() {
        // Its earlier bytes, such as the reason for a close, can still be read.
        let (rest, is_open) = if side == Side::Client { (up, is_up) } else { (down, is_down) };
        if is_open {
            tokio::time::timeout(DRAIN_TIMEOUT, rest).await.ok();
        }
        shared.live().hang_up(connection, side, true);
        match (relay.tls_failure.take(), relay.greeting.take()) {
            (Some(cause), Some(greeting)) => outcome = Err(Unanswered { greeting, cause }),
            (failure, _) => {
                if let Some(cause) = failure {
                    shared.output().fault(format!("connection {connection}: TLS failed: {cause}"));
                }
                client.socket.reset_on_drop();
                server.socket.reset_on_drop();
            }
        }
    }
    shared.live().close(connection);
    outcome
}

impl Relay<'_> {
    fn fail(&self, side: Side) {
        self.broken.set(self.broken.get().or(Some(side)));
    }

    fn observe(&self, from: Side, bytes: &[u8]) {
        let mut greeting = self.greeting.borrow_mut();
        greeting.take_if(|said| from == Side::Server || said.len() + bytes.len() > MAX_GREETING);
        greeting.iter_mut().for_each(|said| said.extend_from_slice(bytes));
        self.shared.live().data(self.connection, from, bytes);
    }
}

impl Pump<'_> {
    async fn run(mut self) -> Result<(), Broken> {
        // Nothing more is read until all is written, which passes back-pressure on.
        while let Step::Left(bytes) = poll_fn(|cx| self.poll_step(cx)).await? {
            self.send(&bytes).await?;
        }
        let unfinished = self.rewriter.take().map(Rewriter::into_held).unwrap_or_default();
        self.send(&unfinished).await?;
        // After a write has consumed the reset, a read only returns end of file.
        if self.relay.broken.get() == Some(self.from) {
            return Err(Broken);
        }
        self.relay.shared.live().hang_up(self.relay.connection, self.from, false);
        // This fails if the receiver has gone, which the other direction reports.
        self.writer.shutdown().await.ok();
        Ok(())
    }

    async fn send(&mut self, bytes: &[u8]) -> Result<(), Broken> {
        let sent = async { self.writer.write_all(bytes).await.and(self.writer.flush().await) };
        sent.await.map_err(|_| self.fail_receiver())
    }

    /// Reads once and writes once. It must not wait in between, because the buffer is shared.
    fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Result<Step, Broken>> {
        let mut buffer = self.relay.shared.buffer.borrow_mut();
        let mut buffer = ReadBuf::new(&mut buffer);
        match ready!(Pin::new(&mut *self.reader).poll_read(cx, &mut buffer)) {
            Ok(()) => {}
            // Brokers do not always end TLS before they close the socket.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
            Err(error) => {
                if error.kind() == io::ErrorKind::InvalidData {
                    self.relay.tls_failure.set(Some(error));
                }
                self.relay.fail(self.from);
                return Poll::Ready(Err(Broken));
            }
        }
        let read = buffer.filled();
        if read.is_empty() {
            return Poll::Ready(Ok(Step::Closed));
        }

        let bytes = self.rewriter.as_mut().map_or(Cow::Borrowed(read), |it| it.feed(read));
        let written = Pin::new(&mut *self.writer).poll_write(cx, &bytes);
        // Decoding comes second, so that the receiver can work meanwhile.
        self.relay.observe(self.from, read);
        Poll::Ready(match written {
            Poll::Ready(Ok(len)) => Ok(Step::Left(bytes[len..].to_vec())),
            Poll::Pending => Ok(Step::Left(bytes.into_owned())),
            Poll::Ready(Err(_)) => Err(self.fail_receiver()),
        })
    }

    fn fail_receiver(&self) -> Broken {
        self.relay.fail(if self.from == Side::Client { Side::Server } else { Side::Client });
        Broken
    }
}
