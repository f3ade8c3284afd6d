//! Reply codes.

codes! {
    /// Why a connection or channel was closed or a message returned.
    ///
    /// The method that carries the code determines what is closed, not the code itself. For
    /// example, a failed login is 403 in `connection.close`.
    ReplyCode(u16), default SUCCESS {
        /// A normal close.
        SUCCESS = 200 "success",
        /// The content is too large to be accepted now.
        CONTENT_TOO_LARGE = 311 "content-too-large",
        /// A mandatory message reached no queue.
        NO_ROUTE = 312 "no-route",
        /// An immediate message found no consumer.
        NO_CONSUMERS = 313 "no-consumers",
        /// An operator closed the connection, or the broker is shutting down.
        CONNECTION_FORCED = 320 "connection-forced",
        /// The virtual host's name is not valid.
        INVALID_PATH = 402 "invalid-path",
        /// The login failed or a permission is missing.
        ACCESS_REFUSED = 403 "access-refused",
        /// The queue or exchange does not exist.
        NOT_FOUND = 404 "not-found",
        /// Another connection has the queue exclusively.
        RESOURCE_LOCKED = 405 "resource-locked",
        /// The request contradicts what exists, or an argument is not valid.
        PRECONDITION_FAILED = 406 "precondition-failed",
        /// A frame could not be decoded.
        FRAME_ERROR = 501 "frame-error",
        /// A field has a value that is not allowed.
        SYNTAX_ERROR = 502 "syntax-error",
        /// The method makes no sense at this point.
        COMMAND_INVALID = 503 "command-invalid",
        /// The channel is not open, or is open already.
        CHANNEL_ERROR = 504 "channel-error",
        /// A frame came out of order.
        UNEXPECTED_FRAME = 505 "unexpected-frame",
        /// The broker ran out of a resource.
        RESOURCE_ERROR = 506 "resource-error",
        /// The virtual host cannot be opened, or the request is forbidden.
        NOT_ALLOWED = 530 "not-allowed",
        /// The broker lacks the feature.
        NOT_IMPLEMENTED = 540 "not-implemented",
        /// The broker failed.
        INTERNAL_ERROR = 541 "internal-error",
    }
}

impl ReplyCode {
    /// Whether what the broker refused with this code and `text` may work if it is tried again later.
    ///
    /// RabbitMQ uses the same codes for passing and lasting faults, so its text decides. A text that
    /// is not understood counts as lasting.
    pub fn is_transient(self, text: &str) -> bool {
        let words: &[&str] = match self {
            Self::SUCCESS | Self::CONNECTION_FORCED => return true,
            Self::RESOURCE_LOCKED | Self::RESOURCE_ERROR => return true,
            Self::NOT_ALLOWED => &["limit", "maximum allowed"],
            Self::ACCESS_REFUSED => &["in exclusive use"],
            Self::NOT_FOUND => &["is down", "stopped", "crashed", "timeout"],
            Self::PRECONDITION_FAILED => &["timed out"],
            Self::INTERNAL_ERROR => UNAVAILABLE,
            _ => &[],
        };
        // Skip quoted names, which users choose.
        text.split('\'').step_by(2).any(|part| words.iter().any(|word| part.contains(word)))
    }
}

/// What RabbitMQ's 541 says when a node, virtual host or queue is unavailable.
const UNAVAILABLE: &[&str] = &[
    "is down",
    "nodedown",
    "noproc",
    "noconnection",
    "shutdown",
    "timeout",
    "timed out",
    "unavailable",
    "not available",
    "not_running",
    "cluster_not_formed",
];
