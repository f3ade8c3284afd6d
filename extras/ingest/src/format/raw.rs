//! Rows that are any bytes between delimiters.

use bstr::ByteSlice;
use memchr::memchr;

use super::collect::Collect;
use super::fault::{BOM, Fault};

pub(super) fn split(
    part: &[u8],
    delimiter: Option<u8>,
    is_last: bool,
    rows: &mut impl Collect,
) -> Result<usize, Fault> {
    let Some(delimiter) = delimiter else {
        if !is_last {
            return Ok(0);
        }
        return rows.push_raw(part).map(|()| part.len()).map_err(|why| Fault::new(0, why));
    };
    let mut start = 0;
    while start < part.len() {
        let rest = &part[start..];
        let Some(len) = memchr(delimiter, rest).or(is_last.then_some(rest.len())) else {
            return Ok(start);
        };
        let row = rest[..len].trim_start_with(|c| BOM.starts_with(c));
        let row = row.trim_end_with(|c| c == '\r' && delimiter == b'\n');
        if !row.iter().all(|byte| matches!(byte, b'\r' | b'\n')) {
            rows.push_raw(row).map_err(|why| Fault::new(start, why))?;
        }
        start += len + 1;
    }
    Ok(part.len())
}
