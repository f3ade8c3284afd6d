//! The things that a handle can hold: the connection, a channel, a subscription or a publisher.

use std::collections::BTreeMap;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::refusals::Refusals;

/// Identifies a route, a queue of events or a request. The broker's ids are reused, but no key is
/// used twice in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(u64);

impl Key {
    /// The connection's own route and events.
    pub(crate) const MAIN: Self = Self(0);

    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// The routes of a connection. `I` is the broker's id, and `T` the protocol's part of a route.
pub(crate) struct Routes<I, T> {
    /// Those that still have an id or a handle.
    pub(crate) all: BTreeMap<Key, Route<I, T>>,
    /// Those that the broker may still know.
    by_id: BTreeMap<I, Key>,
}

pub(crate) struct Route<I, T> {
    pub(crate) id: I,
    pub(crate) ended: Option<Error>,
    pub(crate) refusals: Refusals,
    pub(crate) own: T,
    has_handle: bool,
}

impl<I: Copy + Default + Ord, T: Default> Routes<I, T> {
    pub(super) fn new() -> Self {
        let mut routes = Self { all: BTreeMap::new(), by_id: BTreeMap::new() };
        routes.add(Key::MAIN, I::default(), T::default());
        routes
    }

    pub(super) fn add(&mut self, key: Key, id: I, own: T) {
        let refusals = Refusals::default();
        self.all.insert(key, Route { id, ended: None, refusals, own, has_handle: true });
        self.by_id.insert(id, key);
    }

    #[inline]
    pub(crate) fn get(&mut self, key: Key) -> &mut Route<I, T> {
        self.all.get_mut(&key).expect("a route is kept while it has an id or a handle")
    }

    /// Returns a route, or why it has ended.
    #[inline]
    pub(crate) fn open(&mut self, key: Key) -> Result<&mut Route<I, T>> {
        let route = self.get(key);
        if let Some(cause) = &route.ended { Err(cause.seen()) } else { Ok(route) }
    }

    /// Returns the route that the broker means by `id`.
    #[inline]
    pub(crate) fn find(&self, id: I) -> Option<Key> {
        self.by_id.get(&id).copied()
    }

    /// Whether the broker may still know a route by its id.
    pub(crate) fn has_id(&self, key: Key) -> bool {
        self.all.get(&key).is_some_and(|route| self.find(route.id) == Some(key))
    }

    /// Notes that the broker no longer knows a route, whose id can now be another's.
    pub(crate) fn release_id(&mut self, key: Key) {
        let id = self.get(key).id;
        self.by_id.remove(&id);
        self.forget_if_unused(key);
    }

    pub(super) fn release_handle(&mut self, key: Key) {
        self.get(key).has_handle = false;
        self.forget_if_unused(key);
    }

    /// Returns a route, or for the connection every route.
    pub(super) fn under(&mut self, key: Key) -> impl Iterator<Item = (&Key, &mut Route<I, T>)> {
        self.all.range_mut(key..).take_while(move |(other, _)| key == Key::MAIN || key == **other)
    }

    /// Fails with the unseen refusals [`under`](Self::under) a route.
    pub(crate) fn report(&mut self, key: Key) -> Result<()> {
        let mut refusals = Refusals::default();
        self.under(key).for_each(|(_, route)| refusals.append(mem::take(&mut route.refusals)));
        refusals.report()
    }

    fn forget_if_unused(&mut self, key: Key) {
        if !self.get(key).has_handle
            && !self.has_id(key)
            && let Some(route) = self.all.remove(&key)
        {
            self.get(Key::MAIN).refusals.append(route.refusals);
        }
    }
}
