//! Reading one word as a byte, in decimal or in hex.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Radix {
    Decimal,
    Hex,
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
pub(super) fn value(word: &str, radix: Radix) -> Option<u8> {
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
