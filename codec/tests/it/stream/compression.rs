//! Sub-entry batches in each compression.

use harewire_codec::stream::{Batch, BatchBuilder, Compression, PublishBuilder, Scratch};
use harewire_codec::{DecodeErrorKind as Kind, EncodeErrorKind};

use crate::support::hex;
use crate::support::wire::COMPRESSIONS;

fn builder(compression: Compression, records: &[&[u8]]) -> BatchBuilder {
    let mut builder = BatchBuilder::new(compression);
    records.iter().for_each(|record| builder.push(record).unwrap());
    builder
}

fn read(batch: Batch<'_>) -> Result<Vec<Vec<u8>>, Kind> {
    let mut scratch = Scratch::new();
    Ok(batch.records(&mut scratch).map_err(|error| error.kind())?.map(Vec::from).collect())
}

#[test]
fn each_is_written_in_the_framing_of_the_official_clients() {
    // The LZ4 descriptor says: independent blocks of 64 KiB.
    let starts = ["1f8b", "ff060000734e61507059", "04224d18 6040", "28b52ffd"];
    for (compression, start) in COMPRESSIONS.into_iter().zip(starts) {
        let mut builder = builder(compression, &[b"hello"]);
        assert!(builder.finish().unwrap().stored.starts_with(&hex(start)), "{compression}");
    }
}

#[test]
fn one_builder_and_one_scratch_serve_batches_of_any_size() {
    let noise: Vec<u8> = (0..70_000u32)
        .map(|n| (n.wrapping_mul(n).wrapping_mul(2_654_435_761) >> 24) as u8)
        .collect();
    let batches: [&[&[u8]]; 4] = [&[&[7; 200_000], b"", b"end"], &[], &[&noise], &[b"a"]];
    let mut scratch = Scratch::new();
    for compression in COMPRESSIONS.into_iter().chain([Compression::NONE]) {
        let mut builder = BatchBuilder::new(compression);
        for records in batches {
            builder.clear();
            records.iter().for_each(|record| builder.push(record).unwrap());
            let len = records.iter().map(|record| 4 + record.len()).sum();
            assert_eq!((builder.len(), builder.uncompressed_length()), (records.len(), len));
            assert_eq!(builder.is_empty(), records.is_empty());
            let batch = builder.finish().unwrap();
            assert!(
                batch.records(&mut scratch).unwrap().eq(records.iter().copied()),
                "{compression}"
            );
        }
    }
}

#[test]
fn a_false_size_or_count_is_an_error() {
    for compression in COMPRESSIONS {
        let mut builder = builder(compression, &[&[7; 96]]);
        let batch = builder.finish().unwrap();
        let sized = |uncompressed_length| read(Batch { uncompressed_length, ..batch });
        assert_eq!(sized(101), Err(Kind::Mismatch { declared: 101, actual: 100 }), "{compression}");
        assert_eq!(sized(99), Err(Kind::TrailingBytes), "{compression}");
        assert_eq!(sized(0), Err(Kind::TrailingBytes), "{compression}");
        let miscounted = read(Batch { num_records: 2, ..batch });
        assert_eq!(miscounted, Err(Kind::Mismatch { declared: 2, actual: 1 }));
    }
}

#[test]
fn bytes_cut_from_or_added_to_the_compressed_data_are_an_error() {
    for compression in COMPRESSIONS {
        let mut builder = builder(compression, &[&[7; 96]]);
        let batch = builder.finish().unwrap();
        for len in 0..batch.stored.len() {
            assert!(
                read(Batch { stored: &batch.stored[..len], ..batch }).is_err(),
                "{compression} {len}"
            );
        }
        let stored = &[batch.stored, b"garbage after the end"].concat();
        assert_eq!(read(Batch { stored, ..batch }), Err(Kind::Corrupt), "{compression}");
    }
}

#[test]
fn several_frames_in_one_batch_are_joined() {
    for compression in COMPRESSIONS {
        let [first, second] = [b"a", b"b"]
            .map(|record| builder(compression, &[record]).finish().unwrap().stored.to_vec());
        let stored = &[first, second].concat();
        let batch = Batch { compression, num_records: 2, uncompressed_length: 10, stored };
        assert_eq!(read(batch).unwrap(), [b"a", b"b"], "{compression}");
    }
}

#[test]
fn a_zstd_frame_need_not_say_its_size() {
    // No content size, a window of 2 MiB, and one raw block.
    let stored = &hex("28b52ffd 00 58 290000 00000001 61");
    let batch =
        Batch { compression: Compression::ZSTD, num_records: 1, uncompressed_length: 5, stored };
    assert_eq!(read(batch).unwrap(), [b"a"]);
}

#[test]
fn an_unknown_compression_is_forwarded_but_never_made() {
    let error = builder(Compression(5), &[b"a"]).finish().unwrap_err();
    assert_eq!(error.kind(), EncodeErrorKind::UnknownCompression(5));

    let mut out = Vec::new();
    let mut publish = PublishBuilder::new(&mut out, 0, 0);
    let batch = |id| Batch { compression: Compression(id), ..Batch::default() };
    let error = publish.push_batch(1, batch(8)).unwrap_err();
    assert_eq!(error.kind(), EncodeErrorKind::UnknownCompression(8));
    publish.push_batch(1, batch(7)).unwrap();
    drop(publish);
    assert_eq!(out[13..], hex("0000000000000001 f0 0000 00000000 00000000"));
}

#[test]
fn a_batch_is_full_at_65535_records() {
    let mut builder = builder(Compression::NONE, &vec![&b""[..]; 65_535]);
    assert_eq!(builder.push("").unwrap_err().what(), "a batch's record count");
    assert_eq!(read(builder.finish().unwrap()).unwrap().len(), 65_535);
}
