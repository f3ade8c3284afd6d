//! Publishers, deduplication and confirms.

use harewire_codec::stream::command::{self, PublishFailure};
use harewire_codec::stream::{Entry, FilterValue, ListBuf, PublishEntry, ResponseCode};

use super::failure::Failure;
use crate::clients::{MAX_REFERENCE, Publisher};
use crate::ids::Endpoint;
use crate::state::State;

/// The most entries that RabbitMQ puts in a chunk. A longer Publish becomes several.
const CHUNK_ENTRIES: usize = 8192;

impl State {
    pub(crate) fn declare_publisher(
        &mut self,
        endpoint: Endpoint,
        declare: command::DeclarePublisher<'_>,
    ) -> Result<(), ResponseCode> {
        // During an alarm RabbitMQ returns this code too.
        if self.publishers_blocked
            || declare.reference.len() > MAX_REFERENCE
            || self.publishers.contains_key(&endpoint)
        {
            return Err(ResponseCode::PRECONDITION_FAILED);
        }
        let (queue, _) = self.find_stream(declare.stream)?;
        let reference = (!declare.reference.is_empty()).then(|| declare.reference.into());
        let mut others = self.publishers.range(Endpoint::all(endpoint.connection));
        if reference.is_some() && others.any(|(_, p)| p.queue == queue && p.reference == reference)
        {
            return Err(ResponseCode::PRECONDITION_FAILED);
        }
        self.publishers.insert(endpoint, Publisher { queue, reference });
        Ok(())
    }

    pub(crate) fn publish(
        &mut self,
        endpoint: Endpoint,
        publish: command::Publish<'_>,
    ) -> Result<(), Failure> {
        let mut entries = publish.entries().peekable();
        while entries.peek().is_some() {
            let run = entries.by_ref().take(CHUNK_ENTRIES).collect::<Result<Vec<_>, _>>();
            self.write_chunk(endpoint, &run.map_err(|_| Failure::HangUp)?)?;
        }
        Ok(())
    }

    fn write_chunk(
        &mut self,
        endpoint: Endpoint,
        entries: &[PublishEntry<'_>],
    ) -> Result<(), Failure> {
        let (mut confirmed, mut failed) = (ListBuf::<u64>::new(), ListBuf::<PublishFailure>::new());
        let publisher = self.publishers.get(&endpoint).map(|p| (p.queue, p.reference.clone()));
        if let Some((queue, reference)) = publisher {
            let mut sequence = reference
                .as_ref()
                .and_then(|name| self.log_mut(queue)?.sequences.get(name).copied());
            let mut kept = Vec::new();
            for &PublishEntry { publishing_id, filter_value, entry, .. } in entries {
                let filter: &[u8] = match (filter_value, entry) {
                    (FilterValue::Absent, _) => &[],
                    (_, Entry::Batch(_)) => return Err(Failure::HangUp),
                    (FilterValue::Null, _) => &[],
                    (FilterValue::Value(value), _) => value,
                };
                if self.take_nack() {
                    failed.push(PublishFailure {
                        publishing_id,
                        response_code: ResponseCode::INTERNAL_ERROR,
                    })?;
                    continue;
                }
                // A duplicate is confirmed like any other entry.
                confirmed.push(publishing_id)?;
                if reference.is_none() || Some(publishing_id) > sequence {
                    sequence = Some(publishing_id);
                    kept.push((entry, filter));
                }
            }
            let now = self.now;
            if let Some(log) = self.log_mut(queue).filter(|_| !kept.is_empty()) {
                log.append(now, reference.as_ref().zip(sequence), &kept)?;
                self.dirty.insert(queue);
            }
        } else {
            let code = ResponseCode::PUBLISHER_DOES_NOT_EXIST;
            for &PublishEntry { publishing_id, .. } in entries {
                failed.push(PublishFailure { publishing_id, response_code: code })?;
            }
        }
        let (connection, publisher_id) = (self.connection(endpoint.connection), endpoint.number);
        if !failed.view().is_empty() {
            connection.send_command(command::PublishError { publisher_id, errors: failed.view() });
        }
        if !confirmed.view().is_empty() {
            connection.send_command(command::PublishConfirm {
                publisher_id,
                publishing_ids: confirmed.view(),
            });
        }
        Ok(())
    }
}
