//! The Stream rows.

use harewire_codec::message::{Data, Message, Value};
use harewire_codec::stream::{
    BatchBuilder, Compression, Frame, Frames, PublishBuilder, Scratch, Side,
};
use harewire_codec::{DecodeError, EncodeError};

use super::decoder::decoder;
use crate::{Checksum, Contender, HAREWIRE, Row, values};

const FRAME_MAX: u32 = 1 << 20;

pub(super) fn contenders() -> Vec<Contender> {
    let mut all = vec![
        reader::<false>(Row::S1),
        reader::<true>(Row::S2),
        Contender::encoder(Row::S3, HAREWIRE, |messages, out| {
            publish(messages, out).expect("small messages")
        }),
        decoder(Row::S4, confirms),
    ];
    all.extend(
        [Row::S1Single, Row::S1Gzip, Row::S1Snappy, Row::S1Lz4, Row::S1Zstd].map(reader::<false>),
    );
    for (row, compression) in [
        (Row::S3Gzip, Compression::GZIP),
        (Row::S3Snappy, Compression::SNAPPY),
        (Row::S3Lz4, Compression::LZ4),
        (Row::S3Zstd, Compression::ZSTD),
    ] {
        let mut batch = BatchBuilder::new(compression);
        all.push(Contender::encoder(row, HAREWIRE, move |messages, out| {
            publish_batch(messages, &mut batch, out).expect("small messages");
        }));
    }
    all
}

fn reader<const RICH: bool>(row: Row) -> Contender {
    let mut scratch = Scratch::new();
    decoder(row, move |input| chunks::<RICH>(input, &mut scratch))
}

fn chunks<const RICH: bool>(input: &[u8], scratch: &mut Scratch) -> Result<Checksum, DecodeError> {
    let mut sum = Checksum::default();
    for frame in Frames::new(input, Side::Server) {
        let Frame::Deliver(deliver) = frame? else { continue };
        let mut records = deliver.chunk().records(scratch)?;
        while let Some(record) = records.next_record()? {
            let message = Message::from_bytes(record.data);
            if RICH
                && let Some(properties) = message.application_properties()?
                && let Some(Value::String(tenant)) = properties.get("tenant")?
            {
                sum.bytes(tenant);
            }
            sum.bytes(message.data()?.unwrap_or_default());
        }
    }
    Ok(sum)
}

fn confirms(input: &[u8]) -> Result<Checksum, DecodeError> {
    let mut sum = Checksum::default();
    for frame in Frames::new(input, Side::Server) {
        if let Frame::PublishConfirm(confirm) = frame? {
            for id in confirm.publishing_ids {
                sum.number(id);
            }
        }
    }
    Ok(sum)
}

fn publish(messages: &[values::Message], out: &mut Vec<u8>) -> Result<(), EncodeError> {
    let mut frames = PublishBuilder::new(out, values::PUBLISHER_ID, FRAME_MAX);
    for message in messages {
        frames.push(message.id, Data(&message.body))?;
    }
    Ok(())
}

fn publish_batch(
    messages: &[values::Message],
    batch: &mut BatchBuilder,
    out: &mut Vec<u8>,
) -> Result<(), EncodeError> {
    batch.clear();
    for message in messages {
        batch.push(Data(&message.body))?;
    }
    let id = messages.last().map_or(0, |message| message.id);
    PublishBuilder::new(out, values::PUBLISHER_ID, FRAME_MAX).push_batch(id, batch.finish()?)
}
