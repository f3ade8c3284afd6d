//! Every method, class by class (spec/amqp.md, "Methods"). `class.rs` says what an entry means.

use bstr::BStr;

use crate::Secret;
use crate::amqp::frame::identity::Identity;
use crate::amqp::{ReplyCode, Side, Table};
use crate::wire::format::{Bit, LastBit, Len8, Len32};

methods! {
    /// Opening, tuning and closing a connection. These methods go on channel 0.
    class connection = 10 {
        /// Opens the handshake.
        Start<'a> as ConnectionStart = 10 "connection.start" by Server -> StartOk<'static> {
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

        /// Picks a mechanism and logs in.
        StartOk<'a> as ConnectionStartOk = 11 "connection.start-ok" by Client {
            /// The product, its `capabilities` and the `connection_name`.
            pub client_properties: Table<'a>,
            /// The SASL mechanism.
            pub mechanism: &'a BStr as Len8,
            /// The mechanism's first response.
            pub response: Secret<'a> as Len32,
            /// One of the locales on offer.
            pub locale: &'a BStr as Len8,
        }

        /// Asks for more proof of identity.
        Secure<'a> as ConnectionSecure = 20 "connection.secure" by Server -> SecureOk<'static> {
            /// The SASL challenge.
            pub challenge: &'a BStr as Len32,
        }

        /// Answers a challenge.
        SecureOk<'a> as ConnectionSecureOk = 21 "connection.secure-ok" by Client {
            /// The SASL response.
            pub response: Secret<'a> as Len32,
        }

        /// Offers limits.
        Tune as ConnectionTune = 30 "connection.tune" by Server -> TuneOk {
            /// The maximum number of open channels, or 0 for no limit.
            pub channel_max: u16,
            /// The largest frame in bytes, envelope included, or 0 for no limit.
            pub frame_max: u32,
            /// The heartbeat interval in seconds, or 0 for none.
            pub heartbeat: u16,
        }

        /// Chooses the limits. The broker closes the socket if a maximum exceeds its
        /// offer.
        TuneOk as ConnectionTuneOk = 31 "connection.tune-ok" by Client {
            /// The maximum number of open channels, or 0 for no limit.
            pub channel_max: u16,
            /// The largest frame in bytes, envelope included, or 0 for no limit.
            pub frame_max: u32,
            /// The heartbeat interval in seconds, or 0 for none.
            pub heartbeat: u16,
        }

        /// Enters a virtual host.
        Open<'a> as ConnectionOpen = 40 "connection.open" by Client -> OpenOk<'static> {
            /// The virtual host's name. The default is `/`.
            pub virtual_host: &'a BStr as Len8 = BStr::new("/"),
            /// Reserved: empty.
            pub capabilities: &'a BStr as Len8,
            /// Reserved: false.
            pub insist: bool as LastBit<0>,
        }

        /// Ends the handshake.
        OpenOk<'a> as ConnectionOpenOk = 41 "connection.open-ok" by Server {
            /// Reserved: empty.
            pub known_hosts: &'a BStr as Len8,
        }

        /// Closes the connection (either side).
        Close<'a> as ConnectionClose = 50 "connection.close" -> CloseOk {
            /// Why it is closing.
            pub reply_code: ReplyCode,
            /// The reason as text, which differs between broker versions.
            pub reply_text: &'a BStr as Len8,
            /// The class of the method at fault, or 0.
            pub class_id: u16,
            /// The id of the method at fault, or 0.
            pub method_id: u16,
        }

        /// Confirms a close (either side).
        CloseOk as ConnectionCloseOk = 51 "connection.close-ok" {}

        /// Reports that a resource alarm has stopped the server reading from this connection.
        Blocked<'a> as ConnectionBlocked = 60 "connection.blocked" by Server {
            /// The resource that is low.
            pub reason: &'a BStr as Len8,
        }

        /// Reports that the server is reading again.
        Unblocked as ConnectionUnblocked = 61 "connection.unblocked" by Server {}

        /// Renews the credential, such as a token, of an open connection.
        UpdateSecret<'a> as ConnectionUpdateSecret = 70 "connection.update-secret" by Client -> UpdateSecretOk {
            /// The new credential.
            pub new_secret: Secret<'a> as Len32,
            /// Why, for the broker's log.
            pub reason: &'a BStr as Len8,
        }

        /// Confirms a renewal.
        UpdateSecretOk as ConnectionUpdateSecretOk = 71 "connection.update-secret-ok" by Server {}
    }

    /// Opening and closing channels.
    class channel = 20 {
        /// Opens the channel that it is sent on.
        Open<'a> as ChannelOpen = 10 "channel.open" by Client -> OpenOk<'static> {
            /// Reserved: empty.
            pub out_of_band: &'a BStr as Len8,
        }

        /// Confirms that the channel is open.
        OpenOk<'a> as ChannelOpenOk = 11 "channel.open-ok" by Server {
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
            /// The reason as text, which differs between broker versions.
            pub reply_text: &'a BStr as Len8,
            /// The class of the method at fault, or 0.
            pub class_id: u16,
            /// The id of the method at fault, or 0.
            pub method_id: u16,
        }

        /// Confirms a close (either side).
        CloseOk as ChannelCloseOk = 41 "channel.close-ok" {}
    }

    /// Access tickets, a leftover from AMQP 0-8 that RabbitMQ answers and ignores.
    class access = 30 {
        /// Asks for a ticket.
        Request<'a> as AccessRequest = 10 "access.request" by Client -> RequestOk {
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

        /// Grants a ticket.
        RequestOk as AccessRequestOk = 11 "access.request-ok" by Server {
            /// Always 1.
            pub ticket: u16,
        }
    }

    /// Declaring, binding and deleting exchanges.
    class exchange = 40 {
        /// Creates an exchange, or checks that the one that exists is the same.
        Declare<'a> as ExchangeDeclare = 10 "exchange.declare" by Client -> DeclareOk unless nowait {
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
        DeclareOk as ExchangeDeclareOk = 11 "exchange.declare-ok" by Server {}

        /// Deletes an exchange and its bindings.
        Delete<'a> as ExchangeDelete = 20 "exchange.delete" by Client -> DeleteOk unless nowait {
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
        DeleteOk as ExchangeDeleteOk = 21 "exchange.delete-ok" by Server {}

        /// Routes messages from one exchange to another.
        Bind<'a> as ExchangeBind = 30 "exchange.bind" by Client -> BindOk unless nowait {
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
        BindOk as ExchangeBindOk = 31 "exchange.bind-ok" by Server {}

        /// Removes a binding between exchanges.
        Unbind<'a> as ExchangeUnbind = 40 "exchange.unbind" by Client -> UnbindOk unless nowait {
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
        UnbindOk as ExchangeUnbindOk = 51 "exchange.unbind-ok" by Server {}
    }

    /// Declaring, binding, purging and deleting queues.
    class queue = 50 {
        /// Creates a queue, or checks that the one that exists is the same.
        Declare<'a> as QueueDeclare = 10 "queue.declare" by Client -> DeclareOk<'static> unless nowait {
            /// Reserved: 0.
            pub ticket: u16,
            /// The queue's name. If it is empty the broker generates one.
            pub queue: &'a BStr as Len8,
            /// Only checks that the queue exists.
            pub passive: bool as Bit<0>,
            /// Keeps it across a restart.
            pub durable: bool as Bit<1>,
            /// Restricts it to this connection, and deletes it when that ends.
            pub exclusive: bool as Bit<2>,
            /// Deletes it when its last consumer leaves.
            pub auto_delete: bool as Bit<3>,
            /// Asks for no reply. An error still closes the channel.
            pub nowait: bool as LastBit<4>,
            /// Extensions, whose names mostly start with `x-`.
            pub arguments: Table<'a>,
        }

        /// Confirms a declaration.
        DeclareOk<'a> as QueueDeclareOk = 11 "queue.declare-ok" by Server {
            /// The queue's name.
            pub queue: &'a BStr as Len8,
            /// The messages that are ready for delivery.
            pub message_count: u32,
            /// The queue's consumers.
            pub consumer_count: u32,
        }

        /// Routes messages from an exchange to a queue.
        Bind<'a> as QueueBind = 20 "queue.bind" by Client -> BindOk unless nowait {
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
        BindOk as QueueBindOk = 21 "queue.bind-ok" by Server {}

        /// Discards the messages that are ready for delivery.
        Purge<'a> as QueuePurge = 30 "queue.purge" by Client -> PurgeOk unless nowait {
            /// Reserved: 0.
            pub ticket: u16,
            /// The queue's name.
            pub queue: &'a BStr as Len8,
            /// Asks for no reply. An error still closes the channel.
            pub nowait: bool as LastBit<0>,
        }

        /// Confirms a purge.
        PurgeOk as QueuePurgeOk = 31 "queue.purge-ok" by Server {
            /// The messages that were discarded.
            pub message_count: u32,
        }

        /// Deletes a queue.
        Delete<'a> as QueueDelete = 40 "queue.delete" by Client -> DeleteOk unless nowait {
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
        DeleteOk as QueueDeleteOk = 41 "queue.delete-ok" by Server {
            /// The messages that were discarded.
            pub message_count: u32,
        }

        /// Removes a binding. Unlike the other queue methods, it has no `nowait`.
        Unbind<'a> as QueueUnbind = 50 "queue.unbind" by Client -> UnbindOk {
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
        UnbindOk as QueueUnbindOk = 51 "queue.unbind-ok" by Server {}
    }

    /// Publishing, consuming and acknowledging messages.
    class basic = 60 with GetReply {
        /// Limits unacknowledged deliveries.
        Qos as BasicQos = 10 "basic.qos" by Client -> QosOk {
            /// A limit in bytes. RabbitMQ accepts only 0.
            pub prefetch_size: u32,
            /// A limit in messages, or 0 for none.
            pub prefetch_count: u16,
            /// Applies it to the whole channel instead of each consumer started afterwards.
            pub global: bool as LastBit<0>,
        }

        /// Confirms a limit.
        QosOk as BasicQosOk = 11 "basic.qos-ok" by Server {}

        /// Starts a consumer.
        Consume<'a> as BasicConsume = 20 "basic.consume" by Client -> ConsumeOk<'static> unless nowait {
            /// Reserved: 0.
            pub ticket: u16,
            /// The queue's name.
            pub queue: &'a BStr as Len8,
            /// The consumer's name on its channel. If it is empty the broker generates one.
            pub consumer_tag: &'a BStr as Len8,
            /// Ignored by RabbitMQ.
            pub no_local: bool as Bit<0>,
            /// Counts messages as acknowledged once they are sent.
            pub no_ack: bool as Bit<1>,
            /// Makes this the queue's only consumer.
            pub exclusive: bool as Bit<2>,
            /// Asks for no reply. An error still closes the channel.
            pub nowait: bool as LastBit<3>,
            /// Extensions, whose names mostly start with `x-`.
            pub arguments: Table<'a>,
        }

        /// Confirms that a consumer has started.
        ConsumeOk<'a> as BasicConsumeOk = 21 "basic.consume-ok" by Server {
            /// The consumer's name on its channel.
            pub consumer_tag: &'a BStr as Len8,
        }

        /// Ends a consumer (either side). The server sends it with `nowait` when the queue goes away.
        Cancel<'a> as BasicCancel = 30 "basic.cancel" -> CancelOk<'static> unless nowait {
            /// The consumer's name on its channel.
            pub consumer_tag: &'a BStr as Len8,
            /// Asks for no reply. An error still closes the channel.
            pub nowait: bool as LastBit<0>,
        }

        /// Confirms that a consumer has ended (either side).
        CancelOk<'a> as BasicCancelOk = 31 "basic.cancel-ok" {
            /// The consumer's name on its channel.
            pub consumer_tag: &'a BStr as Len8,
        }

        /// Publishes the content that follows.
        Publish<'a> as BasicPublish = 40 "basic.publish" by Client {
            /// Reserved: 0.
            pub ticket: u16,
            /// The exchange's name. The default exchange's is empty.
            pub exchange: &'a BStr as Len8,
            /// What the exchange routes on.
            pub routing_key: &'a BStr as Len8,
            /// Asks for a [`Return`] if no queue takes the message.
            pub mandatory: bool as Bit<0>,
            /// RabbitMQ closes the connection if this is set.
            pub immediate: bool as LastBit<1>,
        }

        /// Returns a message that could not be routed, ahead of its confirm. Content
        /// follows.
        Return<'a> as BasicReturn = 50 "basic.return" by Server {
            /// Why it was returned.
            pub reply_code: ReplyCode,
            /// The reason as text, which differs between broker versions.
            pub reply_text: &'a BStr as Len8,
            /// The exchange's name. The default exchange's is empty.
            pub exchange: &'a BStr as Len8,
            /// The key that the message was published with.
            pub routing_key: &'a BStr as Len8,
        }

        /// Delivers the content that follows to a consumer.
        Deliver<'a> as BasicDeliver = 60 "basic.deliver" by Server {
            /// The consumer's name on its channel.
            pub consumer_tag: &'a BStr as Len8,
            /// The delivery's number on its channel, from 1.
            pub delivery_tag: u64,
            /// Whether the message may have been delivered before.
            pub redelivered: bool as LastBit<0>,
            /// The exchange's name. The default exchange's is empty.
            pub exchange: &'a BStr as Len8,
            /// The key that the message was published with.
            pub routing_key: &'a BStr as Len8,
        }

        /// Fetches one message.
        Get<'a> as BasicGet = 70 "basic.get" by Client -> GetReply<'static> {
            /// Reserved: 0.
            pub ticket: u16,
            /// The queue's name.
            pub queue: &'a BStr as Len8,
            /// Counts messages as acknowledged once they are sent.
            pub no_ack: bool as LastBit<0>,
        }

        /// Answers a [`Get`] with the content that follows.
        GetOk<'a> as BasicGetOk = 71 "basic.get-ok" by Server {
            /// The delivery's number on its channel, from 1.
            pub delivery_tag: u64,
            /// Whether the message may have been delivered before.
            pub redelivered: bool as LastBit<0>,
            /// The exchange's name. The default exchange's is empty.
            pub exchange: &'a BStr as Len8,
            /// The key that the message was published with.
            pub routing_key: &'a BStr as Len8,
            /// The messages left in the queue.
            pub message_count: u32,
        }

        /// Answers a [`Get`] on an empty queue.
        GetEmpty<'a> as BasicGetEmpty = 72 "basic.get-empty" by Server {
            /// Reserved: empty.
            pub cluster_id: &'a BStr as Len8,
        }

        /// Acknowledges deliveries (client) or confirms publishes (server).
        Ack as BasicAck = 80 "basic.ack" {
            /// The number of the delivery or publish.
            pub delivery_tag: u64,
            /// Also covers every unsettled tag below this one. With tag 0 it covers all.
            pub multiple: bool as LastBit<0>,
        }

        /// Refuses one delivery.
        Reject as BasicReject = 90 "basic.reject" by Client {
            /// The delivery's number on its channel, from 1.
            pub delivery_tag: u64,
            /// Puts the message back in its queue instead of discarding it.
            pub requeue: bool as LastBit<0>,
        }

        /// Like [`Recover`], with no reply. Deprecated by the protocol.
        RecoverAsync as BasicRecoverAsync = 100 "basic.recover-async" by Client {
            /// RabbitMQ accepts only true, which is the default.
            pub requeue: bool as LastBit<0> = true,
        }

        /// Asks for every unacknowledged delivery again.
        Recover as BasicRecover = 110 "basic.recover" by Client -> RecoverOk {
            /// RabbitMQ accepts only true, which is the default.
            pub requeue: bool as LastBit<0> = true,
        }

        /// Confirms a recovery.
        RecoverOk as BasicRecoverOk = 111 "basic.recover-ok" by Server {}

        /// Refuses deliveries (client) or publishes (server).
        Nack as BasicNack = 120 "basic.nack" {
            /// The number of the delivery or publish.
            pub delivery_tag: u64,
            /// Also covers every unsettled tag below this one. With tag 0 it covers all.
            pub multiple: bool as Bit<0>,
            /// Puts refused deliveries back in their queues. It means nothing from the server.
            pub requeue: bool as LastBit<1>,
        }

        /// Grants a consumer credit. Only 3.x brokers know it.
        Credit<'a> as BasicCredit = 200 "basic.credit" by Client -> CreditOk {
            /// The consumer's name on its channel.
            pub consumer_tag: &'a BStr as Len8,
            /// How many messages may be delivered.
            pub credit: u32,
            /// Uses the credit up if the queue runs empty.
            pub drain: bool as LastBit<0>,
        }

        /// Confirms a grant.
        CreditOk as BasicCreditOk = 201 "basic.credit-ok" by Server {
            /// The messages that are ready for delivery.
            pub available: u32,
        }

        /// Reports that unused credit was drained. Only 3.x brokers send it.
        CreditDrained<'a> as BasicCreditDrained = 202 "basic.credit-drained" by Server {
            /// The consumer's name on its channel.
            pub consumer_tag: &'a BStr as Len8,
            /// How much was drained.
            pub credit_drained: u32,
        }
    }

    /// Publisher confirms, which arrive as [`basic::Ack`] and
    /// [`basic::Nack`].
    class confirm = 85 {
        /// Turns confirms on, and numbers the channel's publishes from 1.
        Select as ConfirmSelect = 10 "confirm.select" by Client -> SelectOk unless nowait {
            /// Asks for no reply. An error still closes the channel.
            pub nowait: bool as LastBit<0>,
        }

        /// Confirms that the channel is in confirm mode.
        SelectOk as ConfirmSelectOk = 11 "confirm.select-ok" by Server {}
    }

    /// Transactions.
    class tx = 90 {
        /// Makes the channel transactional, which excludes confirms.
        Select as TxSelect = 10 "tx.select" by Client -> SelectOk {}

        /// Confirms that the channel is transactional.
        SelectOk as TxSelectOk = 11 "tx.select-ok" by Server {}

        /// Applies the publishes and acknowledgements since the last commit or rollback.
        Commit as TxCommit = 20 "tx.commit" by Client -> CommitOk {}

        /// Confirms a commit.
        CommitOk as TxCommitOk = 21 "tx.commit-ok" by Server {}

        /// Discards the publishes and acknowledgements since the last commit or rollback.
        Rollback as TxRollback = 30 "tx.rollback" by Client -> RollbackOk {}

        /// Confirms a rollback.
        RollbackOk as TxRollbackOk = 31 "tx.rollback-ok" by Server {}
    }
}

mod by_hand {
    use super::{Identity, basic::GetEmpty, basic::GetOk};

    /// The two answers to [`Get`](super::basic::Get).
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub enum GetReply<'a> {
        /// A message follows.
        Ok(GetOk<'a>),
        /// The queue is empty.
        Empty(GetEmpty<'a>),
    }

    impl Identity for GetReply<'_> {
        const ID: u32 = GetOk::ID;
        const NAME: &'static str = GetOk::NAME;
    }
}
