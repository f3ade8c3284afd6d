//! Writing messages.

use alloc::vec::Vec;
use core::fmt;

use super::write::{sized_code, sized_len, write_sized};
use super::{Header, List, Map, Properties, SectionKind, Value, code};
use crate::wire::ByteCount;
use crate::wire::payload::Append;
use crate::wire::write::fit;
use crate::{EncodeError, Output};

const PREFIX_LEN: usize = 3;

/// A message that is only a body: one data section. Every broker and client can read it, and it
/// is the cheapest [`Payload`](crate::Payload) to write.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Data<'a>(pub &'a [u8]);

impl Append for Data<'_> {
    #[inline]
    fn measure(&self) -> Result<usize, EncodeError> {
        let len = fit(self.0.len(), u32::MAX, "a data section")?;
        Ok(PREFIX_LEN + if len <= 255 { 2 } else { 5 } + len)
    }

    #[inline]
    fn append_to(&self, out: &mut impl Output, _: usize) {
        let [a, b, c] = SectionKind::Data.prefix();
        match u8::try_from(self.0.len()) {
            Ok(len) => out.add(&[a, b, c, code::BINARY_8, len]),
            Err(_) => {
                let [w, x, y, z] = (self.0.len() as u32).to_be_bytes();
                out.add(&[a, b, c, code::BINARY, w, x, y, z]);
            }
        }
        out.add(self.0);
    }
}

impl fmt::Debug for Data<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Data").field(&ByteCount(self.0.len())).finish()
    }
}

/// The parts of a message, borrowed until it is written.
///
/// The builder writes the sections that were set, in the standard's order. If no body was set, it
/// writes an empty data section. As a [`Payload`](crate::Payload) it encodes directly into a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct MessageBuilder<'a> {
    header: Option<Header>,
    delivery_annotations: Option<Map<'a>>,
    message_annotations: Option<Map<'a>>,
    pub(super) properties: Option<Properties<'a>>,
    application_properties: Option<Map<'a>>,
    body: Body<'a>,
    footer: Option<Map<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Body<'a> {
    Data(Data<'a>),
    Pieces(&'a [Data<'a>]),
    Sequences(&'a [List<'a>]),
    Value(Value<'a>),
}

impl Default for Body<'_> {
    fn default() -> Self {
        Self::Data(Data(&[]))
    }
}

/// A section as it is written.
enum Part<'p, 'a> {
    Data(Data<'a>),
    Value(SectionKind, Value<'a>),
    Fields(SectionKind, &'p [Value<'a>]),
}

impl<'a> MessageBuilder<'a> {
    /// Creates a message with an empty body and no other section.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the header section.
    pub fn header(self, header: Header) -> Self {
        Self { header: Some(header), ..self }
    }

    /// Sets the delivery annotations.
    pub fn delivery_annotations(self, annotations: Map<'a>) -> Self {
        Self { delivery_annotations: Some(annotations), ..self }
    }

    /// Sets the message annotations.
    pub fn message_annotations(self, annotations: Map<'a>) -> Self {
        Self { message_annotations: Some(annotations), ..self }
    }

    /// Sets the properties section.
    pub fn properties(self, properties: Properties<'a>) -> Self {
        Self { properties: Some(properties), ..self }
    }

    /// Sets the application's own properties.
    pub fn application_properties(self, properties: Map<'a>) -> Self {
        Self { application_properties: Some(properties), ..self }
    }

    /// Makes the body one data section, the only kind that every broker passes on to AMQP 0-9-1.
    pub fn data(self, body: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { body: Body::Data(Data(body.as_ref())), ..self }
    }

    /// Makes the body a data section for each piece.
    pub fn data_sections(self, pieces: &'a [Data<'a>]) -> Self {
        Self {
            body: if pieces.is_empty() { Body::default() } else { Body::Pieces(pieces) },
            ..self
        }
    }

    /// Makes the body an `amqp-sequence` section for each list.
    pub fn sequences(self, lists: &'a [List<'a>]) -> Self {
        Self {
            body: if lists.is_empty() { Body::default() } else { Body::Sequences(lists) },
            ..self
        }
    }

    /// Makes the body an `amqp-value` section.
    pub fn value(self, value: impl Into<Value<'a>>) -> Self {
        Self { body: Body::Value(value.into()), ..self }
    }

    /// Sets the footer.
    pub fn footer(self, footer: Map<'a>) -> Self {
        Self { footer: Some(footer), ..self }
    }

    /// Returns the number of bytes that encoding would append, or its error.
    pub fn encoded_len(&self) -> Result<usize, EncodeError> {
        let mut len = Ok(0);
        self.each_part(|part| len = len.and_then(|len| Ok(len + part.len()?)));
        len
    }

    /// Appends the message to `out`.
    pub fn encode(&self, out: &mut impl Output) -> Result<(), EncodeError> {
        self.append_to(out, self.encoded_len()?);
        Ok(())
    }

    /// Encodes the message into a new buffer.
    pub fn to_vec(&self) -> Result<Vec<u8>, EncodeError> {
        let mut out = Vec::new();
        self.encode(&mut out)?;
        Ok(out)
    }

    /// Visits the sections that hold one value: the maps, and a value or sequence body.
    pub(super) fn each_value(&self, mut visit: impl FnMut(SectionKind, Value<'a>)) {
        self.each_part(|part| {
            if let Part::Value(kind, value) = part {
                visit(kind, value);
            }
        });
    }

    fn each_part(&self, mut visit: impl FnMut(Part<'_, 'a>)) {
        let map = |kind, map: Option<Map<'a>>| map.map(|map| Part::Value(kind, map.into()));
        if let Some(header) = self.header {
            visit(Part::fields(SectionKind::Header, &header.to_values()));
        }
        map(SectionKind::DeliveryAnnotations, self.delivery_annotations).map(&mut visit);
        map(SectionKind::MessageAnnotations, self.message_annotations).map(&mut visit);
        if let Some(properties) = self.properties {
            visit(Part::fields(SectionKind::Properties, &properties.to_values()));
        }
        map(SectionKind::ApplicationProperties, self.application_properties).map(&mut visit);
        match self.body {
            Body::Data(data) => visit(Part::Data(data)),
            Body::Pieces(pieces) => pieces.iter().for_each(|&piece| visit(Part::Data(piece))),
            Body::Sequences(lists) => {
                lists
                    .iter()
                    .for_each(|&list| visit(Part::Value(SectionKind::Sequence, list.into())));
            }
            Body::Value(value) => visit(Part::Value(SectionKind::Value, value)),
        }
        map(SectionKind::Footer, self.footer).map(&mut visit);
    }
}

impl Append for MessageBuilder<'_> {
    fn measure(&self) -> Result<usize, EncodeError> {
        self.encoded_len()
    }

    fn append_to(&self, out: &mut impl Output, len: usize) {
        out.make_room(len);
        self.each_part(|part| {
            let written = part.append_to(out);
            debug_assert!(written.is_ok(), "every part was measured without error");
        });
    }
}

impl<'p, 'a> Part<'p, 'a> {
    /// Fields that are absent at the end are left off.
    fn fields(kind: SectionKind, values: &'p [Value<'a>]) -> Self {
        let len = values
            .iter()
            .rposition(|value| !matches!(value, Value::Null))
            .map_or(0, |last| last + 1);
        Self::Fields(kind, &values[..len])
    }

    fn len(&self) -> Result<usize, EncodeError> {
        match self {
            Self::Data(data) => data.measure(),
            Self::Value(_, value) => Ok(PREFIX_LEN + value.encoded_len()?),
            Self::Fields(_, values) => {
                let (code, count, len) = list_layout(values)?;
                Ok(PREFIX_LEN + 1 + sized_len(code, count, len)?)
            }
        }
    }

    fn append_to(&self, out: &mut impl Output) -> Result<(), EncodeError> {
        let len = self.len()?;
        match self {
            Self::Data(data) => data.append_to(out, len),
            Self::Value(kind, value) => {
                let mut out = out.grow(len);
                out.array(kind.prefix());
                value.write(&mut out);
            }
            Self::Fields(kind, values) => {
                let (code, count, items_len) = list_layout(values)?;
                let mut out = out.grow(len);
                out.array(kind.prefix());
                out.u8(code);
                write_sized(code, count, items_len, &mut out);
                values.iter().for_each(|value| value.write(&mut out));
            }
        }
        Ok(())
    }
}

/// The format code, count and items' size of a list of `values`.
fn list_layout(values: &[Value<'_>]) -> Result<(u8, Option<u32>, usize), EncodeError> {
    let len = values.iter().try_fold(0, |len, value| Ok(len + value.encoded_len()?))?;
    let count = Some(values.len() as u32);
    Ok((sized_code(code::LIST, count, len), count, len))
}
