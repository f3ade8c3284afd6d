//! The producers and the consumer against real brokers.

mod api;
mod busy;
mod cluster;
mod consuming;
mod environment;
mod groups;
mod handover;
mod identity;
mod limits;
mod messages;
mod names;
mod producing;
mod recovery;
mod retention;
mod stand_in;
mod support;
#[cfg(feature = "tls")]
mod tls;
