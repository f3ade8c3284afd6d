//! Publishing, consuming and acknowledging messages.

use bstr::BStr;

use super::kind::Identity;
use super::{ReplyCode, Table};
use crate::wire::format::{Bit, LastBit, Len8};

methods! {
    class basic = 60;

    /// Limits unacknowledged deliveries (client).
    Qos as BasicQos = 10 "basic.qos" -> QosOk {
        /// A limit in bytes. RabbitMQ accepts only 0.
        pub prefetch_size: u32,
        /// A limit in messages, or 0 for none.
        pub prefetch_count: u16,
        /// Applies it to the whole channel instead of each consumer started afterwards.
        pub global: bool as LastBit<0>,
    }

    /// Confirms a limit (server).
    QosOk as BasicQosOk = 11 "basic.qos-ok" {}

    /// Starts a consumer (client).
    Consume<'a> as BasicConsume = 20 "basic.consume" -> ConsumeOk<'static> unless nowait {
        /// Reserved: 0.
        pub ticket: u16,
        /// The queue's name.
        pub queue: &'a BStr as Len8,
        /// The consumer's name on its channel. If it is empty the broker makes one up.
        pub consumer_tag: &'a BStr as Len8,
        /// Ignored by RabbitMQ.
        pub no_local: bool as Bit<0>,
        /// Counts messages as acknowledged once they are sent.
        pub no_ack: bool as Bit<1>,
        /// Keeps other consumers off the queue.
        pub exclusive: bool as Bit<2>,
        /// Asks for no reply. An error still closes the channel.
        pub nowait: bool as LastBit<3>,
        /// Extensions, whose names mostly start with `x-`.
        pub arguments: Table<'a>,
    }

    /// Confirms that a consumer has started (server).
    ConsumeOk<'a> as BasicConsumeOk = 21 "basic.consume-ok" {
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

    /// Publishes the content that follows (client).
    Publish<'a> as BasicPublish = 40 "basic.publish" {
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

    /// Gives back a message that could not be routed, ahead of its confirm (server). Content follows.
    Return<'a> as BasicReturn = 50 "basic.return" {
        /// Why it was returned.
        pub reply_code: ReplyCode,
        /// The reason in words, which differ between broker versions.
        pub reply_text: &'a BStr as Len8,
        /// The exchange's name. The default exchange's is empty.
        pub exchange: &'a BStr as Len8,
        /// The key that the message was published with.
        pub routing_key: &'a BStr as Len8,
    }

    /// Hands a consumer the content that follows (server).
    Deliver<'a> as BasicDeliver = 60 "basic.deliver" {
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

    /// Fetches one message (client).
    Get<'a> as BasicGet = 70 "basic.get" -> GetReply<'static> {
        /// Reserved: 0.
        pub ticket: u16,
        /// The queue's name.
        pub queue: &'a BStr as Len8,
        /// Counts messages as acknowledged once they are sent.
        pub no_ack: bool as LastBit<0>,
    }

    /// Answers a [`Get`] with the content that follows (server).
    GetOk<'a> as BasicGetOk = 71 "basic.get-ok" {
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

    /// Answers a [`Get`] on an empty queue (server).
    GetEmpty<'a> as BasicGetEmpty = 72 "basic.get-empty" {
        /// Reserved: empty.
        pub cluster_id: &'a BStr as Len8,
    }

    /// Acknowledges deliveries (client) or confirms publishes (server).
    Ack as BasicAck = 80 "basic.ack" {
        /// The number of the delivery or publish.
        pub delivery_tag: u64,
        /// Also covers every unsettled one below it. With tag 0 it covers all.
        pub multiple: bool as LastBit<0>,
    }

    /// Refuses one delivery (client).
    Reject as BasicReject = 90 "basic.reject" {
        /// The delivery's number on its channel, from 1.
        pub delivery_tag: u64,
        /// Puts the message back in its queue instead of discarding it.
        pub requeue: bool as LastBit<0>,
    }

    /// Like [`Recover`], with no reply (client). Deprecated by the protocol.
    RecoverAsync as BasicRecoverAsync = 100 "basic.recover-async" {
        /// RabbitMQ accepts only true, which is the default.
        pub requeue: bool as LastBit<0> = true,
    }

    /// Asks for every unacknowledged delivery again (client).
    Recover as BasicRecover = 110 "basic.recover" -> RecoverOk {
        /// RabbitMQ accepts only true, which is the default.
        pub requeue: bool as LastBit<0> = true,
    }

    /// Confirms a recovery (server).
    RecoverOk as BasicRecoverOk = 111 "basic.recover-ok" {}

    /// Refuses deliveries (client) or publishes (server).
    Nack as BasicNack = 120 "basic.nack" {
        /// The number of the delivery or publish.
        pub delivery_tag: u64,
        /// Also covers every unsettled one below it. With tag 0 it covers all.
        pub multiple: bool as Bit<0>,
        /// Puts refused deliveries back in their queues. It means nothing from the server.
        pub requeue: bool as LastBit<1>,
    }

    /// Grants a consumer credit (client). Only 3.x brokers know it.
    Credit<'a> as BasicCredit = 200 "basic.credit" -> CreditOk {
        /// The consumer's name on its channel.
        pub consumer_tag: &'a BStr as Len8,
        /// How many messages may be delivered.
        pub credit: u32,
        /// Uses the credit up if the queue runs empty.
        pub drain: bool as LastBit<0>,
    }

    /// Confirms a grant (server).
    CreditOk as BasicCreditOk = 201 "basic.credit-ok" {
        /// The messages that are ready for delivery.
        pub available: u32,
    }

    /// Says that unused credit was drained (server). Only 3.x brokers send it.
    CreditDrained<'a> as BasicCreditDrained = 202 "basic.credit-drained" {
        /// The consumer's name on its channel.
        pub consumer_tag: &'a BStr as Len8,
        /// How much was drained.
        pub credit_drained: u32,
    }
}

/// The two answers to [`Get`].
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
