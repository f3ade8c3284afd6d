//! The two forms that rows are gathered in: bytes, and values of the user's type.

use serde::de::value::{BytesDeserializer, Error as ValueError, StrDeserializer};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::convert;
use super::dialect::Dialect;
use crate::Rows;

pub(crate) trait Collect: Default + Send + 'static {
    fn len(&self) -> usize;

    fn truncate(&mut self, len: usize);

    /// Takes the rows, and leaves room for as many.
    fn take(&mut self) -> Self;

    /// Adds the object that `text` starts with, and returns its length.
    fn push_json(&mut self, text: &str) -> serde_json::Result<usize>;

    fn push_fields(&mut self, row: &str, dialect: Dialect) -> Result<(), String>;

    fn push_raw(&mut self, row: &[u8]) -> Result<(), String>;
}

impl Collect for Rows {
    fn len(&self) -> usize {
        self.len()
    }

    fn truncate(&mut self, len: usize) {
        self.truncate(len);
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, self.successor())
    }

    #[inline]
    fn push_json(&mut self, text: &str) -> serde_json::Result<usize> {
        let (IgnoredAny, len) = first_value(text)?;
        self.push(&text.as_bytes()[..len]);
        Ok(len)
    }

    #[inline]
    fn push_fields(&mut self, row: &str, _: Dialect) -> Result<(), String> {
        self.push_raw(row.as_bytes())
    }

    #[inline]
    fn push_raw(&mut self, row: &[u8]) -> Result<(), String> {
        self.push(row);
        Ok(())
    }
}

impl<T: DeserializeOwned + Send + 'static> Collect for Vec<T> {
    fn len(&self) -> usize {
        self.len()
    }

    fn truncate(&mut self, len: usize) {
        self.truncate(len);
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::with_capacity(self.len()))
    }

    #[inline]
    fn push_json(&mut self, text: &str) -> serde_json::Result<usize> {
        let (value, len) = first_value(text)?;
        self.push(value);
        Ok(len)
    }

    fn push_fields(&mut self, row: &str, dialect: Dialect) -> Result<(), String> {
        convert::deserialize(row, dialect).map(|value| self.push(value))
    }

    fn push_raw(&mut self, row: &[u8]) -> Result<(), String> {
        let value = match std::str::from_utf8(row) {
            Ok(text) => T::deserialize(StrDeserializer::<ValueError>::new(text)),
            Err(_) => T::deserialize(BytesDeserializer::new(row)),
        };
        value.map(|value| self.push(value)).map_err(|error| error.to_string())
    }
}

#[inline]
fn first_value<T: DeserializeOwned>(text: &str) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next().expect("the text starts with a brace")?;
    Ok((value, values.byte_offset()))
}
