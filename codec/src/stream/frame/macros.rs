//! The macros from which every regular command is made.

/// Derives commands: for each its struct, reader, writer and name.
///
/// A `request` starts with a correlation id, a `response` with that and a response code, a
/// `bare_response` with the id alone, and a `notice` with neither. Those listed as `by_hand` fit no
/// list of fields, and are written out in files of their own. The others list their fields as
/// `record!` in `wire/record.rs` takes them.
///
/// It also defines `each_command!(other)`, which calls the macro `other!` with a line
/// `Struct -> Reply,` for each command. `Frame` is made from that.
macro_rules! commands {
    (
        by_hand: $($by_hand:ident<$by_hand_lt:lifetime>),*;
        $(
            $(#[$meta:meta])*
            $role:ident $name:ident $(<$lt:lifetime>)? = $key:literal $label:literal
            $(-> $reply:ident $(<$reply_lt:lifetime>)?)? { $($fields:tt)* }
        )*
    ) => {
        $(command!($role [$(#[$meta])*] $name [$($lt)?] $key $label { $($fields)* });)*

        macro_rules! each_command {
            ($other:ident) => {
                $other! {
                    $($by_hand<$by_hand_lt>,)*
                    $($name $(<$lt>)? $(-> $reply $(<$reply_lt>)?)?,)*
                }
            };
        }
    };
}

/// Puts the fields that a role implies before a command's own. The last two brackets of `@define`
/// name the fields that hold the correlation id and the response code, or are empty.
macro_rules! command {
    (request $meta:tt $name:ident $lt:tt $key:tt $label:tt { $($fields:tt)* }) => {
        command!(@define $meta $name $lt $key $label {
            /// Chosen by the requester, and echoed in the response.
            pub correlation_id: u32,
            $($fields)*
        } [correlation_id] []);
    };
    (response $meta:tt $name:ident $lt:tt $key:tt $label:tt { $($fields:tt)* }) => {
        command!(@define $meta $name $lt $key $label {
            /// The request's correlation id.
            pub correlation_id: u32,
            /// The outcome.
            pub response_code: $crate::stream::frame::code::ResponseCode,
            $($fields)*
        } [correlation_id] [response_code]);
    };
    (bare_response $meta:tt $name:ident $lt:tt $key:tt $label:tt { $($fields:tt)* }) => {
        command!(@define $meta $name $lt $key $label {
            /// The request's correlation id.
            pub correlation_id: u32,
            $($fields)*
        } [correlation_id] []);
    };
    (notice $meta:tt $name:ident $lt:tt $key:tt $label:tt $fields:tt) => {
        command!(@define $meta $name $lt $key $label $fields [] []);
    };
    (
        @define [$($meta:tt)*] $name:ident [$($lt:lifetime)?] $key:tt $label:tt $fields:tt
        [$($id:ident)?] [$($code:ident)?]
    ) => {
        record! { $($meta)* $name $(<$lt>)? $label $fields }

        impl<'a> $crate::stream::frame::identity::Identity for $name $(<$lt>)? {
            const KEY: u16 = $key;
            const NAME: &'static str = $label;

            $(
                fn correlation_id_mut(&mut self) -> Option<&mut u32> {
                    Some(&mut self.$id)
                }
            )?

            $(
                fn response_code_mut(&mut self) -> Option<&mut $crate::stream::frame::code::ResponseCode> {
                    Some(&mut self.$code)
                }
            )?
        }
    };
}
