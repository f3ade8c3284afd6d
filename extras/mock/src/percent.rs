//! Percent coding, for URIs and for the addresses of AMQP 1.0.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, percent_decode, percent_encode};

/// All but the unreserved characters of RFC 3986.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn escape(text: &[u8]) -> PercentEncode<'_> {
    percent_encode(text, ESCAPED)
}

/// Undoes [`escape`], unless a `%` lacks its two digits.
pub(crate) fn unescape(text: &[u8]) -> Option<Vec<u8>> {
    // The library passes such a `%` through. Each valid escape shortens the text by two bytes.
    let plain: Vec<u8> = percent_decode(text).collect();
    let escapes = text.iter().filter(|&&byte| byte == b'%').count();
    (plain.len() + 2 * escapes == text.len()).then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_escapes_are_undone() {
        assert_eq!(escape(b"a-._~ /%\xff").to_string(), "a-._~%20%2F%25%FF");
        assert_eq!(unescape(b"a+%2f%2541%FF").unwrap(), b"a+/%41\xff");
        for broken in ["%", "a%4", "%4g", "%%41"] {
            assert_eq!(unescape(broken.as_bytes()), None, "{broken}");
        }
    }
}
