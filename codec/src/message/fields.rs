//! The two sections that are lists with a field at each position.

use bstr::BStr;

use super::{List, Value};
use crate::{DecodeError, DecodeErrorKind as Kind};

/// Derives a struct of optional fields. Each has a way to read it, which returns `None` for a wrong
/// type, and the variant to write it as.
macro_rules! fields {
    (
        $(#[$meta:meta])*
        $name:ident $(<$lt:lifetime>)? [$len:literal] {
            $($(#[$field_meta:meta])* $field:ident: $ty:ty = $read:expr, $write:expr;)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        pub struct $name $(<$lt>)? {
            $($(#[$field_meta])* pub $field: Option<$ty>,)*
        }

        impl<'a> $name $(<$lt>)? {
            #[cfg(feature = "serde")]
            pub(super) const NAMES: [&'static str; $len] = [$(stringify!($field)),*];

            /// Null and missing fields are absent, and further ones are ignored.
            pub(super) fn from_list(list: List<'a>) -> Result<Self, DecodeError> {
                let mut values = list.iter();
                Ok(Self {$(
                    $field: match values.next().transpose()? {
                        None | Some(Value::Null) => None,
                        Some(value) => Some($read(value).ok_or_else(|| {
                            DecodeError::new(Kind::WrongType, stringify!($field), list.items)
                        })?),
                    },
                )*})
            }

            pub(super) fn to_values(self) -> [Value<'a>; $len] {
                [$(self.$field.map_or(Value::Null, $write)),*]
            }
        }
    };
}

fields! {
    /// How a message is to be delivered.
    ///
    /// Leave it out unless it is needed: a 3.10 broker cannot pass it on over AMQP 0-9-1.
    #[derive(Eq, Hash)]
    Header [5] {
        /// Whether it must survive a restart. Absent means no.
        durable: bool = boolean, Value::Bool;
        /// The priority. Absent means 4.
        priority: u8 = integer, Value::U8;
        /// The time to live in milliseconds.
        ttl: u32 = integer, Value::U32;
        /// Whether no other consumer has had it.
        first_acquirer: bool = boolean, Value::Bool;
        /// The number of failed attempts to deliver it.
        delivery_count: u32 = integer, Value::U32;
    }
}

fields! {
    /// The standard properties of a message.
    ///
    /// Writers mix up strings, symbols and binaries, and integer widths, so any of them is
    /// accepted.
    Properties<'a> [13] {
        /// The message's id: a string, `ulong`, UUID or binary.
        message_id: Value<'a> = Some, Value::from;
        /// The user who sent it.
        user_id: &'a BStr = text, |user: &'a BStr| Value::Binary(user);
        /// The address that it is for.
        to: &'a BStr = text, Value::String;
        /// What it is about.
        subject: &'a BStr = text, Value::String;
        /// The address that replies go to.
        reply_to: &'a BStr = text, Value::String;
        /// Ties a reply to its request. It has the types of `message_id`.
        correlation_id: Value<'a> = Some, Value::from;
        /// The body's MIME type.
        content_type: &'a BStr = text, Value::Symbol;
        /// The body's MIME encoding.
        content_encoding: &'a BStr = text, Value::Symbol;
        /// When it expires, in Unix milliseconds.
        absolute_expiry_time: i64 = time, Value::Timestamp;
        /// When it was created, in Unix milliseconds.
        creation_time: i64 = time, Value::Timestamp;
        /// The group that it belongs to. Brokers put the `app_id` of AMQP 0-9-1 here.
        group_id: &'a BStr = text, Value::String;
        /// Its place in the group.
        group_sequence: u32 = integer, Value::U32;
        /// The group that replies belong to.
        reply_to_group_id: &'a BStr = text, Value::String;
    }
}

fn boolean(value: Value<'_>) -> Option<bool> {
    value.as_bool()
}

fn integer<T: TryFrom<i64>>(value: Value<'_>) -> Option<T> {
    value.as_i64()?.try_into().ok()
}

fn text(value: Value<'_>) -> Option<&BStr> {
    value.as_bytes().map(BStr::new)
}

fn time(value: Value<'_>) -> Option<i64> {
    if let Value::Timestamp(time) = value { Some(time) } else { value.as_i64() }
}
