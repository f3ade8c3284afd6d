//! The producers and the consumer against real brokers.

mod api;
mod cluster;
mod consuming;
mod environment;
mod groups;
mod identity;
mod producing;
mod recovery;
mod support;
#[cfg(feature = "tls")]
mod tls;
