//! The values that hold others, in wire form.

/// A list of [`Value`](super::Value)s of any types, read on demand.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct List<'a> {
    pub(super) count: u32,
    pub(super) items: &'a [u8],
}

impl<'a> List<'a> {
    #[inline(always)]
    pub(super) fn new(count: u32, items: &'a [u8]) -> Self {
        Self { count, items }
    }
}

/// A map of [`Value`](super::Value)s in wire order, read on demand.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Map<'a>(pub(super) List<'a>);

impl<'a> Map<'a> {
    /// `count` is of keys and values together, and is even.
    #[inline(always)]
    pub(super) fn new(count: u32, items: &'a [u8]) -> Self {
        Self(List::new(count, items))
    }
}

/// Values of one type that share a format code, read on demand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Array<'a> {
    pub(super) count: u32,
    /// Where the elements' format code is: after any descriptors.
    pub(super) code_at: u32,
    /// The descriptors, the format code and the elements.
    pub(super) contents: &'a [u8],
}

/// A value with a descriptor that says what it means, both read on demand.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Described<'a> {
    /// The descriptor and then the value.
    pub(super) bytes: &'a [u8],
    pub(super) value_at: usize,
}

impl<'a> Described<'a> {
    pub(super) fn new(bytes: &'a [u8], value_at: usize) -> Self {
        Self { bytes, value_at }
    }
}
