//! The bytes, values and right answer of each row.

use std::slice;
use std::sync::OnceLock;

use crate::values::{FEW_HEADERS, HEADERS, LONG_KEY, Message};
use crate::wire::{amqp, stream};
use crate::{Checksum, Compression, Row, corpus};

const MIB: usize = 1 << 20;

/// The data of one row.
#[derive(Debug, Default)]
pub struct Workload {
    /// What a decoder is given, or what an encoder is to write.
    pub wire: Vec<u8>,
    /// The values on the wire, which is what an encoder is given.
    pub messages: Vec<Message>,
    /// What times are divided by: the messages in one iteration, or the frames for S4 and corpus.
    pub count: usize,
    /// What a decoder is to return. `None` in rows that encode.
    pub checksum: Option<Checksum>,
    /// What is to be written in the rows that both read and write.
    pub answer: Vec<u8>,
}

impl Row {
    /// The row's data, built on first use.
    pub fn workload(self) -> &'static Workload {
        static BUILT: [OnceLock<Workload>; Row::ALL.len()] =
            [const { OnceLock::new() }; Row::ALL.len()];
        BUILT[self as usize].get_or_init(|| Workload::build(self))
    }
}

impl Workload {
    fn build(row: Row) -> Self {
        let small = |message: &Message| amqp::delivery(message, &amqp::small_properties());
        let rich = |message: &Message| {
            amqp::delivery(message, &amqp::rich_properties(&message.message_id, HEADERS))
        };
        let small_publish = |message: &Message| amqp::publish(message, &amqp::small_properties());
        let chunk = |messages: &[Message], encode| {
            stream::deliver(messages, messages.len(), &stream::records(messages, encode))
        };

        let single = |one: &Message| chunk(slice::from_ref(one), stream::plain);

        match row {
            Row::A1 | Row::A1Framed | Row::W1 | Row::W3 => {
                Self::each(100, 64, small).read(Checksum::small_delivery)
            }
            Row::A2 | Row::A2Framed | Row::W2 => {
                Self::each(100, 256, rich).read(Checksum::rich_delivery)
            }
            Row::A2All => Self::each(100, 256, rich).read(Checksum::whole_delivery),
            Row::A2Struct => Self::each(100, 256, rich).read(Checksum::three_headers),
            Row::A2Mix => Self::mixed(4000).read(Checksum::rich_delivery),
            Row::A3 | Row::A3Framed | Row::W4 => {
                Self::each(1, MIB, small).read(Checksum::small_delivery)
            }
            Row::A4 | Row::W8 | Row::W9 => Self::each(1000, 0, amqp::ack).read(Checksum::id),
            Row::W8Mixed => Self::together(1000, 0, |all| {
                all.as_chunks().0.iter().flat_map(|[a, b]| [b, a]).flat_map(amqp::ack).collect()
            })
            .read(Checksum::id),
            Row::W8Server => Self::each(1000, 0, amqp::ack),
            Row::W9Nack => Self::each(1000, 0, amqp::nack).read(Checksum::id),
            Row::W7 => {
                Self::varied(amqp::delivery).read(Checksum::small_delivery).answer(amqp::ack)
            }
            Row::W7Nack => Self::build(Row::W7).answer(amqp::nack),
            Row::W10 => {
                let publishes = Self::varied(amqp::publish).read(Checksum::one);
                Self { answer: amqp::on_other_channel(&publishes.wire), ..publishes }
            }
            Row::W6Mandatory => Self::each(100, 64, |message| {
                amqp::publish_with(message, &amqp::small_properties(), true)
            }),
            Row::W6Server => Self::each(100, 64, small),
            Row::W1Return => Self::each(100, 64, amqp::returned).read(Checksum::plain_message),
            Row::W1Get => {
                Self::each(100, 64, amqp::get_ok).read(Checksum::plain_message).answer(amqp::get)
            }
            Row::W1Call => Self::each(100, 0, amqp::qos_ok).read(Checksum::one).answer(amqp::qos),
            Row::W9Call => Self::each(100, 0, amqp::qos).read(Checksum::id).answer(amqp::qos_ok),
            Row::W5Single => Self::build(Row::S1Single).answer(|_| stream::credit()),
            Row::W5Publish => Self::each(100, 100, |one| stream::publish(slice::from_ref(one))),
            Row::W5Server => Self::build(Row::W5Publish)
                .read(Checksum::id)
                .answer(|one| stream::confirm(slice::from_ref(one))),
            Row::W5Confirm => {
                Self::each(100, 0, |one| stream::confirm(slice::from_ref(one))).read(Checksum::id)
            }
            Row::W5Store => Self::each(100, 0, stream::store_offset),
            Row::W5Call => Self::each(100, 0, stream::queried_offset).read(Checksum::id),
            Row::W5Deliver => Self::each(100, 100, single),
            Row::W5Credit => Self::each(100, 0, |_| stream::credit()).read(Checksum::one),
            Row::W1Server => Self::each(100, 64, small_publish).read(Checksum::small_publish),
            Row::W1Mixed => Self::together(100, 64, |all| {
                let pairs = all.as_chunks().0.iter();
                pairs.flat_map(|[a, b]| amqp::interleave(&small(a), &small(b))).collect()
            })
            .read(Checksum::small_delivery),
            Row::W5 => {
                let mut workload = Self::build(Row::S1);
                workload.checksum.iter_mut().for_each(|sum| sum.bytes(stream::credit()));
                workload
            }
            Row::E1 | Row::W6 => Self::each(100, 64, small_publish),
            Row::E1Large => Self::each(1, MIB, small_publish),
            Row::E2Pre => {
                // Prepared once, so every message has the first one's message-id.
                let properties = amqp::rich_properties(&Message::new(0, 0).message_id, HEADERS);
                Self::each(100, 256, |message| amqp::publish(message, &properties))
            }
            Row::E2Built => Self::each(100, 256, |message| {
                amqp::publish(message, &amqp::rich_properties(&message.message_id, HEADERS))
            }),
            Row::S1 => Self::together(100, 100, |all| chunk(all, stream::plain))
                .read(Checksum::plain_message),
            Row::S1Single => Self::each(100, 100, single).read(Checksum::plain_message),
            Row::S2 => Self::together(100, 100, |all| chunk(all, stream::rich))
                .read(Checksum::rich_message),
            Row::S3 => Self::together(100, 100, stream::publish),
            Row::S4 => {
                Self { count: 1, ..Self::together(1000, 0, stream::confirm).read(Checksum::id) }
            }
            Row::S1Gzip | Row::S1Snappy | Row::S1Lz4 | Row::S1Zstd => {
                Self::compressed(row, |all, compression, data| {
                    stream::deliver(all, 1, &stream::batch(all, compression, data))
                })
                .read(Checksum::plain_message)
            }
            Row::S3Gzip | Row::S3Snappy | Row::S3Lz4 | Row::S3Zstd => {
                Self::compressed(row, stream::publish_batch)
            }
            Row::Corpus => {
                let (wire, count, sum) = corpus::totals();
                Self { wire, count, checksum: Some(sum), ..Self::default() }
            }
        }
    }

    /// Messages that are written one after another.
    fn each(count: usize, body_len: usize, write: impl Fn(&Message) -> Vec<u8>) -> Self {
        Self::together(count, body_len, |messages| messages.iter().flat_map(write).collect())
    }

    /// Messages that share a frame.
    fn together(count: usize, body_len: usize, write: impl FnOnce(&[Message]) -> Vec<u8>) -> Self {
        let messages: Vec<_> = (0..count).map(|index| Message::new(index, body_len)).collect();
        Self { wire: write(&messages), messages, count, ..Self::default() }
    }

    fn compressed(row: Row, write: fn(&[Message], Compression, &[u8]) -> Vec<u8>) -> Self {
        let compression = row.compression().expect("the row has a batch");
        Self::together(100, 100, |messages| {
            let data = compression.compress(&stream::records(messages, stream::plain));
            write(messages, compression, &data.expect("compressing in memory"))
        })
    }

    /// Rich deliveries that differ too much for a branch predictor to learn them.
    fn mixed(count: usize) -> Self {
        let (mut workload, mut below) = (Self { count, ..Self::default() }, random());
        let mut headers = HEADERS.to_vec();
        for index in 0..count {
            for last in (1..headers.len()).rev() {
                headers.swap(last, below(last + 1));
            }
            let message = Message::new(index, 1 + below(511));
            let properties = amqp::rich_properties(&message.message_id, &headers);
            workload.wire.extend(amqp::delivery(&message, &properties));
            workload.messages.push(message);
        }
        workload
    }

    /// Messages with keys of 4 to 40 bytes, bodies of 10 to 250, and headers on about half.
    fn varied(write: fn(&Message, &[u8]) -> Vec<u8>) -> Self {
        let (mut workload, mut below) = (Self { count: 2000, ..Self::default() }, random());
        let properties = [amqp::small_properties(), amqp::properties_with(FEW_HEADERS)];
        for index in 0..workload.count {
            let routing_key = &LONG_KEY[..4 + below(37)];
            let message = Message { routing_key, ..Message::new(index, 10 + below(241)) };
            workload.wire.extend(write(&message, &properties[below(2)]));
            workload.messages.push(message);
        }
        workload
    }

    fn read(self, read: fn(&mut Checksum, &Message)) -> Self {
        Self { checksum: Some(Checksum::of(&self.messages, read)), ..self }
    }

    fn answer(self, write: fn(&Message) -> Vec<u8>) -> Self {
        Self { answer: self.messages.iter().flat_map(write).collect(), ..self }
    }
}

/// Returns a source of numbers below a bound. It is Knuth's 64-bit linear congruential generator,
/// spelled out so that the workloads never change.
fn random() -> impl FnMut(usize) -> usize {
    let mut state = 1_u64;
    move |bound| {
        state = state.wrapping_mul(6_364_136_223_846_793_005);
        state = state.wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_the_documented_ones() {
        for (row, count, bytes) in [
            (Row::A1, 100, 100 * 173),
            (Row::W1Mixed, 100, 100 * 173),
            (Row::A2, 100, 100 * 697),
            (Row::A2All, 100, 100 * 697),
            (Row::A3, 1, 173 - 64 + MIB + 8 * 8),
            (Row::A4, 1000, 1000 * 21),
            (Row::E1, 100, 100 * 135),
            (Row::E2Pre, 100, 100 * 659),
            (Row::E2Built, 100, 100 * 659),
            (Row::E1Large, 1, 135 - 64 + MIB + 8 * 8),
            (Row::S1, 100, 10_957),
            (Row::S1Single, 100, 100 * 166),
            (Row::S2, 100, 25_057),
            (Row::S3, 100, 11_713),
            (Row::S4, 1, 8013),
        ] {
            let workload = row.workload();
            assert_eq!((workload.count, workload.wire.len()), (count, bytes), "{row}");
        }
    }

    #[test]
    fn mixed_deliveries_span_every_body_size_and_header_position() {
        let Workload { wire, messages, .. } = Row::A2Mix.workload();
        let sizes = || messages.iter().map(|message| message.body.len());
        assert_eq!((sizes().count(), sizes().min(), sizes().max()), (4000, Some(1), Some(511)));
        assert_eq!(wire.len(), 4000 * (697 - 256) + sizes().sum::<usize>());

        // The table starts at the same place in every delivery, and each key takes its turn there.
        let mut first_keys = std::collections::BTreeSet::new();
        let mut at = 0;
        for size in sizes() {
            let key = &wire[at + 120..];
            first_keys.insert(str::from_utf8(&key[1..=usize::from(key[0])]).unwrap());
            at += 697 - 256 + size;
        }
        assert!(first_keys.into_iter().eq(HEADERS.iter().map(|&(key, _)| key)));
    }

    #[test]
    fn varied_messages_span_every_key_and_body_size_and_half_have_headers() {
        let Workload { wire, messages, .. } = Row::W7.workload();
        let keys = || messages.iter().map(|message| message.routing_key.len());
        let bodies = || messages.iter().map(|message| message.body.len());
        assert_eq!((keys().min(), keys().max()), (Some(4), Some(40)));
        assert_eq!((bodies().min(), bodies().max()), (Some(10), Some(250)));
        let with_headers = wire.windows(11).filter(|text| text == b"traceparent").count();
        assert!((950..1050).contains(&with_headers), "{with_headers}");
    }

    #[test]
    fn checksum_of_small_deliveries_worked_by_hand() {
        let tags = 5050;
        let each = 17 + u64::from(b'd') + 64 + 2 + 64;
        let last_body_bytes = 100 * 63 + 4950;
        let mut sum = Checksum::default();
        sum.number(tags + 100 * each + last_body_bytes);
        assert_eq!(Row::A1.workload().checksum, Some(sum));
    }
}
