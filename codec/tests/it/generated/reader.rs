//! Reading bytes to the JSON that they mean, without the codec.

use std::collections::BTreeSet;

use serde_json::{Map, Value as Json, json};

pub(super) struct Reader<'a> {
    pub(super) rest: &'a [u8],
    /// The table tags or format codes that have been read.
    pub(super) types: BTreeSet<u8>,
}

pub(super) fn hex_of(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl<'a> Reader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, types: BTreeSet::new() }
    }

    pub(super) fn take(&mut self, len: usize) -> &'a [u8] {
        self.rest.split_off(..len).expect("the bytes end too soon")
    }

    pub(super) fn unsigned(&mut self, width: usize) -> u64 {
        self.take(width).iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub(super) fn signed(&mut self, width: usize) -> i64 {
        let spare = 64 - 8 * width;
        (self.unsigned(width) << spare) as i64 >> spare
    }

    pub(super) fn float(&mut self, width: usize) -> Json {
        let (digits, bits) = (hex_of(&self.rest[..width]), self.unsigned(width));
        let value =
            if width == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
        if f64::is_finite(value) { json!(value) } else { json!({"hex": digits}) }
    }

    /// Bytes behind a length of `width` bytes.
    pub(super) fn sized(&mut self, width: usize) -> &'a [u8] {
        let len = self.unsigned(width);
        self.take(len as usize)
    }

    pub(super) fn text(&mut self, width: usize) -> Json {
        text(self.sized(width))
    }

    /// Reads what lies behind a length of `width` bytes, all of which `read` must take.
    pub(super) fn inside<T>(&mut self, width: usize, read: impl FnOnce(&mut Self) -> T) -> T {
        let contents = self.sized(width);
        let after = std::mem::replace(&mut self.rest, contents);
        let value = read(self);
        assert_eq!(std::mem::replace(&mut self.rest, after), [0; 0], "bytes are left over");
        value
    }

    /// Reads a layout such as `ticket:u16 queue:str`. `field` reads the kinds that are no plain
    /// numbers. A `?` marks a field that may be missing at the end, and `a,b:bits` is one octet.
    pub(super) fn record(&mut self, layout: &str, field: fn(&mut Self, &str) -> Json) -> Json {
        let mut fields = Map::new();
        for (name, kind) in layout.split_whitespace().map(|item| item.split_once(':').unwrap()) {
            let value = match kind.trim_end_matches('?') {
                _ if kind.ends_with('?') && self.rest.is_empty() => continue,
                "bits" => {
                    let octet = self.unsigned(1);
                    let bits = name.split(',').zip(0..);
                    fields
                        .extend(bits.map(|(name, at)| (name.into(), json!(octet >> at & 1 == 1))));
                    continue;
                }
                "u8" => json!(self.unsigned(1)),
                "u16" => json!(self.unsigned(2)),
                "i16" => json!(self.signed(2)),
                "u32" => json!(self.unsigned(4)),
                "u64" => json!(self.unsigned(8)),
                "i64" => json!(self.signed(8)),
                other => field(self, other),
            };
            fields.insert(name.into(), value);
        }
        fields.into()
    }
}

pub(super) fn text(bytes: &[u8]) -> Json {
    str::from_utf8(bytes).map_or(json!({"hex": hex_of(bytes)}), |text| json!(text))
}
