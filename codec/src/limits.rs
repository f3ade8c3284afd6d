//! Limits on the memory and time that a peer's input can use.

const MIB: usize = 1 << 20;

/// Limits on the memory and time that a peer's input can use.
///
/// The defaults are above what real traffic needs. A value at a limit is accepted, and a larger one
/// is rejected as soon as it is declared. Below a limit, memory grows with the bytes that have
/// arrived, not with a declared size.
/// (A client's [`ReceiveBuffer`](crate::ReceiveBuffer) prepares up to 2 MiB for a message that has begun.)
/// A server can use lower limits until a client has logged in.
///
/// ```
/// let mut limits = harewire_codec::Limits::default();
/// limits.amqp_frame_size = 8192;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Limits {
    /// The largest AMQP 0-9-1 frame, envelope included. Default: 16 MiB.
    ///
    /// This differs from the negotiated frame-max, because brokers send header frames above that,
    /// and rejecting one would block its queue permanently.
    pub amqp_frame_size: usize,
    /// The largest AMQP 0-9-1 message body. Default: 128 MiB, the largest default of any broker.
    ///
    /// A larger body is skipped, and its message is reported as
    /// [`Oversized`](crate::amqp::Oversized). A server closes the publisher's channel.
    pub body_size: usize,
    /// The most bytes of unfinished messages held across all channels, including their method and
    /// header frames. Default: 256 MiB, which holds the largest body and nearly as much again.
    pub assembly_size: usize,
    /// The largest Stream frame, size field included. Default: 256 MiB.
    ///
    /// Brokers never split a chunk, so a Deliver can be many times the negotiated frame-max.
    pub stream_frame_size: usize,
    /// The largest sub-entry batch once decompressed. Default: 64 MiB, which is what the newest
    /// brokers and the Java client allow.
    pub decompressed_batch_size: usize,
    /// The most bytes decompressed for one chunk or Publish frame. Default: 1 GiB, as in the Java
    /// client.
    ///
    /// This limits the time spent. A [`Scratch`](crate::stream::Scratch) holds one batch at a time,
    /// and the caller must limit what it copies out.
    pub decompressed_chunk_size: usize,
    /// The deepest nesting of tables, arrays, lists, maps and described values. Default: 64.
    ///
    /// Validation recurses once per level, so this bounds its use of the stack.
    pub depth: usize,
    /// The most AMQP 1.0 array elements that take no bytes, such as nulls, in one array when it is
    /// walked and in one message when it is validated. Default: 65,536.
    ///
    /// Ten bytes can declare four billion such elements, so the size of the input does not limit
    /// them.
    pub zero_width_elements: usize,
}

impl Limits {
    pub(crate) const DEFAULT: Self = Self {
        amqp_frame_size: 16 * MIB,
        body_size: 128 * MIB,
        assembly_size: 256 * MIB,
        stream_frame_size: 256 * MIB,
        decompressed_batch_size: 64 * MIB,
        decompressed_chunk_size: 1024 * MIB,
        depth: 64,
        zero_width_elements: 65_536,
    };
}

impl Default for Limits {
    #[inline]
    fn default() -> Self {
        Self::DEFAULT
    }
}
