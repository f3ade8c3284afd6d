//! harewire's contenders, written against the codec's public API as any other crate would be.

mod amqp;
mod amqp_connection;
mod decoder;
mod headers;
mod open;
mod stream;
mod stream_connection;

use std::hint::black_box;

use harewire_codec::DecodeError;

use crate::{Checksum, Contender, HAREWIRE, Protocol, Recording, Side};

pub(crate) fn contenders() -> Vec<Contender> {
    let mut all = amqp::contenders();
    all.extend(headers::contenders());
    all.extend(stream::contenders());
    all.extend(amqp_connection::contenders());
    all.extend(stream_connection::contenders());
    all.push(Contender::replay(HAREWIRE, |recording, sum| {
        replay(recording, sum).expect("valid frames")
    }));
    all
}

fn replay(recording: &Recording, sum: &mut Checksum) -> Result<(), DecodeError> {
    use harewire_codec::{amqp, stream};
    if recording.protocol == Protocol::Amqp {
        for frame in amqp::Frames::new(&recording.bytes) {
            let frame = frame?;
            sum.number(1 + u32::from(black_box(&frame).channel()));
            match frame {
                amqp::Frame::Header { header, .. } => sum.number(header.body_size),
                amqp::Frame::Body { payload, .. } => sum.bytes(payload),
                _ => {}
            }
        }
        return Ok(());
    }
    let from =
        if recording.sender == Side::Client { stream::Side::Client } else { stream::Side::Server };
    for frame in stream::Frames::new(&recording.bytes, from) {
        sum.number(1u8);
        if let stream::Frame::Deliver(deliver) = black_box(&frame?) {
            sum.number(deliver.chunk().header().first_offset());
            sum.number(deliver.chunk().header().num_records());
        }
    }
    Ok(())
}
