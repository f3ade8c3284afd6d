//! The queries that producers and consumers share with the environment.

use std::collections::HashSet;

use harewire_codec::stream::{ResponseCode, StringsBuf, command};
use harewire_recovery::Backoff;

use crate::cluster::Cluster;
use crate::error::Result;
use crate::node::{offset_in, offset_query};
use crate::{Error, ErrorKind};

impl Cluster {
    pub(crate) async fn partitions(&self, super_stream: &str) -> Result<Vec<String>> {
        let request = command::Partitions { correlation_id: 0, super_stream: super_stream.into() };
        let response = self.ask(request).await.map_err(|error| error.about(super_stream))?;
        match response.view().streams {
            none if none.is_empty() => {
                Err(Error::new(ErrorKind::StreamNotFound, "it has no partitions")
                    .about(super_stream))
            }
            streams => Ok(streams.iter().map(ToString::to_string).collect()),
        }
    }

    /// Returns how many of these streams exist.
    pub(crate) async fn count_existing(&self, streams: &HashSet<String>) -> Result<usize> {
        if streams.is_empty() {
            return Ok(0);
        }
        let streams = StringsBuf::from_items(streams.iter().map(String::as_str))?;
        let response = self.ask(command::Metadata { correlation_id: 0, streams: streams.view() });
        let response = response.await?;
        let codes = response.view().streams.iter().map(|stream| stream.response_code);
        Ok(codes.filter(|&code| code != ResponseCode::STREAM_DOES_NOT_EXIST).count())
    }

    pub(crate) async fn stored_offset(&self, name: &str, stream: &str) -> Result<Option<u64>> {
        offset_in(self.ask(offset_query(name, stream)).await, stream)
    }

    pub(crate) async fn store_offset(&self, name: &str, stream: &str, offset: u64) -> Result<()> {
        let stored = self.retry(|| self.store_once(name, stream, offset, Some(offset)));
        stored.await.map_err(|error| error.about(stream))
    }

    /// The broker does not answer a store, so this reads back until it finds `expected`, or any value.
    pub(crate) async fn store_once(
        &self,
        name: &str,
        stream: &str,
        offset: u64,
        expected: Option<u64>,
    ) -> Result<()> {
        let (reference, connection) = (name.into(), self.locator().await?);
        let store = command::StoreOffset { reference, stream: stream.into(), offset };
        let query = offset_query(name, stream);
        let mut backoff = Backoff::new();
        if connection.send(store).await.is_ok() {
            // A store is readable once a quorum has it, which takes far less than five pauses.
            for _ in 0..5 {
                match offset_in(self.ask_once(query).await, stream)? {
                    Some(read) if expected.is_none_or(|it| it == read) => return Ok(()),
                    _ => backoff.wait().await,
                }
            }
        }
        // A connection remembers a stream's leader, and goes on storing there after it has gone.
        self.discard_locator(&connection);
        Err(Error::unavailable("the offset did not read back as it was stored"))
    }
}
