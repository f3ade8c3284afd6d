//! Walking and building arrays.

use alloc::vec::Vec;
use core::iter::FusedIterator;

use super::read as parse;
use super::{Array, List, ListIter, Type, Value, code};
use crate::wire::read::{Locate, fail};
use crate::wire::write::{Buffer, fit};
use crate::{DecodeError, DecodeErrorKind as Kind, EncodeError, EncodeErrorKind, Limits};

pub(super) const ZERO_WIDTH: &str = "array elements of no width";

impl<'a> Array<'a> {
    /// Returns the number of elements that the array declares. Do not use it to size an allocation
    /// or a loop.
    #[inline]
    pub fn len(&self) -> usize {
        self.count as usize
    }

    /// Whether it declares no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Returns the type of every element.
    pub fn element_type(&self) -> Type {
        Type::of_code(self.code()).unwrap_or(Type::Null)
    }

    /// Returns the descriptors that apply to every element, outermost first. Most arrays have none.
    pub fn descriptors(
        &self,
    ) -> impl Iterator<Item = Result<Value<'a>, DecodeError>> + Clone + use<'a> {
        let (all, mut rest) = (self.contents, &self.contents[..self.code_at as usize]);
        core::iter::from_fn(move || {
            let parsed = parse::value(core::mem::take(&mut rest).get(1..)?).relative_to(all);
            Some(parsed.map(|(after, descriptor)| {
                rest = after;
                descriptor
            }))
        })
    }

    /// Iterates over the elements, within the default limits. An element that cannot be read, or a
    /// wrong count, yields an error and ends the iteration.
    pub fn iter(&self) -> ArrayIter<'a> {
        self.iter_with_limits(&Limits::DEFAULT)
    }

    /// Like [`iter`](Self::iter), within another [`Limits::zero_width_elements`].
    pub fn iter_with_limits(&self, limits: &Limits) -> ArrayIter<'a> {
        let (limit, declared) = (limits.zero_width_elements, self.zero_width_len());
        let refusal = (declared > limit).then(|| Kind::limit(limit, declared));
        ArrayIter {
            elements: List::new(self.count, self.elements()).iter(),
            code: self.code(),
            refusal,
        }
    }

    /// The number of elements if they take no bytes, and 0 otherwise.
    pub(super) fn zero_width_len(&self) -> usize {
        if self.code() >> 4 == code::NULL >> 4 { self.len() } else { 0 }
    }

    pub(super) fn elements(&self) -> &'a [u8] {
        &self.contents[self.code_at as usize + 1..]
    }

    pub(super) fn code(&self) -> u8 {
        self.contents[self.code_at as usize]
    }
}

impl<'a> IntoIterator for Array<'a> {
    type Item = Result<Value<'a>, DecodeError>;
    type IntoIter = ArrayIter<'a>;

    fn into_iter(self) -> ArrayIter<'a> {
        self.iter()
    }
}

/// The elements of an [`Array`].
#[derive(Clone, Debug)]
pub struct ArrayIter<'a> {
    elements: ListIter<'a>,
    code: u8,
    refusal: Option<Kind>,
}

impl<'a> Iterator for ArrayIter<'a> {
    type Item = Result<Value<'a>, DecodeError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.elements.advance(1, |input| match self.refusal {
            Some(kind) => fail(kind, ZERO_WIDTH, input),
            None => parse::data(self.code, input, input),
        })
    }
}

impl FusedIterator for ArrayIter<'_> {}

/// An owned [`Array`], which is also its builder.
///
/// Elements are written at full width, because brokers cannot read the compact forms in an array.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ArrayBuf {
    count: u32,
    code_at: u32,
    contents: Vec<u8>,
}

impl ArrayBuf {
    /// Creates an empty array of `element_type`. For described elements, name the type that is
    /// described and use [`described`](Self::described); [`Type::Described`] is an error.
    pub fn new(element_type: Type) -> Result<Self, EncodeError> {
        if element_type == Type::Described {
            return Err(EncodeError::new(EncodeErrorKind::WrongType, "an array's type"));
        }
        Ok(Self { count: 0, code_at: 0, contents: alloc::vec![element_type.full_code()] })
    }

    /// Adds a descriptor to every element, outside any existing descriptors.
    pub fn described<'v>(mut self, descriptor: impl Into<Value<'v>>) -> Result<Self, EncodeError> {
        let mut prefix = alloc::vec![code::DESCRIBED];
        descriptor.into().encode(&mut prefix)?;
        self.code_at =
            fit(self.code_at as usize + prefix.len(), u32::MAX, "an array's descriptor")? as u32;
        self.contents.splice(..0, prefix);
        Ok(self)
    }

    /// Appends an element. Fails if it is of another type, or if the array was copied from one
    /// whose elements are in a compact form.
    pub fn push<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<(), EncodeError> {
        let (value, code) = (value.into(), self.view().code());
        if value.kind().full_code() != code {
            return Err(EncodeError::new(EncodeErrorKind::WrongType, "an array element"));
        }
        let len = value.data_len(code)?;
        self.count =
            fit((self.count as usize).saturating_add(1), u32::MAX, "an array's count")? as u32;
        value.write_data(code, &mut self.contents.grow(len));
        Ok(())
    }

    /// Like [`push`](Self::push), for chaining.
    pub fn with<'v>(mut self, value: impl Into<Value<'v>>) -> Result<Self, EncodeError> {
        self.push(value)?;
        Ok(self)
    }

    /// Returns a view for reading or sending.
    #[inline]
    pub fn view(&self) -> Array<'_> {
        Array { count: self.count, code_at: self.code_at, contents: &self.contents }
    }

    /// Removes every element, and keeps the type, the descriptors and the memory.
    pub fn clear(&mut self) {
        self.count = 0;
        self.contents.truncate(self.code_at as usize + 1);
    }
}

impl From<Array<'_>> for ArrayBuf {
    fn from(array: Array<'_>) -> Self {
        Self { count: array.count, code_at: array.code_at, contents: array.contents.into() }
    }
}

lending!(ArrayBuf => Array);
