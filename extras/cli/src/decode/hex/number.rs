//! The numbers of a list, which may be decimal or hex.

use regex::regex;

use super::error::Problem;

/// How many numbers may wait for one that shows their radix.
const MAX_UNDECIDED: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Radix {
    Decimal,
    Hex,
}

/// A word that has the form of a byte, with its value in each radix in which it is one.
pub(super) struct Number {
    column: usize,
    decimal: Option<u8>,
    hex: Option<u8>,
    /// Whether it starts with a zero that a decimal number would not need.
    is_padded: bool,
}

impl Number {
    pub(super) fn parse(word: &str, column: usize) -> Option<Self> {
        let form = regex!(
            r"(?x) ^ (-?) (?: (0[xX] [[:xdigit:]]{1,2}) | ([0-9]{1,3}) | ([[:xdigit:]]{1,2}) $ )
            (?: $ | [_uUiy] | \.[[:alpha:]] )  # A suffix such as u8 or .toByte"
        );
        let (_, [minus, digits]) = form.captures(word)?.extract();
        let (decimal, hex) = match digits.split_once(['x', 'X']) {
            Some((_, digits)) => [u8::from_str_radix(digits, 16).ok(); 2].into(),
            None if digits.len() > 2 || minus == "-" => (digits.parse().ok(), None),
            None => (digits.parse().ok(), u8::from_str_radix(digits, 16).ok()),
        };
        // Java's bytes have a sign.
        let signed =
            |it: u8| if minus == "-" { (it <= 128).then(|| it.wrapping_neg()) } else { Some(it) };
        let is_padded = digits.len() == 2 && digits.starts_with('0');
        Some(Self {
            column,
            decimal: decimal.and_then(signed),
            hex: hex.and_then(signed),
            is_padded,
        })
    }
}

/// Reads numbers in the one radix that all the lists of an input have.
#[derive(Clone)]
pub(crate) struct Numbers {
    pub(super) radix: Option<Radix>,
    is_valid: fn(&[u8]) -> bool,
    /// Both readings of the numbers that have come while the radix is not known.
    decimal: Vec<u8>,
    hex: Vec<u8>,
}

impl Numbers {
    /// `is_valid` checks a reading of the list, which decides when the digits allow both radixes.
    pub(crate) fn new(radix: Option<Radix>, is_valid: fn(&[u8]) -> bool) -> Self {
        Self { radix, is_valid, decimal: Vec::new(), hex: Vec::new() }
    }

    pub(super) fn push(&mut self, number: Number, out: &mut Vec<u8>) -> Result<(), Problem> {
        let Number { column, decimal, hex, is_padded } = number;
        let radix = match (self.radix, decimal, hex) {
            (Some(radix), ..) => radix,
            (None, Some(decimal), Some(hex)) if !is_padded => {
                self.decimal.push(decimal);
                self.hex.push(hex);
                return if self.hex.len() < MAX_UNDECIDED { Ok(()) } else { self.end_list(out) };
            }
            (None, _, Some(_)) => self.settle(Radix::Hex, out),
            (None, Some(_), None) => self.settle(Radix::Decimal, out),
            (None, None, None) => return Err(Problem::NotByte { column }),
        };
        let (byte, radix) = if radix == Radix::Hex { (hex, "hex") } else { (decimal, "decimal") };
        out.push(byte.ok_or(Problem::OtherRadix { column, radix })?);
        Ok(())
    }

    /// Appends the numbers that are still waiting, in the one radix in which they make sense.
    pub(super) fn end_list(&mut self, out: &mut Vec<u8>) -> Result<(), Problem> {
        if self.decimal == self.hex {
            self.decimal.clear();
            out.append(&mut self.hex);
            return Ok(());
        }
        match ((self.is_valid)(&self.decimal), (self.is_valid)(&self.hex)) {
            (true, false) => self.settle(Radix::Decimal, out),
            (false, true) => self.settle(Radix::Hex, out),
            _ => return Err(Problem::Ambiguous),
        };
        Ok(())
    }

    fn settle(&mut self, radix: Radix, out: &mut Vec<u8>) -> Radix {
        let (decimal, hex) = (std::mem::take(&mut self.decimal), std::mem::take(&mut self.hex));
        out.extend(if radix == Radix::Decimal { decimal } else { hex });
        *self.radix.insert(radix)
    }
}
