//! What a broker is set up with, and keeps for its life.

use crate::login::Login;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) login: Login,
    pub(crate) advertised_host: Option<String>,
    pub(crate) batch_confirms: bool,
    pub(crate) deny_deprecated: bool,
}
