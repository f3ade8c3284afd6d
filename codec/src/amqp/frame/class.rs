//! The macro from which every method is made.

/// Derives a module for each class, and for each method its struct, reader, writer, name and reply.
///
/// An entry starts with `Struct as Variant = id "name"`. Then come `by Client` or `by Server` unless
/// both sides send it, for a request `-> Reply` and perhaps `unless nowait`, and last the fields as
/// `record!` in `wire/record.rs` takes them. A class may export one more type, named after `with`,
/// from the module `by_hand` in `catalogue.rs`.
///
/// It also defines `each_method!(other)`, which calls the macro `other!` with a line
/// `Variant(class::Struct) -> Reply,` for each method. `Method` is made from that.
macro_rules! methods {
    ($(
        $(#[$class_meta:meta])*
        class $class:ident = $class_id:literal $(with $by_hand:ident)? {$(
            $(#[$meta:meta])*
            $name:ident $(<$lt:lifetime>)? as $variant:ident = $id:literal $label:literal
            $(by $sender:ident)?
            $(-> $reply:ident $(<$reply_lt:lifetime>)? $(unless $nowait:ident)?)?
            { $($fields:tt)* }
        )*}
    )*) => {
        $(
            $(#[$class_meta])*
            pub mod $class {
                use super::*;

                $(pub use super::by_hand::$by_hand;)?

                /// The id of this class, as in [`Method::class_id`](crate::amqp::Method::class_id).
                pub const CLASS_ID: u16 = $class_id;

                $(
                    record! {
                        $(#[$meta])*
                        $(#[doc = concat!("\n Sent by the [`", stringify!($sender), "`](Side::", stringify!($sender), ").")])?
                        $name $(<$lt>)? $label { $($fields)* }
                    }

                    impl $(<$lt>)? $name $(<$lt>)? {
                        /// The id of this method within its [class](CLASS_ID).
                        pub const METHOD_ID: u16 = $id;
                    }

                    impl<'a> Identity for $name $(<$lt>)? {
                        const ID: u32 = (CLASS_ID as u32) << 16 | $id;
                        const NAME: &'static str = $label;
                        $(const SENDER: Option<Side> = Some(Side::$sender);)?

                        $(
                            const REPLY_ID: Option<u32> = Some(<$reply as Identity>::ID);

                            fn is_answered(&self) -> bool {
                                true $(&& !self.$nowait)?
                            }
                        )?
                    }
                )*
            }
        )*

        macro_rules! each_method {
            ($other:ident) => {
                $other! { $($($variant($class::$name $(<$lt>)?) $(-> $reply $(<$reply_lt>)?)?,)*)* }
            };
        }
    };
}
