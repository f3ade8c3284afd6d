//! How a key picks a partition.

use std::{fmt, sync::Arc};

/// How a key picks a super stream's partition.
#[derive(Clone)]
pub struct Routing(pub(super) Rule);

type Pick = dyn Fn(&str, usize) -> usize + Send + Sync;

#[derive(Clone)]
pub(super) enum Rule {
    Hash,
    BindingKey,
    Custom(Arc<Pick>),
}

impl Routing {
    /// Routes by the key's hash, to the same partition as in the Java, .NET, Go and JavaScript
    /// clients. Python's rstream (1.1.1) hashes differently.
    pub fn hash() -> Self {
        Self(Rule::Hash)
    }

    /// Routes to every partition that is bound with the key. The broker is asked once for each key.
    pub fn binding_key() -> Self {
        Self(Rule::BindingKey)
    }

    /// Routes to the partition whose index `pick` returns, from the key and the number of
    /// partitions.
    pub fn custom(pick: impl Fn(&str, usize) -> usize + Send + Sync + 'static) -> Self {
        Self(Rule::Custom(Arc::new(pick)))
    }
}

impl fmt::Debug for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Rule::Hash => "Hash",
            Rule::BindingKey => "BindingKey",
            Rule::Custom(_) => "Custom",
        })
    }
}
