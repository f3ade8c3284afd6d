//! What the connections of a proxy have in common.

use std::cell::{RefCell, RefMut};

use super::nodes::Nodes;
use super::upstream::Upstream;
use crate::decode::{Live, Output};

/// All tasks are on one thread, and none holds a borrow across an `await`.
pub(super) struct Shared {
    pub(super) upstream: Upstream,
    pub(super) live: RefCell<Live>,
    pub(super) nodes: RefCell<Nodes>,
    /// Every read goes here.
    pub(super) buffer: RefCell<Box<[u8]>>,
}

impl Shared {
    pub(super) fn live(&self) -> RefMut<'_, Live> {
        self.live.borrow_mut()
    }

    pub(super) fn output(&self) -> RefMut<'_, Output> {
        RefMut::map(self.live(), Live::output)
    }
}
