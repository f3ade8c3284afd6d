//! Recognising a header row. It is known by its names and not by its place, so a message may come
//! with or without one, and files may be joined.

use super::dialect::Dialect;

/// Whether `row` is exactly `names`. It is an error if it has them in another order or case, since
/// fields are taken by position.
#[inline]
pub(super) fn is_header(row: &str, dialect: Dialect, names: &[String]) -> Result<bool, String> {
    let fields = || dialect.fields(row).map(|field| field.trim_matches([' ', '"']));
    let is_name = |field: &str| names.iter().any(|name| name.eq_ignore_ascii_case(field));
    if names.is_empty() || !fields().all(is_name) {
        return Ok(false);
    }
    if fields().eq(names.iter().map(String::as_str)) {
        return Ok(true);
    }
    if names.iter().all(|name| fields().any(|field| name.eq_ignore_ascii_case(field))) {
        return Err(format!("the header is {row:?}, but column_names is {:?}", names.join(",")));
    }
    Ok(false)
}
