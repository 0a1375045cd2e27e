//! Keeps the first few rows of an ordering without keeping them all.

/// The `limit` entries with the least keys.
pub struct Top<K, V> {
    limit: usize,
    entries: Vec<(K, V)>,
    /// A key from here up cannot make it.
    bar: Option<K>,
}

impl<K: Ord + Copy, V> Top<K, V> {
    pub fn new(limit: usize) -> Self {
        Self { limit, entries: Vec::new(), bar: None }
    }

    #[inline]
    pub fn offer(&mut self, key: K, value: impl FnOnce() -> V) {
        if self.bar.is_none_or(|bar| key < bar) {
            self.entries.push((key, value()));
            if self.entries.len() / 2 > self.limit {
                self.bar =
                    Some(self.entries.select_nth_unstable_by_key(self.limit, |entry| entry.0).1.0);
                self.entries.truncate(self.limit);
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.entries.into_iter().for_each(|(key, value)| self.offer(key, || value));
    }

    pub fn into_sorted(mut self) -> std::vec::IntoIter<(K, V)> {
        self.entries.sort_unstable_by_key(|entry| entry.0);
        self.entries.truncate(self.limit);
        self.entries.into_iter()
    }
}
