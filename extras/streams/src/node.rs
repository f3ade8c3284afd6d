//! A connection to one node, which several producers or consumers share.

use std::sync::Arc;

use harewire_client::stream::{Connection, Event, Received};
use harewire_codec::stream::{
    ChunkHeader, Frame, MapBuf, OffsetSpec, Request, ResponseCode, command,
};
use tokio::sync::SetOnce;

use crate::error::{Result, none_if_refused};
use crate::{Address, Error, ErrorKind, StreamStats};

/// With this property, a subscription also receives the chunks that hold only stored offsets, so
/// that its offsets are contiguous (spec/stream.md, "Entries and chunks").
pub(crate) const ALL_CHUNKS: (&str, &str) = ("chunk_selector", "all");

/// A shared connection, which closes when its last user drops it.
pub(crate) struct Node {
    pub(crate) address: Address,
    pub(crate) connection: Connection,
    /// Why its users must move to another connection, although this one is open.
    retired: SetOnce<Error>,
}

impl Node {
    pub(crate) fn new(address: &Address, connection: Connection) -> Arc<Self> {
        Arc::new(Self { address: address.clone(), connection, retired: SetOnce::new() })
    }

    pub(crate) fn is_usable(&self) -> bool {
        !self.retired.initialized() && self.connection.ended().is_none()
    }

    pub(crate) async fn retired(&self) -> Error {
        self.retired.wait().await.clone()
    }

    /// Renews the secret, or makes the users reconnect with it.
    pub(crate) async fn update_secret(&self, secret: &[u8]) {
        if self.is_usable()
            && let Err(error) = self.connection.update_secret(secret).await
        {
            let cause = Error::unavailable(format_args!("its login was not renewed: {error}"));
            self.retired.set(cause).ok();
        }
    }

    /// Closes the connection and waits for the broker, unless it has other users.
    pub(crate) async fn release(self: Arc<Self>) {
        if let Some(node) = Arc::into_inner(self).filter(Self::is_usable) {
            node.connection.close().await.ok();
        }
    }

    /// Awaits a request on this connection, and retires the connection if it times out.
    pub(crate) async fn request<T>(
        &self,
        request: impl Future<Output = Result<T, harewire_client::Error>>,
    ) -> Result<T> {
        request.await.map_err(|error| match Error::from(error) {
            // This node may only be behind. Metadata decides whether the stream exists.
            error if error.kind() == ErrorKind::StreamNotFound => {
                Error::unavailable("the node does not know it")
            }
            error if error.kind() == ErrorKind::TimedOut => {
                self.retired.set(error.clone()).ok();
                error
            }
            error => error,
        })
    }

    pub(crate) async fn call<'a, R>(&self, request: R) -> Result<Received<R::Reply>>
    where
        R: Request + Into<Frame<'a>>,
    {
        self.request(self.connection.call(request)).await
    }

    /// Returns `None` if the broker is too old to have statistics.
    pub(crate) async fn stats(&self, stream: &str) -> Result<Option<StreamStats>> {
        match self.call(command::StreamStats { correlation_id: 0, stream: stream.into() }).await {
            Ok(response) => Ok(Some(StreamStats::new(response.view().stats))),
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn stored_offset(&self, name: &str, stream: &str) -> Result<Option<u64>> {
        offset_in(self.call(offset_query(name, stream)).await, stream)
    }

    /// Fetches the committed chunk at `start`, if there is one. Only an offset can lead to a chunk
    /// that holds no messages.
    pub(crate) async fn probe(
        &self,
        stream: &str,
        start: OffsetSpec,
    ) -> Result<Option<ChunkHeader>> {
        let mut properties = MapBuf::new();
        if let OffsetSpec::Offset(_) = start {
            properties.push(ALL_CHUNKS)?;
        }
        let request = command::Subscribe::new(0, stream, start, 1);
        let subscribe = self.connection.subscribe(request.with_properties(properties.view()));
        let mut subscription = self.request(subscribe).await?;
        // A broker sends what it has for a new subscription before it reads the next request.
        let cancelled = self.request(subscription.cancel()).await;
        match subscription.try_next() {
            Some(Ok(Event::Delivery(deliver))) => Ok(Some(deliver.view().chunk().header())),
            Some(Err(error)) if error.kind() != harewire_client::ErrorKind::ClosedLocally => {
                Err(error.into())
            }
            _ => cancelled.map(|()| None),
        }
    }

    /// Fetches the last committed chunk, or returns `None` if the stream is empty.
    pub(crate) async fn last_chunk(&self, stream: &str) -> Result<Option<ChunkHeader>> {
        let stats = self.stats(stream).await?;
        let start = match stats.map(|stats| stats.committed_chunk_id) {
            Some(Some(id)) => OffsetSpec::Offset(id),
            _ if stats.is_some_and(|stats| stats.last_chunk_id.is_none()) => return Ok(None),
            _ => OffsetSpec::Last,
        };
        match self.probe(stream, start).await? {
            None if stats.is_some() || self.probe(stream, OffsetSpec::First).await?.is_some() => {
                Err(Error::unavailable("its end is not committed yet"))
            }
            found => Ok(found),
        }
    }
}

pub(crate) fn offset_query<'a>(name: &'a str, stream: &'a str) -> command::QueryOffset<'a> {
    command::QueryOffset { correlation_id: 0, reference: name.into(), stream: stream.into() }
}

/// Returns the offset in the response to an [`offset_query`], or `None` if none is stored.
pub(crate) fn offset_in(
    response: Result<Received<command::QueryOffsetResponse>>,
    stream: &str,
) -> Result<Option<u64>> {
    Ok(none_if_refused(ResponseCode::NO_OFFSET, stream, response)?.map(|it| it.view().offset))
}
