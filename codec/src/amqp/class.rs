//! The macros from which every method is made.

/// Derives the methods of one class: for each its struct, reader, writer, name, reply type and
/// variant of `Method`.
///
/// An entry is `Struct as Variant = id "name"`, for a request then `-> Reply` and perhaps
/// `unless nowait`, and last the fields as `record!` takes them.
macro_rules! methods {
    (
        class $class:ident = $class_id:literal;
        $(
            $(#[$meta:meta])*
            $name:ident $(<$lt:lifetime>)? as $variant:ident = $id:literal $label:literal
            $(-> $reply:ident $(<$reply_lt:lifetime>)? $(unless $nowait:ident)?)?
            { $($fields:tt)* }
        )*
    ) => {
        /// The id of this class, as in [`Method::class_id`](super::Method::class_id).
        pub const CLASS_ID: u16 = $class_id;

        $(
            record! { $(#[$meta])* $name $(<$lt>)? $label { $($fields)* } }

            impl $(<$lt>)? $name $(<$lt>)? {
                /// The id of this method within its [class](CLASS_ID).
                pub const METHOD_ID: u16 = $id;
            }

            impl<'a> super::kind::Identity for $name $(<$lt>)? {
                const ID: u32 = $class_id << 16 | $id;
                const NAME: &'static str = $label;

                $(
                    const REPLY_ID: Option<u32> = Some(<$reply as super::kind::Identity>::ID);

                    fn is_answered(&self) -> bool {
                        true $(&& !self.$nowait)?
                    }
                )?
            }
        )*

        enlist!($($variant($class::$name $(<$lt>)?) $(-> $reply $(<$reply_lt>)?)?,)*);
    };
}

/// Calls `$then!` with `Variant(class::Struct) -> Reply,` for each method.
macro_rules! each_method {
    ($then:ident) => {
        gather!($then [
            (super::connection) (super::channel) (super::access) (super::exchange)
            (super::queue) (super::basic) (super::confirm) (super::tx)
        ] []);
    };
}
