//! Spares a sweep a hash look-up for each span.

use std::hash::{BuildHasher, Hash};

use indexmap::IndexMap;

use super::Item;

/// A value for each item, found without hashing.
pub struct PerItem<T>(Vec<Option<T>>);

impl<T> Default for PerItem<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerItem<T> {
    #[inline]
    pub fn get_or(&mut self, item: &Item, first: impl FnOnce() -> T) -> &mut T {
        if self.0.len() <= item.index {
            self.0.resize_with(item.index + 1, || None);
        }
        self.0[item.index].get_or_insert_with(first)
    }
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
