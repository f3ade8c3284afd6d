//! The aligned transcript: a line for each frame.

use std::time::Duration;

use anyhow::Result;
use harewire_codec::amqp::Frame as AmqpFrame;
use harewire_codec::message::Message;
use harewire_codec::stream::Side;
use jiff::Timestamp;

pub(super) use self::line::Line;
use self::line::Style;
use super::console::Console;
use super::place::{Moment, Peers, Place};
use crate::decode::frame::{Frame, Protocol, side_name, title};

mod amqp;
mod fields;
mod line;
mod message;
mod stream;
mod wrap;

/// The columns of a frame's name, or of its channel and name. Nearly every name fits.
const NAME_WIDTH: usize = 26;
const CHANNEL_WIDTH: usize = 4;
/// Fields that would have fewer columns than this go on under the name instead of beside it.
const NARROW: usize = 48;

pub(super) struct Transcript<'a> {
    pub(super) console: &'a mut Console,
    pub(super) line: &'a mut Line,
}

impl Transcript<'_> {
    /// With `messages`, the frame's records follow it on lines of their own.
    pub(super) fn frame(&mut self, place: &Place, frame: &Frame<'_>, messages: bool) -> Result<()> {
        if place.at == 0 && place.moment.is_none() {
            let from = place.from.map(|side| format!(" from the {}", side_name(side)));
            let heading = format!("{}{}", title(frame.protocol()), from.unwrap_or_default());
            self.line.styled(Style::Heading, &heading);
            self.line.print(self.console, 0);
        }

        let margin = self.margin(place.moment, place.at, place.from);
        let mut used = frame.name().len();
        if let Frame::Amqp(frame) = frame {
            used += 1 + match frame {
                AmqpFrame::ProtocolHeader(_) => self.line.right(Style::Faint, "", CHANNEL_WIDTH),
                _ => {
                    let mut digits = itoa::Buffer::new();
                    self.line.right(Style::Faint, digits.format(frame.channel()), CHANNEL_WIDTH)
                }
            };
            self.line.pad(1);
        }
        self.line.styled(style_of(place.from), frame.name());
        self.line.tab(NAME_WIDTH.saturating_sub(used) + 1);
        match frame {
            Frame::Amqp(amqp) => amqp::fields(self.line, amqp),
            Frame::Stream(stream) => stream::fields(self.line, stream, !messages)?,
        }
        let beside = margin + NAME_WIDTH + 1;
        let is_narrow = self.line.width.is_some_and(|width| width < beside + NARROW);
        self.line.print(self.console, if is_narrow { margin + CHANNEL_WIDTH + 3 } else { beside });

        if let Some(key) = frame.record_key().filter(|_| messages) {
            frame.for_each_record(u64::MAX, |number, data| {
                self.record(margin + 2, &format!("{key} {number}"), data)
            })?;
        }
        Ok(())
    }

    pub(super) fn open(&mut self, peers: &Peers, protocol: Protocol, time: Duration) {
        let Peers { connection, client, server } = peers;
        self.line.display(Style::Heading, format_args!("#{connection}  "));
        self.line.display(Style::Client, client);
        self.line.plain(" → ");
        self.line.display(Style::Server, server);
        self.line.pad(1);
        self.line.word(Style::Heading, title(protocol));
        let millis = i64::try_from(time.as_millis()).ok().filter(|&millis| millis > 0);
        if let Some(time) = millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()) {
            self.line.pad(1);
            self.line.space();
            self.line.display(Style::Faint, format_args!("{time:.3}"));
        }
        self.line.print(self.console, 4);
    }

    pub(super) fn hang_up(&mut self, moment: Moment, from: Side, is_reset: bool) {
        let margin = self.margin(Some(moment), 0, Some(from));
        match is_reset {
            true => self.line.styled(Style::Failure, "(TCP reset)"),
            false => self.line.styled(Style::Faint, "(TCP close)"),
        }
        self.line.print(self.console, margin);
    }

    /// Prints an input that is one valid message.
    pub(super) fn message(&mut self, message: Message<'_>) -> Result<()> {
        let title = format!("AMQP 1.0 message of {} bytes", message.as_bytes().len());
        self.line.styled(Style::Heading, &title);
        self.line.print(self.console, 0);
        self.sections(2, message)
    }

    fn record(&mut self, indent: usize, label: &str, data: &[u8]) -> Result<()> {
        let message = Message::from_bytes(data);
        let is_valid = message.validate(&Default::default()).is_ok();
        self.line.pad(indent);
        self.line.styled(Style::Heading, label);
        if !is_valid || data.is_empty() {
            self.line.tab((NAME_WIDTH - 2).saturating_sub(label.len()) + 1);
            self.line.word(Style::Faint, if is_valid { "empty" } else { "not AMQP 1.0:" });
        }
        if !is_valid {
            self.line.space();
            self.line.body(data);
        }
        self.line.print(self.console, indent + 2);
        if is_valid { self.sections(indent + 2, message) } else { Ok(()) }
    }

    fn sections(&mut self, indent: usize, message: Message<'_>) -> Result<()> {
        const WIDTH: usize = "application-properties ".len();
        for section in message.sections() {
            let section = section?;
            let name = section.kind().name();
            self.line.pad(indent);
            self.line.plain(name);
            self.line.tab(WIDTH.saturating_sub(name.len()));
            message::section(self.line, &section)?;
            self.line.print(self.console, indent + WIDTH);
        }
        Ok(())
    }

    /// Writes the time and connection, or else the offset, then the direction. Returns the width.
    fn margin(&mut self, moment: Option<Moment>, at: u64, from: Option<Side>) -> usize {
        let mut digits = itoa::Buffer::new();
        let width = match moment {
            Some(Moment { connection, elapsed, .. }) => {
                let seconds = self.line.right(Style::Faint, digits.format(elapsed.as_secs()), 3);
                self.line.styled(Style::Faint, ".");
                // Adding a digit and dropping it again pads with zeros.
                self.line.styled(Style::Faint, &digits.format(1000 + elapsed.subsec_millis())[1..]);
                let number = digits.format(connection);
                self.line.styled(Style::Faint, " #");
                self.line.styled(Style::Faint, number);
                self.line.pad(2usize.saturating_sub(number.len()));
                seconds + 6 + number.len().max(2)
            }
            None => self.line.right(Style::Faint, digits.format(at), 7),
        };
        let arrow = match from {
            Some(Side::Client) => " → ",
            Some(Side::Server) => " ← ",
            None => "   ",
        };
        self.line.styled(style_of(from), arrow);
        width + 3
    }
}

fn style_of(from: Option<Side>) -> Style {
    match from {
        Some(Side::Client) => Style::Client,
        Some(Side::Server) => Style::Server,
        None => Style::Heading,
    }
}
