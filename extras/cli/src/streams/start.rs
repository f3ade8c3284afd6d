//! Parsing a start from the command line.

use harewire_streams::Start;
use jiff::{Span, SpanRelativeTo, Timestamp};

pub(super) fn parse(text: &str) -> Result<Start, String> {
    let time = || text.parse::<Timestamp>().ok().or_else(|| ago(text));
    match text.to_ascii_lowercase().as_str() {
        "first" => Ok(Start::First),
        "last" => Ok(Start::Last),
        "next" => Ok(Start::Next),
        _ => (text.parse().map(Start::Offset).ok())
            .or_else(|| Some(Start::TimestampMillis(time()?.as_millisecond())))
            .ok_or_else(|| {
                "a start is first, last, next, an offset, an age such as 90s, 1h or 2d, or a time \
                 with its zone such as 2030-01-31T12:00:00Z"
                    .into()
            }),
    }
}

fn ago(text: &str) -> Option<Timestamp> {
    // jiff would read a time of day such as 12:00:00 as twelve hours.
    let span = text.parse::<Span>().ok().filter(|_| !text.contains(':'))?;
    let age = span.abs().to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Timestamp::UNIX_EPOCH
        .checked_add(std::time::UNIX_EPOCH.elapsed().ok()?)
        .ok()?
        .checked_sub(age)
        .ok()
}
