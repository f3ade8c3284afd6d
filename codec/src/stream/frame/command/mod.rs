//! Every command and response, as a struct that converts into a [`Frame`](crate::stream::Frame).
//!
//! Clients send the requests unless a command says otherwise. Keep strings to 32,767 bytes, which
//! is the most that every client can read, and references to 255.

#[macro_use]
mod catalogue;
mod deliver;
mod items;
mod methods;
mod publish;
mod sasl;
mod super_stream;

pub use catalogue::*;
pub use deliver::Deliver;
pub use items::{Broker, CommandVersions, PublishFailure, Stat, StreamMetadata};
pub use publish::Publish;
pub use sasl::{Challenge, SaslData};
pub use super_stream::{PartitionsResponse, ResponseLayout, RouteResponse};
