//! What the decoding contenders of both protocols share.

use harewire_codec::DecodeError;

use crate::{Checksum, Contender, HAREWIRE, Row};

pub(super) fn decoder(
    row: Row,
    mut decode: impl FnMut(&[u8]) -> Result<Checksum, DecodeError> + 'static,
) -> Contender {
    Contender::decoder(row, HAREWIRE, move |input| decode(input).expect("valid frames"))
}
