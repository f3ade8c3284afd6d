//! The recursive walks. Each limits its depth, because a peer can nest values without end.

use core::fmt;

use super::Value;
use crate::DecodeError;
use crate::wire::read::{Depth, apart};

/// A value at some depth of a walk.
pub(in crate::amqp) struct Nested<'a>(pub(in crate::amqp) Value<'a>, pub(in crate::amqp) Depth);

impl Nested<'_> {
    pub(super) fn validate(self) -> Result<(), DecodeError> {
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
