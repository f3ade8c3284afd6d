//! The one-byte ids of a connection's publishers or subscriptions.

use alloc::collections::BTreeMap;

use crate::SendError;
use crate::stream::CreditWindow;

/// An id is taken from the request that declares it until the response to the one that deletes it.
/// The broker writes nothing more for the old owner behind that response.
#[derive(Debug)]
pub(super) struct Ids {
    what: &'static str,
    taken: BTreeMap<u8, Owner>,
    last: u8,
}

#[derive(Debug)]
struct Owner {
    /// The correlation id of the request that declared it.
    declared_by: u32,
    /// That of the last request to delete it.
    deleted_by: Option<u32>,
    window: CreditWindow,
}

impl Ids {
    pub(super) fn new(what: &'static str) -> Self {
        Self { what, taken: BTreeMap::new(), last: u8::MAX }
    }

    /// The next free id. They are taken in turn, so that one rests as long as it can.
    pub(super) fn free(&self) -> Result<u8, SendError> {
        let mut ids = (0..=u8::MAX).map(|step| self.last.wrapping_add(1).wrapping_add(step));
        let exhausted = SendError::Exhausted { what: self.what, count: 256 };
        ids.find(|id| !self.taken.contains_key(id)).ok_or(exhausted)
    }

    /// A request for an id that is in use will be refused, and must not disturb its owner.
    pub(super) fn handle_declaring(&mut self, id: u8, request: u32, credit: u16) {
        if self.taken.get(&id).is_none_or(|owner| owner.deleted_by.is_some()) {
            let window = CreditWindow::new(credit);
            self.taken.insert(id, Owner { declared_by: request, deleted_by: None, window });
            self.last = id;
        }
    }

    pub(super) fn handle_declared(&mut self, id: u8, request: u32, is_ok: bool) {
        match self.taken.get(&id) {
            // Two requests for it were under way, and the first was refused.
            None if is_ok => self.handle_declaring(id, request, 1),
            Some(owner) if !is_ok && owner.declared_by == request && owner.deleted_by.is_none() => {
                self.taken.remove(&id);
            }
            _ => {}
        }
    }

    pub(super) fn handle_deleting(&mut self, id: u8, request: u32) {
        if let Some(owner) = self.taken.get_mut(&id) {
            owner.deleted_by = Some(request);
        }
    }

    /// The only refusal says that the broker has dropped it already, so any response frees it.
    pub(super) fn handle_deleted(&mut self, id: u8, request: u32) {
        if self.taken.get(&id).is_some_and(|owner| owner.deleted_by == Some(request)) {
            self.taken.remove(&id);
        }
    }

    /// The credit of a subscription that is not being ended.
    pub(super) fn window(&mut self, id: u8) -> Option<&mut CreditWindow> {
        let owner = self.taken.get_mut(&id).filter(|owner| owner.deleted_by.is_none())?;
        Some(&mut owner.window)
    }
}
