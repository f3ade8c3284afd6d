//! The broker's side of AMQP 0-9-1.

mod channel;
mod checks;
mod consume;
mod declare;
mod fault;
mod publish;
mod session;
mod settle;

pub(crate) use channel::{Channel, ChannelId};
pub(crate) use consume::{Consumer, ConsumerId};
pub(crate) use declare::clean_name;
pub(crate) use fault::Fault;
pub(crate) use session::Session;
