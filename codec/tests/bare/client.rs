//! A client for a small device, which needs no `std` and less than 32 KiB of heap.
//!
//! `it/small_heap.rs` measures its heap, and `scripts/check-targets size` its code.

extern crate alloc;

use alloc::{boxed::Box, vec};
use core::{error::Error, time::Duration};

use bytes::Buf;
use harewire_codec::amqp::{ClientConnection, ClientEvent, ClientOptions, Properties, basic};

const FRAME_MAX: usize = 8192;
const MAX_BODY: usize = 4096;
/// With one channel, the input holds at most an unfinished message, or a method and the largest header.
const INPUT_SIZE: usize = FRAME_MAX + 1024;
const PREFETCH: u16 = 16;

/// What the device provides: a socket to the broker, and a clock.
pub(crate) trait Device {
    /// Waits for input until `deadline`. Returns its length, or `None` if the socket has ended.
    fn read(&mut self, buffer: &mut [u8], deadline: Option<Duration>) -> Option<usize>;
    /// Writes all of `bytes`. A failure shows in the next read.
    fn write(&mut self, bytes: &[u8]);
    fn now(&self) -> Duration;
}

/// Consumes the queue `commands` until it delivers `stop`, and publishes the size of each body to
/// the queue `sizes`. It rejects the bodies above 4 KiB.
pub(crate) fn run(device: &mut impl Device) -> Result<(), Box<dyn Error>> {
    let mut options = ClientOptions::default();
    options.handshake.frame_max = FRAME_MAX as u32;
    options.limits.amqp_frame_size = FRAME_MAX;
    options.limits.assembly_size = FRAME_MAX;
    options.limits.body_size = MAX_BODY;
    let mut connection = ClientConnection::new(options, device.now())?;
    let (mut buffer, mut len) = (vec![0; INPUT_SIZE], 0);
    loop {
        let mut input = &buffer[..len];
        while let Some(event) = connection.handle_input(&mut input, device.now())? {
            if matches!(event, ClientEvent::Closed) {
                return Ok(());
            }
            handle(&mut connection, event)?;
        }
        let used = len - input.len();
        buffer.copy_within(used..len, 0);
        len -= used;
        if len == INPUT_SIZE {
            return Err("the input buffer is full".into());
        }

        let output = connection.output();
        output.chunks().for_each(|chunk| device.write(chunk));
        output.advance(output.len());
        match device.read(&mut buffer[len..], connection.poll_timeout()) {
            Some(read) => len += read,
            None => connection.handle_eof(),
        }
    }
}

fn handle(connection: &mut ClientConnection, event: ClientEvent<'_>) -> Result<(), Box<dyn Error>> {
    let (channel, size) = match event {
        ClientEvent::Opened => {
            let (channel, _) = connection.open_channel()?;
            let qos = basic::Qos { prefetch_count: PREFETCH, ..Default::default() };
            connection.call(channel, qos)?;
            let consume = basic::Consume { queue: "commands".into(), ..Default::default() };
            connection.consume(channel, consume)?;
            return Ok(());
        }
        ClientEvent::Delivery(delivery) => {
            connection.send(delivery.channel(), delivery.ack())?;
            if *delivery.body() == *b"stop" {
                connection.close(&Default::default())?;
                return Ok(());
            }
            (delivery.channel(), delivery.body().len() as u64)
        }
        ClientEvent::Oversized { message, .. } => {
            connection.send(message.channel(), message.reject(false).ok_or("not a delivery")?)?;
            (message.channel(), message.body_size())
        }
        ClientEvent::Cancelled { .. } | ClientEvent::ChannelClosed { .. } => {
            return Err("the broker ended the consumer".into());
        }
        _ => return Ok(()),
    };
    let publish = basic::Publish { routing_key: "sizes".into(), ..Default::default() };
    connection.publish(channel, publish, Properties::EMPTY, &size.to_be_bytes())?;
    Ok(())
}
