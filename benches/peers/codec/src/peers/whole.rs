//! The least code that makes whole messages of a peer's frames. It takes them to lie together, so
//! it keeps no state for each channel and checks nothing that a connection must.

use std::hint::black_box;

use harewire_benches::{Buffer, Checksum, Contender, Row, values};

/// A peer's frame.
pub(super) trait Part: Sized + 'static {
    /// Parses the frame at the start of `input`, and moves past it.
    fn take(input: &mut &[u8]) -> Self;

    /// The size that a header announces, or that a body frame holds.
    fn body_size(&self) -> u64;

    /// The buffer that the peer writes to fastest.
    type Out: Buffer;

    fn write(&self, out: &mut Self::Out);

    fn set_channel(&mut self, channel: u16);

    /// An ack, which is made once so that the peer need not allocate for each.
    fn new_ack() -> Self;

    /// The delivery tag of a delivery or an ack.
    fn tag(&mut self) -> &mut u64;
}

struct Message<F> {
    method: F,
    header: F,
    body: F,
    /// The body's frames after the first, so that a small message needs no list.
    more: Vec<F>,
}

impl<F: Part> Message<F> {
    #[inline(always)]
    fn take(input: &mut &[u8]) -> Self {
        let (method, header, body) = (F::take(input), F::take(input), F::take(input));
        let (mut missing, mut more) = (header.body_size() - body.body_size(), Vec::new());
        while missing > 0 {
            let piece = F::take(input);
            missing -= piece.body_size();
            more.push(piece);
        }
        Self { method, header, body, more }
    }

    #[inline(always)]
    fn read(&self, read: &impl Fn(&F, &mut Checksum), sum: &mut Checksum) {
        read(&self.method, sum);
        read(&self.header, sum);
        read(&self.body, sum);
        self.more.iter().for_each(|piece| read(piece, sum));
    }
}

/// Reads each message once it is whole.
pub(super) fn each<F: Part>(
    row: Row,
    name: &'static str,
    read: impl Fn(&F, &mut Checksum) + 'static,
) -> Contender {
    Contender::decoder(row, name, move |mut input| {
        let mut sum = Checksum::default();
        while !input.is_empty() {
            Message::take(&mut input).read(&read, &mut sum);
        }
        sum
    })
}

/// Collects the messages, and then reads and drops them.
pub(super) fn collected<F: Part>(
    row: Row,
    name: &'static str,
    read: impl Fn(&F, &mut Checksum) + 'static,
) -> Contender {
    let mut kept = Vec::new();
    Contender::decoder(row, name, move |mut input| {
        while !input.is_empty() {
            kept.push(Message::take(&mut input));
        }
        let mut sum = Checksum::default();
        black_box(&mut kept).drain(..).for_each(|message| message.read(&read, &mut sum));
        sum
    })
}

/// Reads each delivery once it is whole, and acknowledges it.
pub(super) fn acked<F: Part>(
    name: &'static str,
    read: impl Fn(&F, &mut Checksum) + 'static,
) -> Contender {
    let mut ack = F::new_ack();
    Contender::responder(Row::W7, name, move |mut input, out| {
        let mut sum = Checksum::default();
        while !input.is_empty() {
            let mut message = Message::<F>::take(&mut input);
            message.read(&read, &mut sum);
            *ack.tag() = *message.method.tag();
            ack.write(out);
        }
        sum
    })
}

/// Takes confirms that come in order, so that two counters are all it needs to settle them.
pub(super) fn confirmed<F: Part>(name: &'static str) -> Contender {
    let publish = |(published, _): &mut (u64, u64), count| *published += count as u64;
    Contender::settler(Row::W8, name, (0, 0), publish, |(published, settled), mut input| {
        let mut sum = Checksum::default();
        while !input.is_empty() {
            *settled += 1;
            assert!(*F::take(&mut input).tag() == *settled && settled <= published);
            sum.number(*settled);
        }
        sum
    })
}

/// Writes each message to another channel once it is whole, in the frames that it came in.
pub(super) fn relayed<F: Part>(name: &'static str) -> Contender {
    Contender::responder(Row::W10, name, |mut input, out| {
        let mut sum = Checksum::default();
        while !input.is_empty() {
            let Message { method, header, body, more } = &mut Message::<F>::take(&mut input);
            for frame in [method, header, body].into_iter().chain(more) {
                frame.set_channel(values::OTHER_CHANNEL);
                frame.write(out);
            }
            sum.number(1u8);
        }
        sum
    })
}

/// The numbers of a channel in confirm mode.
#[derive(Default)]
pub(super) struct Numbers(u64);

impl Numbers {
    /// Counts a publish, in the row that asks for that.
    #[inline(always)]
    pub(super) fn count<const CONFIRMS: bool>(&mut self) {
        if CONFIRMS {
            self.0 += 1;
            black_box(self.0);
        }
    }
}
