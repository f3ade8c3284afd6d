//! Where in the input something was found.

use std::net::SocketAddr;
use std::time::Duration;

use harewire_codec::stream::Side;

/// Where a frame was found.
pub(in crate::decode) struct Place {
    /// Its offset in its direction of the connection.
    pub(in crate::decode) at: u64,
    pub(in crate::decode) len: usize,
    pub(in crate::decode) from: Option<Side>,
    pub(in crate::decode) moment: Option<Moment>,
}

/// Where something lies in a capture.
#[derive(Clone, Copy)]
pub(in crate::decode) struct Moment {
    pub(in crate::decode) connection: u64,
    /// Counted from 1970. It is zero if the capture has no times.
    pub(in crate::decode) time: Duration,
    /// Counted from the capture's first packet.
    pub(in crate::decode) elapsed: Duration,
}

/// A connection in a capture.
#[derive(Clone, Copy)]
pub(in crate::decode) struct Peers {
    pub(in crate::decode) connection: u64,
    pub(in crate::decode) client: SocketAddr,
    pub(in crate::decode) server: SocketAddr,
}
