//! A buffer for the peers that write into a slice.

use harewire_benches::Buffer;

/// Zeroed once and reused, with room for any row.
pub(super) struct Slab {
    bytes: Vec<u8>,
    len: usize,
}

impl Slab {
    /// Lends the free space to `write`, which returns how much of it was filled.
    #[inline]
    pub(super) fn append(&mut self, write: impl FnOnce(&mut [u8]) -> usize) {
        self.len += write(&mut self.bytes[self.len..]);
    }
}

impl Default for Slab {
    fn default() -> Self {
        Self { bytes: vec![0; 2 << 20], len: 0 }
    }
}

impl AsRef<[u8]> for Slab {
    fn as_ref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl Buffer for Slab {
    fn clear(&mut self) {
        self.len = 0;
    }
}
