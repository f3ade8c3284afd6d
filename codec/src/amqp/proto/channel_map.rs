//! A map from channel numbers to their state.

use alloc::{boxed::Box, vec::Vec};
use core::fmt;

const PAGE_LEN: usize = 64;

type Page<T> = [Option<Box<T>>; PAGE_LEN];

/// A two-level table. A lookup takes constant time whichever numbers a peer picks, and a page is
/// freed with its last entry, so memory follows the channels that are open.
pub(super) struct ChannelMap<T> {
    pages: Vec<Option<Box<Page<T>>>>,
    len: usize,
}

impl<T> ChannelMap<T> {
    #[inline]
    pub(super) fn get(&self, number: u16) -> Option<&T> {
        let (page, slot) = position(number);
        self.pages.get(page)?.as_ref()?[slot].as_deref()
    }

    #[inline]
    pub(super) fn get_mut(&mut self, number: u16) -> Option<&mut T> {
        let (page, slot) = position(number);
        self.pages.get_mut(page)?.as_mut()?[slot].as_deref_mut()
    }

    /// Adds an entry, or replaces the one with this number.
    pub(super) fn insert(&mut self, number: u16, value: T) {
        let (page, slot) = position(number);
        if self.pages.len() <= page {
            self.pages.resize_with(page + 1, || None);
        }
        let page = self.pages[page].get_or_insert_with(|| Box::new([const { None }; PAGE_LEN]));
        self.len += usize::from(page[slot].replace(Box::new(value)).is_none());
    }

    pub(super) fn remove(&mut self, number: u16) -> Option<T> {
        let (index, slot) = position(number);
        let page = self.pages.get_mut(index)?.as_mut()?;
        let value = page[slot].take()?;
        self.len -= 1;
        if page.iter().all(Option::is_none) {
            self.pages[index] = None;
            let used = self.pages.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            self.pages.truncate(used);
            self.pages.shrink_to(2 * used);
        }
        Some(*value)
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.pages.iter().flatten().flat_map(|page| page.iter().filter_map(Option::as_deref))
    }

    /// Removes every entry, and returns them in order of their numbers.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = (u16, T)> + use<T> {
        let pages = core::mem::take(self).pages.into_iter().enumerate();
        pages.filter_map(|(index, page)| Some((index, page?))).flat_map(|(index, page)| {
            let slots = (*page).into_iter().zip(index * PAGE_LEN..);
            slots.filter_map(|(value, number)| Some((number as u16, *value?)))
        })
    }
}

#[inline]
fn position(number: u16) -> (usize, usize) {
    (usize::from(number) / PAGE_LEN, usize::from(number) % PAGE_LEN)
}

impl<T> Default for ChannelMap<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), len: 0 }
    }
}

impl<T: fmt::Debug> fmt::Debug for ChannelMap<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = (0..=u16::MAX).take(self.pages.len() * PAGE_LEN);
        f.debug_map().entries(numbers.filter_map(|n| Some((n, self.get(n)?)))).finish()
    }
}
