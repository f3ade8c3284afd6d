//! The traffic of F9 and F10: keys of 4 to 40 bytes, bodies of 10 to 250, and headers on half.

use std::sync::LazyLock;

use harewire_client::codec::amqp::{PropertiesBuf, PropertyFields, TableBuf};

const LONG_KEY: &str = "orders.eu.created.retail.priority.resent";

pub(crate) const ATTEMPT: (&str, i32) = ("attempt", 1);
pub(crate) const TEXT_HEADERS: [(&str, &str); 2] = [
    ("tenant", "acme-corp"),
    ("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"),
];

#[derive(Debug)]
pub(crate) struct Varied {
    pub(crate) key: &'static str,
    pub(crate) body_len: usize,
    pub(crate) has_headers: bool,
}

/// One block of messages, from Knuth's linear congruential generator.
pub(crate) static VARIED: LazyLock<Vec<Varied>> = LazyLock::new(|| {
    let mut state = 0u64;
    let mut below = |bound| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    let message = |_| Varied {
        key: &LONG_KEY[..4 + below(37)],
        body_len: 10 + below(241),
        has_headers: below(2) == 1,
    };
    (0..2000).map(message).collect()
});

pub(crate) static WITH_HEADERS: LazyLock<PropertiesBuf> = LazyLock::new(|| {
    let first = TableBuf::new().with(ATTEMPT.0, ATTEMPT.1);
    let headers = TEXT_HEADERS.iter().fold(first, |table, &(name, text)| table?.with(name, text));
    let headers = headers.expect("the names are short");
    let fields = PropertyFields {
        headers: Some(headers.view()),
        delivery_mode: Some(2),
        ..Default::default()
    };
    PropertiesBuf::new(&fields).expect("there are no strings")
});
