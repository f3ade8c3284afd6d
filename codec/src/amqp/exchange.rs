//! Declaring, binding and deleting exchanges. Clients send the requests.

use bstr::BStr;

use super::Table;
use crate::wire::format::{Bit, LastBit, Len8};

methods! {
    class exchange = 40;

    /// Creates an exchange, or checks that the one that exists is the same.
    Declare<'a> as ExchangeDeclare = 10 "exchange.declare" -> DeclareOk unless nowait {
        /// Reserved: 0.
        pub ticket: u16,
        /// The exchange's name. The default exchange's is empty.
        pub exchange: &'a BStr as Len8,
        /// `direct`, `fanout`, `topic`, `headers` or a plugin's type. The protocol calls it `type`.
        pub kind ["type"]: &'a BStr as Len8,
        /// Only checks that the exchange exists.
        pub passive: bool as Bit<0>,
        /// Keeps it across a restart.
        pub durable: bool as Bit<1>,
        /// Deletes it with its last binding.
        pub auto_delete: bool as Bit<2>,
        /// Lets only other exchanges publish to it.
        pub internal: bool as Bit<3>,
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<4>,
        /// Extensions, whose names mostly start with `x-`.
        pub arguments: Table<'a>,
    }

    /// Confirms a declaration.
    DeclareOk as ExchangeDeclareOk = 11 "exchange.declare-ok" {}

    /// Deletes an exchange and its bindings.
    Delete<'a> as ExchangeDelete = 20 "exchange.delete" -> DeleteOk unless nowait {
        /// Reserved: 0.
        pub ticket: u16,
        /// The exchange's name. The default exchange's is empty.
        pub exchange: &'a BStr as Len8,
        /// Fails if it has bindings.
        pub if_unused: bool as Bit<0>,
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<1>,
    }

    /// Confirms a deletion.
    DeleteOk as ExchangeDeleteOk = 21 "exchange.delete-ok" {}

    /// Routes messages from one exchange to another.
    Bind<'a> as ExchangeBind = 30 "exchange.bind" -> BindOk unless nowait {
        /// Reserved: 0.
        pub ticket: u16,
        /// The exchange that receives the messages.
        pub destination: &'a BStr as Len8,
        /// The exchange that they are routed from.
        pub source: &'a BStr as Len8,
        /// The key or pattern to match.
        pub routing_key: &'a BStr as Len8,
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<0>,
        /// What a headers exchange matches on.
        pub arguments: Table<'a>,
    }

    /// Confirms a binding.
    BindOk as ExchangeBindOk = 31 "exchange.bind-ok" {}

    /// Removes a binding between exchanges.
    Unbind<'a> as ExchangeUnbind = 40 "exchange.unbind" -> UnbindOk unless nowait {
        /// Reserved: 0.
        pub ticket: u16,
        /// The exchange that receives the messages.
        pub destination: &'a BStr as Len8,
        /// The exchange that they are routed from.
        pub source: &'a BStr as Len8,
        /// The key or pattern to match.
        pub routing_key: &'a BStr as Len8,
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<0>,
        /// What a headers exchange matches on.
        pub arguments: Table<'a>,
    }

    /// Confirms that the binding is gone.
    UnbindOk as ExchangeUnbindOk = 51 "exchange.unbind-ok" {}
}
