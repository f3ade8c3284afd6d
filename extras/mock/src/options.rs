//! The settings that a broker keeps for its whole life.

use crate::login::Login;
use crate::version::Version;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) login: Login,
    pub(crate) advertised_host: Option<String>,
    pub(crate) batch_confirms: bool,
    pub(crate) version: Version,
    /// `None` leaves it to the version.
    pub(crate) deny_deprecated: Option<bool>,
}

impl Options {
    pub(crate) fn denies_deprecated(&self) -> bool {
        self.deny_deprecated.unwrap_or(self.version >= Version::V4_3)
    }
}
