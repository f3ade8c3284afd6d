//! Chunks, with batches in every compression.

use harewire_codec::Limits;
use harewire_codec::stream::{Frame, Side};

use crate::records::walk;
use crate::stream;

const HEADER_LEN: usize = 48;

/// Reads `data` as how many records to skip, a chunk's header and its entries. The CRC and the
/// length are repaired, since no fuzzer would guess them.
pub fn check(data: &[u8]) {
    let Some((&skip, chunk)) = data.split_first() else { return };
    let Some((header, entries)) = chunk.split_first_chunk::<HEADER_LEN>() else { return };
    let mut header = *header;
    header[32..36].copy_from_slice(&crc32fast::hash(entries).to_be_bytes());
    header[36..40].copy_from_slice(&(entries.len() as u32).to_be_bytes());
    let size = (5 + chunk.len() as u32).to_be_bytes();
    let wire = [&size[..], &[0, 8, 0, 1, 0], &header, entries].concat();

    let decoded = Frame::decode(&wire, Side::Server, &Limits::default());
    let Ok(Some((frame @ Frame::Deliver(deliver), _))) = decoded else {
        panic!("a fault inside a chunk must not end the connection: {decoded:?}");
    };
    stream::check_frame(frame, &wire, Side::Server);

    // Offsets that wrap around have no order to skip by.
    let first = deliver.chunk().header().first_offset();
    if skip > 0 && first < 1 << 63 {
        walk(deliver.chunk(), first + u64::from(skip));
    }
}
