//! The client against a broker, and against a scripted one where a race must be exact.

mod amqp;
mod api;
mod blocked;
mod busy;
#[cfg(feature = "tls")]
mod certificates;
mod connecting;
mod faults;
mod link;
mod publishing;
mod refusals;
mod restore;
mod script;
mod scripted_amqp;
mod scripted_stream;
mod stream;
mod stream_handles;
mod support;
mod tasks;
#[cfg(feature = "tls")]
mod tls;
mod uri;
mod versions;
mod waiting;
