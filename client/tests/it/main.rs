//! The client against a real broker, and against a scripted one where a race must be exact.

mod amqp;
mod api;
mod blocked;
#[cfg(feature = "tls")]
mod certificates;
mod connecting;
mod faults;
mod publishing;
mod script;
mod scripted_amqp;
mod scripted_stream;
mod stream;
mod support;
#[cfg(feature = "tls")]
mod tls;
mod uri;
