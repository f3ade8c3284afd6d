//! Choosing a super stream's partition.

/// Returns the hash that the Java, .NET, Go and JavaScript clients route by: 32-bit MurmurHash3
/// with the seed 104729.
pub fn routing_hash(key: impl AsRef<[u8]>) -> u32 {
    murmur3::murmur3_32_of_slice(key.as_ref(), 104_729)
}

/// Returns the index of the partition that the Java, .NET, Go and JavaScript clients send `key` to,
/// in the order that the broker lists them. Returns `None` if there are no partitions.
///
/// ```
/// assert_eq!(harewire_codec::stream::partition_for("order-12345", 5), Some(3));
/// ```
pub fn partition_for(key: impl AsRef<[u8]>, partitions: usize) -> Option<usize> {
    (routing_hash(key) as usize).checked_rem(partitions)
}
