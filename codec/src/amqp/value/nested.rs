//! The recursive walks. Each limits its depth, because a peer can nest values without end.

use core::fmt;

use super::{Array, Table, Value};
use crate::wire::read::{Depth, Locate, apart};
use crate::{DecodeError, Limits};

impl Table<'_> {
    /// Checks every entry, at every depth.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        Nested((*self).into(), Depth::new(limits.depth)).validate().relative_to(self.0)
    }
}

impl fmt::Debug for Table<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Nested((*self).into(), Depth::DEFAULT).fmt(f)
    }
}

impl Array<'_> {
    /// Checks every entry, at every depth.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        Nested((*self).into(), Depth::new(limits.depth)).validate().relative_to(self.0)
    }
}

impl fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Nested((*self).into(), Depth::DEFAULT).fmt(f)
    }
}

/// A value at some depth of a walk.
pub(in crate::amqp) struct Nested<'a>(pub(in crate::amqp) Value<'a>, pub(in crate::amqp) Depth);

impl Nested<'_> {
    fn validate(self) -> Result<(), DecodeError> {
        let check = |value, depth| match value {
            Value::Table(_) | Value::Array(_) => Nested(value, depth).validate(),
            _ => Ok(()),
        };
        match self.0 {
            Value::Table(table) => {
                let depth = self.1.enter(table.as_bytes())?;
                apart(table.iter()).try_for_each(|entry| check(entry?.1, depth))
            }
            Value::Array(array) => {
                let depth = self.1.enter(array.as_bytes())?;
                apart(array.iter()).try_for_each(|value| check(value?, depth))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Nested<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0, self.1.enter(&[])) {
            (Value::Table(_) | Value::Array(_), Err(_)) => f.write_str(".."),
            (Value::Table(table), Ok(depth)) => {
                let mut map = f.debug_map();
                for entry in apart(table.iter()) {
                    match entry {
                        Ok((key, value)) => map.entry(&key, &Nested(value, depth)),
                        Err(error) => map.entry(&.., &error),
                    };
                }
                map.finish()
            }
            (Value::Array(array), Ok(depth)) => {
                let mut list = f.debug_list();
                for value in apart(array.iter()) {
                    match value {
                        Ok(value) => list.entry(&Nested(value, depth)),
                        Err(error) => list.entry(&error),
                    };
                }
                list.finish()
            }
            (value, _) => value.fmt(f),
        }
    }
}
