//! Creating, finding and deleting streams and super streams.

use std::collections::BTreeSet;

use harewire_codec::amqp::{TableBuf, Value};
use harewire_codec::stream::command::{self, Broker, Stat, StreamMetadata};
use harewire_codec::stream::{ListBuf, Map, ResponseCode, StringsBuf};
use harewire_codec::{BStr, BString};

use super::failure::Failure;
use crate::ids::{ConnectionId, QueueId};
use crate::state::State;
use crate::store::{Arguments, Binding, Destination, Exchange, Kind, Queue, clean_name, interval};
use crate::version::Version;

/// The binding argument that holds a partition's place in its super stream.
const ORDER: &str = "x-stream-partition-order";

impl State {
    pub(crate) fn create_stream(&mut self, name: &BStr, arguments: Map<'_>) -> Result<(), Failure> {
        let table = queue_arguments(arguments)?;
        self.add_stream(valid_name(name)?, &table)?;
        Ok(())
    }

    fn add_stream(&mut self, name: BString, table: &TableBuf) -> Result<QueueId, ResponseCode> {
        let arguments = Arguments::parse(table.view(), self.options.version);
        let arguments = arguments.map_err(|_| ResponseCode::PRECONDITION_FAILED)?;
        match self.queue_ids.get(&name).map(|id| self.queues[id].arguments.difference(table.view()))
        {
            None => Ok(self.add_queue(Queue::new(name, arguments, self.now))),
            Some(None) => Err(ResponseCode::STREAM_ALREADY_EXISTS),
            Some(Some(_)) => Err(ResponseCode::PRECONDITION_FAILED),
        }
    }

    pub(crate) fn delete_stream(&mut self, name: &[u8]) -> Result<(), ResponseCode> {
        let id = self.queue_ids.get(name).filter(|id| self.queues[id].is_stream());
        self.delete_queue(*id.ok_or(ResponseCode::STREAM_DOES_NOT_EXIST)?);
        Ok(())
    }

    pub(crate) fn send_metadata(
        &mut self,
        id: ConnectionId,
        request: command::Metadata<'_>,
    ) -> Result<(), Failure> {
        let (mut streams, mut is_hosting) = (ListBuf::<StreamMetadata<'_>>::new(), false);
        for stream in request.streams.iter().collect::<BTreeSet<_>>() {
            let failure = self.find_stream(stream).err();
            is_hosting |= failure.is_none();
            streams.push(StreamMetadata {
                stream,
                response_code: failure.unwrap_or_default(),
                leader_reference: failure.map_or(0, |_| StreamMetadata::NO_LEADER),
                replica_references: Default::default(),
            })?;
        }
        let host = self.advertised_host(self.connections[&id].local);
        let node =
            Broker { reference: 0, host: host.as_str().into(), port: self.stream_port.into() };
        let brokers = ListBuf::<Broker<'_>>::from_items(is_hosting.then_some(node))?;
        self.connection(id).send_command(command::MetadataResponse {
            correlation_id: request.correlation_id,
            brokers: brokers.view(),
            streams: streams.view(),
        });
        Ok(())
    }

    pub(crate) fn stats(&self, stream: &[u8]) -> Result<ListBuf<Stat<'static>>, Failure> {
        let (_, log) = self.find_stream(stream)?;
        let mut stats = ListBuf::new();
        for (key, at, since) in [
            ("committed_chunk_id", log.last_chunk_id(), Version::V4_2),
            ("committed_offset", log.last_offset(), Version::V4_3),
            ("first_chunk_id", log.first_chunk_id(), Version::V4_2),
            ("last_chunk_id", log.last_chunk_id(), Version::V4_2),
        ] {
            if self.options.version >= since {
                stats.push(Stat { key: key.into(), value: at.map_or(-1, |at| at as i64) })?;
            }
        }
        Ok(stats)
    }

    pub(crate) fn create_super_stream(
        &mut self,
        create: command::CreateSuperStream<'_>,
    ) -> Result<(), Failure> {
        // Everything is checked before anything is created.
        let table = queue_arguments(create.arguments)?;
        let name = valid_name(create.super_stream)?;
        let partitions = create.partitions.iter().map(valid_name).collect::<Result<Vec<_>, _>>()?;
        if partitions.len() != create.binding_keys.len()
            || partitions.len() != BTreeSet::from_iter(&partitions).len()
            || Arguments::parse(table.view(), self.options.version).is_err()
        {
            return Err(ResponseCode::PRECONDITION_FAILED.into());
        }
        if self.exchanges.get(&name).is_some()
            || partitions.iter().any(|partition| self.queue_ids.contains_key(partition))
        {
            return Err(ResponseCode::STREAM_ALREADY_EXISTS.into());
        }

        self.exchanges.add(name.clone(), Exchange::new(Kind::Direct));
        for ((partition, key), order) in
            partitions.into_iter().zip(create.binding_keys).zip(0_i64..)
        {
            let order = TableBuf::new().with(ORDER, order)?;
            let queue = self.add_stream(partition, &table)?;
            Binding::new(key, Destination::Queue(queue), order.view())
                .and_then(|binding| self.exchanges.bind(&name, binding))
                .map_err(|_| ResponseCode::INTERNAL_ERROR)?;
        }
        Ok(())
    }

    pub(crate) fn delete_super_stream(&mut self, name: &BStr) -> Result<(), ResponseCode> {
        let name = valid_name(name).map_err(|_| ResponseCode::STREAM_DOES_NOT_EXIST)?;
        let partitions: Vec<_> = self.partitions(&name)?.into_iter().map(|(id, _)| id).collect();
        self.exchanges.delete(&name);
        partitions.into_iter().for_each(|id| self.delete_queue(id));
        Ok(())
    }

    /// The streams that are bound to an exchange, in their order, each with its key.
    pub(super) fn partitions(&self, name: &[u8]) -> Result<Vec<(QueueId, &BString)>, ResponseCode> {
        let exchange = self.exchanges.get(name).ok_or(ResponseCode::STREAM_DOES_NOT_EXIST)?;
        let mut bindings: Vec<_> = exchange.bindings().collect();
        bindings.sort_by_key(|binding| {
            let order = binding.arguments().get(ORDER).ok().flatten();
            order.and_then(|order| order.as_i64().or_else(|| order.as_str()?.parse().ok()))
        });
        let streams = bindings.into_iter().filter_map(|binding| match binding.destination {
            Destination::Queue(id) if self.queues[&id].is_stream() => Some((id, &binding.key)),
            _ => None,
        });
        Ok(streams.collect())
    }

    /// The partitions of a super stream, or only those that are bound with `key`.
    pub(crate) fn partition_names(
        &self,
        name: &BStr,
        key: Option<&BStr>,
    ) -> Result<StringsBuf, Failure> {
        let partitions = self.partitions(name)?.into_iter();
        let chosen = partitions.filter(|&(_, own)| key.is_none_or(|key| key == own));
        let names = chosen.map(|(id, _)| BStr::new(&self.queues[&id].name));
        Ok(StringsBuf::from_items(names)?)
    }
}

fn valid_name(name: &BStr) -> Result<BString, ResponseCode> {
    let name = clean_name(name);
    if name.is_empty() || name.starts_with(b"amq.") {
        return Err(ResponseCode::PRECONDITION_FAILED);
    }
    Ok(name)
}

/// The arguments with which AMQP 0-9-1 would declare the same stream.
///
/// RabbitMQ drops the connection for a size that is not a number, and ignores a bad `max-age`.
fn queue_arguments(arguments: Map<'_>) -> Result<TableBuf, Failure> {
    let mut table = TableBuf::new().with("x-queue-type", "stream")?;
    for name in [
        "max-length-bytes",
        "stream-max-segment-size-bytes",
        "initial-cluster-size",
        "stream-filter-size-bytes",
    ] {
        if let Some(text) = arguments.get(name) {
            let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
            table.push(format!("x-{name}"), number.ok_or(Failure::HangUp)?)?;
        }
    }
    if let Some(age) =
        arguments.get("max-age").filter(|&age| interval(Value::String(age)).is_some())
    {
        table.push("x-max-age", age)?;
    }
    if let Some(locator) = arguments.get("queue-leader-locator") {
        table.push("x-queue-leader-locator", locator)?;
    }
    Ok(table)
}
