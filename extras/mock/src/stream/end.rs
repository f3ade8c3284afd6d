//! Why a Stream connection ends.

use harewire_codec::EncodeError;
use harewire_codec::stream::ResponseCode;

pub(crate) enum End {
    /// The socket closes after what has been sent, with no further word.
    Silently,
    Close(ResponseCode, String),
}

impl End {
    pub(crate) fn unknown_frame() -> Self {
        Self::Close(ResponseCode::UNKNOWN_FRAME, "unknown frame".into())
    }
}

impl From<EncodeError> for End {
    fn from(error: EncodeError) -> Self {
        Self::Close(ResponseCode::INTERNAL_ERROR, error.to_string())
    }
}
