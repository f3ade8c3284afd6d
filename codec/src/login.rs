//! What the handshakes have in common: credentials and tuning.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::fmt;
use core::hash::{Hash, Hasher};

use bstr::BStr;

use crate::Secret;
use crate::amqp::Table;

/// The largest frame that RabbitMQ reads before a connection is open, over AMQP 0-9-1 and from 4.3
/// on over the Stream protocol (spec/stream.md, "A connection's life").
pub(crate) const OPENING_FRAME_SIZE: usize = 8192;

type Respond = dyn Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync;

#[cfg(target_has_atomic = "ptr")]
type Responder = alloc::sync::Arc<Respond>;
/// Never constructed: a target without atomic compare-and-swap has no `Arc`.
#[cfg(not(target_has_atomic = "ptr"))]
type Responder = &'static Respond;

/// A SASL mechanism and its response, for either protocol.
///
/// The default is RabbitMQ's own: `PLAIN` as `guest` with the password `guest`.
///
/// Credentials are equal if they have the same mechanism, response and fallback, and either no
/// responder or clones of the same one. A pool can key its connections by them. The
/// comparison does not run in constant time.
#[derive(Clone)]
pub struct Credentials {
    mechanism: String,
    /// The user and the password, for the mechanisms that have them.
    user: Option<(Vec<u8>, Vec<u8>)>,
    response: Vec<u8>,
    responder: Option<Responder>,
    fallback: Option<Box<Self>>,
}

impl Credentials {
    /// `PLAIN`: a user name and a password or token.
    pub fn plain(user: impl AsRef<[u8]>, password: impl AsRef<[u8]>) -> Self {
        let response = [b"\0", user.as_ref(), b"\0", password.as_ref()].concat();
        Self::custom("PLAIN", response).of(user.as_ref(), password.as_ref())
    }

    /// `AMQPLAIN`: a user name and a password, encoded as a field table.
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
        Self::custom("AMQPLAIN", response).of(user.as_ref(), password.as_ref())
    }

    /// `EXTERNAL`: the identity in the TLS client certificate.
    pub fn external() -> Self {
        Self::custom("EXTERNAL", [])
    }

    /// `ANONYMOUS`: no identity. Brokers offer it from 4.0.
    pub fn anonymous() -> Self {
        Self::custom("ANONYMOUS", [])
    }

    /// Any other mechanism, with its initial response.
    pub fn custom(mechanism: impl Into<String>, response: impl Into<Vec<u8>>) -> Self {
        let (mechanism, response) = (mechanism.into(), response.into());
        Self { mechanism, user: None, response, responder: None, fallback: None }
    }

    /// Falls back on other credentials if the broker does not offer this mechanism. A refused login
    /// is not retried with them.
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
    ///
    /// This method is missing on targets that have no atomic compare-and-swap.
    #[cfg(target_has_atomic = "ptr")]
    #[must_use]
    pub fn with_responder(
        mut self,
        responder: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        self.responder = Some(alloc::sync::Arc::new(responder));
        self
    }

    /// Returns the same user and mechanism with another secret, to renew it on an open connection.
    /// For a mechanism with no user name, `secret` is the whole response.
    #[must_use]
    pub fn renewed(&self, secret: impl AsRef<[u8]>) -> Self {
        let Self { user, response, .. } = match (self.user(), self.mechanism()) {
            (Some(user), "PLAIN") => Self::plain(user, secret),
            (Some(user), _) => Self::amqplain(user, secret),
            (None, _) => Self::custom("", secret.as_ref()),
        };
        Self { user, response, ..self.clone() }
    }

    /// Parses a client's login. Returns `None` if the mechanism has a user and a password and they
    /// are malformed (spec/amqp.md, "A connection's life"). The response is kept as it came.
    pub(crate) fn parse(mechanism: &str, response: &[u8]) -> Option<Self> {
        let credentials = Self::custom(mechanism, response);
        Some(match mechanism {
            "PLAIN" => {
                // A name ahead of the first NUL asks to act for someone, which RabbitMQ refuses.
                let mut parts = response.strip_prefix(b"\0")?.splitn(2, |&byte| byte == 0);
                credentials.of(parts.next()?, parts.next()?)
            }
            "AMQPLAIN" => {
                let field = |name| Table::from_bytes(response).get(name).ok()??.as_bytes();
                credentials.of(field("LOGIN")?, field("PASSWORD")?)
            }
            _ => credentials,
        })
    }

    /// What equality compares. The user and the password are part of the response.
    fn identity(&self) -> (&str, &[u8], Option<*const ()>, Option<&Self>) {
        let responder =
            self.responder.as_deref().map(|respond| core::ptr::from_ref(respond).cast());
        (&self.mechanism, &self.response, responder, self.fallback.as_deref())
    }

    fn of(self, user: &[u8], password: &[u8]) -> Self {
        Self { user: Some((user.into(), password.into())), ..self }
    }

    /// The user's name, for `PLAIN` and `AMQPLAIN`.
    pub fn user(&self) -> Option<&BStr> {
        self.user.as_ref().map(|(user, _)| BStr::new(user))
    }

    /// The password or token, for `PLAIN` and `AMQPLAIN`.
    pub fn password(&self) -> Option<Secret<'_>> {
        self.user.as_ref().map(|(_, password)| Secret::new(password))
    }

    /// The mechanism's name.
    pub fn mechanism(&self) -> &str {
        &self.mechanism
    }

    /// The initial SASL response.
    pub fn response(&self) -> Secret<'_> {
        Secret::new(&self.response)
    }

    /// Returns the responder's answer to a challenge, or `None` if it has none.
    pub fn respond(&self, challenge: &[u8]) -> Option<Vec<u8>> {
        self.responder.as_ref()?(challenge)
    }
}

impl Default for Credentials {
    fn default() -> Self {
        Self::plain("guest", "guest")
    }
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Credentials {}

impl Hash for Credentials {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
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
