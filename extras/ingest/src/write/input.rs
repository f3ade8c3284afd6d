//! Reading a file or a pipe in parts that are worth publishing.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout_at};

use super::row::MAX_ROW;

/// How much input is gathered before its rows are published, and for how long at most.
const READ_SIZE: usize = 1 << 20;
const READ_TIME: Duration = Duration::from_millis(50);

/// Waits for input, then takes what follows soon after. Says whether the input has ended.
pub(super) async fn fill(
    input: &mut (impl AsyncRead + Unpin),
    text: &mut Vec<u8>,
) -> std::io::Result<bool> {
    // What is left of a long row is scanned again, and doubling keeps the sum of that linear.
    let enough = READ_SIZE.max(text.len() * 2).min(MAX_ROW + READ_SIZE);
    let rounds = 1 + (text.len() / READ_SIZE) as u32;
    text.reserve(enough - text.len());
    if input.read_buf(text).await? == 0 {
        return Ok(true);
    }
    let deadline = Instant::now() + READ_TIME * rounds;
    while text.len() < enough
        && let Ok(read) = timeout_at(deadline, input.read_buf(text)).await
    {
        if read? == 0 {
            return Ok(true);
        }
    }
    Ok(false)
}
