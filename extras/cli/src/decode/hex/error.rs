//! Why text cannot be read as bytes. No message quotes the text, which may spell a password.

/// The most bytes that one `*` may stand for: the largest frame.
pub(super) const MAX_REPEAT: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the input is text, but no line of it is hex")]
    NoHex,
    #[error("cannot read the hex in line {0}{1}")]
    Hex(u64, Problem),
    #[error("cannot read the list in line {0}{1}")]
    List(u64, Problem),
}

/// What is wrong in a line. Its message follows the line's number.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error(", column {column}: this is not a hex digit")]
    NotHex { column: usize },
    #[error(
        ", column {column}: an odd number of digits, where each byte needs two (for decimal \
         numbers, pass --radix decimal)"
    )]
    OddDigits { column: usize },
    #[error(", column {column}: this escape is incomplete, or is not that of a byte")]
    Escape { column: usize },
    #[error(", column {column}: a character outside ASCII, whose bytes are not known")]
    NotAscii { column: usize },
    #[error(", column {column}: \\x takes two digits; if the rest is text, put it all in quotes")]
    Mixed { column: usize },
    #[error(", column {column}: this is not a byte")]
    NotByte { column: usize },
    #[error(", column {column}: this is not a byte in {radix}, as the list is read")]
    OtherRadix { column: usize, radix: &'static str },
    #[error(": its numbers could be decimal or hex; pass --radix decimal or --radix hex")]
    Ambiguous,
    #[error(": its quote is not closed; join wrapped lines")]
    OpenString,
    #[error(": the ... shows that bytes were left out")]
    Shortened,
    #[error(": its offset should be {expected:#x}, so a row is missing, repeated or damaged")]
    Offset { expected: u64 },
    #[error(": a * needs a row before it and an offset after it")]
    OpenRepeat,
    #[error(": the * before it stands for more than the limit of {MAX_REPEAT} bytes")]
    LongRepeat,
    #[error(": it is too long to be a row of a dump")]
    LongRow,
    #[error(": it shows little-endian words instead of bytes; use `hexdump -C` or plain `xxd`")]
    Words,
    #[error(
        ": it is the other direction of the connection; show one direction in Wireshark's Follow \
         window, or save the capture itself"
    )]
    TwoDirections,
}
