//! Creating, finding and deleting streams and super streams.

use std::collections::BTreeSet;

use harewire_codec::amqp::{TableBuf, Value};
use harewire_codec::stream::command::{self, Broker, Stat, StreamMetadata};
use harewire_codec::stream::{ListBuf, Map, ResponseCode, StringsBuf};
use harewire_codec::{BStr, BString};

use super::end::End;
use crate::ids::{ConnectionId, QueueId};
use crate::state::State;
use crate::store::{Arguments, Binding, Destination, Exchange, Kind, Queue, clean_name, interval};
use crate::version::Version;

/// The binding argument that holds a partition's place in its super stream.
const ORDER: &str = "x-stream-partition-order";

type Outcome = Result<(), ResponseCode>;

impl State {
    pub(crate) fn create_stream(
        &mut self,
        name: &BStr,
        arguments: Map<'_>,
    ) -> Result<Outcome, End> {
        let table = queue_arguments(arguments)?;
        Ok(valid_name(name).and_then(|name| self.add_stream(name, &table)).map(drop))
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

    pub(crate) fn delete_stream(&mut self, name: &[u8]) -> Outcome {
        let id = self.queue_ids.get(name).filter(|id| self.queues[id].is_stream());
        self.delete_queue(*id.ok_or(ResponseCode::STREAM_DOES_NOT_EXIST)?);
        Ok(())
    }

    pub(crate) fn send_metadata(
        &mut self,
        id: ConnectionId,
        request: command::Metadata<'_>,
    ) -> Result<(), End> {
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

    pub(crate) fn send_stats(
        &mut self,
        id: ConnectionId,
        request: command::StreamStats<'_>,
    ) -> Result<(), End> {
        let found = self.find_stream(request.stream);
        let (mut stats, response_code) =
            (ListBuf::<Stat<'_>>::new(), found.err().unwrap_or_default());
        if let Ok((_, log)) = found {
            let is_new = self.options.version >= Version::V4_3;
            let all = [
                ("committed_chunk_id", log.last_chunk_id()),
                ("committed_offset", log.last_offset()),
                ("first_chunk_id", log.first_chunk_id()),
                ("last_chunk_id", log.last_chunk_id()),
            ];
            for (key, at) in all.into_iter().filter(|&(key, _)| is_new || key != "committed_offset")
            {
                stats.push(Stat { key: key.into(), value: at.map_or(-1, |at| at as i64) })?;
            }
        }
        self.connection(id).send_command(command::StreamStatsResponse {
            correlation_id: request.correlation_id,
            response_code,
            stats: stats.view(),
        });
        Ok(())
    }

    pub(crate) fn create_super_stream(
        &mut self,
        create: command::CreateSuperStream<'_>,
    ) -> Result<Outcome, End> {
        let table = queue_arguments(create.arguments)?;
        let (name, partitions) = match self.check_super_stream(create, &table) {
            Ok(names) => names,
            Err(code) => return Ok(Err(code)),
        };
        self.exchanges.add(name.clone(), Exchange::new(Kind::Direct));
        for ((partition, key), order) in
            partitions.into_iter().zip(create.binding_keys).zip(0_i64..)
        {
            let order = TableBuf::new().with(ORDER, order)?;
            let bound = self.add_stream(partition, &table).and_then(|queue| {
                Binding::new(key, Destination::Queue(queue), order.view())
                    .and_then(|binding| self.exchanges.bind(&name, binding))
                    .map_err(|_| ResponseCode::INTERNAL_ERROR)
            });
            if bound.is_err() {
                return Ok(bound);
            }
        }
        Ok(Ok(()))
    }

    /// Finds every objection before anything is created, and returns the names to create.
    fn check_super_stream(
        &self,
        create: command::CreateSuperStream<'_>,
        table: &TableBuf,
    ) -> Result<(BString, Vec<BString>), ResponseCode> {
        let name = valid_name(create.super_stream)?;
        let partitions = create.partitions.iter().map(valid_name).collect::<Result<Vec<_>, _>>()?;
        if partitions.len() != create.binding_keys.len()
            || partitions.len() != BTreeSet::from_iter(&partitions).len()
            || Arguments::parse(table.view(), self.options.version).is_err()
        {
            return Err(ResponseCode::PRECONDITION_FAILED);
        }
        if self.exchanges.get(&name).is_some()
            || partitions.iter().any(|partition| self.queue_ids.contains_key(partition))
        {
            return Err(ResponseCode::STREAM_ALREADY_EXISTS);
        }
        Ok((name, partitions))
    }

    pub(crate) fn delete_super_stream(&mut self, name: &BStr) -> Outcome {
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
    ) -> Result<(ResponseCode, StringsBuf), End> {
        let partitions = match self.partitions(name) {
            Ok(partitions) => partitions.into_iter(),
            Err(code) => return Ok((code, StringsBuf::new())),
        };
        let chosen = partitions.filter(|&(_, own)| key.is_none_or(|key| key == own));
        let names = chosen.map(|(id, _)| BStr::new(&self.queues[&id].name));
        Ok((ResponseCode::OK, StringsBuf::from_items(names)?))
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
fn queue_arguments(arguments: Map<'_>) -> Result<TableBuf, End> {
    let mut table = TableBuf::new().with("x-queue-type", "stream")?;
    for name in [
        "max-length-bytes",
        "stream-max-segment-size-bytes",
        "initial-cluster-size",
        "stream-filter-size-bytes",
    ] {
        if let Some(text) = arguments.get(name) {
            let number = str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
            table.push(format!("x-{name}"), number.ok_or(End::Silently)?)?;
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
