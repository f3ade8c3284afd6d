//! Time and memory for each byte, at a usual size and at ten and a hundred times that.
//!
//! Every case but the floor goes through a `ReceiveBuffer` with the default limits, and is read to
//! the bottom.

use std::time::Duration;

use cpu_time::ThreadTime;
use harewire_codec::amqp::{self, Content, ContentHeader, Item, Properties, Reader, basic};
use harewire_codec::amqp::{PropertiesBuf, PropertyFields, TableBuf};
use harewire_codec::message::{DescribedBuf, MapBuf, Message, MessageBuilder, Value};
use harewire_codec::stream::{self, BatchBuilder, ChunkBuf, ChunkHeader, Compression, Scratch};
use harewire_codec::{Limits, ReceiveBuffer};

use crate::memory;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const FRAME_MAX: u32 = 131_072;
/// The bytes in one read from a fast peer, and from one that trickles.
const FAST: usize = 64 * KIB;
const SLOW: usize = 7;
const ROUNDS: usize = 5;

/// The bytes that arrive, and what reading them must find.
struct Input {
    wire: Vec<u8>,
    /// What the cost is divided by: the bytes received, or those of the batches once decompressed.
    size: usize,
    messages: usize,
}

struct Case {
    name: &'static str,
    usual: usize,
    make: fn(usize) -> Input,
    read: fn(&[u8], usize) -> usize,
    read_size: usize,
}

const fn amqp(name: &'static str, usual: usize, make: fn(usize) -> Input) -> Case {
    Case { name, usual, make, read: read_amqp, read_size: FAST }
}

const fn stream(name: &'static str, usual: usize, make: fn(usize) -> Input) -> Case {
    Case { name, usual, make, read: read_stream, read_size: FAST }
}

const fn slow(case: Case) -> Case {
    Case { read_size: SLOW, ..case }
}

const CASES: [Case; 18] = [
    Case {
        name: "floor: copy into a growing buffer",
        usual: MIB,
        make: body,
        read: copy,
        read_size: FAST,
    },
    amqp("header table", 128 * KIB, |size| headers(size, 0)),
    amqp("header table, 64 deep", 128 * KIB, |size| headers(size, 63)),
    slow(amqp("header table, 7 bytes a read", 128 * KIB, |size| headers(size, 0))),
    amqp("body", MIB, body),
    slow(amqp("body, 7 bytes a read", MIB, body)),
    amqp("bodies of 1 KiB on 512 channels at once", 512 * KIB, channels),
    stream("chunk", MIB, chunk),
    slow(stream("chunk, 7 bytes a read", MIB, chunk)),
    stream("batch, gzip", 512 * KIB, |size| batch(size, Compression::GZIP)),
    stream("batch, Snappy", 512 * KIB, |size| batch(size, Compression::SNAPPY)),
    stream("batch, LZ4", 512 * KIB, |size| batch(size, Compression::LZ4)),
    stream("batch, Zstandard", 512 * KIB, |size| batch(size, Compression::ZSTD)),
    stream("batches of one empty record, gzip", 16 * KIB, |size| tiny(size, Compression::GZIP)),
    stream("batches of one empty record, Snappy", 16 * KIB, |size| tiny(size, Compression::SNAPPY)),
    stream("message properties", 128 * KIB, |size| message(size, 0)),
    stream("message value, 64 deep", 128 * KIB, |size| message(size, 63)),
    stream("list of confirms", 128 * KIB, confirms),
];

pub(crate) fn report() {
    println!("| Case | Size | ns per byte | ×10 | ×100 | Peak bytes per byte | ×10 | ×100 |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for case in CASES {
        let [a, b, c] = [1, 10, 100].map(|times| measure(&case, case.usual * times));
        println!(
            "| {} | {} KiB | {:.2} | {:.2} | {:.2} | {:.1} | {:.1} | {:.1} |",
            case.name,
            case.usual / KIB,
            a.0,
            b.0,
            c.0,
            a.1,
            b.1,
            c.1
        );
    }
    println!();
}

/// The fastest round's nanoseconds of CPU and the peak memory, each for one byte.
fn measure(case: &Case, size: usize) -> (f64, f64) {
    let input = (case.make)(size);
    let (mut fastest, mut peak) = (Duration::MAX, 0);
    for _ in 0..ROUNDS {
        let start = ThreadTime::now();
        let (messages, usage) = memory::measure(|| (case.read)(&input.wire, case.read_size));
        (fastest, peak) = (fastest.min(start.elapsed()), peak.max(usage.peak));
        assert_eq!(messages, input.messages, "{}", case.name);
    }
    (fastest.as_nanos() as f64 / input.size as f64, peak as f64 / input.size as f64)
}

/// Reads as a server does, which trusts no declared size, and calls `handle` after each read.
fn receive(wire: &[u8], read_size: usize, mut handle: impl FnMut(&mut &[u8])) {
    let mut buffer = ReceiveBuffer::new();
    for mut arrived in wire.chunks(read_size) {
        while !arrived.is_empty() {
            buffer.read_from(&mut arrived, 0).unwrap();
            buffer.lend(&mut handle);
        }
    }
}

/// What the caches and the kernel's fresh pages cost at each size, with no codec.
fn copy(wire: &[u8], read_size: usize) -> usize {
    let mut buffer = Vec::new();
    wire.chunks(read_size).for_each(|read| buffer.extend_from_slice(read));
    usize::from(std::hint::black_box(buffer).len() == wire.len())
}

fn read_amqp(wire: &[u8], read_size: usize) -> usize {
    let (mut reader, mut messages, limits) = (Reader::default(), 0, Limits::default());
    receive(wire, read_size, |input| {
        while let Some(item) = reader.read(input).unwrap() {
            match item {
                Item::Frame(frame, _) => frame.validate(&limits).unwrap(),
                Item::Message(message) => {
                    message.properties().validate(&limits).unwrap();
                    messages += 1;
                }
                Item::Oversized(message) => panic!("{message:?}"),
            }
        }
    });
    messages
}

fn read_stream(wire: &[u8], read_size: usize) -> usize {
    let (mut scratch, mut messages) = (Scratch::new(), 0);
    let mut take = |frame: stream::Frame<'_>| match frame {
        stream::Frame::Deliver(deliver) => {
            let mut records = deliver.chunk().records(&mut scratch).unwrap();
            while let Some(record) = records.next_record().unwrap() {
                Message::from_bytes(record.data).validate(&Limits::default()).unwrap();
                messages += 1;
            }
        }
        stream::Frame::PublishConfirm(confirm) => {
            messages += confirm.publishing_ids.iter().filter(|&id| id > 0).count();
        }
        other => panic!("read {other:?}"),
    };
    receive(wire, read_size, |input| {
        let mut frames = stream::Frames::new(input, stream::Side::Server);
        frames.by_ref().map(Result::unwrap).for_each(&mut take);
        *input = frames.remaining();
    });
    messages
}

impl Input {
    fn new(wire: Vec<u8>, messages: usize) -> Self {
        Self { size: wire.len(), wire, messages }
    }

    fn delivery(properties: Properties<'_>, body: &[u8], frame_max: u32) -> Self {
        let (mut wire, method) = (Vec::new(), basic::Deliver::default());
        Content { channel: 1, method, properties, body }.encode(&mut wire, frame_max).unwrap();
        Self::new(wire, 1)
    }

    fn chunk(fill: impl FnOnce(&mut ChunkBuf)) -> Self {
        let (mut wire, mut chunk) = (Vec::new(), ChunkBuf::new(ChunkHeader::new(0, 0)));
        fill(&mut chunk);
        let deliver = stream::command::Deliver::new(0, chunk.view());
        stream::Frame::from(deliver).encode(&mut wire).unwrap();
        Self::new(wire, chunk.view().header().num_records() as usize)
    }
}

/// A key of 10 bytes, which with a 32-bit number makes an entry of about 16.
fn key(index: usize) -> String {
    format!("key{index:07}")
}

fn headers(size: usize, wrappers: usize) -> Input {
    let mut table = TableBuf::new();
    (0..size / 16).for_each(|index| table.push(key(index), i32::MAX).unwrap());
    for _ in 0..wrappers {
        table = TableBuf::new().with("inner", &table).unwrap();
    }
    let fields = PropertyFields { headers: Some(table.view()), ..Default::default() };
    Input::delivery(PropertiesBuf::new(&fields).unwrap().view(), b"", 0)
}

fn body(size: usize) -> Input {
    Input::delivery(Properties::EMPTY, &vec![1; size], FRAME_MAX)
}

/// Every channel's message is begun before any is finished.
fn channels(size: usize) -> Input {
    let (mut wire, count) = (Vec::new(), u16::try_from(size / KIB).unwrap());
    let header = ContentHeader::new(KIB as u64, Properties::EMPTY);
    for step in 0..4 {
        for channel in 1..=count {
            let frame = match step {
                0 => amqp::Frame::method(channel, basic::Deliver::default()),
                1 => amqp::Frame::Header { channel, header },
                _ => amqp::Frame::Body { channel, payload: &[1; KIB / 2] },
            };
            frame.encode(&mut wire).unwrap();
        }
    }
    Input::new(wire, count.into())
}

/// Messages of about 2 KiB that add up to `size`, and compress to about a quarter of it.
fn messages(size: usize) -> impl Iterator<Item = Vec<u8>> {
    (0..size / (2 * KIB)).map(|index| {
        let line = |line: usize| {
            let reading = (index * 64 + line).wrapping_mul(0x9e37_79b9) as u32;
            format!("sensor=hall reading={reading:011}\n")
        };
        MessageBuilder::new().data(&(0..64).map(line).collect::<String>()).to_vec().unwrap()
    })
}

fn chunk(size: usize) -> Input {
    Input::chunk(|chunk| messages(size).for_each(|message| chunk.push(message).unwrap()))
}

fn batch(size: usize, compression: Compression) -> Input {
    let mut batch = BatchBuilder::new(compression);
    messages(size).for_each(|message| batch.push(message).unwrap());
    let input = Input::chunk(|chunk| chunk.push_entry(batch.finish().unwrap().into()).unwrap());
    Input { size: batch.uncompressed_length(), ..input }
}

/// The most decompressors that can be started for so many bytes.
fn tiny(size: usize, compression: Compression) -> Input {
    let mut builder = BatchBuilder::new(compression);
    builder.push(b"").unwrap();
    let batch = builder.finish().unwrap();
    let count = size / (11 + batch.stored.len());
    Input::chunk(|chunk| (0..count).for_each(|_| chunk.push_entry(batch.into()).unwrap()))
}

fn message(size: usize, wrappers: usize) -> Input {
    let mut map = MapBuf::new();
    (0..size / 17).for_each(|index| map.push(&key(index), i32::MAX).unwrap());
    let wrapped = (0..wrappers).fold(None, |inner: Option<DescribedBuf>, _| {
        DescribedBuf::new(1u64, inner.as_ref().map_or((&map).into(), Value::from)).ok()
    });
    let message = match &wrapped {
        Some(value) => MessageBuilder::new().value(value),
        None => MessageBuilder::new().application_properties(map.view()),
    };
    Input::chunk(|chunk| chunk.push(message).unwrap())
}

fn confirms(size: usize) -> Input {
    let ids = stream::ListBuf::<u64>::from_items(1..=size as u64 / 8).unwrap();
    let confirm = stream::command::PublishConfirm { publisher_id: 0, publishing_ids: ids.view() };
    let mut wire = Vec::new();
    stream::Frame::from(confirm).encode(&mut wire).unwrap();
    Input::new(wire, size / 8)
}
