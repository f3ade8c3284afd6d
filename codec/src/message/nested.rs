//! The walks that recurse, each within a depth limit: validation and `Debug`.

use core::fmt;

use super::array::ZERO_WIDTH;
use super::{Array, ArrayBuf, Described, DescribedBuf, List, ListBuf, Map, MapBuf, Value, read};
use crate::wire::read::{Depth, Locate, end};
use crate::{DecodeError, DecodeErrorKind as Kind, Limits};

impl<'a> Value<'a> {
    /// Decodes the one value that fills `bytes`. A container's contents are read on demand.
    pub fn decode(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let (rest, value) = read::value(bytes).relative_to(bytes)?;
        end(rest, "a message value").relative_to(bytes)?;
        Ok(value)
    }

    /// Checks everything inside the value, at every depth.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        Validator::new(limits).check(*self)
    }
}

/// One validation, which may span the sections of a message.
pub(super) struct Validator<'l> {
    limits: &'l Limits,
    zero_width: usize,
}

impl<'l> Validator<'l> {
    pub(super) fn new(limits: &'l Limits) -> Self {
        Self { limits, zero_width: 0 }
    }

    pub(super) fn check(&mut self, value: Value<'_>) -> Result<(), DecodeError> {
        self.walk(value, Depth::new(self.limits.depth))
    }

    fn walk(&mut self, value: Value<'_>, depth: Depth) -> Result<(), DecodeError> {
        match value {
            Value::List(list) | Value::Map(Map(list)) => {
                self.walk_all(list.iter(), list.items, depth)
            }
            Value::Described(described) => {
                let parts = [described.descriptor(), described.value()];
                self.walk_all(parts.into_iter(), described.bytes, depth)
            }
            Value::Array(array) => {
                self.walk_all(array.descriptors(), array.contents, depth)?;
                match array.zero_width_len() {
                    0 => self.walk_all(array.iter(), array.contents, depth),
                    len => self.count_zero_width(array, len, depth).relative_to(array.contents),
                }
            }
            _ => Ok(()),
        }
    }

    fn walk_all<'a>(
        &mut self,
        mut values: impl Iterator<Item = Result<Value<'a>, DecodeError>>,
        contents: &[u8],
        depth: Depth,
    ) -> Result<(), DecodeError> {
        let depth = depth.enter(contents)?;
        values.try_for_each(|value| self.walk(value?, depth)).relative_to(contents)
    }

    /// Elements of no width are all the same, so one is checked and the rest are counted.
    fn count_zero_width(
        &mut self,
        array: Array<'_>,
        len: usize,
        depth: Depth,
    ) -> Result<(), DecodeError> {
        self.zero_width = self.zero_width.saturating_add(len);
        if self.zero_width > self.limits.zero_width_elements {
            let kind = Kind::limit(self.limits.zero_width_elements, self.zero_width);
            return Err(DecodeError::new(kind, ZERO_WIDTH, array.elements()));
        }
        self.walk_all(array.iter_with_limits(self.limits).take(1), array.contents, depth)?;
        end(array.elements(), "a list, map or array").relative_to(array.contents)
    }
}

/// A value at some depth of a walk that prints it.
#[derive(Clone, Copy)]
struct Nested<'a>(Value<'a>, Depth);

impl fmt::Debug for Nested<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(depth) = self.1.enter(&[]) else {
            return match self.0 {
                Value::List(_) | Value::Map(_) | Value::Array(_) | Value::Described(_) => {
                    f.write_str("..")
                }
                value => value.fmt(f),
            };
        };
        let show = |value: Result<_, _>| Shown(value.map(|value| Nested(value, depth)));
        match self.0 {
            Value::List(list) => f.debug_list().entries(list.iter().map(show)).finish(),
            Value::Array(array) if array.zero_width_len() > 1 => {
                write!(f, "[{:?}; {}]", array.element_type(), array.len())
            }
            Value::Array(array) => f.debug_list().entries(array.iter().map(show)).finish(),
            Value::Map(map) => {
                let entries =
                    map.iter().map(|entry| (show(entry.map(|e| e.0)), show(entry.map(|e| e.1))));
                f.debug_map().entries(entries).finish()
            }
            Value::Described(described) => f
                .debug_tuple("Described")
                .field(&show(described.descriptor()))
                .field(&show(described.value()))
                .finish(),
            value => value.fmt(f),
        }
    }
}

/// Shows a value or its error, without `Ok` around every value.
struct Shown<'a>(Result<Nested<'a>, DecodeError>);

impl fmt::Debug for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Ok(value) => value.fmt(f),
            Err(error) => error.fmt(f),
        }
    }
}

macro_rules! debug_containers {
    ($($view:ident $buf:ident),*) => {$(
        impl fmt::Debug for $view<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                Nested((*self).into(), Depth::DEFAULT).fmt(f)
            }
        }

        impl fmt::Debug for $buf {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.view().fmt(f)
            }
        }
    )*};
}

debug_containers!(List ListBuf, Map MapBuf, Array ArrayBuf, Described DescribedBuf);
