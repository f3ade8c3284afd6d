//! A frame of either protocol.

pub(super) use harewire_codec::Protocol;
use harewire_codec::stream::{ChunkType, Entry, Scratch, Side};
use harewire_codec::{DecodeError, Limits, amqp, stream};
use serde::Serialize;

/// The text that replaces a secret.
pub(super) const REDACTED: &[u8] = b"<redacted>";

pub(super) fn title(protocol: Protocol) -> &'static str {
    match protocol {
        Protocol::Amqp => "AMQP 0-9-1",
        Protocol::Stream => "RabbitMQ Stream",
    }
}

pub(super) fn side_name(side: Side) -> &'static str {
    match side {
        Side::Client => "client",
        Side::Server => "server",
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub(super) enum Frame<'a> {
    Amqp(amqp::Frame<'a>),
    Stream(stream::Frame<'a>),
}

impl<'a> Frame<'a> {
    /// Decodes the frame at the start of `input` and validates it completely.
    pub(super) fn decode(
        input: &'a [u8],
        protocol: Protocol,
        from: Option<Side>,
    ) -> Result<Option<(Self, usize)>, DecodeError> {
        let Some((frame, len)) = Self::skim(input, protocol, from)? else { return Ok(None) };
        match &frame {
            Self::Amqp(frame) => frame.validate(&Limits::default()),
            Self::Stream(frame) => frame.validate(&Limits::default()),
        }
        .map_err(|error| error.relative_to(input))?;
        Ok(Some((frame, len)))
    }

    /// Decodes the frame at the start of `input`, without looking into its tables or entries.
    pub(super) fn skim(
        input: &'a [u8],
        protocol: Protocol,
        from: Option<Side>,
    ) -> Result<Option<(Self, usize)>, DecodeError> {
        let limits = Limits::default();
        let as_stream = |from| stream::Frame::decode(input, from, &limits);
        Ok(match (protocol, from) {
            (Protocol::Amqp, _) => {
                amqp::Frame::decode(input, &limits)?.map(|(frame, len)| (Self::Amqp(frame), len))
            }
            (Protocol::Stream, Some(from)) => {
                as_stream(from)?.map(|(frame, len)| (Self::Stream(frame), len))
            }
            (Protocol::Stream, None) => as_stream(Side::Client)
                .or_else(|error| as_stream(Side::Server).map_err(|_| error))?
                .map(|(frame, len)| (Self::Stream(frame), len)),
        })
    }

    pub(super) fn protocol(&self) -> Protocol {
        match self {
            Self::Amqp(_) => Protocol::Amqp,
            Self::Stream(_) => Protocol::Stream,
        }
    }

    #[inline]
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Amqp(frame) => frame.name(),
            Self::Stream(frame) => frame.name(),
        }
    }

    /// The same frame without credentials.
    ///
    /// A login with a wrong id, version or frame type is an unknown command, or a body on
    /// channel 0, so the bytes of those go too.
    pub(super) fn redacted(mut self) -> Self {
        match &mut self {
            Self::Amqp(amqp::Frame::Method {
                method: amqp::Method::Unknown(amqp::UnknownMethod { arguments: bytes, .. }),
                ..
            })
            | Self::Amqp(amqp::Frame::Body { channel: 0, payload: bytes })
            | Self::Stream(stream::Frame::Unknown(stream::UnknownCommand {
                body: bytes, ..
            })) => {
                if !bytes.is_empty() {
                    *bytes = REDACTED;
                }
            }
            Self::Amqp(frame) => *frame = frame.redacted(),
            Self::Stream(frame) => *frame = frame.redacted(),
        }
        self
    }

    /// How many messages this frame carries or, in AMQP 0-9-1, begins.
    #[inline]
    pub(super) fn messages(&self) -> u64 {
        match self {
            Self::Amqp(amqp::Frame::Method { method, .. }) => method.has_content().into(),
            Self::Stream(stream::Frame::Publish(publish)) => {
                publish.entries().flatten().map(|entry| u64::from(entry.entry.num_records())).sum()
            }
            Self::Stream(stream::Frame::Deliver(deliver)) => {
                let header = deliver.chunk().header();
                if header.chunk_type() == ChunkType::USER { header.num_records().into() } else { 0 }
            }
            _ => 0,
        }
    }

    /// Calls `visit` with the first `limit` stream records in this frame, batches unpacked, and
    /// the offset or publishing id of each.
    pub(super) fn for_each_record(
        &self,
        limit: u64,
        mut visit: impl FnMut(u64, &[u8]) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut scratch = Scratch::new();
        let mut left = limit;
        match self {
            Self::Stream(stream::Frame::Deliver(deliver)) => {
                let mut records = deliver.chunk().records(&mut scratch)?;
                while left > 0
                    && let Some(record) = records.next_record()?
                {
                    visit(record.offset, record.data)?;
                    left -= 1;
                }
            }
            Self::Stream(stream::Frame::Publish(publish)) => {
                let mut entries = publish.entries();
                while left > 0
                    && let Some(entry) = entries.next().transpose()?
                {
                    match entry.entry {
                        Entry::Simple(data) => {
                            visit(entry.publishing_id, data)?;
                            left -= 1;
                        }
                        Entry::Batch(batch) => {
                            for (data, _) in batch.records(&mut scratch)?.zip(0..left) {
                                visit(entry.publishing_id, data)?;
                                left -= 1;
                            }
                        }
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The label for the numbers from [`for_each_record`](Self::for_each_record), if the frame can
    /// have records.
    pub(super) fn record_key(&self) -> Option<&'static str> {
        match self {
            Self::Stream(stream::Frame::Deliver(_)) => Some("offset"),
            Self::Stream(stream::Frame::Publish(_)) => Some("publishing_id"),
            _ => None,
        }
    }

    /// The side that sends frames of this kind, if only one does.
    pub(super) fn sender(&self) -> Option<Side> {
        match self {
            Self::Amqp(amqp::Frame::Method { method, .. }) => method.sender(),
            Self::Amqp(_) => None,
            Self::Stream(frame) => frame.sender(),
        }
    }
}
