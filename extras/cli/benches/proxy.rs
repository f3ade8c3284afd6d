//! The CPU that `harewire proxy --summary` takes for a message, beside a relay that only copies.
//!
//! `scripts/rabbitmq run -- cargo bench --package harewire --bench proxy`
//!
//! The two take turns, each in a new process. It reads `/proc`, so it needs Linux.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use harewire_client::amqp::{Connection, Event};
use harewire_codec::amqp::{Content, PropertiesBuf, PropertyFields, basic, queue};
use harewire_codec::stream::{ChunkBuf, ChunkHeader, Frame, command};

const ROUNDS: usize = 5;
const BLOCK_SIZE: usize = 64 * 1024;

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    if let [mode, upstream] = &args[..]
        && mode == "copy"
    {
        return copy(upstream);
    }
    let broker: harewire_client::amqp::Options =
        env::var("HAREWIRE_AMQP_URI").context("run this under `scripts/rabbitmq run`")?.parse()?;

    println!("| Traffic | Copying | `proxy --summary` | Ratio |\n|---|--:|--:|--:|");
    let upstream = format!("{}:{}", broker.host, broker.port);
    compare("RabbitMQ, 100-byte messages published and delivered", "amqp", &upstream, |relay| {
        let mut options = broker.clone();
        (options.host, options.port) = (relay.ip().to_string(), relay.port());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(publish_and_consume(&options, 50_000))
    })?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let upstream = listener.local_addr()?.to_string();
    for (title, scheme, (block, messages), blocks) in [
        ("Replayed deliveries of 100 bytes", "amqp", deliveries(100)?, 10_000),
        ("Replayed deliveries of 1,000 bytes", "amqp", deliveries(1000)?, 10_000),
        ("Replayed chunks of 100 records of 100 bytes", "rabbitmq-stream", chunks()?, 10_000),
    ] {
        compare(title, scheme, &upstream, |relay| {
            replay(&listener, relay, &block, blocks).map(|()| messages * blocks)
        })?;
    }
    Ok(())
}

/// Prints the medians. `traffic` goes through the relay that it is given, and counts its messages.
fn compare(
    title: &str,
    scheme: &str,
    upstream: &str,
    traffic: impl Fn(SocketAddr) -> Result<usize>,
) -> Result<()> {
    let mut copying = Command::new(env::current_exe()?);
    copying.args(["copy", upstream]);
    let mut proxy = Command::new(env!("CARGO_BIN_EXE_harewire"));
    proxy.args(["proxy", "--summary", &format!("{scheme}://{upstream}")]);

    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        let (floor, ours) = (measure(&mut copying, &traffic)?, measure(&mut proxy, &traffic)?);
        rounds.push([floor, ours, ours / floor]);
    }
    let [floor, ours, ratio] = [0, 1, 2].map(|column| {
        rounds.sort_by(|a, b| a[column].total_cmp(&b[column]));
        rounds[ROUNDS / 2][column]
    });
    println!("| {title} | {floor:.0} ns | {ours:.0} ns | {ratio:.2} |");
    Ok(())
}

/// The relay's CPU time for a message, in nanoseconds.
fn measure(relay: &mut Command, traffic: impl Fn(SocketAddr) -> Result<usize>) -> Result<f64> {
    let mut child = relay.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let mut remarks = BufReader::new(child.stderr.take().context("no standard error")?);
    let mut run = || {
        let mut line = String::new();
        remarks.read_line(&mut line)?;
        let address = line.trim_end().rsplit('/').next().unwrap_or_default().parse()?;
        let before = cpu_time(child.id())?;
        let messages = traffic(address)?;
        anyhow::Ok((cpu_time(child.id())? - before) as f64 / messages as f64)
    };
    let outcome = run();
    child.kill().and_then(|()| child.wait())?;
    // A proxy that had met a fault would have stopped decoding.
    let remarks = io::read_to_string(remarks)?;
    ensure!(remarks.is_empty(), "{remarks}");
    outcome
}

/// Nanoseconds on a core, in user and system mode, for the threads that a process has now.
fn cpu_time(process: u32) -> Result<u64> {
    let of_thread = |thread: io::Result<fs::DirEntry>| {
        let numbers = fs::read_to_string(thread?.path().join("schedstat"))?;
        anyhow::Ok(numbers.split(' ').next().unwrap_or_default().parse::<u64>()?)
    };
    fs::read_dir(format!("/proc/{process}/task"))?.map(of_thread).sum()
}

/// The floor: a thread for each direction of one connection, which reads and writes and no more.
fn copy(upstream: &str) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    eprintln!("{}", listener.local_addr()?);
    let (client, server) = (listener.accept()?.0, TcpStream::connect(upstream)?);
    let pump = |mut from: &TcpStream, mut to: &TcpStream| {
        let mut block = vec![0; BLOCK_SIZE];
        to.set_nodelay(true).ok();
        while let Ok(len @ 1..) = from.read(&mut block)
            && to.write_all(&block[..len]).is_ok()
        {}
        to.shutdown(Shutdown::Write).ok();
        // A thread that ended would take its time with it.
        loop {
            thread::park();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| pump(&client, &server));
        pump(&server, &client)
    })
}

fn replay(listener: &TcpListener, relay: SocketAddr, block: &[u8], blocks: usize) -> Result<()> {
    let client = TcpStream::connect(relay)?;
    let mut server = listener.accept()?.0;
    let arrived = thread::scope(|scope| {
        scope.spawn(move || (0..blocks).try_for_each(|_| server.write_all(block)));
        io::copy(&mut BufReader::with_capacity(BLOCK_SIZE, &client), &mut io::sink())
    })?;
    ensure!(arrived == (block.len() * blocks) as u64, "only {arrived} bytes have arrived");
    Ok(())
}

fn properties() -> Result<PropertiesBuf> {
    let content_type = Some("application/json".into());
    Ok(PropertiesBuf::new(&PropertyFields { content_type, ..Default::default() })?)
}

/// About one block of deliveries, and their number.
fn deliveries(body_size: usize) -> Result<(Vec<u8>, usize)> {
    let (mut block, mut count, properties) = (Vec::new(), 0, properties()?);
    while block.len() < BLOCK_SIZE {
        count += 1;
        let method = basic::Deliver {
            consumer_tag: "amq.ctag-0123456789abcdefghijkl".into(),
            delivery_tag: count as u64,
            routing_key: "orders".into(),
            ..Default::default()
        };
        Content { channel: 1, method, properties: properties.view(), body: &vec![7; body_size] }
            .encode(&mut block, 0)?;
    }
    Ok((block, count))
}

/// About one block of chunks, and the number of their records.
fn chunks() -> Result<(Vec<u8>, usize)> {
    let (mut block, mut count) = (Vec::new(), 0);
    while block.len() < BLOCK_SIZE {
        let mut chunk = ChunkBuf::new(ChunkHeader::new(count as u64, 0));
        for _ in 0..100 {
            chunk.push(&[7; 100][..])?;
        }
        Frame::from(command::Deliver::new(0, chunk.view())).encode(&mut block)?;
        count += 100;
    }
    Ok((block, count))
}

/// Each message passes the relay twice, and both count.
async fn publish_and_consume(
    options: &harewire_client::amqp::Options,
    count: usize,
) -> Result<usize> {
    let (connection, mut events) = Connection::connect(options).await?;
    let channel = connection.open_channel().await?;
    let declared = channel.call(queue::Declare { exclusive: true, ..Default::default() }).await?;
    let (queue, properties) = (declared.view().queue, properties()?);
    channel.call(basic::Consume { queue, no_ack: true, ..Default::default() }).await?;
    for _ in 0..count {
        let publish = basic::Publish { routing_key: queue, ..Default::default() };
        channel.publish(publish, &properties, &[7; 100]).await?;
    }
    for _ in 0..count {
        let Some(Event::Delivery(_)) = events.next().await else { bail!("a delivery is missing") };
    }
    connection.close().await?;
    Ok(2 * count)
}
