//! Round trips of generated frames and values.
//!
//! Each generator writes the bytes and the expected JSON side by side from the protocol's layouts,
//! with no help from the codec, so a mistake that its reader and writer share is still found.

mod commands;
mod methods;
mod values;

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::{Value as Json, json};

use crate::support::wire::sized;

/// Bytes, and what they mean.
type Sample = (Vec<u8>, Json);
type Samples = BoxedStrategy<Sample>;

fn hex_of(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `width` bytes, often at either end of the signed or unsigned range.
fn octets(width: usize) -> BoxedStrategy<Vec<u8>> {
    let edge = prop::sample::select(&[(0, 0), (0x7f, 0xff), (0x80, 0), (0xff, 0xff)][..]);
    let edge = edge.prop_map(move |(first, rest)| {
        (0..width).map(|at| if at == 0 { first } else { rest }).collect()
    });
    prop_oneof![1 => edge, 2 => vec(any::<u8>(), width)].boxed()
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn unsigned(width: usize) -> Samples {
    octets(width).prop_map(|bytes| (bytes.clone(), json!(big_endian(&bytes)))).boxed()
}

fn signed(width: usize) -> Samples {
    let spare = 64 - 8 * width;
    let read = move |bytes: &[u8]| json!((big_endian(bytes) << spare) as i64 >> spare);
    octets(width).prop_map(move |bytes| (bytes.clone(), read(&bytes))).boxed()
}

fn float(width: usize) -> Samples {
    let sample = move |bytes: Vec<u8>| {
        let bits = big_endian(&bytes);
        let value =
            if width == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
        let json =
            if f64::is_finite(value) { json!(value) } else { json!({"hex": hex_of(&bytes)}) };
        (bytes, json)
    };
    octets(width).prop_map(sample).boxed()
}

fn boolean() -> Samples {
    any::<bool>().prop_map(|value| (vec![value.into()], json!(value))).boxed()
}

fn fixed(bytes: &[u8], json: Json) -> Samples {
    Just((bytes.to_vec(), json)).boxed()
}

/// A string behind a length of `width` bytes, which is not always UTF-8.
fn text(width: usize) -> Samples {
    let bytes = prop_oneof![
        8 => vec(b'a'..=b'z', 0..40),
        3 => vec(any::<u8>(), 0..8),
        1 => vec(b'a'..=b'z', if width == 1 { 254..256 } else { 254..258 }),
    ];
    let sample = move |bytes: Vec<u8>| {
        let json =
            str::from_utf8(&bytes).map_or(json!({"hex": hex_of(&bytes)}), |text| json!(text));
        (sized(width, &bytes), json)
    };
    bytes.prop_map(sample).boxed()
}

/// Samples one after the other, as an array.
fn join(items: Vec<Sample>) -> Sample {
    let (bytes, json): (Vec<_>, Vec<_>) = items.into_iter().unzip();
    (bytes.concat(), json.into())
}

/// Samples that are objects one after the other, as one object.
fn merge(parts: Vec<Sample>) -> Sample {
    let (bytes, json): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
    let entries = json.iter().flat_map(|part| part.as_object().unwrap().clone());
    (bytes.concat(), Json::Object(entries.collect()))
}

fn named(name: &'static str, samples: Samples) -> Samples {
    samples.prop_map(move |(bytes, json)| (bytes, json!({name: json}))).boxed()
}

/// The fields of a layout such as `ticket:u16 queue:str`, each made by `field`.
fn record(layout: &'static str, field: fn(&'static str, &'static str) -> Samples) -> Samples {
    let fields = layout.split_whitespace().map(|item| item.split_once(':').unwrap());
    fields.map(|(name, kind)| field(name, kind)).collect::<Vec<_>>().prop_map(merge).boxed()
}
