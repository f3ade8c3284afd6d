//! Access tickets, a leftover from AMQP 0-8 that RabbitMQ answers and ignores.

use bstr::BStr;

use crate::wire::format::{Bit, LastBit, Len8};

methods! {
    class access = 30;

    /// Asks for a ticket (client).
    Request<'a> as AccessRequest = 10 "access.request" -> RequestOk {
        /// The realm's name.
        pub realm: &'a BStr as Len8,
        /// Asks for exclusive access.
        pub exclusive: bool as Bit<0>,
        /// Asks to look resources up.
        pub passive: bool as Bit<1>,
        /// Asks to create resources.
        pub active: bool as Bit<2>,
        /// Asks to publish.
        pub write: bool as Bit<3>,
        /// Asks to consume.
        pub read: bool as LastBit<4>,
    }

    /// Grants a ticket (server).
    RequestOk as AccessRequestOk = 11 "access.request-ok" {
        /// Always 1.
        pub ticket: u16,
    }
}
