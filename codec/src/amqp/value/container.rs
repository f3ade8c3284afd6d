//! What tables and arrays have in common.

/// Defines a container's view, its iterator and its owned form. `$common` is the fast path that
/// reads one entry, and `$parse` reads any entry.
macro_rules! container {
    (
        $(#[$view_meta:meta])* $view:ident,
        $(#[$buf_meta:meta])* $buf:ident,
        $iter:ident -> $item:ty = $common:path, $parse:path
    ) => {
        $(#[$view_meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct $view<'a>(&'a [u8]);

        impl<'a> $view<'a> {
            /// A view with no entries.
            pub const EMPTY: Self = Self(&[]);

            /// Wraps entries in wire form, without their length prefix. Nothing is checked until
            /// they are read.
            #[inline]
            pub const fn from_bytes(bytes: &'a [u8]) -> Self {
                Self(bytes)
            }

            /// Returns the entries in wire form, without their length prefix.
            #[inline]
            pub const fn as_bytes(&self) -> &'a [u8] {
                self.0
            }

            /// Whether there are no entries.
            #[inline]
            pub const fn is_empty(&self) -> bool {
                self.0.is_empty()
            }

            /// Iterates over the entries in wire order. An entry that cannot be read yields an
            /// error and ends the iteration.
            #[inline]
            pub fn iter(&self) -> $iter<'a> {
                $iter { all: self.0, rest: self.0 }
            }
        }

        impl<'a> IntoIterator for $view<'a> {
            type Item = Result<$item, DecodeError>;
            type IntoIter = $iter<'a>;

            #[inline]
            fn into_iter(self) -> $iter<'a> {
                self.iter()
            }
        }

        impl<'a> Format<'a, $view<'a>> for Plain {
            #[inline]
            fn parse(input: &'a [u8], what: &'static str) -> Parsed<'a, $view<'a>> {
                read::map(read::bytes32(input, what), $view)
            }

            #[inline]
            fn size(view: &$view<'a>, what: &'static str) -> Result<usize, EncodeError> {
                Ok(4 + fit(view.0.len(), u32::MAX, what)?)
            }

            #[inline]
            fn write(view: &$view<'a>, out: &mut Writer<'_>) {
                out.bytes32(view.0);
            }

            fn validate(view: &$view<'a>, limits: &Limits) -> Result<(), DecodeError> {
                view.validate(limits)
            }
        }

        #[doc = concat!("The iterator that [`", stringify!($view), "::iter`] returns.")]
        #[derive(Clone)]
        pub struct $iter<'a> {
            all: &'a [u8],
            rest: &'a [u8],
        }

        impl<'a> Iterator for $iter<'a> {
            type Item = Result<$item, DecodeError>;

            #[inline(always)]
            fn next(&mut self) -> Option<Self::Item> {
                if self.rest.is_empty() {
                    return None;
                }
                if let Some((rest, item)) = $common(self.rest) {
                    self.rest = rest;
                    return Some(Ok(item));
                }
                let (rest, item) = read::out_of_line(self.all, self.rest, $parse);
                self.rest = rest;
                Some(item)
            }
        }

        impl FusedIterator for $iter<'_> {}

        impl fmt::Debug for $iter<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                $view(self.rest).fmt(f)
            }
        }

        $(#[$buf_meta])*
        #[derive(Clone, Default, PartialEq, Eq, Hash)]
        pub struct $buf(pub(crate) Vec<u8>);

        impl $buf {
            /// Creates one with no entries.
            pub const fn new() -> Self {
                Self(Vec::new())
            }

            /// Borrows the entries for reading or sending.
            #[inline]
            pub fn view(&self) -> $view<'_> {
                $view(&self.0)
            }

            /// Removes every entry and keeps the allocation.
            #[inline]
            pub fn clear(&mut self) {
                self.0.clear();
            }
        }

        impl From<$view<'_>> for $buf {
            fn from(view: $view<'_>) -> Self {
                Self(view.0.into())
            }
        }

        lending!($buf => $view);

        impl fmt::Debug for $buf {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.view().fmt(f)
            }
        }
    };
}
