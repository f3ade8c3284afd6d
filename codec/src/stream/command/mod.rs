//! Every command and response, as a struct that converts into a [`Frame`](super::Frame).
//!
//! Clients send the requests unless a command says otherwise. Keep strings to 32,767 bytes, which
//! is the most that every client can read, and references to 255.

/// Derives commands: for each its struct, reader, writer, name and reply type.
///
/// A `request` starts with a correlation id, a `response` with that and a response code, a
/// `bare_response` with the id alone, and a `notice` with neither.
macro_rules! commands {
    ($(
        $(#[$meta:meta])*
        $role:ident $name:ident $(<$lt:lifetime>)? = $key:literal $label:literal $(-> $reply:ty)? { $($fields:tt)* }
    )*) => {$(
        command!($role [$(#[$meta])*] $name [$($lt)?] $key $label [$($reply)?] { $($fields)* });
    )*};
}

macro_rules! command {
    (request $meta:tt $name:ident [$($lt:lifetime)?] $key:tt $label:tt [$reply:ty] { $($fields:tt)* }) => {
        command!(@define $meta $name [$($lt)?] $key $label {
            /// Chosen by the requester, and echoed in the response.
            pub correlation_id: u32,
            $($fields)*
        } [correlation_id] []);

        impl<'a> $crate::stream::kind::Request for $name $(<$lt>)? {
            type Reply = $reply;
        }
    };
    (response $meta:tt $name:ident $lt:tt $key:tt $label:tt [] { $($fields:tt)* }) => {
        command!(@define $meta $name $lt $key $label {
            /// The request's correlation id.
            pub correlation_id: u32,
            /// The outcome.
            pub response_code: $crate::stream::ResponseCode,
            $($fields)*
        } [correlation_id] [response_code]);
    };
    (bare_response $meta:tt $name:ident $lt:tt $key:tt $label:tt [] { $($fields:tt)* }) => {
        command!(@define $meta $name $lt $key $label {
            /// The request's correlation id.
            pub correlation_id: u32,
            $($fields)*
        } [correlation_id] []);
    };
    (notice $meta:tt $name:ident $lt:tt $key:tt $label:tt [] $fields:tt) => {
        command!(@define $meta $name $lt $key $label $fields [] []);
    };
    (
        @define [$($meta:tt)*] $name:ident [$($lt:lifetime)?] $key:tt $label:tt $fields:tt
        [$($id:ident)?] [$($code:ident)?]
    ) => {
        record! { $($meta)* $name $(<$lt>)? $label $fields }

        impl<'a> $crate::stream::kind::Identity for $name $(<$lt>)? {
            const KEY: u16 = $key;
            const NAME: &'static str = $label;

            $(
                fn correlation(&self) -> Option<u32> {
                    Some(self.$id)
                }

                fn set_correlation(&mut self, id: u32) {
                    self.$id = id;
                }
            )?

            $(fn outcome(&self) -> Option<$crate::stream::ResponseCode> {
                Some(self.$code)
            })?
        }
    };
}

mod connection;
mod consumer;
mod deliver;
mod publish;
mod publisher;
mod super_stream;
mod topology;

pub use connection::*;
pub use consumer::*;
pub use deliver::Deliver;
pub use publish::Publish;
pub use publisher::*;
pub use super_stream::*;
pub use topology::*;
