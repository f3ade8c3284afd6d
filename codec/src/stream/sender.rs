//! Which end of a connection sends each command.

use super::{Frame, Side};

impl Frame<'_> {
    /// The side that sends this command. `None` means that both do, or that it is unknown.
    ///
    /// ```
    /// use harewire_codec::stream::{Frame, Side, command};
    ///
    /// assert_eq!(Frame::from(command::ConsumerUpdate::default()).sender(), Some(Side::Server));
    /// assert_eq!(Frame::HEARTBEAT.sender(), None);
    /// ```
    pub fn sender(&self) -> Option<Side> {
        match self {
            // Many clients answer the broker's Tune with another.
            Self::Tune(_)
            | Self::Heartbeat(_)
            | Self::Close(_)
            | Self::CloseResponse(_)
            | Self::Unknown(_) => None,
            Self::TuneResponse(_) | Self::ConsumerUpdateResponse(_) => Some(Side::Client),
            Self::Deliver(_)
            | Self::PublishConfirm(_)
            | Self::PublishError(_)
            | Self::MetadataUpdate(_)
            | Self::ConsumerUpdate(_) => Some(Side::Server),
            _ if self.is_response() => Some(Side::Server),
            _ => Some(Side::Client),
        }
    }
}
