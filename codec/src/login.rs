//! What the handshakes have in common: credentials and tuning.

use alloc::{boxed::Box, string::String, sync::Arc, vec::Vec};
use core::fmt;

use crate::Secret;

type Responder = Arc<dyn Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync>;

/// A SASL mechanism and what to say in it, for either protocol.
///
/// The default is RabbitMQ's own: `PLAIN` as `guest` with the password `guest`.
#[derive(Clone)]
pub struct Credentials {
    mechanism: String,
    user: Option<Vec<u8>>,
    response: Vec<u8>,
    responder: Option<Responder>,
    fallback: Option<Box<Self>>,
}

impl Credentials {
    /// `PLAIN`: a user name and a password or token.
    pub fn plain(user: impl AsRef<[u8]>, password: impl AsRef<[u8]>) -> Self {
        let response = [b"\0", user.as_ref(), b"\0", password.as_ref()].concat();
        Self { user: Some(user.as_ref().into()), ..Self::custom("PLAIN", response) }
    }

    /// `AMQPLAIN`: the same as a field table.
    pub fn amqplain(user: impl AsRef<[u8]>, password: impl AsRef<[u8]>) -> Self {
        let mut response = Vec::new();
        for (key, value) in
            [(&b"\x05LOGINS"[..], user.as_ref()), (b"\x08PASSWORDS", password.as_ref())]
        {
            response.extend_from_slice(key);
            // A value too long for this prefix makes the whole response too long to be sent.
            response.extend_from_slice(&(value.len() as u32).to_be_bytes());
            response.extend_from_slice(value);
        }
        Self { user: Some(user.as_ref().into()), ..Self::custom("AMQPLAIN", response) }
    }

    /// `EXTERNAL`: the identity in the TLS client certificate.
    pub fn external() -> Self {
        Self::custom("EXTERNAL", [])
    }

    /// `ANONYMOUS`: no identity. Brokers offer it from 4.0.
    pub fn anonymous() -> Self {
        Self::custom("ANONYMOUS", [])
    }

    /// Any other mechanism, with the response that opens it.
    pub fn custom(mechanism: impl Into<String>, response: impl Into<Vec<u8>>) -> Self {
        let (mechanism, response) = (mechanism.into(), response.into());
        Self { mechanism, user: None, response, responder: None, fallback: None }
    }

    /// Falls back on other credentials if the broker does not offer this mechanism. A login that
    /// is refused is not tried again with them.
    ///
    /// ```
    /// # use harewire_codec::Credentials;
    /// let credentials = Credentials::external().or(Credentials::plain("app", "secret"));
    /// ```
    #[must_use]
    pub fn or(mut self, fallback: Self) -> Self {
        self.fallback = Some(Box::new(match self.fallback {
            Some(earlier) => earlier.or(fallback),
            None => fallback,
        }));
        self
    }

    /// The first choice whose mechanism is offered, or else the names of all that were wanted.
    pub(crate) fn choose(&self, is_offered: impl Fn(&str) -> bool) -> Result<Self, String> {
        let choices = || core::iter::successors(Some(self), |choice| choice.fallback.as_deref());
        match choices().find(|choice| is_offered(&choice.mechanism)) {
            Some(choice) => Ok(Self { fallback: None, ..choice.clone() }),
            None => Err(choices().map(Self::mechanism).collect::<Vec<_>>().join(" or ")),
        }
    }

    /// Answers the broker's challenges with `responder`, which returns `None` to give up.
    /// Without one, a challenge fails the handshake.
    #[must_use]
    pub fn with_responder(
        mut self,
        responder: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        self.responder = Some(Arc::new(responder));
        self
    }

    /// The same user and mechanism with another secret, for renewing it on a live connection.
    /// For a mechanism with no user name, `secret` is the whole response.
    #[must_use]
    pub fn renewed(&self, secret: impl AsRef<[u8]>) -> Self {
        let response = match (&self.user, self.mechanism()) {
            (Some(user), "PLAIN") => Self::plain(user, secret).response,
            (Some(user), _) => Self::amqplain(user, secret).response,
            (None, _) => secret.as_ref().into(),
        };
        Self { response, ..self.clone() }
    }

    /// The mechanism's name.
    pub fn mechanism(&self) -> &str {
        &self.mechanism
    }

    /// The response that opens the exchange.
    pub fn response(&self) -> Secret<'_> {
        Secret::new(&self.response)
    }

    /// The answer to a challenge, if there is one to give.
    pub fn respond(&self, challenge: &[u8]) -> Option<Vec<u8>> {
        self.responder.as_ref()?(challenge)
    }
}

impl Default for Credentials {
    fn default() -> Self {
        Self::plain("guest", "guest")
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("mechanism", &self.mechanism).finish_non_exhaustive()
    }
}

/// Agrees on a maximum, where zero on either side means that it has none.
pub(crate) fn agree<T: Ord + Default>(ours: T, theirs: T) -> T {
    if ours == T::default() || theirs == T::default() { ours.max(theirs) } else { ours.min(theirs) }
}
