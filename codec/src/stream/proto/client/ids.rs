//! The one-byte ids of a connection's publishers or subscriptions.

use alloc::collections::BTreeMap;

use crate::SendError;
use crate::stream::proto::credit::CreditWindow;

/// An id is taken from the request that declares it until the response to the one that deletes it.
/// The broker writes nothing more for the old owner behind that response.
#[derive(Debug)]
pub(super) struct Ids {
    what: &'static str,
    taken: BTreeMap<u8, Owner>,
    last: u8,
}

/// The broker answers in order, so its responses say whether an id is declared, however many
/// requests for it are under way.
#[derive(Debug, Default)]
struct Owner {
    /// The requests under way to declare it, and to delete it.
    declaring: u32,
    deleting: u32,
    /// Present while it is declared.
    window: Option<CreditWindow>,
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

    pub(super) fn handle_declaring(&mut self, id: u8) {
        self.taken.entry(id).or_default().declaring += 1;
        self.last = id;
    }

    /// A request for an id that is in use is refused, and must not disturb its owner.
    pub(super) fn handle_declared(&mut self, id: u8, credit: u16, is_ok: bool) {
        self.settle(id, |owner| {
            owner.declaring -= 1;
            if is_ok {
                owner.window = Some(CreditWindow::new(credit));
            }
        });
    }

    pub(super) fn handle_deleting(&mut self, id: u8) {
        self.taken.entry(id).or_default().deleting += 1;
    }

    /// The only refusal says that the broker has dropped it already, so any response ends it.
    pub(super) fn handle_deleted(&mut self, id: u8) {
        self.settle(id, |owner| (owner.deleting, owner.window) = (owner.deleting - 1, None));
    }

    /// The credit of a subscription that is not being ended.
    pub(super) fn window(&mut self, id: u8) -> Option<&mut CreditWindow> {
        self.taken.get_mut(&id).filter(|owner| owner.deleting == 0)?.window.as_mut()
    }

    fn settle(&mut self, id: u8, change: impl FnOnce(&mut Owner)) {
        let Some(owner) = self.taken.get_mut(&id) else { return };
        change(owner);
        if let Owner { declaring: 0, deleting: 0, window: None } = owner {
            self.taken.remove(&id);
        }
    }
}
