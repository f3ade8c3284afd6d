//! The two ends of a connection.

/// One end of a connection. Both protocols export this same type.
///
/// The Stream decoder must know which end sent its bytes, because old brokers answer some requests
/// under the request's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The end that connected.
    Client,
    /// The broker.
    Server,
}
