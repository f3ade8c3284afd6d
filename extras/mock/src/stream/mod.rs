//! The broker's side of the Stream protocol, once a connection is open.

mod failure;
mod group;
mod publish;
mod subscribe;
mod topology;

pub(crate) use failure::Failure;
