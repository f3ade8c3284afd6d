//! Writing a whole message: method, header and body frames.

use core::{fmt, iter::FusedIterator, slice};

use crate::amqp::frame::{BODY, END, ENVELOPE, HEADER, METHOD, opening};
use crate::amqp::{ContentHeader, ContentMethod, Properties};
use crate::wire::write::{SHORT, fit, fit_frame};
use crate::wire::{ByteCount, Record};
use crate::{EncodeError, Output};

/// A whole publish, delivery or return, to be written in one call.
///
/// The body is split into as many frames as the frame maximum requires; an empty body has none.
/// The method and the header cannot be split, so it is an error if either is too large.
///
/// ```
/// use harewire_codec::amqp::{Content, Frames, PropertiesBuf, PropertyFields, basic};
///
/// // Prepared once, the properties cost one copy for each message.
/// let persistent = PropertiesBuf::new(&PropertyFields { delivery_mode: Some(2), ..Default::default() })?;
/// let method = basic::Publish { routing_key: "jobs".into(), ..Default::default() };
///
/// let mut wire = Vec::new();
/// Content { channel: 1, method, properties: persistent.view(), body: &[0; 10_000] }
///     .encode(&mut wire, 8192)?;
/// assert_eq!(Frames::new(&wire).count(), 4);
/// # Ok::<(), harewire_codec::EncodeError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Content<'a, M> {
    /// The channel.
    pub channel: u16,
    /// The method that announces the message.
    pub method: M,
    /// The message's properties.
    pub properties: Properties<'a>,
    /// The whole body.
    pub body: &'a [u8],
}

/// The sizes of the frames.
#[derive(Clone, Copy)]
struct Plan {
    method: usize,
    header: usize,
    /// The most body bytes in one frame.
    piece: usize,
}

impl<'a, M: ContentMethod> Content<'a, M> {
    /// Appends every frame to `out`. A `frame_max` of 0 means no maximum.
    #[inline(always)]
    pub fn encode(&self, out: &mut impl Output, frame_max: u32) -> Result<(), EncodeError> {
        self.encode_with(out, frame_max, frame_max)
    }

    /// Like [`encode`](Self::encode), but also writes a header frame that exceeds `frame_max`.
    ///
    /// This is for servers and proxies. RabbitMQ delivers such a header when the publisher had a
    /// higher maximum than the consumer, because the message could otherwise never leave its queue.
    /// RabbitMQ does not accept one from a client.
    ///
    /// ```
    /// use harewire_codec::amqp::{Content, PropertiesBuf, PropertyFields, TableBuf, basic};
    ///
    /// let headers = TableBuf::new().with("trace", &[0; 10_000])?;
    /// let properties = PropertiesBuf::new(&PropertyFields { headers: Some(headers.view()), ..Default::default() })?;
    /// let content = Content { channel: 1, method: basic::Deliver::default(), properties: properties.view(), body: b"hi" };
    ///
    /// let mut wire = Vec::new();
    /// assert!(content.encode(&mut wire, 8192).is_err());
    /// content.encode_relayed(&mut wire, 8192)?;
    /// # Ok::<(), harewire_codec::EncodeError>(())
    /// ```
    #[inline]
    pub fn encode_relayed(&self, out: &mut impl Output, frame_max: u32) -> Result<(), EncodeError> {
        self.encode_with(out, frame_max, 0)
    }

    /// Appends only the framing to `scratch`, and returns the slices to send in order. A large body
    /// then reaches a vectored write without being copied.
    ///
    /// ```
    /// # use harewire_codec::amqp::{Content, Properties, basic};
    /// # let body = vec![0; 1 << 20];
    /// # let method = basic::Publish::default();
    /// let content = Content { channel: 1, method, properties: Properties::EMPTY, body: &body };
    /// let mut scratch = Vec::new();
    /// let slices: Vec<_> = content.encode_vectored(&mut scratch, 131_072)?.map(std::io::IoSlice::new).collect();
    /// assert_eq!(slices.len(), 19);
    /// # Ok::<(), harewire_codec::EncodeError>(())
    /// ```
    pub fn encode_vectored<'s>(
        &self,
        scratch: &'s mut impl Output,
        frame_max: u32,
    ) -> Result<ContentSlices<'s>, EncodeError>
    where
        'a: 's,
    {
        let plan = self.plan(frame_max, frame_max)?;
        let start = scratch.filled().len();
        self.write_head(scratch, plan);
        let head = scratch.filled().len() - start;
        for piece in self.body.chunks(plan.piece).skip(1) {
            scratch.add(&boundary_before(self.channel, piece.len()));
        }
        if !self.body.is_empty() {
            scratch.add(&[END]);
        }
        let (head, boundaries) = scratch.filled()[start..].split_at(head);
        Ok(ContentSlices {
            framing: Some(head),
            pieces: self.body.chunks(plan.piece),
            boundaries: boundaries.chunks(ENVELOPE),
        })
    }

    /// Returns the number of bytes that [`encode`](Self::encode) would append, or its error.
    #[inline]
    pub fn encoded_len(&self, frame_max: u32) -> Result<usize, EncodeError> {
        let Plan { method, header, piece } = self.plan(frame_max, frame_max)?;
        Ok(method + header + self.body.len() + ENVELOPE * self.body.len().div_ceil(piece))
    }

    #[inline]
    fn plan(&self, frame_max: u32, header_max: u32) -> Result<Plan, EncodeError> {
        let method = ENVELOPE + 4 + self.method.size_arguments()?;
        let header = ENVELOPE + fit(self.header().size_fields()?, u32::MAX, "content-header")?;
        // Only a body can be split, and the broker closes the connection on a frame above the
        // maximum (spec/amqp.md, "Framing").
        fit_frame(method, frame_max, self.method.label())?;
        fit_frame(header, header_max, "content-header")?;
        // A maximum that holds a method frame also leaves room for some of the body.
        let piece = if frame_max == 0 { u32::MAX } else { frame_max } as usize - ENVELOPE;
        Ok(Plan { method, header, piece })
    }

    #[inline]
    fn header(&self) -> ContentHeader<'a> {
        ContentHeader::new(self.body.len() as u64, self.properties)
    }

    #[inline(always)]
    pub(crate) fn encode_with(
        &self,
        out: &mut impl Output,
        frame_max: u32,
        header_max: u32,
    ) -> Result<(), EncodeError> {
        let plan = self.plan(frame_max, header_max)?;
        self.write_head(out, plan);
        if self.body.len() > plan.piece {
            write_pieces(out, self.channel, self.body, plan.piece);
        } else if !self.body.is_empty() {
            out.add(self.body);
            out.add(&[END]);
        }
        Ok(())
    }

    /// Writes everything before the first byte of the body.
    #[inline(always)]
    fn write_head(&self, out: &mut impl Output, plan: Plan) {
        /// A header frame up to its properties.
        const HEADER_START: usize = ENVELOPE - 1 + 12;

        // Long properties are appended, which avoids zeroing their space first.
        let properties = self.properties.as_bytes();
        let (short, long) =
            if properties.len() <= SHORT { (properties, &[][..]) } else { (&[][..], properties) };
        let mut head = out.grow(plan.method + HEADER_START + short.len());
        let mut start = head.block::<{ ENVELOPE - 1 + 4 }>();
        start.array(opening(METHOD, self.channel, plan.method));
        start.u32(self.method.wire_id());
        self.method.write_arguments(&mut head);
        let mut boundary = head.block::<{ 1 + HEADER_START }>();
        boundary.u8(END);
        boundary.array(opening(HEADER, self.channel, plan.header));
        ContentHeader { properties: Properties::from_bytes(&[]), ..self.header() }
            .write_fields(&mut boundary);
        if long.is_empty() {
            head.bytes(short)
        } else {
            out.add(long)
        }

        match self.body.len().min(plan.piece) {
            0 => out.add(&[END]),
            piece => out.add(&boundary_before(self.channel, piece)),
        }
    }
}

/// The end of one frame and the opening of a body frame of `piece` bytes.
#[inline]
pub(crate) fn boundary_before(channel: u16, piece: usize) -> [u8; ENVELOPE] {
    (u64::from(END) << 56 | u64::from(BODY) << 48 | u64::from(channel) << 32 | piece as u64)
        .to_be_bytes()
}

/// Writes a body of several frames, of which the first has been opened.
#[inline(never)]
fn write_pieces(out: &mut impl Output, channel: u16, body: &[u8], piece: usize) {
    out.make_room(body.len() + ENVELOPE * (body.len().div_ceil(piece) - 1) + 1);
    for (index, piece) in body.chunks(piece).enumerate() {
        if index > 0 {
            out.add(&boundary_before(channel, piece.len()));
        }
        out.add(piece);
    }
    out.add(&[END]);
}

impl<M: fmt::Debug> fmt::Debug for Content<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Content")
            .field("channel", &self.channel)
            .field("method", &self.method)
            .field("properties", &self.properties)
            .field("body", &ByteCount(self.body.len()))
            .finish()
    }
}

/// The slices of a message in the order to send them, from [`Content::encode_vectored`].
#[derive(Clone)]
pub struct ContentSlices<'a> {
    framing: Option<&'a [u8]>,
    pieces: slice::Chunks<'a, u8>,
    /// What follows each piece: its end marker, and the opening of the next.
    boundaries: slice::Chunks<'a, u8>,
}

impl<'a> Iterator for ContentSlices<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        self.framing.take().or_else(|| {
            self.framing = self.boundaries.next();
            self.pieces.next()
        })
    }
}

impl FusedIterator for ContentSlices<'_> {}

impl fmt::Debug for ContentSlices<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone().map(|slice| ByteCount(slice.len()))).finish()
    }
}
