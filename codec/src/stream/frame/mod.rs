//! The wire types: every command, and how it is read and written. This layer has no state.

#[macro_use]
mod macros;
#[macro_use]
pub mod command;

mod any;
mod code;
mod identity;
#[cfg(feature = "serde")]
mod json;
mod list;
mod offset;
mod publish_builder;
mod request;

pub(super) use any::encode_command;
pub use any::{Frame, UnknownCommand};
pub(super) use any::{IDENTITY, SIZE_FIELD};
pub use code::ResponseCode;
#[cfg(any(feature = "arbitrary", feature = "proptest"))]
pub(crate) use identity::Identity;
pub use list::{Item, List, ListBuf, ListIter, Map, MapBuf, Pair, Strings, StringsBuf};
pub use offset::OffsetSpec;
pub use publish_builder::PublishBuilder;
pub use request::{Request, View};
