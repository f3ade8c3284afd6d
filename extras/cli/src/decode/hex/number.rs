//! The numbers of a list, which may be decimal or hex.

use super::error::Problem;
use super::radix::{Radix, value};

/// How many numbers may wait for one that shows their radix.
const MAX_UNDECIDED: usize = 64 * 1024;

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
