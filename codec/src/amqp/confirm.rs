//! Publisher confirms, which arrive as [`basic::Ack`](super::basic::Ack) and
//! [`basic::Nack`](super::basic::Nack).

use crate::wire::format::LastBit;

methods! {
    class confirm = 85;

    /// Turns confirms on, and numbers the channel's publishes from 1 (client).
    Select as ConfirmSelect = 10 "confirm.select" -> SelectOk unless nowait {
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<0>,
    }

    /// Confirms that they are on (server).
    SelectOk as ConfirmSelectOk = 11 "confirm.select-ok" {}
}
