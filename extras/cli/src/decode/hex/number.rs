//! The numbers of a list, which may be decimal or hex.

use super::error::Problem;

/// How many numbers may wait for one that shows their radix.
const MAX_UNDECIDED: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Radix {
    Decimal,
    Hex,
}

/// How numbers with no `0x` are read.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    /// What the user has said.
    pub(crate) radix: Option<Radix>,
    /// Whether some bytes make sense, for when the digits allow both radixes.
    pub(crate) is_sound: fn(&[u8]) -> bool,
}

impl Default for Reading {
    fn default() -> Self {
        Self { radix: None, is_sound: |_| false }
    }
}

/// All the lists of one input have the same radix.
pub(super) struct Numbers {
    reading: Reading,
    /// Both readings of the numbers that have come while the radix is not known.
    decimal: Vec<u8>,
    hex: Vec<u8>,
}

impl Numbers {
    pub(super) fn new(reading: Reading) -> Self {
        Self { reading, decimal: Vec::new(), hex: Vec::new() }
    }

    pub(super) fn push(
        &mut self,
        word: &str,
        column: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Problem> {
        let radix = match (self.reading.radix, value(word, Radix::Decimal), value(word, Radix::Hex))
        {
            (Some(radix), ..) => radix,
            (None, Some(decimal), Some(hex)) => {
                self.decimal.push(decimal);
                self.hex.push(hex);
                return if self.hex.len() < MAX_UNDECIDED { Ok(()) } else { self.end_list(out) };
            }
            (None, Some(_), None) => self.settle(Radix::Decimal, out),
            (None, None, Some(_)) => self.settle(Radix::Hex, out),
            (None, None, None) => return Err(Problem::NotByte { column, radix: None }),
        };
        // Decimal numbers are padded with zeros now and then, though that is no sign of them.
        let unpadded = || {
            value(word.trim_start_matches('0'), radix)
                .or(word.bytes().all(|it| it == b'0').then_some(0))
        };
        let byte = value(word, radix).or_else(unpadded);
        out.push(byte.ok_or(Problem::NotByte { column, radix: Some(radix) })?);
        Ok(())
    }

    /// Returns the numbers that are still waiting, in the one radix in which they make sense.
    pub(super) fn end_list(&mut self, out: &mut Vec<u8>) -> Result<(), Problem> {
        if self.decimal == self.hex {
            self.decimal.clear();
            out.append(&mut self.hex);
            return Ok(());
        }
        match ((self.reading.is_sound)(&self.decimal), (self.reading.is_sound)(&self.hex)) {
            (true, false) => self.settle(Radix::Decimal, out),
            (false, true) => self.settle(Radix::Hex, out),
            _ => return Err(Problem::Ambiguous),
        };
        Ok(())
    }

    fn settle(&mut self, radix: Radix, out: &mut Vec<u8>) -> Radix {
        let (decimal, hex) = (std::mem::take(&mut self.decimal), std::mem::take(&mut self.hex));
        out.extend(if radix == Radix::Decimal { decimal } else { hex });
        *self.reading.radix.insert(radix)
    }
}

/// Whether a word has the form of a byte, though its value may be too large.
pub(super) fn is_number(word: &str) -> bool {
    let (_, is_prefixed, digits) = parts(word);
    match digits.len() {
        1 | 2 => digits.bytes().all(|digit| digit.is_ascii_hexdigit()),
        3 => !is_prefixed && digits.bytes().all(|digit| digit.is_ascii_digit()),
        _ => false,
    }
}

/// The byte that a word stands for, if a program would print it so in that radix.
fn value(word: &str, radix: Radix) -> Option<u8> {
    let (is_negative, is_prefixed, digits) = parts(word);
    let magnitude = match radix {
        _ if is_prefixed => u8::from_str_radix(digits, 16).ok()?,
        Radix::Hex if !is_negative && digits.len() <= 2 => u8::from_str_radix(digits, 16).ok()?,
        Radix::Decimal if digits == "0" || !digits.starts_with('0') => digits.parse().ok()?,
        _ => return None,
    };
    // Java's bytes have a sign.
    if is_negative { (magnitude <= 128).then(|| magnitude.wrapping_neg()) } else { Some(magnitude) }
}

/// Whether a word has a minus and `0x`, and its digits without a suffix such as `u8` or `.toByte`.
fn parts(word: &str) -> (bool, bool, &str) {
    let unsigned = word.strip_prefix('-');
    let rest = unsigned.unwrap_or(word);
    let bare = rest.strip_prefix("0x").or(rest.strip_prefix("0X"));
    let rest = bare.unwrap_or(rest);
    let (digits, suffix) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_hexdigit()).unwrap_or(rest.len()));
    let is_suffix = match suffix.as_bytes() {
        [] | [b'_' | b'u' | b'U' | b'i' | b'y', ..] => true,
        [b'.', next, ..] => next.is_ascii_alphabetic(),
        _ => false,
    };
    // A word such as `bytes` starts with a digit of hex too.
    let is_word =
        !suffix.is_empty() && bare.is_none() && !digits.bytes().all(|it| it.is_ascii_digit());
    (unsigned.is_some(), bare.is_some(), if is_suffix && !is_word { digits } else { "" })
}
