//! Generated frames, messages and conversations, for fuzzing and property tests.
//!
//! With the `arbitrary` feature these types implement `arbitrary::Arbitrary`, and with the
//! `proptest` feature `any::<T>()` is a strategy for them that shrinks. Both produce the same
//! values.
//!
//! | Type | Covers |
//! |---|---|
//! | [`amqp::OwnedFrame`](crate::amqp::OwnedFrame) | every kind of frame and every method |
//! | [`amqp::AnyMessage`](crate::amqp::AnyMessage) | a whole publish, delivery, return or `basic.get-ok` |
//! | [`amqp::Delivery`](crate::amqp::Delivery) | a message for a consumer, with a body of one frame or several |
//! | [`amqp::TableBuf`](crate::amqp::TableBuf), [`amqp::PropertiesBuf`](crate::amqp::PropertiesBuf) | every tag and every property |
//! | [`stream::OwnedFrame`](crate::stream::OwnedFrame) | every command and response, in each version |
//! | [`stream::ChunkBuf`](crate::stream::ChunkBuf) | messages, and batches in each compression whose feature is on |
//! | [`message::MessageBuf`](crate::message::MessageBuf), [`message::MapBuf`](crate::message::MapBuf) | every section, type and format code |
//! | [`Conversation`] of either `OwnedFrame` | a connection from its login to its close |
//!
//! A value is always valid: it decodes, and passes `validate` with the default limits. Like a real
//! peer's, it may still hold what a program does not expect, such as text that is not UTF-8, a
//! repeated table key or a NaN. Only conversations are restricted to what RabbitMQ accepts.
//!
//! The value produced by particular bytes or a seed may change between releases. Keep an important
//! failure as an ordinary test.
//!
//! ```
//! # #[cfg(feature = "arbitrary")] {
//! use arbitrary::Unstructured;
//! use harewire_codec::{Limits, amqp::OwnedFrame};
//!
//! let frame: OwnedFrame = Unstructured::new(b"any bytes at all").arbitrary().unwrap();
//! assert_eq!(frame.validate(&Limits::default()), Ok(()));
//! # }
//! ```

mod amqp;
mod choices;
mod conversation;
mod fields;
mod message;
#[cfg(feature = "proptest")]
mod shrink;
mod stream;

pub(crate) use choices::Choices;
#[cfg(feature = "arbitrary")]
use choices::Generate;
pub use conversation::{Conversation, PlayError, Player};
pub(crate) use fields::{Field, Fields};

/// Implements the foreign traits, which a blanket implementation cannot.
macro_rules! generated {
    ($($ty:ty,)*) => {$(
        /// See [`generate`](crate::generate).
        #[cfg(feature = "arbitrary")]
        impl<'a> arbitrary::Arbitrary<'a> for $ty {
            fn arbitrary(input: &mut arbitrary::Unstructured<'a>) -> arbitrary::Result<Self> {
                from_input(input)
            }
        }

        /// See [`generate`](crate::generate).
        #[cfg(feature = "proptest")]
        impl proptest::arbitrary::Arbitrary for $ty {
            type Parameters = ();
            type Strategy = proptest::strategy::BoxedStrategy<Self>;

            fn arbitrary_with((): ()) -> Self::Strategy {
                shrink::strategy()
            }
        }
    )*};
}

generated! {
    crate::amqp::OwnedFrame,
    crate::amqp::AnyMessage<'static>,
    crate::amqp::Delivery<'static>,
    crate::amqp::TableBuf,
    crate::amqp::PropertiesBuf,
    crate::stream::OwnedFrame,
    crate::stream::ChunkBuf,
    crate::message::MessageBuf,
    crate::message::MapBuf,
    Conversation<crate::amqp::OwnedFrame>,
    Conversation<crate::stream::OwnedFrame>,
}

#[cfg(feature = "arbitrary")]
fn from_input<T: Generate>(input: &mut arbitrary::Unstructured<'_>) -> arbitrary::Result<T> {
    let mut choices = Choices::new(input.peek_bytes(input.len()).unwrap_or_default());
    let value = T::generate(&mut choices);
    input.bytes(choices.used())?;
    Ok(value)
}
