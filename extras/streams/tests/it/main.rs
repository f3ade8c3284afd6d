//! The producers and the consumer against real brokers.

mod api;
mod cluster;
mod consuming;
mod environment;
mod groups;
mod producing;
mod recovery;
mod support;
