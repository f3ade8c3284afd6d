//! Reading `routing_key_list`.

use harewire_client::codec::amqp::{TableBuf, Value};

use crate::{ExchangeType, Settings};

/// Of a name or a key, in bytes.
pub(super) const MAX_NAME: usize = 255;
/// The broker keeps an entry for each unit of weight.
const MAX_WEIGHT: u32 = 10_000;

/// Each such value doubles the number of bindings.
const MAX_TYPED_VALUES: usize = 10;

/// A routing key, and the headers to match.
pub(super) type Binding = (String, TableBuf);

pub(super) fn keyed(key: &str) -> Binding {
    (key.into(), TableBuf::new())
}

/// Returns the bindings by which a table takes messages from its public exchange.
pub(super) fn bindings(settings: &Settings) -> Result<Vec<Binding>, String> {
    let list = &settings.routing_key_list;
    let mut items: Vec<_> = list.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
    items.sort_unstable();
    match settings.exchange_type {
        None | Some(ExchangeType::Fanout) if items.is_empty() => Ok(vec![keyed("")]),
        None | Some(ExchangeType::Fanout) => {
            Err("the table would get every message; set exchange_type to direct, topic or \
                 headers, or leave the list out"
                .into())
        }
        Some(ExchangeType::ConsistentHash) if items.is_empty() => Ok(vec![keyed("1")]),
        Some(ExchangeType::ConsistentHash) => match items.join(",").parse() {
            Ok(weight @ 1..=MAX_WEIGHT) => Ok(vec![keyed(&weight.to_string())]),
            _ => Err(format!("{list:?} is not the table's weight, from 1 to {MAX_WEIGHT}")),
        },
        _ if items.is_empty() => Err("this exchange_type needs one".into()),
        Some(ExchangeType::Headers) => headers(&items),
        _ => match items.iter().find(|key| key.len() > MAX_NAME) {
            Some(key) => Err(format!("a key has {} bytes, and the most is {MAX_NAME}", key.len())),
            None => Ok(items.into_iter().map(keyed).collect()),
        },
    }
}

/// FNV-1a. Brokers store it, and after a change here every table would rebuild its routes once.
pub(super) fn digest(bindings: &[Binding]) -> u64 {
    let bytes = bindings.iter().flat_map(|it| [it.0.as_bytes(), b",", it.1.view().as_bytes()]);
    let add = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.flatten().fold(0xcbf2_9ce4_8422_2325, add)
}

/// Each binding has all the pairs, since one for each pair would turn `all` into `any`. The broker
/// does not match `"2020"` with 2020, so there is a binding for each mix of text and typed values.
fn headers(items: &[&str]) -> Result<Vec<Binding>, String> {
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
    let typed_values = pairs.values().filter_map(|text| typed(text)).count();
    let mixes = match typed_values {
        1.. if mode.starts_with("any") => vec![0, u32::MAX],
        ..=MAX_TYPED_VALUES => (0..1 << typed_values).collect(),
        _ => return Err(format!("at most {MAX_TYPED_VALUES} values may be numbers or booleans")),
    };
    let binding = |mut mix: u32| {
        let mut headers = TableBuf::new();
        for (&name, &text) in &pairs {
            let value = typed(text).filter(|_| {
                mix = mix.rotate_right(1);
                mix >> 31 == 1
            });
            headers.push(name, value.unwrap_or(text.into())).map_err(|error| error.to_string())?;
        }
        Ok((String::new(), headers))
    };
    mixes.into_iter().map(binding).collect()
}

/// The number or boolean that is written as `text`. `007` is only text.
fn typed(text: &str) -> Option<Value<'static>> {
    match serde_json::from_str(text).ok()? {
        serde_json::Value::Bool(truth) => Some(truth.into()),
        serde_json::Value::Number(number) if number.is_f64() => number.as_f64().map(Value::from),
        other => other.as_i64().map(Value::from),
    }
}
