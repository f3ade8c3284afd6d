//! Message properties, in wire form and as fields.

use alloc::vec::Vec;
use core::fmt;
use core::hash::{Hash, Hasher};

use bstr::BStr;

use crate::amqp::Table;
use crate::wire::format::{Format, Len8, Plain};
use crate::wire::read::{self, Locate, Parsed, Step};
use crate::wire::write::{Buffer, Writer};
use crate::{DecodeError, EncodeError, Limits, ValueError};

/// The properties of a message, read on demand.
///
/// Each accessor skips the properties before its own, which is fastest for reading one or two. To
/// read more, [`fields`](Self::fields) decodes them all in one pass. An error affects only this
/// message. Forwarding the properties copies their bytes, even if they cannot be read.
///
/// ```
/// use harewire_codec::amqp::Properties;
///
/// let properties = Properties::from_bytes(b"\x90\x00\x0atext/plain\x02");
/// assert_eq!(properties.content_type()?, Some("text/plain".into()));
/// assert_eq!(properties.fields()?.delivery_mode, Some(2));
/// # Ok::<(), harewire_codec::DecodeError>(())
/// ```
#[derive(Clone, Copy)]
pub struct Properties<'a> {
    bytes: &'a [u8],
    /// Whether they are known to pass `check_for_broker`, so that a publish need not check them.
    pub(crate) is_checked: bool,
}

impl<'a> Properties<'a> {
    /// Properties with no field set.
    pub const EMPTY: Self = Self { bytes: &[0, 0], is_checked: true };

    /// Wraps the flags word and the properties after it. Nothing is checked until they are read.
    #[inline]
    pub const fn from_bytes(bytes: &'a [u8]) -> Self {
        Self { bytes, is_checked: false }
    }

    /// The flags word and the properties after it.
    #[inline]
    pub const fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Reads every property.
    #[inline(always)]
    pub fn fields(&self) -> Result<PropertyFields<'a>, DecodeError> {
        let bytes = self.bytes;
        attempt!(bytes, PropertyFields::parse(bytes))
    }

    /// Checks that RabbitMQ can read the properties, and the headers as in
    /// [`Table::check_for_broker`]. A client connection does this for each publish.
    #[inline]
    pub fn check_for_broker(&self) -> Result<(), ValueError> {
        if self.is_checked || is_plain(self.bytes) { Ok(()) } else { Self::check(self.bytes) }
    }

    #[cold]
    #[inline(never)]
    fn check(bytes: &'a [u8]) -> Result<(), ValueError> {
        Self::from_bytes(bytes)
            .fields()?
            .headers
            .map_or(Ok(()), |headers| headers.check_for_broker())
    }

    /// Checks that a message with these properties and this body can be routed to a stream queue.
    ///
    /// The headers must pass [`Table::check_for_stream`]. If the type is `amqp-1.0`, the broker
    /// decodes the body as AMQP 1.0 sections, and closes the connection if it cannot.
    pub fn check_for_stream(&self, body: &[u8]) -> Result<(), ValueError> {
        let fields = self.fields()?;
        if fields.kind.is_some_and(|kind| kind == "amqp-1.0")
            && crate::message::Message::from_bytes(body).validate(&Limits::DEFAULT).is_err()
        {
            return Err(ValueError::new(
                "the type is `amqp-1.0`, but the body is not in that encoding",
            ));
        }
        fields.headers.map_or(Ok(()), |headers| headers.check_for_stream())
    }

    /// Checks every property, and the headers at every depth.
    pub fn validate(&self, limits: &Limits) -> Result<(), DecodeError> {
        self.fields()?
            .headers
            .map_or(Ok(()), |headers| headers.validate(limits))
            .relative_to(self.bytes)
    }
}

/// Whether the properties are well formed and no header needs the full check.
#[inline(never)]
fn is_plain(bytes: &[u8]) -> bool {
    PropertyFields::parse(bytes).is_ok_and(|fields| fields.headers.is_none_or(Table::is_plain))
}

/// A place in the properties, and the flags that say which of them are there (spec/amqp.md,
/// "Content"). The two lowest flags are ignored, as the broker does: one is unused, and the other
/// announces a second word that never comes.
struct Flagged<'a> {
    flags: u16,
    rest: &'a [u8],
}

impl<'a> Flagged<'a> {
    #[inline]
    fn new(input: &'a [u8]) -> Step<Self> {
        let (rest, flags) = read::u16(input, "the property flags")?;
        Ok(Self { flags, rest })
    }

    #[inline]
    fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }

    /// Reads the property that is next in order, if its flag is set.
    #[inline(always)]
    fn take<F: Format<'a, T>, T>(&mut self, flag: u16, what: &'static str) -> Step<Option<T>> {
        if !self.has(flag) {
            return Ok(None);
        }
        let (rest, value) = F::parse(self.rest, what)?;
        self.rest = rest;
        Ok(Some(value))
    }
}

/// Derives everything that depends on the list of properties: a line for each in each function.
macro_rules! properties {
    ($($(#[$meta:meta])* $flag:literal $field:ident $([$key:literal])?: $ty:ty as $format:ty,)*) => {
        /// Every property as a field, for building [`Properties`] or changing some.
        ///
        /// `None` omits a property, which differs from sending an empty one.
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
        pub struct PropertyFields<'a> {
            $($(#[$meta])* pub $field: Option<$ty>,)*
        }

        impl<'a> Properties<'a> {
            $(
                $(#[$meta])*
                #[inline(always)]
                pub fn $field(&self) -> Result<Option<$ty>, DecodeError> {
                    let this = *self;
                    attempt!(this.bytes, {
                        let Some(mut input) = this.seek($flag)? else { return Ok(None) };
                        input.take::<$format, $ty>($flag, concat!("the property ", stringify!($field)))
                    })
                }
            )*

            /// The input from the property with this flag on. Inlined with a constant flag, it
            /// keeps only the steps before that property.
            #[inline(always)]
            fn seek(&self, wanted: u16) -> Step<Option<Flagged<'a>>> {
                let mut input = Flagged::new(self.bytes)?;
                if !input.has(wanted) {
                    return Ok(None);
                }
                $(if $flag > wanted {
                    input.take::<$format, $ty>($flag, concat!("the property ", stringify!($field)))?;
                })*
                Ok(Some(input))
            }
        }

        impl<'a> PropertyFields<'a> {
            #[inline(always)]
            fn parse(input: &'a [u8]) -> Step<Self> {
                let mut input = Flagged::new(input)?;
                $(let $field = input.take::<$format, $ty>($flag, concat!("the property ", stringify!($field)))?;)*
                read::end(input.rest, "the properties")?;
                Ok(Self { $($field,)* })
            }

            /// The flags and the encoded size.
            #[inline]
            fn measure(&self) -> Result<(u16, usize), EncodeError> {
                let (mut flags, mut size) = (0, 2);
                $(
                    if let Some(value) = &self.$field {
                        let what = concat!("the property ", stringify!($field));
                        flags |= $flag;
                        size += <$format as Format<'a, $ty>>::size(value, what)?;
                    }
                )*
                Ok((flags, size))
            }

            #[inline]
            fn write(&self, out: &mut Writer<'_>) {
                $(
                    if let Some(value) = &self.$field {
                        <$format as Format<'a, $ty>>::write(value, out);
                    }
                )*
            }
        }

        /// Shows the properties that are present.
        impl fmt::Debug for PropertyFields<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut out = f.debug_struct("Properties");
                $(
                    if let Some(value) = &self.$field {
                        out.field(stringify!($field), value);
                    }
                )*
                out.finish()
            }
        }

        #[cfg(feature = "serde")]
        impl serde::Serialize for PropertyFields<'_> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut map = serializer.serialize_map(None)?;
                $(crate::wire::json::Field::add(&self.$field, key_of!($field $($key)?), &mut map)?;)*
                serde::ser::SerializeMap::end(map)
            }
        }
    };
}

properties! {
    /// The body's MIME type.
    0x8000 content_type: &'a BStr as Len8,
    /// The body's MIME encoding.
    0x4000 content_encoding: &'a BStr as Len8,
    /// The application's headers.
    0x2000 headers: Table<'a> as Plain,
    /// 2 for a persistent message and 1 for a transient one.
    0x1000 delivery_mode: u8 as Plain,
    /// The priority. Messages with a higher one are delivered first.
    0x0800 priority: u8 as Plain,
    /// Ties a reply to its request.
    0x0400 correlation_id: &'a BStr as Len8,
    /// The queue that replies go to.
    0x0200 reply_to: &'a BStr as Len8,
    /// The time to live, as decimal milliseconds.
    0x0100 expiration: &'a BStr as Len8,
    /// The application's id for the message.
    0x0080 message_id: &'a BStr as Len8,
    /// The raw 64 bits, which should be Unix seconds and are sometimes not.
    0x0040 timestamp: u64 as Plain,
    /// The application's type for the message. The protocol calls it `type`.
    0x0020 kind ["type"]: &'a BStr as Len8,
    /// The publishing user, which the broker checks against the login.
    0x0010 user_id: &'a BStr as Len8,
    /// The publishing application.
    0x0008 app_id: &'a BStr as Len8,
    /// Reserved.
    0x0004 cluster_id: &'a BStr as Len8,
}

impl PartialEq for Properties<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for Properties<'_> {}

impl Hash for Properties<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes.hash(state);
    }
}

impl Default for Properties<'_> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl fmt::Debug for Properties<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fields() {
            Ok(fields) => fields.fmt(f),
            Err(error) => f.debug_tuple("Properties").field(&error).finish(),
        }
    }
}

impl<'a> Format<'a, Properties<'a>> for Plain {
    #[inline(always)]
    fn parse(input: &'a [u8], _: &'static str) -> Parsed<'a, Properties<'a>> {
        Ok((&[], Properties::from_bytes(input)))
    }

    #[inline]
    fn size(properties: &Properties<'a>, _: &'static str) -> Result<usize, EncodeError> {
        Ok(properties.bytes.len())
    }

    #[inline]
    fn write(properties: &Properties<'a>, out: &mut Writer<'_>) {
        out.bytes(properties.bytes);
    }

    fn validate(properties: &Properties<'a>, limits: &Limits) -> Result<(), DecodeError> {
        properties.validate(limits)
    }
}

/// Owned [`Properties`], built from [`PropertyFields`].
///
/// [`new`](Self::new) checks the headers once, so publishing with them costs only a copy.
///
/// ```
/// use harewire_codec::amqp::{PropertiesBuf, PropertyFields};
///
/// let properties = PropertiesBuf::new(&PropertyFields {
///     content_type: Some("application/json".into()),
///     delivery_mode: Some(2),
///     ..Default::default()
/// })?;
/// assert_eq!(properties.view().delivery_mode()?, Some(2));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct PropertiesBuf {
    bytes: Vec<u8>,
    is_checked: bool,
}

impl PropertiesBuf {
    /// Encodes `fields`. Fails if a string is over 255 bytes.
    pub fn new(fields: &PropertyFields<'_>) -> Result<Self, EncodeError> {
        let mut properties = Self { bytes: Vec::new(), is_checked: false };
        properties.set(fields)?;
        properties.is_checked = properties.view().check_for_broker().is_ok();
        Ok(properties)
    }

    /// Replaces every property, reusing the allocation. After an error the properties are
    /// unchanged.
    #[inline]
    pub fn set(&mut self, fields: &PropertyFields<'_>) -> Result<(), EncodeError> {
        self.is_checked = fields.into_properties(&mut self.bytes)?.is_checked;
        Ok(())
    }

    /// Borrows the properties for reading or sending.
    #[inline]
    pub fn view(&self) -> Properties<'_> {
        Properties { bytes: &self.bytes, is_checked: self.is_checked }
    }
}

impl PartialEq for PropertiesBuf {
    fn eq(&self, other: &Self) -> bool {
        self.view() == other.view()
    }
}

impl Eq for PropertiesBuf {}

impl Hash for PropertiesBuf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.view().hash(state);
    }
}

impl Default for PropertiesBuf {
    fn default() -> Self {
        Properties::EMPTY.into()
    }
}

impl From<Properties<'_>> for PropertiesBuf {
    fn from(properties: Properties<'_>) -> Self {
        Self { bytes: properties.bytes.into(), is_checked: properties.check_for_broker().is_ok() }
    }
}

impl<'a> From<&'a PropertiesBuf> for Properties<'a> {
    #[inline]
    fn from(properties: &'a PropertiesBuf) -> Self {
        properties.view()
    }
}

impl fmt::Debug for PropertiesBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// The types that a message's properties can be passed as: [`Properties`], a `&`[`PropertiesBuf`],
/// or [`PropertyFields`], which are encoded when they are sent. This trait is sealed.
///
/// ```
/// use harewire_codec::amqp::{Content, IntoProperties, PropertyFields, basic};
///
/// let (mut wire, mut scratch) = (Vec::new(), Vec::new());
/// for id in ["m-1", "m-2"] {
///     let fields = PropertyFields { message_id: Some(id.into()), ..Default::default() };
///     let properties = fields.into_properties(&mut scratch)?;
///     Content { channel: 1, method: basic::Publish::default(), properties, body: b"hi" }
///         .encode(&mut wire, 131_072)?;
/// }
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
#[expect(private_bounds, reason = "the supertrait seals it")]
pub trait IntoProperties<'a>: Sealed<'a> {
    /// Returns the properties in wire form. Fields are encoded into `scratch`, replacing its
    /// contents, which fails if a string is over 255 bytes. The other types do not use `scratch`.
    fn into_properties<'s>(self, scratch: &'s mut Vec<u8>) -> Result<Properties<'s>, EncodeError>
    where
        'a: 's;
}

trait Sealed<'a> {}

impl<'a, T: Into<Properties<'a>>> Sealed<'a> for T {}
impl<'a> Sealed<'a> for PropertyFields<'a> {}
impl<'a> Sealed<'a> for &PropertyFields<'a> {}

impl<'a, T: Into<Properties<'a>>> IntoProperties<'a> for T {
    #[inline(always)]
    fn into_properties<'s>(self, _: &'s mut Vec<u8>) -> Result<Properties<'s>, EncodeError>
    where
        'a: 's,
    {
        Ok(self.into())
    }
}

impl<'a> IntoProperties<'a> for PropertyFields<'a> {
    #[inline(always)]
    fn into_properties<'s>(self, scratch: &'s mut Vec<u8>) -> Result<Properties<'s>, EncodeError>
    where
        'a: 's,
    {
        (&self).into_properties(scratch)
    }
}

impl<'a> IntoProperties<'a> for &PropertyFields<'a> {
    #[inline(always)]
    fn into_properties<'s>(self, scratch: &'s mut Vec<u8>) -> Result<Properties<'s>, EncodeError>
    where
        'a: 's,
    {
        let (flags, size) = self.measure()?;
        scratch.clear();
        let mut out = scratch.grow(size);
        out.u16(flags);
        self.write(&mut out);
        Ok(Properties { bytes: scratch, is_checked: self.headers.is_none() })
    }
}
