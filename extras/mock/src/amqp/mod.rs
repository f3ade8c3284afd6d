//! The broker's side of AMQP 0-9-1, once a channel is open.

mod close;
mod confirm;
mod consume;
mod declare;
mod methods;
mod publish;
mod replay;
mod settle;
mod timeout;
