//! A plain writer of the workloads' bytes, independent of the codec under test.

pub(crate) mod amqp;
pub(crate) mod stream;

/// Big-endian writing, by chained calls.
#[derive(Default)]
struct Writer(Vec<u8>);

impl Writer {
    fn raw(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend_from_slice(bytes.as_ref());
        self
    }

    fn u8(self, value: u8) -> Self {
        self.raw([value])
    }

    fn u16(self, value: u16) -> Self {
        self.raw(value.to_be_bytes())
    }

    fn u32(self, value: u32) -> Self {
        self.raw(value.to_be_bytes())
    }

    fn u64(self, value: u64) -> Self {
        self.raw(value.to_be_bytes())
    }

    /// Bytes behind an 8-bit length.
    fn short(self, bytes: impl AsRef<[u8]>) -> Self {
        self.u8(narrow(bytes.as_ref().len())).raw(bytes)
    }

    /// Bytes behind a 32-bit length.
    fn long(self, bytes: impl AsRef<[u8]>) -> Self {
        self.u32(narrow(bytes.as_ref().len())).raw(bytes)
    }
}

impl AsRef<[u8]> for Writer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn new() -> Writer {
    Writer::default()
}

fn narrow<T: TryFrom<usize>>(length: usize) -> T {
    T::try_from(length).ok().expect("the length fits its field")
}
