//! Byte-order marks, which are passed over in UTF-8 and give UTF-16 away.

pub(super) const BOM: &str = "\u{feff}";
pub(crate) const UTF16: &str = "the text is UTF-16; save it as UTF-8";

pub(crate) fn has_utf16_mark(text: &[u8]) -> bool {
    matches!(text, [0xff, 0xfe, ..] | [0xfe, 0xff, ..])
}
