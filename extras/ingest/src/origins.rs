//! Where the rows of a batch came from.

/// Where each row of a batch came from.
///
/// ```
/// let rows = harewire_ingest::Rows::from_iter(["a", "b"]);
/// let keys: Vec<_> = rows.origins().iter().map(|it| (it.message_id, it.row_number)).collect();
/// assert_eq!(keys, [(None, 1), (None, 2)]);
/// ```
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Origins {{ messages: {} }}", messages.len())]
pub struct Origins {
    /// Each message's id and then its routing key.
    names: Vec<u8>,
    messages: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    rows: usize,
    id_len: usize,
    key_len: usize,
    redelivered: bool,
}

/// Where one row came from.
///
/// A row that comes again has the same `message_id` and `row_number`. So if publishers give each
/// message an id of its own, as a [`Writer`](crate::Writer) does, a database can drop repeats by
/// those two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin<'a> {
    /// The id of its message, unless that has none or an empty one.
    pub message_id: Option<&'a [u8]>,
    /// Its number among the rows of the message, from 1. Headers and blank lines do not count.
    pub row_number: usize,
    /// The routing key that the message was published with.
    pub routing_key: &'a [u8],
    /// Whether the broker has delivered the message before. The sink may not have seen it then.
    pub redelivered: bool,
}

impl Origins {
    /// An origin for each row of the batch, in the same order.
    pub fn iter(&self) -> impl Iterator<Item = Origin<'_>> + Clone + Send + Sync {
        let firsts = self.messages.iter().scan(&self.names[..], |names, entry| {
            let (id, rest) = names.split_at(entry.id_len);
            let (routing_key, rest) = rest.split_at(entry.key_len);
            *names = rest;
            Some((entry, (!id.is_empty()).then_some(id), routing_key))
        });
        firsts.flat_map(|(&Entry { rows, redelivered, .. }, message_id, routing_key)| {
            let origin =
                move |row_number| Origin { message_id, row_number, routing_key, redelivered };
            (1..rows + 1).map(origin)
        })
    }

    /// Adds the first `rows` of a message.
    #[inline]
    pub(crate) fn push(&mut self, rows: usize, id: &[u8], key: &[u8], redelivered: bool) {
        self.names.extend_from_slice(id);
        self.names.extend_from_slice(key);
        self.messages.push(Entry { rows, id_len: id.len(), key_len: key.len(), redelivered });
    }
}
