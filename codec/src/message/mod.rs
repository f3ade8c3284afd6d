//! AMQP 1.0 messages, which stream records hold by convention.
//!
//! Brokers do not validate a record when it is published, so reading one can always fail. Such an
//! error affects only that record.
//!
//! [`Message`] reads one, and [`MessageBuilder`] or [`Data`] writes one.

mod array;
mod builder;
pub(crate) mod code;
mod compound;
mod container;
#[cfg(feature = "serde")]
mod data;
mod described;
mod fast_path;
mod fields;
#[cfg(feature = "serde")]
mod json;
mod nested;
mod publishable;
mod read;
mod section;
mod short_size;
mod value;
mod view;
mod write;

pub use array::{ArrayBuf, ArrayIter};
pub use builder::{Data, MessageBuilder};
pub use compound::{ListBuf, ListIter, MapBuf, MapIter};
pub use container::{Array, Described, List, Map};
#[cfg(feature = "serde")]
pub use data::{from_map, to_annotations, to_map};
pub use described::DescribedBuf;
pub use fields::{Header, Properties};
pub(crate) use publishable::check_annotation;
pub use publishable::{Publishable, Raw, Unconvertible};
pub use section::{Section, SectionKind, Sections};
pub use value::{Type, Value};
pub use view::{Message, MessageBuf};
