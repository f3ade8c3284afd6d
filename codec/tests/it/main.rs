//! The codec's behaviour, through its public API.

mod allocations;
mod amqp;
mod connection;
mod data;
mod debug;
mod defaults;
mod driver;
mod errors;
mod generated;
mod identities;
mod limits;
mod message;
mod replay;
mod server_answers;
mod small_heap;
mod stream;
mod support;
mod topology;
