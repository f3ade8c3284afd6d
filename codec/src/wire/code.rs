//! Open sets of numbers.

/// Derives a newtype with named constants, in which values without a name survive.
macro_rules! codes {
    (
        $(#[$meta:meta])*
        $name:ident($ty:ident), default $default:ident {
            $($(#[$const_meta:meta])* $constant:ident = $value:literal $text:literal,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub $ty);

        impl $name {
            $($(#[$const_meta])* pub const $constant: Self = Self($value);)*

            /// The name of this value, if it has one.
            pub const fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($value => Some($text),)*
                    _ => None,
                }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::$default
            }
        }

        impl core::fmt::Display for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                write!(f, "{} ({})", self.0, self.name().unwrap_or("unknown"))
            }
        }

        impl core::fmt::Debug for $name {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                core::fmt::Display::fmt(self, f)
            }
        }

        impl<'a> $crate::wire::format::Format<'a, $name> for $crate::wire::format::Plain {
            const FIXED_SIZE: Option<usize> = Some(size_of::<$ty>());

            #[inline]
            fn parse(input: &'a [u8], what: &'static str) -> $crate::wire::read::Parsed<'a, $name> {
                $crate::wire::read::map($crate::wire::read::$ty(input, what), $name)
            }

            #[inline]
            fn write(value: &$name, out: &mut $crate::wire::write::Writer<'_>) {
                out.$ty(value.0);
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.0.serialize(serializer)
            }
        }

        #[cfg(feature = "serde")]
        impl $crate::wire::json::Direct for $name {}
    };
}
