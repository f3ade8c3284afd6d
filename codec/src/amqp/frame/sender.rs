//! Which end of a connection sends each method.

use crate::amqp::{Method, Side};

impl Method<'_> {
    /// The side that sends this method. `None` means that both do, or that it is unknown.
    ///
    /// ```
    /// use harewire_codec::amqp::{Method, Side, basic};
    ///
    /// assert_eq!(Method::from(basic::Deliver::default()).sender(), Some(Side::Server));
    /// assert_eq!(Method::from(basic::Ack::default()).sender(), None);
    /// ```
    pub fn sender(&self) -> Option<Side> {
        match self {
            Self::ConnectionStartOk(_)
            | Self::ConnectionSecureOk(_)
            | Self::ConnectionTuneOk(_)
            | Self::ConnectionOpen(_)
            | Self::ConnectionUpdateSecret(_)
            | Self::ChannelOpen(_)
            | Self::AccessRequest(_)
            | Self::ExchangeDeclare(_)
            | Self::ExchangeDelete(_)
            | Self::ExchangeBind(_)
            | Self::ExchangeUnbind(_)
            | Self::QueueDeclare(_)
            | Self::QueueBind(_)
            | Self::QueuePurge(_)
            | Self::QueueDelete(_)
            | Self::QueueUnbind(_)
            | Self::BasicQos(_)
            | Self::BasicConsume(_)
            | Self::BasicPublish(_)
            | Self::BasicGet(_)
            | Self::BasicReject(_)
            | Self::BasicRecoverAsync(_)
            | Self::BasicRecover(_)
            | Self::BasicCredit(_)
            | Self::ConfirmSelect(_)
            | Self::TxSelect(_)
            | Self::TxCommit(_)
            | Self::TxRollback(_) => Some(Side::Client),

            Self::ConnectionStart(_)
            | Self::ConnectionSecure(_)
            | Self::ConnectionTune(_)
            | Self::ConnectionOpenOk(_)
            | Self::ConnectionBlocked(_)
            | Self::ConnectionUnblocked(_)
            | Self::ConnectionUpdateSecretOk(_)
            | Self::ChannelOpenOk(_)
            | Self::AccessRequestOk(_)
            | Self::ExchangeDeclareOk(_)
            | Self::ExchangeDeleteOk(_)
            | Self::ExchangeBindOk(_)
            | Self::ExchangeUnbindOk(_)
            | Self::QueueDeclareOk(_)
            | Self::QueueBindOk(_)
            | Self::QueuePurgeOk(_)
            | Self::QueueDeleteOk(_)
            | Self::QueueUnbindOk(_)
            | Self::BasicQosOk(_)
            | Self::BasicConsumeOk(_)
            | Self::BasicReturn(_)
            | Self::BasicDeliver(_)
            | Self::BasicGetOk(_)
            | Self::BasicGetEmpty(_)
            | Self::BasicRecoverOk(_)
            | Self::BasicCreditOk(_)
            | Self::BasicCreditDrained(_)
            | Self::ConfirmSelectOk(_)
            | Self::TxSelectOk(_)
            | Self::TxCommitOk(_)
            | Self::TxRollbackOk(_) => Some(Side::Server),

            Self::ConnectionClose(_)
            | Self::ConnectionCloseOk(_)
            | Self::ChannelFlow(_)
            | Self::ChannelFlowOk(_)
            | Self::ChannelClose(_)
            | Self::ChannelCloseOk(_)
            | Self::BasicCancel(_)
            | Self::BasicCancelOk(_)
            | Self::BasicAck(_)
            | Self::BasicNack(_)
            | Self::Unknown(_) => None,
        }
    }
}
