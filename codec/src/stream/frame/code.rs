//! Response codes.

codes! {
    /// The outcome of a request or publish, or the reason for a close. Success is 1, not 0.
    ResponseCode(u16), default OK {
        /// Success.
        OK = 0x01 "ok",
        /// There is no such stream or super stream.
        STREAM_DOES_NOT_EXIST = 0x02 "stream-does-not-exist",
        /// The subscription id is in use on this connection.
        SUBSCRIPTION_ID_ALREADY_EXISTS = 0x03 "subscription-id-already-exists",
        /// The subscription id is not in use on this connection.
        SUBSCRIPTION_ID_DOES_NOT_EXIST = 0x04 "subscription-id-does-not-exist",
        /// The stream exists with the same arguments.
        STREAM_ALREADY_EXISTS = 0x05 "stream-already-exists",
        /// The stream has no leader, or no member on this node, or was deleted just now.
        STREAM_NOT_AVAILABLE = 0x06 "stream-not-available",
        /// The broker does not offer the mechanism.
        SASL_MECHANISM_NOT_SUPPORTED = 0x07 "sasl-mechanism-not-supported",
        /// The credentials are wrong.
        AUTHENTICATION_FAILURE = 0x08 "authentication-failure",
        /// The SASL data is malformed.
        SASL_ERROR = 0x09 "sasl-error",
        /// Not a failure: the broker wants an answer to its challenge.
        SASL_CHALLENGE = 0x0a "sasl-challenge",
        /// The user may only log in from the broker's own host.
        AUTHENTICATION_FAILURE_LOOPBACK = 0x0b "authentication-failure-loopback",
        /// The virtual host does not exist, or the user may not enter it.
        VIRTUAL_HOST_ACCESS_FAILURE = 0x0c "virtual-host-access-failure",
        /// The broker could not decode a frame.
        UNKNOWN_FRAME = 0x0d "unknown-frame",
        /// A frame was above the agreed maximum.
        FRAME_TOO_LARGE = 0x0e "frame-too-large",
        /// The broker failed.
        INTERNAL_ERROR = 0x0f "internal-error",
        /// A permission is missing.
        ACCESS_REFUSED = 0x10 "access-refused",
        /// The request contradicts what exists, or an argument is not valid.
        PRECONDITION_FAILED = 0x11 "precondition-failed",
        /// The publisher id is not in use on this connection.
        PUBLISHER_DOES_NOT_EXIST = 0x12 "publisher-does-not-exist",
        /// No offset is stored under the reference.
        NO_OFFSET = 0x13 "no-offset",
        /// A renewal must use the mechanism of the login.
        SASL_CANNOT_CHANGE_MECHANISM = 0x14 "sasl-cannot-change-mechanism",
        /// A renewal must be for the user of the login.
        SASL_CANNOT_CHANGE_USERNAME = 0x15 "sasl-cannot-change-username",
    }
}

impl ResponseCode {
    /// Whether what the broker refused or closed with this code may work if it is tried again later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::OK | Self::STREAM_NOT_AVAILABLE | Self::INTERNAL_ERROR)
    }
}
