//! harewire's contenders, written against the codec's public API as any other crate would be.

use crate::Contender;

pub(crate) fn contenders() -> Vec<Contender> {
    Vec::new()
}
