//! The list of workloads, with their targets.

use std::fmt;
use std::str::FromStr;

use crate::Compression;

macro_rules! rows {
    ($($name:ident $id:literal $work:literal,)*) => {
        /// One piece of work that is timed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Row {
            $(#[doc = $work] $name,)*
        }

        impl Row {
            /// Every row, in the order of the tables.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The row's name in tables and on command lines.
            pub fn id(self) -> &'static str {
                match self {
                    $(Self::$name => $id,)*
                }
            }

            /// The work, in a few words.
            pub fn work(self) -> &'static str {
                match self {
                    $(Self::$name => $work,)*
                }
            }
        }
    };
}

rows! {
    W1 "W1" "receive small deliveries as whole messages",
    W2 "W2" "receive rich deliveries as whole messages, reading one header",
    W3 "W3" "receive small deliveries as owned messages",
    W4 "W4" "receive a delivery of 1 MiB, by pieces",
    W5 "W5" "receive a chunk of plain messages, and give its credit back",
    W6 "W6" "publish small messages in confirm mode",
    W1Server "W1server" "receive small publishes as a server",
    W1Mixed "W1mixed" "receive small deliveries whose frames alternate between two channels",
    A1 "A1" "decode small deliveries",
    A2 "A2" "decode rich deliveries, reading one header",
    A2All "A2all" "decode rich deliveries, visiting everything",
    A2Mix "A2mix" "decode rich deliveries of mixed shapes",
    A2Struct "A2struct" "decode rich deliveries, reading three headers into a struct",
    A3 "A3" "decode a delivery of 1 MiB",
    A4 "A4" "decode acks",
    E1 "E1" "encode small publishes",
    E2Pre "E2pre" "encode rich publishes, properties prepared once",
    E2Built "E2built" "encode rich publishes, properties built each time",
    S1 "S1" "decode a chunk of plain messages",
    S2 "S2" "decode a chunk of rich messages",
    S3 "S3" "encode a Publish of plain messages",
    S4 "S4" "decode a frame of 1000 confirms",
    A1Framed "A1framed" "decode small deliveries through FramedRead",
    A2Framed "A2framed" "decode rich deliveries through FramedRead",
    A3Framed "A3framed" "decode a delivery of 1 MiB through FramedRead",
    E1Large "E1large" "encode a publish of 1 MiB",
    S1Single "S1single" "decode chunks of one plain message",
    S1Gzip "S1gzip" "decode a gzip batch of plain messages",
    S1Snappy "S1snappy" "decode a snappy batch of plain messages",
    S1Lz4 "S1lz4" "decode an lz4 batch of plain messages",
    S1Zstd "S1zstd" "decode a zstd batch of plain messages",
    S3Gzip "S3gzip" "encode a gzip batch of plain messages",
    S3Snappy "S3snappy" "encode a snappy batch of plain messages",
    S3Lz4 "S3lz4" "encode an lz4 batch of plain messages",
    S3Zstd "S3zstd" "encode a zstd batch of plain messages",
    Corpus "corpus" "decode every frame of the recorded conversations",
}

impl Row {
    /// How far ahead of the fastest Rust peer harewire is meant to be, where that is set.
    pub fn target(self) -> Option<Target> {
        let (must, aim) = match self {
            Self::W1 => (15.0, Some(30.0)),
            Self::W2 => (15.0, Some(30.0)),
            Self::W3 => (7.0, Some(12.0)),
            Self::W4 => (100.0, Some(500.0)),
            Self::W5 => (35.0, Some(55.0)),
            Self::W6 => (1.6, Some(3.0)),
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

    fn from_str(id: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|row| row.id().eq_ignore_ascii_case(id)).ok_or_else(|| {
            let ids: Vec<_> = Self::ALL.iter().map(|row| row.id()).collect();
            format!("no such row; the rows are {}", ids.join(", "))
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
