//! A bounded set of series, from which the stale ones go.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub struct Recent<K, V> {
    entries: BTreeMap<K, (Instant, V)>,
    most: usize,
    lifetime: Duration,
}

impl<K: Ord, V> Recent<K, V> {
    pub fn new(most: usize, lifetime: Duration) -> Self {
        Self { entries: BTreeMap::new(), most, lifetime }
    }

    /// Keeps it for another lifetime. `None` if it is new and there is no room.
    pub fn touch(&mut self, key: K, now: Instant, make: impl FnOnce() -> V) -> Option<&mut V> {
        if self.is_full() && !self.entries.contains_key(&key) {
            return None;
        }
        let (touched, value) = self.entries.entry(key).or_insert_with(|| (now, make()));
        *touched = now;
        Some(value)
    }

    pub fn remove(&mut self, key: &K) {
        self.entries.remove(key);
    }

    pub fn forget_the_stale(&mut self, now: Instant) {
        self.entries.retain(|_, (touched, _)| now.duration_since(*touched) < self.lifetime);
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= self.most
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, (_, value))| (key, value))
    }
}
