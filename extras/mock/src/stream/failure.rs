//! How a command of the Stream protocol fails.

use harewire_codec::EncodeError;
use harewire_codec::stream::ResponseCode;

pub(crate) enum Failure {
    /// The command is answered with this code, and the connection stays open.
    Refuse(ResponseCode),
    Close(ResponseCode, String),
    /// The socket closes after what has been sent, with no Close.
    HangUp,
}

impl From<ResponseCode> for Failure {
    fn from(code: ResponseCode) -> Self {
        Self::Refuse(code)
    }
}

impl From<EncodeError> for Failure {
    fn from(error: EncodeError) -> Self {
        Self::Close(ResponseCode::INTERNAL_ERROR, error.to_string())
    }
}
