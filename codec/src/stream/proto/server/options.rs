//! A server's offers and limits.

use alloc::{string::String, vec, vec::Vec};
use core::time::Duration;

use crate::Limits;
use crate::lifecycle::{CLOSE_TIMEOUT, LOGIN_TIMEOUT};
use crate::login::OPENING_FRAME_SIZE;
use crate::stream::frame::command::{self, CommandVersions};
use crate::stream::frame::{Frame, ListBuf, MapBuf};

/// The keys that RabbitMQ 4.2 accepts from clients.
const KEYS: [u16; 19] = [1, 2, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 22, 23, 24, 25, 28, 29, 30];

/// The offers and limits of a [`ServerConnection`](crate::stream::ServerConnection). The defaults
/// are RabbitMQ's, unless a field says otherwise.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerOptions {
    /// The `product` and `version`, which are sent unchanged. Clients enable features based on the
    /// version. Default: this crate's name, and 4.2.0, whose commands it implements.
    pub server_properties: MapBuf,
    /// The node's `advertised_host` and `advertised_port`. Clients that find their nodes by these
    /// need them. Default: none.
    pub connection_properties: MapBuf,
    /// The commands that clients are told they may send. Default: those of RabbitMQ 4.2.
    pub commands: ListBuf<CommandVersions>,
    /// The SASL mechanisms on offer. Default: `PLAIN` and `AMQPLAIN`. Add `EXTERNAL` where TLS has
    /// checked a client certificate, `ANONYMOUS`, or any other.
    pub mechanisms: Vec<String>,
    /// The largest frame that a client may send, or 0 for no limit. Default: 1 MiB.
    pub frame_max: u32,
    /// Whether a frame above the agreed maximum closes the connection, as from RabbitMQ 4.2.6 on.
    /// Otherwise only `limits` apply. Default: true.
    pub enforce_frame_max: bool,
    /// The heartbeat interval to suggest, in seconds. The client's choice applies. Default: 60.
    pub heartbeat: u32,
    /// The largest frame before the connection is open. It limits the memory that an
    /// unauthenticated peer can use. Default: 8192, as in RabbitMQ from 4.3.5 on. Long tokens need
    /// more.
    pub login_frame_size: usize,
    /// The timeout for the whole login, including the application's decisions. Default: 10 seconds.
    pub login_timeout: Duration,
    /// How long to wait for the answer to a close. Default: 30 seconds.
    pub close_timeout: Duration,
    /// Whether the application answers the client's close, after a
    /// [`CloseRequested`](crate::stream::ServerEvent::CloseRequested) event. A proxy needs this to
    /// pass on the last confirms and errors. Default: false, which answers at once.
    pub defer_replies: bool,
    /// Bounds on what the client may send.
    pub limits: Limits,
}

impl ServerOptions {
    /// Whether `command` is on offer in its version.
    pub(super) fn takes(&self, command: &Frame<'_>) -> bool {
        let (key, version) = (command.key(), command.version());
        let mut commands = self.commands.view().iter();
        commands.any(|c| c.key == key && (c.min_version..=c.max_version).contains(&version))
    }
}

impl Default for ServerOptions {
    fn default() -> Self {
        let properties = [("product", "harewire"), ("version", "4.2.0"), ("platform", "Rust")];
        let commands = KEYS.map(|key| {
            let max_version = if key == command::Publish::KEY { 2 } else { 1 };
            CommandVersions { key, min_version: 1, max_version }
        });
        Self {
            server_properties: MapBuf::from_items(properties).expect("short names fit a map"),
            connection_properties: MapBuf::new(),
            commands: ListBuf::<CommandVersions>::from_items(commands).expect("numbers fit a list"),
            mechanisms: vec!["PLAIN".into(), "AMQPLAIN".into()],
            frame_max: 1 << 20,
            enforce_frame_max: true,
            heartbeat: 60,
            login_frame_size: OPENING_FRAME_SIZE,
            login_timeout: LOGIN_TIMEOUT,
            close_timeout: CLOSE_TIMEOUT,
            defer_replies: false,
            limits: Limits::default(),
        }
    }
}
