//! The settings of a broker, and what both protocols offer at login.

use std::fmt;

use harewire_codec::Credentials;

use crate::percent::escape;
use crate::version::Version;

pub(crate) const MECHANISMS: [&str; 3] = ["PLAIN", "AMQPLAIN", "ANONYMOUS"];

/// Clients switch features on by the version, so it is that of the RabbitMQ that is imitated.
pub(crate) fn server_properties(version: Version) -> [(&'static str, &'static str); 5] {
    [
        ("product", "harewire-mock"),
        ("version", version.release()),
        ("platform", "Rust"),
        ("cluster_name", "harewire-mock"),
        ("information", "A test double of RabbitMQ: one node, in memory"),
    ]
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) login: Login,
    pub(crate) advertised_host: Option<String>,
    pub(crate) batch_confirms: bool,
    pub(crate) version: Version,
    /// `None` selects the version's default.
    pub(crate) deny_deprecated: Option<bool>,
}

impl Options {
    pub(crate) fn denies_deprecated(&self) -> bool {
        self.deny_deprecated.unwrap_or(self.version >= Version::V4_3)
    }
}

#[derive(Clone)]
pub(crate) struct Login {
    pub(crate) user: String,
    pub(crate) password: String,
    pub(crate) virtual_host: String,
}

impl Login {
    pub(crate) fn admits(&self, credentials: &Credentials) -> bool {
        let offered = match (credentials.user(), credentials.password()) {
            (Some(user), Some(password)) => (&**user, password.expose()),
            // As in RabbitMQ, ANONYMOUS logs in as guest, so it cannot bypass other credentials.
            _ => (&b"guest"[..], &b"guest"[..]),
        };
        offered == (self.user.as_bytes(), self.password.as_bytes())
    }

    pub(crate) fn uri(&self, scheme: &str, authority: &str) -> String {
        let [user, password, virtual_host] =
            [&self.user, &self.password, &self.virtual_host].map(|part| escape(part.as_bytes()));
        format!("{scheme}://{user}:{password}@{authority}/{virtual_host}")
    }
}

impl Default for Login {
    fn default() -> Self {
        Self { user: "guest".into(), password: "guest".into(), virtual_host: "/".into() }
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login")
            .field("user", &self.user)
            .field("virtual_host", &self.virtual_host)
            .finish_non_exhaustive()
    }
}
