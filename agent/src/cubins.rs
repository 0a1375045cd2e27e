//! The cubins that this process has loaded.

use foldhash::{HashMap, HashSet};
use gpuagent_stalls::CubinName;

#[derive(Default)]
pub struct Cubins {
    seen: HashSet<u64>,
    /// From CUPTI's CRC to ours, or to `None` once two cubins have shared it.
    aliases: HashMap<u64, Option<u64>>,
}

impl Cubins {
    /// True the first time.
    pub fn add(&mut self, crc: u64, weak_crc: Option<u64>) -> bool {
        let is_new = self.seen.insert(crc);
        if let (true, Some(weak_crc)) = (is_new, weak_crc) {
            self.aliases.entry(weak_crc).and_modify(|ours| *ours = None).or_insert(Some(crc));
        }
        is_new
    }

    /// PC records carry our CRC, unless CUPTI ignored it and gave its own, which fits 32 bits.
    pub fn name(&self, reported: u64) -> CubinName {
        let ours = if reported > u32::MAX.into() {
            Some(reported)
        } else {
            self.aliases.get(&reported).copied().flatten()
        };
        CubinName { crc: ours.unwrap_or(reported), weak: ours.is_none() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuptis_crc_stands_for_ours_until_it_collides() {
        let (first, second, weak) = (1 << 40, 1 << 41, 7);
        let mut cubins = Cubins::default();
        assert!(cubins.add(first, Some(weak)));
        assert!(!cubins.add(first, Some(weak)));
        assert_eq!(cubins.name(weak), CubinName { crc: first, weak: false });
        assert!(cubins.add(second, Some(weak)));
        assert_eq!(cubins.name(weak), CubinName { crc: weak, weak: true });
        assert_eq!(cubins.name(second), CubinName { crc: second, weak: false });
    }
}
