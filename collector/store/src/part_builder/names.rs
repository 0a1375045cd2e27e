//! One copy of each name in a part.

use std::sync::Arc;

use foldhash::HashSet;

/// Of a name from [`Names`]. Comparing these is the same as comparing their text.
pub type Address = usize;

pub fn address(name: &Arc<str>) -> Address {
    name.as_ptr().addr()
}

#[derive(Default)]
pub struct Names {
    known: HashSet<Arc<str>>,
    pub bytes: usize,
}

impl Names {
    pub fn intern(&mut self, name: &str) -> Arc<str> {
        self.known.get(name).cloned().unwrap_or_else(|| {
            let name = Arc::<str>::from(name);
            self.bytes += name.len();
            self.known.insert(name.clone());
            name
        })
    }
}
