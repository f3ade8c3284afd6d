//! The codec's behaviour, through its public API.

mod allocations;
mod amqp;
mod debug;
mod defaults;
mod errors;
mod generated;
mod heartbeat;
mod limits;
mod message;
mod replay;
mod stream;
mod support;
