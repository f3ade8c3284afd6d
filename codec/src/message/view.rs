//! A message, read on demand.

use alloc::{borrow::Cow, vec::Vec};
use core::fmt;

use super::nested::Validator;
use super::{
    Header, List, Map, Properties, SectionKind, Sections, Value, code, fast_path, short_size,
};
use crate::wire::payload::verbatim;
use crate::wire::read::{self, Locate, Step, fail};
use crate::{DecodeError, DecodeErrorKind as Kind, Limits};

/// The bytes of a record, taken as an AMQP 1.0 message and read on demand.
///
/// Each accessor skips the sections before its own. Sections are accepted in any order, because
/// some clients write them out of order, and with the short sizes that the .NET client wrote up to
/// 1.0.0. An error's offset counts from the start of the message, or from the start of the map or
/// list that it came from.
///
/// ```
/// use harewire_codec::message::{MapBuf, Message, MessageBuilder, Properties};
///
/// let tags = MapBuf::new().with("tenant", "acme")?;
/// let bytes = MessageBuilder::new()
///     .properties(Properties { message_id: Some("m-1".into()), ..Default::default() })
///     .application_properties(tags.view())
///     .data(b"hello")
///     .to_vec()?;
///
/// let message = Message::from_bytes(&bytes);
/// assert_eq!(message.data()?, Some(&b"hello"[..]));
/// assert_eq!(message.application_properties()?.unwrap_or_default().get("tenant")?, Some("acme".into()));
///
/// // A record that is not AMQP 1.0 stays usable.
/// assert!(Message::from_bytes(b"plain text").data().is_err());
/// assert_eq!(Message::from_bytes(b"plain text").payload(), &b"plain text"[..]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Message<'a>(&'a [u8]);

verbatim!([] Message<'_> as 0);

impl<'a> Message<'a> {
    /// Wraps `bytes`. Nothing is checked until it is read.
    #[inline]
    pub const fn from_bytes(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Returns the record's bytes. Forward these, because encoding the parts again may choose
    /// different widths.
    #[inline]
    pub const fn as_bytes(&self) -> &'a [u8] {
        self.0
    }

    /// Returns the body, if it is one data section, which is what nearly every client writes.
    ///
    /// `None` means that it is of another kind: see [`payload`](Self::payload),
    /// [`value`](Self::value) and [`sections`](Self::sections).
    #[inline(always)]
    pub fn data(&self) -> Result<Option<&'a [u8]>, DecodeError> {
        const SHORT_DATA: [u8; 4] =
            [code::DESCRIBED, code::ULONG_8, SectionKind::Data as u8, code::BINARY_8];
        if let Some((start, [len, body @ ..])) = self.0.split_first_chunk()
            && u32::from_ne_bytes(*start) == u32::from_ne_bytes(SHORT_DATA)
            && usize::from(*len) == body.len()
        {
            return Ok(Some(body));
        }
        fast_path::data(self.0).or_else(|| self.find_data())
    }

    /// Returns the bytes that the sender most likely meant as the payload, for any kind of record.
    ///
    /// These are the joined data sections, or a value body that is a binary or a string, or nothing
    /// if there is no body. For any other body, and for a record that is not AMQP 1.0, they are the
    /// whole record. Only joining allocates.
    #[inline]
    pub fn payload(&self) -> Cow<'a, [u8]> {
        match self.data() {
            Ok(Some(data)) => data.into(),
            Ok(None) => self.other_payload().unwrap_or(self.0.into()),
            Err(_) => self.0.into(),
        }
    }

    /// Returns the body, if it is an `amqp-value` section.
    pub fn value(&self) -> Result<Option<Value<'a>>, DecodeError> {
        self.section(SectionKind::Value)
    }

    /// Returns the header section.
    pub fn header(&self) -> Result<Option<Header>, DecodeError> {
        self.list(SectionKind::Header)?.map(Header::from_list).transpose().relative_to(self.0)
    }

    /// Returns the properties section.
    pub fn properties(&self) -> Result<Option<Properties<'a>>, DecodeError> {
        self.list(SectionKind::Properties)?
            .map(Properties::from_list)
            .transpose()
            .relative_to(self.0)
    }

    /// Returns the application's own properties.
    #[inline(always)]
    pub fn application_properties(&self) -> Result<Option<Map<'a>>, DecodeError> {
        self.map(SectionKind::ApplicationProperties)
    }

    /// Returns the message annotations, where brokers note such things as `x-routing-key`.
    #[inline]
    pub fn message_annotations(&self) -> Result<Option<Map<'a>>, DecodeError> {
        self.map(SectionKind::MessageAnnotations)
    }

    /// Returns the delivery annotations.
    pub fn delivery_annotations(&self) -> Result<Option<Map<'a>>, DecodeError> {
        self.map(SectionKind::DeliveryAnnotations)
    }

    /// Returns the footer.
    pub fn footer(&self) -> Result<Option<Map<'a>>, DecodeError> {
        self.map(SectionKind::Footer)
    }

    /// Iterates over the sections in wire order. A section that cannot be read yields an error and
    /// ends the iteration.
    pub fn sections(&self) -> Sections<'a> {
        Sections::new(self.0)
    }

    /// Checks that every section and every value in it can be read, at every depth.
    ///
    /// It does not check the types of the header's and the properties' fields, nor the order of the
    /// sections.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        let mut validator = Validator::new(limits);
        self.sections()
            .try_for_each(|section| validator.check(section?.value()))
            .relative_to(self.0)
    }

    #[inline(always)]
    fn map(self, kind: SectionKind) -> Result<Option<Map<'a>>, DecodeError> {
        fast_path::map(self.0, kind).or_else(|| self.find_map(kind))
    }

    fn list(&self, kind: SectionKind) -> Result<Option<List<'a>>, DecodeError> {
        Ok(self.section(kind)?.and_then(|value| value.as_list()))
    }

    fn section(&self, kind: SectionKind) -> Result<Option<Value<'a>>, DecodeError> {
        let found = fast_path::sized_value(self.0, kind).or_else(|| seek(self.0, kind));
        let Some(input) = found.relative_to(self.0)? else { return Ok(None) };
        Ok(Some(kind.parse_value(input).relative_to(self.0)?.1))
    }

    #[cold]
    #[inline(never)]
    fn find_data(self) -> Result<Option<&'a [u8]>, DecodeError> {
        only_data(self.0).relative_to(self.0)
    }

    #[cold]
    #[inline(never)]
    fn find_map(self, kind: SectionKind) -> Result<Option<Map<'a>>, DecodeError> {
        match seek(self.0, kind).relative_to(self.0)? {
            Some(coded @ [code::MAP_8 | code::MAP, ..]) => {
                short_size::value(coded).map(|(_, value)| value.as_map())
            }
            Some([code::NULL, ..]) | None => Ok(None),
            Some(other) => wrong_type(kind, other),
        }
        .relative_to(self.0)
    }

    #[cold]
    fn other_payload(&self) -> Option<Cow<'a, [u8]>> {
        let mut joined = Vec::new();
        for section in self.sections() {
            let section = section.ok()?;
            match (section.kind(), section.value()) {
                (SectionKind::Data, Value::Binary(piece)) => joined.extend_from_slice(piece),
                (SectionKind::Value, value) => return value.as_bytes().map(Cow::from),
                (SectionKind::Sequence, _) => return None,
                _ => {}
            }
        }
        Some(joined.into())
    }
}

/// The input from the value of the first section of this kind on.
fn seek(mut input: &[u8], wanted: SectionKind) -> Step<Option<&[u8]>> {
    while !input.is_empty() {
        let (value, kind) = SectionKind::parse(input)?;
        if kind == wanted {
            return Ok(Some(value));
        }
        input = short_size::skip(value)?;
    }
    Ok(None)
}

fn only_data(input: &[u8]) -> Step<Option<&[u8]>> {
    let what = SectionKind::Data.name();
    let (rest, data) = match seek(input, SectionKind::Data)? {
        Some([code::BINARY_8, sized @ ..]) => read::bytes8(sized, what)?,
        Some([code::BINARY, sized @ ..]) => read::bytes32(sized, what)?,
        Some([code::NULL, ..]) | None => return Ok(None),
        Some(other) => return wrong_type(SectionKind::Data, other),
    };
    Ok(seek(rest, SectionKind::Data)?.is_none().then_some(data))
}

fn wrong_type<T>(kind: SectionKind, value: &[u8]) -> Step<T> {
    fail(if value.is_empty() { Kind::Truncated } else { Kind::WrongType }, kind.name(), value)
}

impl fmt::Debug for Message<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Message").field(&self.sections()).finish()
    }
}

/// An owned [`Message`]. As a [`Payload`](crate::Payload) it is written as it is.
///
/// ```
/// use harewire_codec::message::{Message, MessageBuf, MessageBuilder};
///
/// let record = MessageBuilder::new().data(b"hi").to_vec()?;
/// let kept = MessageBuf::from(Message::from_bytes(&record));
/// drop(record);
/// assert_eq!(kept.view().payload(), &b"hi"[..]);
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MessageBuf(pub(crate) Vec<u8>);

impl MessageBuf {
    /// Returns a view for reading.
    #[inline]
    pub fn view(&self) -> Message<'_> {
        Message::from_bytes(&self.0)
    }
}

impl From<Message<'_>> for MessageBuf {
    fn from(message: Message<'_>) -> Self {
        Self(message.as_bytes().into())
    }
}

verbatim!([] MessageBuf as 0);

impl fmt::Debug for MessageBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}
