//! The options of a server connection.

use alloc::{string::String, vec, vec::Vec};
use core::time::Duration;

use crate::Limits;
use crate::amqp::TableBuf;
use crate::amqp::frame::FRAME_MIN;
use crate::lifecycle::{CLOSE_TIMEOUT, LOGIN_TIMEOUT};
use crate::login::OPENING_FRAME_SIZE;

/// The offers and limits of a [`ServerConnection`](super::ServerConnection). The defaults are
/// RabbitMQ's, unless a field says otherwise.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The `product`, `version` and `capabilities`, which are sent unchanged. Clients enable
    /// features based on them. Default: this crate's name and version, and RabbitMQ's capabilities.
    pub server_properties: TableBuf,
    /// The SASL mechanisms on offer. Default: `PLAIN` and `AMQPLAIN`. Add `EXTERNAL` where TLS has
    /// checked a client certificate, `ANONYMOUS`, or any other.
    pub mechanisms: Vec<String>,
    /// The maximum number of open channels, or 0 for no limit. Default: 2047.
    pub channel_max: u16,
    /// The largest frame maximum that a client may choose, or 0 for no limit. Default: 131,072.
    pub frame_max: u32,
    /// The smallest frame maximum that a client may choose. Default: the protocol's 4096. RabbitMQ
    /// requires 8192 from 4.1 on.
    pub frame_min: u32,
    /// The heartbeat interval to suggest, in seconds. The client's choice applies. Default: 60.
    pub heartbeat: u16,
    /// The largest frame before the connection is open. It limits the memory that an
    /// unauthenticated peer can use. Default: 8192. Long tokens need more.
    pub login_frame_size: usize,
    /// The timeout for the whole login, including the application's decisions. Default: 10 seconds.
    pub login_timeout: Duration,
    /// How long to wait for the answer to a close. Default: 30 seconds.
    pub close_timeout: Duration,
    /// Whether the application answers `channel.open`, `channel.close` and `connection.close`, after
    /// a [`ChannelOpenRequested`](super::ServerEvent::ChannelOpenRequested),
    /// [`ChannelCloseRequested`](super::ServerEvent::ChannelCloseRequested) or
    /// [`CloseRequested`](super::ServerEvent::CloseRequested) event. A proxy needs this to pass back
    /// an error that comes from upstream after the client has begun to close. Default: false, which
    /// answers at once.
    pub defer_replies: bool,
    /// Limits on what the client may send.
    pub limits: Limits,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            server_properties: properties().expect("short names fit a table"),
            mechanisms: vec!["PLAIN".into(), "AMQPLAIN".into()],
            channel_max: 2047,
            frame_max: 131_072,
            frame_min: FRAME_MIN,
            heartbeat: 60,
            login_frame_size: OPENING_FRAME_SIZE,
            login_timeout: LOGIN_TIMEOUT,
            close_timeout: CLOSE_TIMEOUT,
            defer_replies: false,
            limits: Limits::default(),
        }
    }
}

fn properties() -> Result<TableBuf, crate::EncodeError> {
    let mut capabilities = TableBuf::new();
    for name in [
        "authentication_failure_close",
        "basic.nack",
        "connection.blocked",
        "consumer_cancel_notify",
        "consumer_priorities",
        "direct_reply_to",
        "exchange_exchange_bindings",
        "per_consumer_qos",
        "publisher_confirms",
    ] {
        capabilities.push(name, true)?;
    }
    TableBuf::new()
        .with("capabilities", &capabilities)?
        .with("product", "harewire")?
        .with("version", env!("CARGO_PKG_VERSION"))?
        .with("platform", "Rust")
}
