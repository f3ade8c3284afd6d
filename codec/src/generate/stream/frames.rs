//! Generating single frames.

use alloc::vec::Vec;

use super::entries;
use crate::generate::choices::{Choices, Generate, VALID};
use crate::generate::fields::Fields;
use crate::stream::frame::Identity;
use crate::stream::{ChunkBuf, Frame, OwnedFrame, UnknownCommand, command};

pub(super) type State = crate::generate::conversation::State<OwnedFrame>;

/// Makes the frame of one command.
type MakeCommand = fn(&mut Choices<'_>) -> OwnedFrame;

trait Command {
    fn frame(choices: &mut Choices<'_>) -> OwnedFrame;
}

macro_rules! makers {
    ($($name:ident $(<$lt:lifetime>)? $(-> $reply:ty)?,)*) => {
        const COMMANDS: &[MakeCommand] = &[$(<command::$name as Command>::frame),*];
    };
}

each_command!(makers);

impl Generate for OwnedFrame {
    fn generate(choices: &mut Choices<'_>) -> Self {
        // The two commands that carry the traffic have the most inside, so they come up more often.
        match choices.below(16) {
            0 => own(Frame::HEARTBEAT),
            1..14 => choices.pick(COMMANDS)(choices),
            14 => command::Publish::frame(choices),
            _ => command::Deliver::frame(choices),
        }
    }
}

impl<C: Identity + Fields> Command for C {
    fn frame(choices: &mut Choices<'_>) -> OwnedFrame {
        let mut body = Vec::new();
        C::generate_fields(choices, &mut body);
        // An owned frame is decoded from its bytes, which turns it into the command that has this key.
        own(UnknownCommand { key: C::KEY, version: 1, body: &body })
    }
}

impl Command for command::Publish<'_> {
    fn frame(choices: &mut Choices<'_>) -> OwnedFrame {
        let (publisher_id, is_filtered) = (choices.number(1) as u8, choices.flag());
        let mut frames = entries::publishes(choices, publisher_id, is_filtered, 0, |c| c.number(8));
        frames.pop().expect("with no maximum the entries fill one frame")
    }
}

impl Command for command::Deliver<'_> {
    fn frame(choices: &mut Choices<'_>) -> OwnedFrame {
        let (subscription_id, committed) =
            (choices.number(1) as u8, choices.maybe(|c| c.number(8)));
        let chunk = ChunkBuf::generate(choices);
        let deliver = command::Deliver::new(subscription_id, chunk.view());
        own(committed.map_or(deliver, |id| deliver.with_committed_chunk_id(id)))
    }
}

pub(super) fn own<'a>(frame: impl Into<Frame<'a>>) -> OwnedFrame {
    frame.into().try_into().expect(VALID)
}

impl State {
    pub(super) fn send<'a>(&mut self, frame: impl Into<Frame<'a>>) {
        self.push(own(frame));
    }
}
