//! Bytes that are encoded once, for the floors and the peer that costs nothing.

use harewire_client::codec::amqp::{Content, Properties, basic};
use harewire_client::codec::message::Data;
use harewire_client::codec::stream::{ChunkBuf, ChunkHeader, Frame, command};

use crate::job::{CONSUMER_TAG, EXCHANGE, Job, PERIOD, Result, TARGET};
use crate::row::Row;
use crate::varied::WITH_HEADERS;

/// A delivery-mode of 2, and nothing else.
const PERSISTENT: Properties<'static> = Properties::from_bytes(&[0x10, 0, 2]);

const FRAME_MAX: u32 = 131_072;
/// Where a version 1 Deliver has its chunk's first offset, which the CRC does not cover.
const FIRST_OFFSET: std::ops::Range<usize> = 33..41;

/// A block of deliveries, to each channel in turn.
pub(crate) fn deliveries(job: &Job, channels: &[u16]) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    for index in 0..job.row.block() / channels.len() as u64 {
        let method = basic::Deliver {
            consumer_tag: CONSUMER_TAG.into(),
            delivery_tag: index + 1,
            redelivered: false,
            exchange: EXCHANGE.into(),
            routing_key: job.key(index).into(),
        };
        for &channel in channels {
            Content { channel, method, properties: heading(job, index).1, body: job.body(index) }
                .encode(&mut out, FRAME_MAX)?;
        }
    }
    Ok(out)
}

/// The method and properties of the publish at `index`.
#[inline]
pub(crate) fn heading(job: &Job, index: u64) -> (basic::Publish<'static>, Properties<'static>) {
    let (exchange, key, properties) = match job.row {
        Row::C1 => ("", TARGET, Properties::EMPTY),
        _ if job.has_headers(index) => (EXCHANGE, job.key(index), WITH_HEADERS.view()),
        _ => (EXCHANGE, job.key(index), PERSISTENT),
    };
    let (exchange, routing_key) = (exchange.into(), key.into());
    (basic::Publish { exchange, routing_key, ..Default::default() }, properties)
}

/// The first `count` publishes.
pub(crate) fn publishes(job: &Job, channel: u16, count: u64) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    for index in 0..count {
        let (method, properties) = heading(job, index);
        Content { channel, method, properties, body: job.body(index) }
            .encode(&mut out, FRAME_MAX)?;
    }
    Ok(out)
}

/// A block of chunks from offset 0 on.
pub(crate) fn chunks(job: &Job, subscription_id: u8) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    for first in (0..job.row.block()).step_by(PERIOD as usize) {
        let mut chunk = ChunkBuf::new(ChunkHeader::new(first, 1_700_000_000_000));
        (0..PERIOD).try_for_each(|index| chunk.push(Data(job.body(index))))?;
        Frame::from(command::Deliver::new(subscription_id, chunk.view())).encode(&mut out)?;
    }
    Ok(out)
}

/// Gives a block of [`chunks`] the offsets from `first` on.
pub(crate) fn renumber(job: &Job, block: &mut [u8], first: u64) {
    let frame_len = block.len() / (job.row.block() / PERIOD) as usize;
    for (frame, offset) in block.chunks_mut(frame_len).zip((first..).step_by(PERIOD as usize)) {
        frame[FIRST_OFFSET].copy_from_slice(&offset.to_be_bytes());
    }
}

#[cfg(test)]
mod tests {
    use harewire_client::codec::stream::{Frames, Side};

    use super::*;

    #[test]
    fn sizes_are_those_of_the_codec_rows() {
        let job = |row| Job::new(row, 1, 0);
        assert_eq!(deliveries(&job(Row::F1), &[1]).unwrap().len(), 1600 * 173);
        assert_eq!(publishes(&job(Row::F2), 1, 100).unwrap().len(), 100 * 135);
        assert_eq!(chunks(&job(Row::F5), 1).unwrap().len(), 16 * 10_957);
    }

    #[test]
    fn renumbered_chunks_follow_each_other() {
        let job = Job::new(Row::F5, 1, 0);
        let mut block = chunks(&job, 1).unwrap();
        renumber(&job, &mut block, 1600);
        let offsets = Frames::new(&block, Side::Server).map(|frame| match frame.unwrap() {
            Frame::Deliver(deliver) => deliver.chunk().header().first_offset(),
            other => panic!("{other:?}"),
        });
        assert!(offsets.eq((1600..3200).step_by(100)));
    }
}
