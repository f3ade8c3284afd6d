//! Opening, tuning and closing a connection. These methods go on channel 0.

use bstr::BStr;

use super::{ReplyCode, Table};
use crate::Secret;
use crate::wire::format::{LastBit, Len8, Len32};

methods! {
    class connection = 10;

    /// Opens the handshake (server).
    Start<'a> as ConnectionStart = 10 "connection.start" -> StartOk<'static> {
        /// The protocol's major version: 0.
        pub version_major: u8,
        /// The protocol's minor version: 9.
        pub version_minor: u8 = 9,
        /// The product, its version and its `capabilities`.
        pub server_properties: Table<'a>,
        /// The SASL mechanisms on offer, separated by spaces.
        pub mechanisms: &'a BStr as Len32,
        /// The locales on offer, separated by spaces.
        pub locales: &'a BStr as Len32,
    }

    /// Picks a mechanism and logs in (client).
    StartOk<'a> as ConnectionStartOk = 11 "connection.start-ok" {
        /// The product, its `capabilities` and the `connection_name`.
        pub client_properties: Table<'a>,
        /// The SASL mechanism.
        pub mechanism: &'a BStr as Len8,
        /// The mechanism's first response.
        pub response: Secret<'a> as Len32,
        /// One of the locales on offer.
        pub locale: &'a BStr as Len8,
    }

    /// Asks for more proof of identity (server).
    Secure<'a> as ConnectionSecure = 20 "connection.secure" -> SecureOk<'static> {
        /// The SASL challenge.
        pub challenge: &'a BStr as Len32,
    }

    /// Answers a challenge (client).
    SecureOk<'a> as ConnectionSecureOk = 21 "connection.secure-ok" {
        /// The SASL response.
        pub response: Secret<'a> as Len32,
    }

    /// Offers limits (server).
    Tune as ConnectionTune = 30 "connection.tune" -> TuneOk {
        /// The most channels that may be open, or 0 for no limit.
        pub channel_max: u16,
        /// The largest frame in bytes, envelope included, or 0 for no limit.
        pub frame_max: u32,
        /// The heartbeat interval in seconds, or 0 for none.
        pub heartbeat: u16,
    }

    /// Settles the limits (client). A maximum above the offer gets the socket closed.
    TuneOk as ConnectionTuneOk = 31 "connection.tune-ok" {
        /// The most channels that may be open, or 0 for no limit.
        pub channel_max: u16,
        /// The largest frame in bytes, envelope included, or 0 for no limit.
        pub frame_max: u32,
        /// The heartbeat interval in seconds, or 0 for none.
        pub heartbeat: u16,
    }

    /// Enters a virtual host (client).
    Open<'a> as ConnectionOpen = 40 "connection.open" -> OpenOk<'static> {
        /// The virtual host's name. The default is `/`.
        pub virtual_host: &'a BStr as Len8 = BStr::new("/"),
        /// Reserved: empty.
        pub capabilities: &'a BStr as Len8,
        /// Reserved: false.
        pub insist: bool as LastBit<0>,
    }

    /// Ends the handshake (server).
    OpenOk<'a> as ConnectionOpenOk = 41 "connection.open-ok" {
        /// Reserved: empty.
        pub known_hosts: &'a BStr as Len8,
    }

    /// Closes the connection (either side).
    Close<'a> as ConnectionClose = 50 "connection.close" -> CloseOk {
        /// Why it is closing.
        pub reply_code: ReplyCode,
        /// The reason in words, which differ between broker versions.
        pub reply_text: &'a BStr as Len8,
        /// The class of the method at fault, or 0.
        pub class_id: u16,
        /// The id of the method at fault, or 0.
        pub method_id: u16,
    }

    /// Confirms a close (either side).
    CloseOk as ConnectionCloseOk = 51 "connection.close-ok" {}

    /// Says that a resource alarm has stopped the server reading from this connection.
    Blocked<'a> as ConnectionBlocked = 60 "connection.blocked" {
        /// The resource that is low.
        pub reason: &'a BStr as Len8,
    }

    /// Says that the server is reading again.
    Unblocked as ConnectionUnblocked = 61 "connection.unblocked" {}

    /// Renews the credential, such as a token, of an open connection (client).
    UpdateSecret<'a> as ConnectionUpdateSecret = 70 "connection.update-secret" -> UpdateSecretOk {
        /// The new credential.
        pub new_secret: Secret<'a> as Len32,
        /// Why, for the broker's log.
        pub reason: &'a BStr as Len8,
    }

    /// Confirms a renewal (server).
    UpdateSecretOk as ConnectionUpdateSecretOk = 71 "connection.update-secret-ok" {}
}
