//! The words of a command, and the values that they spell.

use std::fmt::Debug;
use std::str::FromStr;

use harewire_codec::Credentials;
use harewire_codec::amqp::{ArrayBuf, Decimal, PropertiesBuf, PropertyFields, TableBuf, Value};
use harewire_codec::stream::MapBuf;
use harewire_codec::{BStr, BString};

pub(super) struct Line<'a> {
    pub(super) command: &'a str,
    /// All that follows the command.
    pub(super) rest: &'a str,
    words: Vec<&'a str>,
    pairs: Vec<(&'a str, &'a str)>,
}

impl<'a> Line<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let (command, rest) = text.split_once(' ').unwrap_or((text, ""));
        let mut line = Self { command, rest, words: Vec::new(), pairs: Vec::new() };
        let unquote = |word| if word == "''" { "" } else { word };
        for word in rest.split_whitespace() {
            // The names that a broker makes up can end in base64's padding.
            match word.split_once('=').filter(|_| !word.starts_with("amq.")) {
                Some((name, value)) => line.pairs.push((name, unquote(value))),
                None => line.words.push(unquote(word)),
            }
        }
        line
    }

    /// An operand. One that is left out is empty.
    pub(super) fn word(&self, index: usize) -> &'a str {
        self.words.get(index).copied().unwrap_or("")
    }

    pub(super) fn name(&self, index: usize) -> &'a BStr {
        self.word(index).into()
    }

    pub(super) fn number<T: FromStr<Err: Debug>>(&self, index: usize) -> T {
        self.word(index).parse().unwrap()
    }

    /// An operand that is a list with commas, where `a*3` is `aaa` and `1..3` is `1,2,3`.
    pub(super) fn list(&self, index: usize) -> Vec<String> {
        let expand = |item: &str| match (item.split_once('*'), item.split_once("..")) {
            (Some((text, times)), _) => vec![text.repeat(times.parse().unwrap())],
            (_, Some((from, to))) => (from.parse::<u32>().unwrap()..=to.parse().unwrap())
                .map(|n| n.to_string())
                .collect(),
            _ => vec![item.to_owned()],
        };
        self.word(index).split(',').flat_map(expand).collect()
    }

    pub(super) fn credentials(&self) -> Credentials {
        let [user, password] = ["user", "password"].map(|name| self.text(name).unwrap_or("guest"));
        match (self.flag("anonymous"), self.flag("amqplain")) {
            (true, _) => Credentials::anonymous(),
            (_, true) => Credentials::amqplain(user, password),
            _ => Credentials::plain(user, password),
        }
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.words.contains(&name)
    }

    pub(super) fn text(&self, name: &str) -> Option<&'a str> {
        self.pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    pub(super) fn option<T: FromStr<Err: Debug>>(&self, name: &str) -> Option<T> {
        self.text(name).map(|text| text.parse().unwrap())
    }

    /// The pairs whose names do not start with a dot.
    pub(super) fn pairs(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.pairs.iter().copied().filter(|(name, _)| !name.starts_with('.'))
    }

    pub(super) fn map(&self) -> MapBuf {
        MapBuf::from_items(self.pairs()).unwrap()
    }

    pub(super) fn table(&self) -> TableBuf {
        let mut table = TableBuf::new();
        for (name, text) in self.pairs() {
            value(text, &mut |value| table.push(name, value).unwrap());
        }
        table
    }

    /// The pairs such as `.type=order` as properties, and the others as headers.
    pub(super) fn properties(&self) -> PropertiesBuf {
        let (headers, text) = (self.table(), |name| self.text(name).map(BStr::new));
        let fields = PropertyFields {
            content_type: text(".content-type"),
            content_encoding: text(".content-encoding"),
            headers: Some(headers.view()).filter(|table| !table.is_empty() || self.flag("headers")),
            delivery_mode: self.option(".delivery-mode"),
            priority: self.option(".priority"),
            correlation_id: text(".correlation-id"),
            reply_to: text(".reply-to"),
            expiration: text(".expiration"),
            message_id: text(".message-id"),
            timestamp: self.option(".timestamp"),
            kind: text(".type"),
            user_id: text(".user-id"),
            app_id: text(".app-id"),
            cluster_id: text(".cluster-id"),
        };
        PropertiesBuf::new(&fields).unwrap()
    }
}

/// Reads `7`, `true`, `void`, `text`, `[a,b]`, `{name:value}`, or a table's tag and a value, such
/// as `S:7`. `R:n` is a string of n bytes.
fn value(text: &str, take: &mut dyn FnMut(Value<'_>)) {
    let (mut array, mut table, long): (_, _, BString);
    take(match (text, text.split_once(':')) {
        _ if text.starts_with('[') => {
            array = ArrayBuf::new();
            for item in text[1..text.len() - 1].split_terminator(',') {
                value(item, &mut |value| array.push(value).unwrap());
            }
            Value::from(&array)
        }
        (_, Some((name, rest))) if name.starts_with('{') => {
            table = TableBuf::new();
            value(&rest[..rest.len() - 1], &mut |value| table.push(&name[1..], value).unwrap());
            Value::from(&table)
        }
        (_, Some(("S", text))) => text.into(),
        (_, Some(("x", text))) => text.as_bytes().into(),
        (_, Some(("R", len))) => {
            long = "r".repeat(len.parse().unwrap()).into();
            Value::String(long.as_ref())
        }
        (_, Some(("b", n))) => Value::I8(n.parse().unwrap()),
        (_, Some(("B", n))) => Value::U8(n.parse().unwrap()),
        (_, Some(("s", n))) => Value::I16(n.parse().unwrap()),
        (_, Some(("u", n))) => Value::U16(n.parse().unwrap()),
        (_, Some(("U", n))) => Value::SpecI16(n.parse().unwrap()),
        (_, Some(("I", n))) => Value::I32(n.parse().unwrap()),
        (_, Some(("i", n))) => Value::U32(n.parse().unwrap()),
        (_, Some(("L", n))) => Value::SpecI64(n.parse().unwrap()),
        (_, Some(("f", n))) => Value::F32(n.parse().unwrap()),
        (_, Some(("d", n))) => Value::F64(n.parse().unwrap()),
        (_, Some(("T", n))) => Value::Timestamp(n.parse().unwrap()),
        (_, Some(("D", n))) => Decimal { scale: 2, value: n.parse().unwrap() }.into(),
        ("true" | "false", _) => (text == "true").into(),
        ("void", _) => Value::Null,
        _ => text.parse::<i64>().map_or(text.into(), Value::I64),
    });
}

pub(super) fn hex(text: &str) -> Vec<u8> {
    let digits = text.replace('_', "");
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
        .collect()
}

/// The lines that a command returns, or the one line that says how the channel or connection ended.
pub(super) type Outcome = Result<Vec<String>, String>;
