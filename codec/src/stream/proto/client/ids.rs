//! The one-byte ids of a connection's publishers or subscriptions.

use alloc::collections::BTreeMap;

use crate::SendError;

/// The ids in use, each with a `T` while the broker has it declared.
///
/// An id is in use from its reservation, or the request that declares it, until the response to the
/// request that deletes it. The broker sends nothing more for the old owner after that response.
#[derive(Debug)]
pub(super) struct Ids<T> {
    what: &'static str,
    in_use: BTreeMap<u8, Entry<T>>,
    last: u8,
}

/// The broker answers in order, so its responses tell whether an id is declared, however many
/// requests for it are under way.
#[derive(Debug)]
struct Entry<T> {
    is_reserved: bool,
    /// The requests under way to declare it, and to delete it.
    declaring: u32,
    deleting: u32,
    declared: Option<T>,
}

impl<T> Default for Entry<T> {
    fn default() -> Self {
        Self { is_reserved: false, declaring: 0, deleting: 0, declared: None }
    }
}

impl<T> Ids<T> {
    pub(super) fn new(what: &'static str) -> Self {
        Self { what, in_use: BTreeMap::new(), last: u8::MAX }
    }

    /// Reserves the next unused id. Ids are taken in turn, so that one is reused as late as possible.
    pub(super) fn reserve(&mut self) -> Result<u8, SendError> {
        let mut ids = (0..=u8::MAX).map(|step| self.last.wrapping_add(1).wrapping_add(step));
        let exhausted = SendError::Exhausted { what: self.what, count: 256 };
        self.last = ids.find(|id| !self.in_use.contains_key(id)).ok_or(exhausted)?;
        self.in_use.entry(self.last).or_default().is_reserved = true;
        Ok(self.last)
    }

    pub(super) fn release(&mut self, id: u8) {
        self.update(id, |entry| entry.is_reserved = false);
    }

    pub(super) fn handle_declaring(&mut self, id: u8) {
        let entry = self.in_use.entry(id).or_default();
        (entry.is_reserved, entry.declaring) = (false, entry.declaring + 1);
    }

    /// Takes the response, with `None` for a refusal. A request for an id that is declared already
    /// is refused, and must not disturb its owner.
    pub(super) fn handle_declared(&mut self, id: u8, declared: Option<T>) {
        self.update(id, |entry| {
            entry.declaring -= 1;
            entry.declared = declared.or(entry.declared.take());
        });
    }

    pub(super) fn handle_deleting(&mut self, id: u8) {
        let entry = self.in_use.entry(id).or_default();
        (entry.is_reserved, entry.deleting) = (false, entry.deleting + 1);
    }

    /// The only refusal means that the broker has dropped the id already, so any response ends it.
    pub(super) fn handle_deleted(&mut self, id: u8) {
        self.update(id, |entry| (entry.deleting, entry.declared) = (entry.deleting - 1, None));
    }

    /// Returns what is declared under `id`, and whether a request to delete it is under way.
    #[inline]
    pub(super) fn get_mut(&mut self, id: u8) -> Option<(&mut T, bool)> {
        let entry = self.in_use.get_mut(&id)?;
        Some((entry.declared.as_mut()?, entry.deleting > 0))
    }

    pub(super) fn declared_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.in_use.values_mut().filter_map(|entry| entry.declared.as_mut())
    }

    fn update(&mut self, id: u8, change: impl FnOnce(&mut Entry<T>)) {
        let Some(entry) = self.in_use.get_mut(&id) else { return };
        change(entry);
        if let Entry { is_reserved: false, declaring: 0, deleting: 0, declared: None } = entry {
            self.in_use.remove(&id);
        }
    }
}
