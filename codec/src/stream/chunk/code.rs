//! The compression ids and chunk types.

codes! {
    /// How a sub-entry batch is compressed. The wire has room for the ids 0 to 7.
    ///
    /// Each compression needs the Cargo feature of its name.
    Compression(u8), default NONE {
        /// Not compressed.
        NONE = 0 "none",
        /// A gzip member.
        GZIP = 1 "gzip",
        /// Snappy's framing format.
        SNAPPY = 2 "snappy",
        /// An LZ4 frame.
        LZ4 = 3 "lz4",
        /// A Zstandard frame.
        ZSTD = 4 "zstd",
    }
}

codes! {
    /// The type of a chunk.
    ChunkType(u8), default USER {
        /// Messages.
        USER = 0 "user",
        /// Changes to stored offsets and publisher sequences. It takes an offset of its own.
        TRACKING_DELTA = 1 "tracking-delta",
        /// All stored offsets and publisher sequences. It takes an offset of its own.
        TRACKING_SNAPSHOT = 2 "tracking-snapshot",
    }
}
