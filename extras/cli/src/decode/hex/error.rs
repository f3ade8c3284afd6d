//! Why text cannot be read as bytes.

use std::fmt;

use super::radix::Radix;

/// The most bytes that one `*` may stand for: the largest frame.
pub(super) const MAX_REPEAT: u64 = 256 << 20;

/// Text that cannot be read. It never quotes the text, which may spell a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Error {
    pub(super) line: u64,
    pub(super) problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Problem {
    NoHex,
    NotHex { column: usize },
    OddDigits { column: usize },
    Escape { column: usize },
    NotAscii { column: usize },
    Mixed { column: usize },
    NotByte { column: usize, radix: Option<Radix> },
    Ambiguous,
    OpenString,
    Shortened,
    Offset { expected: u64 },
    OpenRepeat,
    LongRepeat,
    LongRow,
    Words,
    TwoDirections,
}

impl Error {
    /// Whether the text is sound, and only the user can say how to read it.
    pub(crate) fn is_ambiguous(&self) -> bool {
        self.problem == Problem::Ambiguous
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.problem {
            Problem::NoHex => {}
            Problem::NotByte { .. } | Problem::Ambiguous => {
                write!(f, "cannot read the list in line {}", self.line)?;
            }
            _ => write!(f, "cannot read the hex in line {}", self.line)?,
        }
        match self.problem {
            Problem::NoHex => f.write_str("the input is text, but no line of it is hex"),
            Problem::NotHex { column } => write!(f, ", column {column}: this is not a hex digit"),
            Problem::OddDigits { column } => write!(
                f,
                ", column {column}: an odd number of digits, where each byte needs two (for \
                 decimal numbers, give --radix decimal)"
            ),
            Problem::Escape { column } => {
                write!(f, ", column {column}: this escape is incomplete, or is not that of a byte")
            }
            Problem::NotAscii { column } => {
                write!(f, ", column {column}: a character outside ASCII, whose bytes are not known")
            }
            Problem::Mixed { column } => write!(
                f,
                ", column {column}: \\x takes two digits; if the rest is text, put it all in quotes"
            ),
            Problem::NotByte { column, radix } => {
                let radix = match radix {
                    Some(Radix::Decimal) => " in decimal, as the list is read",
                    Some(Radix::Hex) => " in hex, as the list is read",
                    None => "",
                };
                write!(f, ", column {column}: this is not a byte{radix}")
            }
            Problem::Ambiguous => f.write_str(
                ": its numbers could be decimal or hex; give --radix decimal or --radix hex",
            ),
            Problem::OpenString => f.write_str(": its quote is not closed; join wrapped lines"),
            Problem::Shortened => f.write_str(": the ... shows that bytes were left out"),
            Problem::Offset { expected } => write!(
                f,
                ": its offset should be {expected:#x}, so a row is missing, repeated or damaged"
            ),
            Problem::OpenRepeat => {
                f.write_str(": a * needs a row before it and an offset after it")
            }
            Problem::LongRepeat => {
                write!(f, ": a * stands for more than the limit of {} bytes", MAX_REPEAT)
            }
            Problem::LongRow => f.write_str(": it is too long to be a row of a dump"),
            Problem::Words => f.write_str(
                ": it shows little-endian words instead of bytes; use `hexdump -C` or plain `xxd`",
            ),
            Problem::TwoDirections => f.write_str(
                ": it is the other direction of the connection; show one direction in Wireshark's \
                 Follow window, or save the capture itself",
            ),
        }
    }
}

impl std::error::Error for Error {}
