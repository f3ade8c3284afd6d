//! Where a name starts in a partition while it has no stored offset. There is no I/O here.
//!
//! `Next` is a different place for each run, no stored offset can say "before the first record", and
//! retention drops a stored offset along with its record. So the first offset that is due is kept
//! under a second name. Both the name and the value are a stored format, which later releases must
//! read.

use harewire_codec::stream::partition_for;

const MAX_NAME: usize = 255;
/// The kind stands above the value. That also keeps the whole above every real offset, so that
/// retention never drops it.
const KIND_SHIFT: u32 = 60;
const MAX_VALUE: u64 = (1 << KIND_SHIFT) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeptStart {
    Offset(u64),
    /// The chunks after the one with this id. Only version 0.1 wrote this.
    After(u64),
    TimestampMillis(i64),
}

impl KeptStart {
    /// Returns the name that the start of `consumer` is stored under.
    pub(super) fn name(consumer: &str) -> String {
        side_name("harewire.start.", consumer)
    }

    pub(super) fn encode(self) -> u64 {
        let (kind, value) = match self {
            Self::Offset(offset) => (1, offset),
            Self::After(id) => (2, id),
            Self::TimestampMillis(time) => (3, time.try_into().unwrap_or(0)),
        };
        kind << KIND_SHIFT | value.min(MAX_VALUE)
    }

    pub(super) fn decode(stored: u64) -> Option<Self> {
        match (stored >> KIND_SHIFT, stored & MAX_VALUE) {
            (1, offset) => Some(Self::Offset(offset)),
            (2, id) => Some(Self::After(id)),
            (3, time) => Some(Self::TimestampMillis(time as i64)),
            _ => None,
        }
    }
}

/// A name for something that a consumer stores beside its offset. If it would be too long, it is cut
/// and ends in a hash.
pub(super) fn side_name(prefix: &str, consumer: &str) -> String {
    let mut name = format!("{prefix}{consumer}");
    if name.len() > MAX_NAME {
        let hash = format!(".{:08x}", partition_for(consumer, u32::MAX as usize).unwrap_or(0));
        while name.len() + hash.len() > MAX_NAME {
            name.pop();
        }
        name += &hash;
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_stays_as_it_is() {
        for (start, stored) in [
            (KeptStart::Offset(0), 0x1000_0000_0000_0000),
            (KeptStart::After(9), 0x2000_0000_0000_0009),
            (KeptStart::TimestampMillis(0x1234), 0x3000_0000_0000_1234),
        ] {
            assert_eq!((start.encode(), KeptStart::decode(stored)), (stored, Some(start)));
        }
        assert_eq!(KeptStart::Offset(u64::MAX).encode(), 0x1fff_ffff_ffff_ffff);
        assert_eq!(KeptStart::TimestampMillis(-1).encode(), 0x3000_0000_0000_0000);
        assert_eq!(KeptStart::decode(7), None);
        assert_eq!(KeptStart::name("billing"), "harewire.start.billing");
    }

    #[test]
    fn long_names_fit_and_stay_apart() {
        let [one, other] = ["a", "b"].map(|end| KeptStart::name(&("é".repeat(127) + end)));
        assert!(one != other && one.len() <= 255 && other.len() <= 255);
    }
}
