//! The list of workloads, with their targets.

use std::fmt;
use std::str::FromStr;

use crate::Compression;

macro_rules! rows {
    ($($name:ident $id:literal $path:literal $work:literal,)*) => {
        /// One piece of work that is timed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Row {
            $(#[doc = $work] $name,)*
        }

        impl Row {
            /// Every row, in the order of the tables.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The row's short name, in JSON and on command lines.
            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$name => $id,)*
                }
            }

            /// The benchmark's name: its protocol, direction and work. `decode` and `encode` work on
            /// frames, and `receive`, `send`, `request` and `relay` go through open connections.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$name => $path,)*
                }
            }

            /// The work that one figure stands for, in a few words.
            pub fn work(self) -> &'static str {
                match self {
                    $(Self::$name => $work,)*
                }
            }
        }
    };
}

rows! {
    W1 "W1" "amqp/receive/small-delivery" "Receive a small delivery",
    W2 "W2" "amqp/receive/rich-delivery" "Receive a rich delivery and read one header",
    W3 "W3" "amqp/receive/kept-delivery" "Receive a small delivery and keep it",
    W4 "W4" "amqp/receive/large-delivery" "Receive a delivery of 1 MiB, by pieces",
    W7 "W7" "amqp/receive/delivery-and-ack" "Receive a varied delivery and acknowledge it",
    W6 "W6" "amqp/send/small-publish" "Publish a small message in confirm mode",
    W8 "W8" "amqp/receive/confirm" "Receive a confirm and settle its publish",
    W9 "W9" "amqp/receive/ack" "Receive an ack as a server",
    W10 "W10" "amqp/relay/publish" "Relay a varied publish to another connection",
    W5 "W5" "stream/receive/plain-message" "Receive a plain Stream message, with credit",
    W1Mixed "W1mixed" "amqp/receive/interleaved-delivery" "Receive a small delivery that another interrupts",
    W7Nack "W7nack" "amqp/receive/delivery-and-nack" "Receive a varied delivery and nack it",
    W6Mandatory "W6mandatory" "amqp/send/mandatory-publish" "Publish a small mandatory message in confirm mode",
    W8Mixed "W8mixed" "amqp/receive/unordered-confirm" "Receive a confirm out of order",
    W1Return "W1return" "amqp/receive/return" "Receive a small returned message",
    W1Get "W1get" "amqp/request/get" "Send basic.get and receive a small message",
    W1Call "W1call" "amqp/request/qos" "Send basic.qos and receive its reply",
    W1Server "W1server" "amqp/receive/small-publish" "Receive a small publish as a server",
    W6Server "W6server" "amqp/send/small-delivery" "Send a small delivery as a server",
    W8Server "W8server" "amqp/send/confirm" "Send a confirm as a server",
    W9Nack "W9nack" "amqp/receive/nack" "Receive a nack as a server",
    W9Call "W9call" "amqp/receive/qos" "Receive and answer basic.qos as a server",
    W5Single "W5single" "stream/receive/single-message-chunk" "Receive a Stream chunk of one message, with credit",
    W5Publish "W5publish" "stream/send/single-publish" "Publish one Stream message in a frame of its own",
    W5Confirm "W5confirm" "stream/receive/confirm" "Receive a Stream confirm of one message",
    W5Store "W5store" "stream/send/store-offset" "Store a Stream offset",
    W5Call "W5call" "stream/request/query-offset" "Query a Stream offset and receive the response",
    W5Server "W5server" "stream/receive/single-publish" "Receive and confirm one Stream message as a server",
    W5Deliver "W5deliver" "stream/send/single-message-chunk" "Send a Stream chunk of one message as a server",
    W5Credit "W5credit" "stream/receive/credit" "Receive Stream credit as a server",
    A1 "A1" "amqp/decode/small-delivery" "Decode a small delivery",
    A2 "A2" "amqp/decode/rich-delivery" "Decode a rich delivery and read one header",
    A2All "A2all" "amqp/decode/every-field" "Decode a rich delivery and read everything",
    A2Mix "A2mix" "amqp/decode/mixed-delivery" "Decode a rich delivery of changing shape",
    A2Struct "A2struct" "amqp/decode/headers-into-struct" "Decode a rich delivery and read three headers into a struct",
    A3 "A3" "amqp/decode/large-delivery" "Decode a delivery of 1 MiB",
    A4 "A4" "amqp/decode/ack" "Decode an ack",
    E1 "E1" "amqp/encode/small-publish" "Encode a small publish",
    E2Pre "E2pre" "amqp/encode/prepared-properties" "Encode a rich publish with prepared properties",
    E2Built "E2built" "amqp/encode/built-properties" "Encode a rich publish and build its properties",
    E1Large "E1large" "amqp/encode/large-publish" "Encode a publish of 1 MiB",
    A1Framed "A1framed" "amqp/decode/framed-small-delivery" "Decode a small delivery through FramedRead",
    A2Framed "A2framed" "amqp/decode/framed-rich-delivery" "Decode a rich delivery through FramedRead",
    A3Framed "A3framed" "amqp/decode/framed-large-delivery" "Decode a delivery of 1 MiB through FramedRead",
    S1 "S1" "stream/decode/plain-message" "Decode a plain Stream message",
    S2 "S2" "stream/decode/rich-message" "Decode a rich Stream message",
    S1Single "S1single" "stream/decode/single-message-chunk" "Decode a Stream chunk of one message",
    S3 "S3" "stream/encode/plain-message" "Encode a plain Stream message",
    S4 "S4" "stream/decode/thousand-confirms" "Decode a frame of 1,000 Stream confirms",
    S1Gzip "S1gzip" "stream/decode/gzip-message" "Decode a Stream message in a gzip batch",
    S1Snappy "S1snappy" "stream/decode/snappy-message" "Decode a Stream message in a Snappy batch",
    S1Lz4 "S1lz4" "stream/decode/lz4-message" "Decode a Stream message in an LZ4 batch",
    S1Zstd "S1zstd" "stream/decode/zstd-message" "Decode a Stream message in a Zstandard batch",
    S3Gzip "S3gzip" "stream/encode/gzip-message" "Encode a Stream message in a gzip batch",
    S3Snappy "S3snappy" "stream/encode/snappy-message" "Encode a Stream message in a Snappy batch",
    S3Lz4 "S3lz4" "stream/encode/lz4-message" "Encode a Stream message in an LZ4 batch",
    S3Zstd "S3zstd" "stream/encode/zstd-message" "Encode a Stream message in a Zstandard batch",
    Corpus "corpus" "both/decode/recorded-frame" "Decode a frame of the recorded conversations",
}

impl Row {
    /// How far ahead of the fastest Rust peer harewire is meant to be, where that is set.
    pub fn target(self) -> Option<Target> {
        let (must, aim) = match self {
            Self::W1 | Self::W2 => (15.0, Some(40.0)),
            Self::W3 => (7.0, Some(20.0)),
            Self::W4 => (100.0, Some(500.0)),
            Self::W5 => (35.0, Some(70.0)),
            Self::W6 => (1.6, Some(4.0)),
            Self::W7 => (15.0, Some(25.0)),
            Self::W8 => (4.0, Some(10.0)),
            Self::W9 => (5.0, Some(12.0)),
            Self::W10 => (8.0, Some(15.0)),
            Self::A3Framed => (1.0, None),
            Self::A1 => (18.0, Some(40.0)),
            Self::A2 => (22.0, Some(45.0)),
            Self::A2All => (14.0, Some(25.0)),
            Self::A2Mix => (17.0, Some(35.0)),
            Self::A3 => (300.0, Some(1000.0)),
            Self::A4 => (13.0, Some(22.0)),
            Self::E1 => (2.2, Some(5.0)),
            Self::E2Pre => (1.6, None),
            Self::E2Built => (5.0, Some(15.0)),
            Self::S1 => (35.0, Some(70.0)),
            Self::S2 => (44.0, Some(80.0)),
            Self::S3 => (16.0, Some(40.0)),
            Self::S4 => (1.3, None),
            _ => return None,
        };
        Some(Target { must, aim })
    }

    /// Whether the work copies, sums or checks all of the row's bytes, so that a byte rate means
    /// something. The other rows step over bodies, or work on more bytes than are on the wire.
    pub fn touches_every_byte(self) -> bool {
        let is_written = self.workload().checksum.is_none() && self.compression().is_none();
        is_written
            || matches!(self, Self::A1Framed | Self::A2Framed | Self::A3Framed | Self::W10)
            || matches!(self, Self::W5 | Self::W5Single | Self::S1 | Self::S2 | Self::S1Single)
            || matches!(self, Self::A4 | Self::S4)
    }

    /// The compression of the row's sub-entry batch, if it has one.
    pub fn compression(self) -> Option<Compression> {
        match self {
            Self::S1Gzip | Self::S3Gzip => Some(Compression::Gzip),
            Self::S1Snappy | Self::S3Snappy => Some(Compression::Snappy),
            Self::S1Lz4 | Self::S3Lz4 => Some(Compression::Lz4),
            Self::S1Zstd | Self::S3Zstd => Some(Compression::Zstd),
            _ => None,
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.id())
    }
}

impl FromStr for Row {
    type Err = String;

    /// Takes a row's name or its id.
    fn from_str(text: &str) -> Result<Self, String> {
        let is_meant = |row: &Self| row.name() == text || row.id().eq_ignore_ascii_case(text);
        Self::ALL.iter().copied().find(is_meant).ok_or_else(|| {
            let rows: Vec<_> =
                Self::ALL.iter().map(|row| format!("{} ({row})", row.name())).collect();
            format!("no such row; the rows are\n{}", rows.join("\n"))
        })
    }
}

/// Ratios of the fastest Rust peer's time to harewire's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    /// The least that is acceptable.
    pub must: f64,
    /// What is hoped for. `None` where that is the floor itself.
    pub aim: Option<f64>,
}
