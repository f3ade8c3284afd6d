//! The hex reader of `harewire decode`.

use std::fmt::Write;

use crate::decode::hex::{Event, Numbers, Reader, is_text};

/// A `*` in a dump can expand to far more, which would only slow the fuzzer down.
const MAX_BYTES: usize = 1 << 16;

/// The first byte is the size of a read. The rest, taken as text, reads the same however it is cut.
/// Taken as bytes and dumped in each form, it reads back as it was.
pub fn check(data: &[u8]) {
    let Some((&size, rest)) = data.split_first() else { return };
    assert_eq!(read(rest, usize::from(size) + 1), read(rest, usize::MAX));

    // Two escapes tell a string from other text.
    let bytes = [&[0, 1], rest].concat();
    let string = format!("b'{}'", bytes.escape_ascii());
    if bytes.len() <= MAX_BYTES {
        assert_eq!(read(string.as_bytes(), usize::MAX), (bytes, Ok(None)), "{string}");
    }

    let bytes = &rest[..rest.len().min(100)];
    if !bytes.is_empty() {
        for text in
            [dump(bytes, ": ", 2, "  "), dump(bytes, "   ", 1, "   "), format!("{bytes:#x?}")]
        {
            assert!(is_text(text.as_bytes()));
            assert_eq!(read(text.as_bytes(), usize::MAX), (bytes.to_vec(), Ok(None)), "{text}");
        }
    }
}

/// The skipped lines, or the error.
type Outcome = Result<Option<(u64, u64)>, String>;

fn read(text: &[u8], size: usize) -> (Vec<u8>, Outcome) {
    let (mut reader, mut bytes) = (Reader::new(Numbers::new(None, |_| false)), Vec::new());
    let mut collect = |event: Event<'_>| {
        if let Event::Bytes(more) = event {
            bytes.extend_from_slice(more);
        }
        anyhow::ensure!(bytes.len() <= MAX_BYTES, "enough");
        Ok(())
    };
    let fed = text.chunks(size).try_for_each(|piece| reader.feed(piece, &mut collect));
    let outcome = fed.and_then(|()| reader.finish(&mut collect));
    (bytes, outcome.map(|()| reader.skipped).map_err(|error| error.to_string()))
}

/// Rows as `xxd` and Wireshark write them.
fn dump(bytes: &[u8], after_offset: &str, group: usize, before_text: &str) -> String {
    let mut out = String::new();
    for (index, row) in bytes.chunks(16).enumerate() {
        let digits = |group: &[u8]| group.iter().map(|byte| format!("{byte:02x}")).collect();
        let hex = row.chunks(group).map(digits).collect::<Vec<String>>().join(" ");
        let shown = |&byte: &u8| if (b' '..=b'~').contains(&byte) { byte.into() } else { '.' };
        let text: String = row.iter().map(shown).collect();
        writeln!(out, "{:08x}{after_offset}{hex}{before_text}{text}", 16 * index).unwrap();
    }
    out
}
