//! The value of a flag that is a length of time.

use std::time::Duration;

use jiff::SignedDuration;

pub(crate) fn parse(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().filter(SignedDuration::is_positive);
    time.map(|time| time.unsigned_abs())
        .ok_or("a time is above zero and has a unit, as 500ms, 30s or 1m30s")
}
