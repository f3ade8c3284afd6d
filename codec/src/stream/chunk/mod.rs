//! How messages are stored: entries, batches and chunks. This layer knows nothing of frames.

mod batch;
mod buf;
mod code;
mod compression;
mod entry;
mod header;
mod prefix;
mod records;
mod view;

pub use batch::{Batch, BatchBuilder, BatchRecords};
pub use buf::ChunkBuf;
pub use code::{ChunkType, Compression};
pub use compression::Scratch;
pub(super) use entry::NULL_FILTER;
pub use entry::{Entries, Entry, FilterValue, PublishEntries, PublishEntry};
pub use header::ChunkHeader;
#[cfg(any(feature = "arbitrary", feature = "proptest"))]
pub(crate) use header::U24;
pub(super) use prefix::{append_message, message_len};
pub use records::{Record, Records};
pub use view::Chunk;
