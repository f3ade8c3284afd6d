//! Whole connections, and playing one side of them against a live peer.

use alloc::{boxed::Box, collections::VecDeque, string::String, vec::Vec};
use core::fmt;

use bytes::BytesMut;

use super::choices::{Choices, Generate, Simplest};
use crate::amqp::AssemblyError;
use crate::lifecycle::Phase;
use crate::side::Side;
use crate::{Credentials, DecodeError};

/// The choices for one thing that a side does or answers.
type Move = [u8; 48];

/// More frames than any script makes. It ends a conversation with a peer that never stops, such as
/// one that publishes again on every confirm.
const MAX_FRAMES: usize = 20_000;

/// A valid exchange of frames, from the login to the close. `F` is the protocol's `OwnedFrame`.
///
/// What one side may send depends on what the other has sent: a reply needs its request's
/// correlation id, and a delivery needs a consumer's tag. To test a client or a server,
/// [`play`](Self::play) the other side against it. To test code that only observes, such as a proxy
/// or a decoder, use the [`frames`](Self::frames) of both sides.
///
/// ```
/// # #[cfg(feature = "arbitrary")] {
/// use harewire_codec::amqp::{ClientConnection, OwnedFrame, Side};
/// use harewire_codec::generate::Conversation;
///
/// let conversation: Conversation<OwnedFrame> = arbitrary::Unstructured::new(b"seed").arbitrary()?;
/// let mut server = conversation.play(Side::Server);
///
/// // The client under test, which here does no more than log in.
/// let (now, mut output) = (std::time::Duration::ZERO, Vec::new());
/// let mut client = ClientConnection::new(Default::default(), now)?;
/// while !client.is_open() {
///     client.output().write_to(&mut output)?;
///     server.handle_input(&std::mem::take(&mut output))?;
///     let frame = server.poll_frame().expect("the server answers every step of a login");
///     client.handle_input(&mut &frame.as_bytes()[..], now)?;
/// }
/// # }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// `Debug` shows the `frames`. Against a live peer the same choices may produce different frames.
#[derive(Clone)]
pub struct Conversation<F> {
    client: Script,
    server: Script,
    role: fn(Side) -> Box<dyn Role<F>>,
    wire: fn(&F) -> &[u8],
}

/// Each thing that a side does has choices of its own, so that removing one leaves the others.
#[derive(Clone)]
struct Script {
    login: [u8; 4],
    moves: VecDeque<Move>,
}

/// The frame type of a protocol that has conversations.
pub(super) trait Protocol: Sized {
    fn role(side: Side) -> Box<dyn Role<Self>>;
    fn wire(&self) -> &[u8];
}

/// The behaviour of one side of one protocol.
pub(super) trait Role<F>: Send + Sync {
    /// Takes the whole frames from `input`, and queues any answers.
    fn handle_input(&mut self, input: &mut BytesMut, state: &mut State<F>)
    -> Result<(), PlayError>;

    /// Makes the script's next move, and returns whether that was possible. A move need not send a
    /// frame.
    fn act(&mut self, state: &mut State<F>) -> bool;
}

/// The state that all four roles share: the script, the frames to send and the phase.
pub(super) struct State<F> {
    script: Script,
    output: VecDeque<F>,
    pub(super) phase: Phase,
    pub(super) credentials: Credentials,
    pub(super) virtual_host: String,
}

impl<F> State<F> {
    pub(super) fn login(&self) -> Choices<'static> {
        Choices::strict(self.script.login.into())
    }

    pub(super) fn has_moves(&self) -> bool {
        !self.script.moves.is_empty()
    }

    /// The next choices. After the last they are zeros, which always mean the simplest answer.
    pub(super) fn next_move(&mut self) -> Choices<'static> {
        Choices::strict(self.script.moves.pop_front().map(Vec::from).unwrap_or_default())
    }

    pub(super) fn push(&mut self, frame: F) {
        self.output.push_back(frame);
    }
}

impl<F: Protocol> Generate for Conversation<F> {
    fn generate(choices: &mut Choices<'_>) -> Self {
        let [mut client, mut server] =
            [(); 2].map(|()| Script { login: block(choices), moves: VecDeque::new() });
        // The moves are mixed, so that a fuzzer's short input has some for both sides.
        choices.repeat(64, 512, |choices| {
            let script = if choices.flag() { &mut server } else { &mut client };
            script.moves.push_back(block(choices));
        });
        Self { client, server, role: F::role, wire: F::wire }
    }
}

/// Choices for later. Most of a block goes unused, so its tail can be cleared in halves.
fn block<const N: usize>(choices: &mut Choices<'_>) -> [u8; N] {
    fn fill(choices: &mut Choices<'_>, block: &mut [u8]) {
        choices.span(Simplest::AllZeros, |choices| {
            if block.len() <= 3 {
                return block.fill_with(|| choices.byte());
            }
            let (head, tail) = block.split_at_mut(block.len() / 2);
            fill(choices, head);
            fill(choices, tail);
        });
    }
    let mut block = [0; N];
    fill(choices, &mut block);
    block
}

impl<F> Conversation<F> {
    /// Plays `side` against a peer that takes the other.
    ///
    /// As a client it logs in, makes requests, publishes, settles what is delivered, and finally
    /// closes. As a server it accepts any login, answers every request, occasionally with a
    /// refusal or a close, confirms what is published, and delivers to consumers.
    pub fn play(&self, side: Side) -> Player<F> {
        let script = if side == Side::Client { &self.client } else { &self.server }.clone();
        let (output, credentials) = Default::default();
        let state =
            State { script, output, phase: Phase::Opening, credentials, virtual_host: "/".into() };
        let (role, input) = ((self.role)(side), BytesMut::new());
        Player { role, state, input, failure: None, frames_left: MAX_FRAMES }
    }

    /// Returns every frame in order, with the side that sends it, when the two sides play each
    /// other.
    pub fn frames(&self) -> Vec<(Side, F)> {
        let mut sides = [Side::Client, Side::Server].map(|side| (side, self.play(side)));
        let (mut frames, mut silent_turns) = (Vec::new(), 0);
        while silent_turns < sides.len() {
            let [(side, sender), (_, receiver)] = &mut sides;
            silent_turns += 1;
            if let Some(frame) = sender.poll_frame() {
                receiver.handle_input((self.wire)(&frame)).expect("each side keeps the order");
                frames.push((*side, frame));
                silent_turns = 0;
            }
            sides.reverse();
        }
        frames
    }
}

impl<F: fmt::Debug> fmt::Debug for Conversation<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = f.debug_list();
        for (side, frame) in self.frames() {
            // Each frame keeps to one line, even in the form that fuzzers print.
            list.entry(&format_args!("{side:?}: {frame:?}"));
        }
        list.finish()
    }
}

/// One side of a [`Conversation`], with no I/O.
///
/// Send each frame from [`poll_frame`](Self::poll_frame) to the peer, and pass the peer's output to
/// [`handle_input`](Self::handle_input). The test is over when neither side has anything to send.
/// The player stops after 20,000 frames in any case. It does not check the peer's behaviour, and
/// ignores frames that it has no use for.
pub struct Player<F> {
    role: Box<dyn Role<F>>,
    state: State<F>,
    input: BytesMut,
    failure: Option<PlayError>,
    frames_left: usize,
}

impl<F> Player<F> {
    /// Sets how a client logs in. The default is `guest` in the virtual host `/`.
    ///
    /// # Panics
    ///
    /// If the name of the mechanism or of the virtual host is over 255 bytes.
    #[must_use]
    pub fn with_login(mut self, credentials: Credentials, virtual_host: &str) -> Self {
        let longest = credentials.mechanism().len().max(virtual_host.len());
        assert!(longest <= 255, "a name in the login is over 255 bytes");
        (self.state.credentials, self.state.virtual_host) = (credentials, virtual_host.into());
        self
    }

    /// Returns the next frame to send. `None` means that the player waits for the peer, or has
    /// finished.
    pub fn poll_frame(&mut self) -> Option<F> {
        while self.state.output.is_empty() && self.failure.is_none() {
            if !self.role.act(&mut self.state) {
                break;
            }
        }
        let frame = self.state.output.pop_front()?;
        self.frames_left = self.frames_left.checked_sub(1)?;
        Some(frame)
    }

    /// Takes bytes from the peer, which may end inside a frame.
    ///
    /// An error means that the peer wrote malformed bytes. It ends the conversation.
    pub fn handle_input(&mut self, bytes: &[u8]) -> Result<(), PlayError> {
        if self.failure.is_none() {
            self.input.extend_from_slice(bytes);
            self.failure = self.role.handle_input(&mut self.input, &mut self.state).err();
        }
        self.failure.map_or(Ok(()), Err)
    }
}

impl<F> fmt::Debug for Player<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moves_left = self.state.script.moves.len();
        f.debug_struct("Player").field("moves_left", &moves_left).finish_non_exhaustive()
    }
}

/// Why a [`Player`] could not read its peer's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlayError {
    /// A broken frame.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// AMQP 0-9-1 frames that do not make a message.
    #[error(transparent)]
    Assembly(#[from] AssemblyError),
}
