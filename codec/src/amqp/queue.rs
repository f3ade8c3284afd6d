//! Declaring, binding, purging and deleting queues. Clients send the requests.

use bstr::BStr;

use super::Table;
use crate::wire::format::{Bit, LastBit, Len8};

methods! {
    class queue = 50;

    /// Creates a queue, or checks that the one that exists is the same.
    Declare<'a> as QueueDeclare = 10 "queue.declare" -> DeclareOk<'static> unless nowait {
        /// Reserved: 0.
        pub ticket: u16,
        /// The queue's name. If it is empty the broker makes one up.
        pub queue: &'a BStr as Len8,
        /// Only checks that the queue exists.
        pub passive: bool as Bit<0>,
        /// Keeps it across a restart.
        pub durable: bool as Bit<1>,
        /// Ties it to this connection.
        pub exclusive: bool as Bit<2>,
        /// Deletes it when its last consumer leaves.
        pub auto_delete: bool as Bit<3>,
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<4>,
        /// Extensions, whose names mostly start with `x-`.
        pub arguments: Table<'a>,
    }

    /// Confirms a declaration.
    DeclareOk<'a> as QueueDeclareOk = 11 "queue.declare-ok" {
        /// The queue's name.
        pub queue: &'a BStr as Len8,
        /// The messages that are ready for delivery.
        pub message_count: u32,
        /// The queue's consumers.
        pub consumer_count: u32,
    }

    /// Routes messages from an exchange to a queue.
    Bind<'a> as QueueBind = 20 "queue.bind" -> BindOk unless nowait {
        /// Reserved: 0.
        pub ticket: u16,
        /// The queue's name.
        pub queue: &'a BStr as Len8,
        /// The exchange's name.
        pub exchange: &'a BStr as Len8,
        /// The key or pattern to match.
        pub routing_key: &'a BStr as Len8,
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<0>,
        /// What a headers exchange matches on.
        pub arguments: Table<'a>,
    }

    /// Confirms a binding.
    BindOk as QueueBindOk = 21 "queue.bind-ok" {}

    /// Discards the messages that are ready for delivery.
    Purge<'a> as QueuePurge = 30 "queue.purge" -> PurgeOk unless nowait {
        /// Reserved: 0.
        pub ticket: u16,
        /// The queue's name.
        pub queue: &'a BStr as Len8,
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<0>,
    }

    /// Confirms a purge.
    PurgeOk as QueuePurgeOk = 31 "queue.purge-ok" {
        /// The messages that were discarded.
        pub message_count: u32,
    }

    /// Deletes a queue.
    Delete<'a> as QueueDelete = 40 "queue.delete" -> DeleteOk unless nowait {
        /// Reserved: 0.
        pub ticket: u16,
        /// The queue's name.
        pub queue: &'a BStr as Len8,
        /// Fails if it has consumers.
        pub if_unused: bool as Bit<0>,
        /// Fails if it has messages.
        pub if_empty: bool as Bit<1>,
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<2>,
    }

    /// Confirms a deletion.
    DeleteOk as QueueDeleteOk = 41 "queue.delete-ok" {
        /// The messages that were discarded.
        pub message_count: u32,
    }

    /// Removes a binding. Unlike its neighbours it has no `nowait`.
    Unbind<'a> as QueueUnbind = 50 "queue.unbind" -> UnbindOk {
        /// Reserved: 0.
        pub ticket: u16,
        /// The queue's name.
        pub queue: &'a BStr as Len8,
        /// The exchange's name.
        pub exchange: &'a BStr as Len8,
        /// The binding's key.
        pub routing_key: &'a BStr as Len8,
        /// The binding's arguments.
        pub arguments: Table<'a>,
    }

    /// Confirms that the binding is gone.
    UnbindOk as QueueUnbindOk = 51 "queue.unbind-ok" {}
}
