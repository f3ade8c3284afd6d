//! Building and editing tables and arrays.

use super::{ArrayBuf, KEY, TableBuf, Value, parse_entry};
use crate::wire::write::{Buffer, fit};
use crate::{DecodeError, EncodeError, EncodeErrorKind};

impl TableBuf {
    /// Collects keys and values, in order. Fails if a key is over 255 bytes.
    ///
    /// ```
    /// use std::collections::BTreeMap;
    /// use harewire_codec::amqp::{TableBuf, Value};
    ///
    /// let labels = BTreeMap::from([("region".to_string(), "eu".to_string())]);
    /// assert_eq!(TableBuf::from_pairs(&labels)?.view().get("region")?, Some("eu".into()));
    ///
    /// let mixed = TableBuf::from_pairs([("tenant", Value::from("acme")), ("attempt", 3.into())])?;
    /// assert_eq!(mixed.view().iter().count(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_pairs<'v>(
        pairs: impl IntoIterator<Item = (impl AsRef<[u8]>, impl Into<Value<'v>>)>,
    ) -> Result<Self, EncodeError> {
        pairs.into_iter().try_fold(Self::new(), |table, (key, value)| table.with(key, value))
    }

    /// Appends an entry, even if the key is there already. Fails if the key is over 255 bytes.
    #[inline(always)]
    pub fn push<'v>(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl Into<Value<'v>>,
    ) -> Result<(), EncodeError> {
        let (key, value) = (key.as_ref(), value.into());
        let mut out = self.0.grow(1 + fit(key.len(), u8::MAX.into(), KEY)? + value.size()?);
        out.bytes8(key);
        value.write(&mut out);
        Ok(())
    }

    /// Like [`push`](Self::push), for chaining.
    #[inline]
    pub fn with<'v>(
        mut self,
        key: impl AsRef<[u8]>,
        value: impl Into<Value<'v>>,
    ) -> Result<Self, EncodeError> {
        self.push(key, value)?;
        Ok(self)
    }

    /// Sets `key` to this value, in the position of its first entry or else at the end. Later
    /// entries under `key` are removed, and all others stay byte for byte the same.
    ///
    /// Fails, and changes nothing, if the key is over 255 bytes or the table cannot be read.
    ///
    /// ```
    /// use harewire_codec::amqp::{Properties, PropertiesBuf, PropertyFields, TableBuf};
    ///
    /// # let received = Properties::EMPTY;
    /// let fields = received.fields()?;
    /// let mut headers = TableBuf::from(fields.headers.unwrap_or_default());
    /// headers.set("tenant", "acme")?;
    /// let rewritten = PropertiesBuf::new(&PropertyFields { headers: Some(headers.view()), ..fields })?;
    /// assert_eq!(rewritten.view().headers()?, Some(headers.view()));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set<'v>(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl Into<Value<'v>>,
    ) -> Result<(), EncodeError> {
        let entry = Self::new().with(&key, value)?;
        let unreadable = |_| EncodeError::new(EncodeErrorKind::Unreadable, "a table");
        let at = self.take_out(key.as_ref()).map_err(unreadable)?;
        self.0.splice(at..at, entry.0);
        Ok(())
    }

    /// Removes every entry under `key`, and leaves the others byte for byte as they were.
    ///
    /// Fails, and changes nothing, if the table was copied from one that cannot be read.
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Result<(), DecodeError> {
        self.take_out(key.as_ref()).map(drop)
    }

    /// Removes every entry under `key`, and returns the place of the first, or else the end.
    fn take_out(&mut self, key: &[u8]) -> Result<usize, DecodeError> {
        self.view().iter().try_for_each(|entry| entry.map(drop))?;
        let (mut at, mut kept, mut first) = (0, 0, None);
        while let Ok((rest, (found, _))) = parse_entry(&self.0[at..]) {
            let end = self.0.len() - rest.len();
            if found == key {
                first.get_or_insert(kept);
            } else {
                self.0.copy_within(at..end, kept);
                kept += end - at;
            }
            at = end;
        }
        self.0.truncate(kept);
        Ok(first.unwrap_or(kept))
    }
}

impl ArrayBuf {
    /// Appends a value.
    #[inline]
    pub fn push<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<(), EncodeError> {
        let value = value.into();
        value.write(&mut self.0.grow(value.size()?));
        Ok(())
    }

    /// Like [`push`](Self::push), for chaining.
    #[inline]
    pub fn with<'v>(mut self, value: impl Into<Value<'v>>) -> Result<Self, EncodeError> {
        self.push(value)?;
        Ok(self)
    }
}
