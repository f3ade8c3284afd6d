//! One JSON object on each line.

use harewire_codec::message::Message;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

use super::console::Console;
use super::place::Place;
use crate::decode::frame::{Frame, side_name};
use crate::escape;

#[derive(Serialize)]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    time_us: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    connection: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<&'static str>,
    at: u64,
    #[serde(flatten)]
    frame: &'a Frame<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<Messages<'a>>,
}

pub(super) fn frame(
    console: &mut Console,
    place: &Place,
    frame: &Frame<'_>,
    messages: bool,
) -> anyhow::Result<()> {
    let time = place.moment.map(|moment| moment.time).filter(|time| !time.is_zero());
    let object = Line {
        time_us: time.and_then(|time| time.as_micros().try_into().ok()),
        connection: place.moment.map(|moment| moment.connection),
        from: place.moment.and(place.from).map(side_name),
        at: place.at,
        frame,
        messages: messages.then_some(Messages(frame)),
    };
    write_line(console, &object)
}

pub(super) fn write_line(console: &mut Console, value: &impl Serialize) -> anyhow::Result<()> {
    escape::write_json(&mut *console, value)?;
    console.put(b"\n");
    Ok(())
}

/// The sections of each of a frame's records.
struct Messages<'a>(&'a Frame<'a>);

impl Serialize for Messages<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        let add = |_, data: &[u8]| {
            list.serialize_element(&Message::from_bytes(data))
                .map_err(|error| anyhow::anyhow!("{error}"))
        };
        self.0.for_each_record(u64::MAX, add).map_err(S::Error::custom)?;
        list.end()
    }
}
