//! Where a group starts in a partition until it has stored an offset. There is no I/O here.
//!
//! "Next" is another place for each member, and no stored offset can say "before the first record".
//! So the first member stores its start under a name of its own, where the others find it. Both the
//! name and the value are a stored format, which later releases must read.

use harewire_codec::stream::partition_for;

const LONGEST_NAME: usize = 255;
/// The kind stands above the value. That also keeps the whole above every real offset, so that
/// retention never drops it.
const KIND_SHIFT: u32 = 60;
const MOST: u64 = (1 << KIND_SHIFT) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum GroupStart {
    Offset(u64),
    /// The chunks after the one with this id.
    After(u64),
    TimestampMillis(i64),
}

impl GroupStart {
    /// The name that the start of `group` is stored under.
    pub(super) fn name(group: &str) -> String {
        side_name("harewire.start.", group)
    }

    pub(super) fn encode(self) -> u64 {
        let (kind, value) = match self {
            Self::Offset(offset) => (1, offset),
            Self::After(id) => (2, id),
            Self::TimestampMillis(time) => (3, time.try_into().unwrap_or(0)),
        };
        kind << KIND_SHIFT | value.min(MOST)
    }

    pub(super) fn decode(stored: u64) -> Option<Self> {
        match (stored >> KIND_SHIFT, stored & MOST) {
            (1, offset) => Some(Self::Offset(offset)),
            (2, id) => Some(Self::After(id)),
            (3, time) => Some(Self::TimestampMillis(time as i64)),
            _ => None,
        }
    }
}

/// A name for something that a group stores beside its offset. If it would be too long, it is cut
/// and ends in a hash.
pub(super) fn side_name(prefix: &str, group: &str) -> String {
    let mut name = format!("{prefix}{group}");
    if name.len() > LONGEST_NAME {
        let hash = format!(".{:08x}", partition_for(group, u32::MAX as usize).unwrap_or(0));
        while name.len() + hash.len() > LONGEST_NAME {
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
            (GroupStart::Offset(0), 0x1000_0000_0000_0000),
            (GroupStart::After(9), 0x2000_0000_0000_0009),
            (GroupStart::TimestampMillis(0x1234), 0x3000_0000_0000_1234),
        ] {
            assert_eq!((start.encode(), GroupStart::decode(stored)), (stored, Some(start)));
        }
        assert_eq!(GroupStart::Offset(u64::MAX).encode(), 0x1fff_ffff_ffff_ffff);
        assert_eq!(GroupStart::TimestampMillis(-1).encode(), 0x3000_0000_0000_0000);
        assert_eq!(GroupStart::decode(7), None);
        assert_eq!(GroupStart::name("billing"), "harewire.start.billing");
    }

    #[test]
    fn long_names_fit_and_stay_apart() {
        let [one, other] = ["a", "b"].map(|end| GroupStart::name(&("é".repeat(127) + end)));
        assert!(one != other && one.len() <= 255 && other.len() <= 255);
    }
}
