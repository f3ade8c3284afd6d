//! Publisher confirms, which arrive as [`basic::Ack`](super::basic::Ack) and
//! [`basic::Nack`](super::basic::Nack).

use crate::wire::format::LastBit;

methods! {
    class 85;

    /// Turns confirms on, and numbers the channel's publishes from 1 (client).
    Select = 10 "confirm.select" -> SelectOk {
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<0>,
    }

    /// Confirms that they are on (server).
    SelectOk = 11 "confirm.select-ok" {}
}
