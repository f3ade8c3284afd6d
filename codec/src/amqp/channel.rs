//! Opening and closing channels.

use bstr::BStr;

use super::ReplyCode;
use crate::wire::format::{LastBit, Len8, Len32};

methods! {
    class channel = 20;

    /// Opens the channel that it is sent on (client).
    Open<'a> as ChannelOpen = 10 "channel.open" -> OpenOk<'static> {
        /// Reserved: empty.
        pub out_of_band: &'a BStr as Len8,
    }

    /// Confirms that the channel is open (server).
    OpenOk<'a> as ChannelOpenOk = 11 "channel.open-ok" {
        /// Reserved: empty.
        pub channel_id: &'a BStr as Len32,
    }

    /// Pauses or resumes content from the peer (either side). RabbitMQ refuses a pause.
    Flow as ChannelFlow = 20 "channel.flow" -> FlowOk {
        /// Whether content may flow. The default is true.
        pub active: bool as LastBit<0> = true,
    }

    /// Confirms a pause or resumption (either side).
    FlowOk as ChannelFlowOk = 21 "channel.flow-ok" {
        /// Whether content now flows. The default is true.
        pub active: bool as LastBit<0> = true,
    }

    /// Closes the channel (either side).
    Close<'a> as ChannelClose = 40 "channel.close" -> CloseOk {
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
    CloseOk as ChannelCloseOk = 41 "channel.close-ok" {}
}
