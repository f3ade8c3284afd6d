//! The entry point.

mod builder;
mod dialer;
mod supervisor;

use std::{fmt, sync::Arc};

use harewire_client::amqp::Received;
use harewire_codec::amqp::{Method, ReplyCode, Request, Table, View, exchange, queue};
use harewire_recovery::Backoff;
use tokio::time::Instant;

use self::supervisor::Supervisor;
use crate::error::{Error, Result};
use crate::state::State;

pub use builder::SessionBuilder;
pub(crate) use dialer::Node;

/// A cluster or one node, with the exchanges, queues and bindings that the application needs on it.
///
/// It reconnects after any loss, and declares everything again. Clones share one connection, which
/// carries the declarations and the [consumers](Self::consumer). Each [publisher](Self::publisher) has
/// a connection of its own, so that a resource alarm does not stop acknowledgements.
///
/// It closes in the background once every clone, publisher and consumer has been dropped.
///
/// ```no_run
/// use harewire_queues::Session;
/// use harewire_queues::codec::amqp::TableBuf;
///
/// # async fn run() -> Result<(), harewire_queues::Error> {
/// let session = Session::builder()
///     .seed("amqp://one.example".parse()?)
///     .seed("amqp://two.example".parse()?)
///     .connect()
///     .await?;
/// session.declare_exchange("shop", "topic").await?;
/// session.declare_queue("orders", TableBuf::new().with("x-queue-type", "quorum")?.view()).await?;
/// session.bind("orders", "shop", "order.*").await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Session(Arc<Handle>);

struct Handle(Arc<Supervisor>);

impl Session {
    /// Declares a durable exchange of a type such as `topic`. See [`call`](Self::call).
    pub async fn declare_exchange(&self, name: &str, kind: &str) -> Result<()> {
        let (exchange, kind) = (name.into(), kind.into());
        let declare = exchange::Declare { exchange, kind, durable: true, ..Default::default() };
        self.call(declare).await.map(drop)
    }

    /// Declares a durable queue. See [`call`](Self::call).
    pub async fn declare_queue(&self, name: &str, arguments: Table<'_>) -> Result<()> {
        if name.is_empty() {
            return Err(Error::invalid("a queue needs a name; use `call` for a server-named one"));
        }
        let queue = name.into();
        let declare = queue::Declare { queue, durable: true, arguments, ..Default::default() };
        self.call(declare).await.map(drop)
    }

    /// Binds a queue to an exchange. See [`call`](Self::call).
    pub async fn bind(&self, queue: &str, exchange: &str, routing_key: &str) -> Result<()> {
        let (queue, exchange, routing_key) = (queue.into(), exchange.into(), routing_key.into());
        self.call(queue::Bind { queue, exchange, routing_key, ..Default::default() })
            .await
            .map(drop)
    }

    /// Sends any request of the classes `exchange` and `queue`, and returns its reply. What it
    /// declares or binds is restored after each loss, and what it deletes or unbinds is forgotten.
    ///
    /// A request that meets a failing node is repeated, for three times the
    /// [timeout](SessionBuilder::timeout). One that the broker refuses is not remembered.
    ///
    /// If cancelled, the request may take effect without being remembered.
    pub async fn call<'a, R>(&self, request: R) -> Result<Received<R::Reply>>
    where
        R: Request + Into<Method<'a>> + Copy,
        for<'r> <R::Reply as View>::View<'r>: Into<Method<'r>>,
    {
        match request.into() {
            // An empty name means the queue last declared on the channel, which others share.
            Method::QueueBind(queue::Bind { queue, .. })
            | Method::QueueUnbind(queue::Unbind { queue, .. })
            | Method::QueuePurge(queue::Purge { queue, .. })
            | Method::QueueDelete(queue::Delete { queue, .. })
            | Method::QueueDeclare(queue::Declare { queue, passive: true, .. })
                if queue.is_empty() =>
            {
                Err(Error::invalid("the request must name its queue"))
            }
            method if ["exchange.", "queue."].iter().any(|c| method.name().starts_with(c)) => {
                self.retry(|| self.supervisor().call(request)).await
            }
            method => Err(Error::invalid(format_args!("a session cannot send {}", method.name()))),
        }
    }

    /// The state of the session's own connection. Publishers and consumers report their own.
    pub fn state(&self) -> State {
        self.supervisor().reporter.state()
    }

    /// Waits until the session has ended, and returns why.
    ///
    /// Safe to cancel.
    pub async fn closed(&self) -> Error {
        self.supervisor().ended().await
    }

    /// Closes the session's connection. Close publishers and consumers first: a consumer that is
    /// still open ends with an error, and its deliveries go back to their queues.
    ///
    /// Safe to cancel: the close goes on in the background.
    pub async fn close(&self) {
        self.supervisor().stop.notify_one();
        self.closed().await;
    }

    fn new(supervisor: Arc<Supervisor>) -> Self {
        Self(Arc::new(Handle(supervisor)))
    }

    pub(crate) fn supervisor(&self) -> &Supervisor {
        &self.0.0
    }

    /// Repeats `attempt` while nodes fail, for three timeouts.
    pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(
        &self,
        mut attempt: impl FnMut() -> F,
    ) -> Result<T> {
        let (deadline, mut backoff) =
            (Instant::now() + 3 * self.supervisor().timeout, Backoff::new());
        // Another connection's exclusive use is transient too, but may last for any time.
        let is_in_use = |error: &Error| {
            matches!(
                error.reply_code(),
                Some(ReplyCode::RESOURCE_LOCKED | ReplyCode::ACCESS_REFUSED)
            )
        };
        loop {
            match attempt().await {
                Err(e) if e.is_transient() && !is_in_use(&e) && Instant::now() < deadline => {}
                result => return result,
            }
            backoff.wait().await;
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.stop.notify_one();
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("state", &self.state()).finish_non_exhaustive()
    }
}
