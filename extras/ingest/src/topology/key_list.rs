//! Reading `routing_key_list`.

use std::num::NonZeroU32;

use harewire_client::codec::amqp::TableBuf;

use crate::{ExchangeType, Settings};

/// Of a name or a key, in bytes.
pub(super) const MAX_NAME: usize = 255;
/// The broker keeps an entry for each unit of weight.
const MAX_WEIGHT: u32 = 10_000;

/// The keys that bind a table to its public exchange, and the arguments that each binding has.
pub(super) fn bindings(settings: &Settings) -> Result<(Vec<String>, TableBuf), String> {
    let list = &settings.routing_key_list;
    let items: Vec<_> = list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    let keys = match settings.exchange_type {
        None | Some(ExchangeType::Fanout) => vec![String::new()],
        Some(ExchangeType::ConsistentHash) => {
            let weight = match items[..] {
                [] => Some(1),
                [weight] => weight.parse().ok().map(NonZeroU32::get).filter(|&n| n <= MAX_WEIGHT),
                _ => None,
            };
            let why = || format!("{list:?} is not the table's weight, from 1 to {MAX_WEIGHT}");
            vec![weight.ok_or_else(why)?.to_string()]
        }
        _ if items.is_empty() => return Err("this exchange_type needs one".into()),
        Some(ExchangeType::Headers) => return Ok((vec![String::new()], headers(&items)?)),
        Some(ExchangeType::Direct | ExchangeType::Topic) => {
            items.into_iter().map(str::to_owned).collect()
        }
    };
    match keys.iter().find(|key| key.len() > MAX_NAME) {
        Some(key) => Err(format!("a key has {} bytes, and the most is {MAX_NAME}", key.len())),
        None => Ok((keys, TableBuf::new())),
    }
}

/// All pairs go in one binding: a binding for each would turn `all` into `any`.
fn headers(items: &[&str]) -> Result<TableBuf, String> {
    let mut pairs = std::collections::BTreeMap::new();
    for item in items {
        let pair = item.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
        let (name, value) =
            pair.filter(|pair| !pair.0.is_empty()).ok_or(format!("{item:?} is not NAME=VALUE"))?;
        if pairs.insert(name, value).is_some() {
            return Err(format!("the header {name:?} is given twice"));
        }
    }
    let mode = pairs.remove("x-match").unwrap_or("all");
    if !["all", "any", "all-with-x", "any-with-x"].contains(&mode) {
        return Err(format!("x-match is {mode:?}, not all, any, all-with-x or any-with-x"));
    }
    if let Some(name) = pairs.keys().find(|name| name.starts_with("x-") && !mode.ends_with("-x")) {
        return Err(format!("the broker ignores {name:?} unless x-match is {mode}-with-x"));
    }
    if pairs.is_empty() {
        return Err("it names no header to match".into());
    }
    pairs.insert("x-match", mode);
    let table =
        pairs.into_iter().try_fold(TableBuf::new(), |all, (name, value)| all.with(name, value));
    table.map_err(|error| error.to_string())
}
