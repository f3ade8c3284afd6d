//! Opening, tuning and closing a connection.

use bstr::BStr;

use crate::stream::list::items;
use crate::stream::{List, Map, ResponseCode, Strings};
use crate::wire::format::{Format, Len16, Len32, Optional, Plain};
use crate::wire::read::{self, Parsed};
use crate::wire::write::{Writer, fit};
use crate::{EncodeError, Secret};

commands! {
    /// Introduces the client. It is the first frame of a connection.
    request PeerProperties<'a> = 0x0011 "peer-properties" -> PeerPropertiesResponse<'static> {
        /// The product, its version and the `connection_name`.
        pub properties: Map<'a>,
    }

    /// Introduces the broker.
    response PeerPropertiesResponse<'a> = 0x8011 "peer-properties-response" {
        /// The product, its `version` and the like.
        pub properties: Map<'a>,
    }

    /// Asks which SASL mechanisms are on offer.
    request SaslHandshake = 0x0012 "sasl-handshake" -> SaslHandshakeResponse<'static> {}

    /// Answers [`SaslHandshake`].
    response SaslHandshakeResponse<'a> = 0x8012 "sasl-handshake-response" {
        /// The mechanisms on offer.
        pub mechanisms: Strings<'a>,
    }

    /// Logs in or answers a challenge. On an open connection it renews the secret (from 3.13).
    request SaslAuthenticate<'a> = 0x0013 "sasl-authenticate" -> SaslAuthenticateResponse<'static> {
        /// The SASL mechanism.
        pub mechanism: &'a BStr as Len16,
        /// The mechanism's response.
        pub data: SaslData<'a>,
    }

    /// Answers [`SaslAuthenticate`].
    response SaslAuthenticateResponse<'a> = 0x8013 "sasl-authenticate-response" {
        /// Present with [`ResponseCode::SASL_CHALLENGE`].
        pub challenge ["data"]: Option<Challenge<'a>> as Optional,
    }

    /// Offers limits (server). Many clients answer with this instead of [`TuneResponse`].
    notice Tune = 0x0014 "tune" {
        /// The largest frame from the client, without its size field, or 0 for no limit.
        pub frame_max: u32,
        /// The heartbeat interval in seconds, or 0 for none.
        pub heartbeat: u32,
    }

    /// Settles the limits (client).
    notice TuneResponse = 0x8014 "tune-response" {
        /// The largest frame from the client, without its size field, or 0 for no limit.
        pub frame_max: u32,
        /// The heartbeat interval in seconds, or 0 for none.
        pub heartbeat: u32,
    }

    /// Enters a virtual host.
    request Open<'a> = 0x0015 "open" -> OpenResponse<'static> {
        /// The virtual host's name. The default is `/`.
        pub virtual_host: &'a BStr as Len16 = BStr::new("/"),
    }

    /// Answers [`Open`].
    response OpenResponse<'a> = 0x8015 "open-response" {
        /// The node's `advertised_host` and `advertised_port`. Absent after a failure.
        pub properties: Option<Map<'a>> as Optional,
    }

    /// Closes the connection (either side).
    request Close<'a> = 0x0016 "close" -> CloseResponse {
        /// Why it is closing.
        pub response_code ["code"]: ResponseCode,
        /// The reason in words.
        pub reason: &'a BStr as Len16,
    }

    /// Answers [`Close`].
    response CloseResponse = 0x8016 "close-response" {}

    /// A sign of life (either side).
    notice Heartbeat = 0x0017 "heartbeat" {}

    /// Says which versions the client can read (from 3.11, and only on an open connection).
    /// A key that the broker does not know costs the connection.
    request ExchangeCommandVersions<'a> = 0x001b "exchange-command-versions"
        -> ExchangeCommandVersionsResponse<'static>
    {
        /// Brokers look only at the entry for Deliver.
        pub commands: List<'a, CommandVersions>,
    }

    /// Answers [`ExchangeCommandVersions`].
    response ExchangeCommandVersionsResponse<'a> = 0x801b "exchange-command-versions-response" {
        /// What the broker takes from clients, apart from the handshake.
        pub commands: List<'a, CommandVersions>,
    }
}

record! {
    /// The versions of one command that a peer can read.
    CommandVersions "a command's" {
        /// The command's key.
        pub key: u16,
        /// The lowest version.
        pub min_version: u16,
        /// The highest version.
        pub max_version: u16,
    }
}

items!(CommandVersions);

/// The response in a [`SaslAuthenticate`], where `None` is the wire's null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SaslData<'a>(pub Option<Secret<'a>>);

impl<'a> From<Secret<'a>> for SaslData<'a> {
    fn from(secret: Secret<'a>) -> Self {
        Self(Some(secret))
    }
}

impl<'a> Format<'a, SaslData<'a>> for Plain {
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, SaslData<'a>> {
        match read::i32(input, what)? {
            (rest, -1) => Ok((rest, SaslData(None))),
            _ => read::map(read::bytes32(input, what), |bytes| Secret::new(bytes).into()),
        }
    }

    fn size(data: &SaslData<'a>, what: &'static str) -> Result<usize, EncodeError> {
        Ok(4 + fit(data.0.unwrap_or_default().expose().len(), i32::MAX as u32, what)?)
    }

    fn write(data: &SaslData<'a>, out: &mut Writer<'_>) {
        match data.0 {
            Some(secret) => out.bytes32(secret.expose()),
            None => out.u32(u32::MAX),
        }
    }
}

/// A SASL challenge.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Challenge<'a> {
    /// The challenge itself.
    pub data: &'a BStr,
    /// Whether its length takes four bytes, as the protocol's document says, instead of the two
    /// that brokers write.
    pub wide_length: bool,
}

impl<'a> Format<'a, Challenge<'a>> for Plain {
    fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, Challenge<'a>> {
        use nom::{Parser, branch::alt, combinator::all_consuming};
        // The challenge ends the frame, and only one reading of its length can say so.
        let wide = all_consuming(read::named(read::bytes32, what)).map(|data| (data, true));
        let narrow = read::named(read::bytes16, what).map(|data| (data, false));
        let (rest, (data, wide_length)) = alt((wide, narrow)).parse(input)?;
        Ok((rest, Challenge { data: BStr::new(data), wide_length }))
    }

    fn size(challenge: &Challenge<'a>, what: &'static str) -> Result<usize, EncodeError> {
        if challenge.wide_length {
            Len32::size(&challenge.data, what)
        } else {
            Len16::size(&challenge.data, what)
        }
    }

    fn write(challenge: &Challenge<'a>, out: &mut Writer<'_>) {
        if challenge.wide_length {
            out.bytes32(challenge.data)
        } else {
            out.bytes16(challenge.data)
        }
    }
}
