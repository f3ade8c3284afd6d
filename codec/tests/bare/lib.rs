//! What the codec does with no features. Run it with
//! `cargo test --manifest-path codec/tests/bare/Cargo.toml`.
#![cfg_attr(not(test), no_std)]
#![cfg(test)]

use harewire_codec::stream::{Batch, BatchBuilder, ChunkBuf, ChunkHeader, Compression, Scratch};

#[test]
fn a_disabled_compression_is_an_error_that_names_its_feature() {
    for (id, feature) in (1..).zip(["gzip", "snappy", "lz4", "zstd"]) {
        let compression = Compression(id);
        let cause = format!("the `{feature}` feature of harewire-codec is not enabled");

        let error = BatchBuilder::new(compression).finish().unwrap_err();
        assert_eq!(error.to_string(), format!("cannot write a batch: {cause}"));

        let batch = Batch { compression, ..Batch::default() };
        let error = batch.records(&mut Scratch::new()).unwrap_err();
        assert_eq!(error.to_string(), format!("cannot read a batch at byte 0: {cause}"));
    }
}

#[test]
fn chunks_and_uncompressed_batches_need_no_feature() {
    let mut batch = BatchBuilder::new(Compression::NONE);
    batch.push("a").unwrap();
    let mut chunk = ChunkBuf::new(ChunkHeader::new(7, 0));
    chunk.push_entry(batch.finish().unwrap().into()).unwrap();

    let mut scratch = Scratch::new();
    let mut records = chunk.view().records(&mut scratch).unwrap();
    let record = records.next_record().unwrap().unwrap();
    assert_eq!((record.offset, record.data), (7, &b"a"[..]));
}
