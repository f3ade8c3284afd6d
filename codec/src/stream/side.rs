//! The two ends of a connection.

/// The end of a connection that sent some bytes.
///
/// The decoder has to be told, because old brokers answer some requests under the request's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The end that connected.
    Client,
    /// The broker.
    Server,
}
