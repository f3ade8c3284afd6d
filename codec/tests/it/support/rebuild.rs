//! Encoding from decoded values alone.
//!
//! Encoding a view copies its bytes, which would prove nothing about the writers. These take every
//! container apart and put it together again through its builder.

use harewire_codec::amqp::{self, ArrayBuf, Method, PropertiesBuf, TableBuf, Value};
use harewire_codec::message;
use harewire_codec::stream::{self, BatchBuilder, ChunkBuf, ChunkHeader, Compression, Entry};
use harewire_codec::stream::{ListBuf, MapBuf, PublishBuilder, Scratch, StringsBuf, command};

pub(crate) fn amqp_frame(frame: amqp::Frame<'_>) -> Vec<u8> {
    let (table_buf, properties);
    let mut frame = frame;
    match &mut frame {
        amqp::Frame::Method { method, .. } => {
            if let Some(field) = table_of(method) {
                table_buf = table(*field);
                *field = table_buf.view();
            }
        }
        amqp::Frame::Header { header, .. } => {
            let fields = header.properties.fields().unwrap();
            let headers = fields.headers.map(table);
            let headers = headers.as_ref().map(TableBuf::view);
            properties = PropertiesBuf::new(&amqp::PropertyFields { headers, ..fields }).unwrap();
            header.properties = properties.view();
        }
        _ => {}
    }
    let mut out = Vec::new();
    frame.encode(&mut out).unwrap();
    assert_eq!(frame.encoded_len(), Ok(out.len()));
    out
}

fn table_of<'m, 'a>(method: &'m mut Method<'a>) -> Option<&'m mut amqp::Table<'a>> {
    Some(match method {
        Method::ConnectionStart(m) => &mut m.server_properties,
        Method::ConnectionStartOk(m) => &mut m.client_properties,
        Method::ExchangeDeclare(m) => &mut m.arguments,
        Method::ExchangeBind(m) => &mut m.arguments,
        Method::ExchangeUnbind(m) => &mut m.arguments,
        Method::QueueDeclare(m) => &mut m.arguments,
        Method::QueueBind(m) => &mut m.arguments,
        Method::QueueUnbind(m) => &mut m.arguments,
        Method::BasicConsume(m) => &mut m.arguments,
        _ => return None,
    })
}

pub(crate) fn table(table: amqp::Table<'_>) -> TableBuf {
    table.iter().map(Result::unwrap).fold(TableBuf::new(), |buf, (key, value)| {
        table_value(value, |value| buf.with(key, value).unwrap())
    })
}

fn array(array: amqp::Array<'_>) -> ArrayBuf {
    array.into_iter().fold(ArrayBuf::new(), |buf, value| {
        table_value(value.unwrap(), |value| buf.with(value).unwrap())
    })
}

fn table_value<T>(value: Value<'_>, then: impl FnOnce(Value<'_>) -> T) -> T {
    match value {
        Value::Table(inner) => then((&table(inner)).into()),
        Value::Array(inner) => then((&array(inner)).into()),
        plain => then(plain),
    }
}

pub(crate) fn stream_frame(frame: stream::Frame<'_>) -> Vec<u8> {
    use stream::Frame as F;

    /// Encodes a command with each of the fields named rebuilt as the list type beside it.
    macro_rules! with {
        ($command:ident $(, $field:ident: $buf:ty)*) => {{
            $(let $field = <$buf>::from_items($command.$field).unwrap();)*
            let mut command = $command;
            $(command.$field = $field.view();)*
            encode(command)
        }};
    }
    let map = |map: stream::Map<'_>| MapBuf::from_items(map).unwrap();

    match frame {
        F::PeerProperties(c) => with!(c, properties: MapBuf),
        F::PeerPropertiesResponse(c) => with!(c, properties: MapBuf),
        F::SaslHandshakeResponse(c) => with!(c, mechanisms: StringsBuf),
        F::ExchangeCommandVersions(c) => with!(c, commands: ListBuf<command::CommandVersions>),
        F::ExchangeCommandVersionsResponse(c) => {
            with!(c, commands: ListBuf<command::CommandVersions>)
        }
        F::PublishConfirm(c) => with!(c, publishing_ids: ListBuf<u64>),
        F::PublishError(c) => with!(c, errors: ListBuf<command::PublishFailure>),
        F::Create(c) => with!(c, arguments: MapBuf),
        F::Metadata(c) => with!(c, streams: StringsBuf),
        F::StreamStatsResponse(c) => with!(c, stats: ListBuf<command::Stat<'static>>),
        F::RouteResponse(c) => with!(c, streams: StringsBuf),
        F::PartitionsResponse(c) => with!(c, streams: StringsBuf),
        F::CreateSuperStream(c) => {
            with!(c, partitions: StringsBuf, binding_keys: StringsBuf, arguments: MapBuf)
        }
        F::MetadataResponse(c) => {
            let mut streams = ListBuf::<command::StreamMetadata<'static>>::new();
            for stream in c.streams {
                let replicas = ListBuf::<u16>::from_items(stream.replica_references).unwrap();
                let replica_references = replicas.view();
                streams.push(command::StreamMetadata { replica_references, ..stream }).unwrap();
            }
            let c = command::MetadataResponse { streams: streams.view(), ..c };
            with!(c, brokers: ListBuf<command::Broker<'static>>)
        }
        F::OpenResponse(c) => {
            let properties = c.properties.map(map);
            encode(command::OpenResponse { properties: properties.as_ref().map(MapBuf::view), ..c })
        }
        F::ResolveOffsetSpec(c) => {
            let properties = c.properties.map(map);
            let properties = properties.as_ref().map(MapBuf::view);
            encode(command::ResolveOffsetSpec { properties, ..c })
        }
        F::Subscribe(c) => {
            let mut new =
                command::Subscribe::new(c.subscription_id(), c.stream(), c.offset(), c.credit());
            new.correlation_id = c.correlation_id;
            match c.properties() {
                Some(properties) => encode(new.with_properties(map(properties).view())),
                None => encode(new),
            }
        }
        F::Publish(c) if c.num_entries() == 0 => encode(command::Publish::empty(c.publisher_id())),
        F::Publish(c) => publish(c),
        F::Deliver(c) => {
            let chunk = chunk(c.chunk());
            let new = command::Deliver::new(c.subscription_id(), chunk.view());
            encode(c.committed_chunk_id().map_or(new, |id| new.with_committed_chunk_id(id)))
        }
        plain => encode(plain),
    }
}

fn encode<'a>(command: impl Into<stream::Frame<'a>>) -> Vec<u8> {
    let (frame, mut out) = (command.into(), Vec::new());
    frame.encode(&mut out).unwrap();
    assert_eq!(frame.encoded_len(), Ok(out.len()));
    out
}

fn publish(publish: command::Publish<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    let mut builder = PublishBuilder::new(&mut out, publish.publisher_id(), 0);
    for published in publish.entries().map(Result::unwrap) {
        let id = published.publishing_id;
        match (published.filter_value, published.entry) {
            (stream::FilterValue::Absent, Entry::Simple(data)) => builder.push(id, data),
            (stream::FilterValue::Value(filter), Entry::Simple(data)) => {
                builder.push_filtered(id, filter, data)
            }
            (stream::FilterValue::Absent, Entry::Batch(old)) => {
                batch(old, |new| builder.push_batch(id, new))
            }
            _ => builder.push_entry(published),
        }
        .unwrap();
    }
    drop(builder);
    out
}

fn chunk(chunk: stream::Chunk<'_>) -> ChunkBuf {
    let old = chunk.header();
    let header = ChunkHeader::new(old.first_offset(), old.timestamp())
        .with_chunk_type(old.chunk_type())
        .with_epoch(old.epoch())
        .with_trailer_length(old.trailer_length())
        .with_bloom_size(old.bloom_size());
    let mut buf = ChunkBuf::new(header);
    for entry in chunk.entries().unwrap() {
        match entry.unwrap() {
            Entry::Simple(data) => buf.push(data),
            Entry::Batch(old) => batch(old, |new| buf.push_entry(new.into())),
        }
        .unwrap();
    }
    if !chunk.trailer().is_empty() {
        buf.set_trailer(chunk.trailer()).unwrap();
    }
    buf
}

/// No two compressors write the same bytes, so compressed ones are carried over.
fn batch<T>(old: stream::Batch<'_>, then: impl FnOnce(stream::Batch<'_>) -> T) -> T {
    let mut builder = BatchBuilder::new(Compression::NONE);
    old.records(&mut Scratch::new()).unwrap().for_each(|record| builder.push(record).unwrap());
    let new = builder.finish().unwrap();
    then(match old.compression {
        Compression::NONE => new,
        compression => stream::Batch { compression, stored: old.stored, ..new },
    })
}

/// The result means the same as `message`, and may choose other widths.
pub(crate) fn message(message: message::Message<'_>) -> Vec<u8> {
    let mut out = Vec::new();
    for section in message.sections().map(Result::unwrap) {
        let value = message_value(section.value());
        let value = message::Value::decode(&value).unwrap();
        message::Section::new(section.kind(), value).encode(&mut out).unwrap();
    }
    out
}

fn message_value(value: message::Value<'_>) -> Vec<u8> {
    use message::Value as V;

    fn read(bytes: &[u8]) -> V<'_> {
        V::decode(bytes).unwrap()
    }
    fn bytes<'a>(value: impl Into<V<'a>>) -> Vec<u8> {
        let (value, mut out) = (value.into(), Vec::new());
        value.encode(&mut out).unwrap();
        assert_eq!(value.encoded_len(), Ok(out.len()));
        out
    }
    let inner = |value: Result<V<'_>, _>| message_value(value.unwrap());

    match value {
        V::List(list) => bytes(
            &list
                .into_iter()
                .fold(message::ListBuf::new(), |buf, item| buf.with(read(&inner(item))).unwrap()),
        ),
        V::Map(map) => bytes(&map.into_iter().fold(message::MapBuf::new(), |buf, entry| {
            let (key, value) = entry.unwrap();
            buf.with(read(&message_value(key)), read(&message_value(value))).unwrap()
        })),
        V::Array(array) => {
            let mut buf = message::ArrayBuf::new(array.element_type()).unwrap();
            for descriptor in array.descriptors().map(inner).collect::<Vec<_>>().iter().rev() {
                buf = buf.described(read(descriptor)).unwrap();
            }
            bytes(&array.into_iter().fold(buf, |buf, item| buf.with(read(&inner(item))).unwrap()))
        }
        V::Described(described) => {
            let (descriptor, value) = (inner(described.descriptor()), inner(described.value()));
            bytes(&message::DescribedBuf::new(read(&descriptor), read(&value)).unwrap())
        }
        plain => bytes(plain),
    }
}
