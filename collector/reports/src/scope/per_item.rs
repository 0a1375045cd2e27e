//! Spares a sweep a hash look-up for each span.

use std::hash::{BuildHasher, Hash};

use indexmap::IndexMap;

use super::Item;

const PAGE: usize = 256;

/// A value for each item, found without hashing. In pages, as a strand has few of a fleet's items.
pub struct PerItem<T>(Vec<Option<Box<[Option<T>; PAGE]>>>);

impl<T> Default for PerItem<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerItem<T> {
    #[inline]
    pub fn get_or(&mut self, item: &Item, first: impl FnOnce() -> T) -> &mut T {
        let (page, place) = (item.index / PAGE, item.index % PAGE);
        if self.0.len() <= page {
            self.0.resize_with(page + 1, || None);
        }
        self.0[page].get_or_insert_with(blank_page)[place].get_or_insert_with(first)
    }
}

#[cold]
fn blank_page<T>() -> Box<[Option<T>; PAGE]> {
    Box::new([const { None }; PAGE])
}

/// A key's position in a map, which is given the key if it is new.
pub fn place_of<K: Hash + Eq, V: Default, S: BuildHasher>(
    map: &mut IndexMap<K, V, S>,
    key: K,
) -> usize {
    let entry = map.entry(key);
    let place = entry.index();
    entry.or_default();
    place
}
