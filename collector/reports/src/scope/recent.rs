//! A map that forgets its oldest entries, so that memory does not grow with the run.

use foldhash::HashMap;

/// How many entries, at least, may come between an entry and its use.
const REMEMBERED: usize = 500_000;
/// A process hands out ids one after another, so neighbours share a slot, which is then in cache.
const NEIGHBOURS: i64 = 16;

/// A process, and one of its ids.
type Key = (usize, i64);

struct Generation<V> {
    /// Positions in `values`, from 1.
    slots: HashMap<Key, [u32; NEIGHBOURS as usize]>,
    values: Vec<V>,
}

/// The newer generation first.
pub struct Recent<V>([Generation<V>; 2]);

fn slot_of((member, id): Key) -> (Key, usize) {
    ((member, id.div_euclid(NEIGHBOURS)), id.rem_euclid(NEIGHBOURS) as usize)
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self([(); 2].map(|()| Generation { slots: HashMap::default(), values: Vec::new() }))
    }
}

impl<V> Recent<V> {
    #[inline(always)]
    pub fn insert(&mut self, key: Key, value: V) {
        if self.0[0].values.len() == REMEMBERED {
            self.0.swap(0, 1);
            self.0[0].slots.clear();
            self.0[0].values.clear();
        }
        let (Generation { slots, values }, (slot, place)) = (&mut self.0[0], slot_of(key));
        values.push(value);
        slots.entry(slot).or_default()[place] = values.len() as u32;
    }

    #[inline]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut V> {
        let (slot, place) = slot_of(key);
        self.0.iter_mut().find_map(|Generation { slots, values }| {
            values.get_mut(slots.get(&slot)?[place].checked_sub(1)? as usize)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_latest_and_forgets_the_oldest() {
        let (mut recent, last) = (Recent::default(), 2 * REMEMBERED as i64);
        (0..=last).for_each(|id| recent.insert((0, id - 5), id));
        recent.insert((1, -5), 1);
        recent.insert((1, -5), 2);
        let keys = [(0, -5), (0, last / 2 - 5), (0, last - 5), (0, last - 4), (1, -5)];
        let found = keys.map(|key| recent.get_mut(key).copied());
        assert_eq!(found, [None, Some(last / 2), Some(last), None, Some(2)]);
    }
}
