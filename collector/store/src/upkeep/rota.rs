//! Chores that take a look at a whole bucket, which its writers take in turns.

use foldhash::HashMap;

use crate::error::Result;
use crate::shelf::Bucket;

/// A name, and how many seconds a turn lasts.
pub type Chore = (&'static str, i64);

pub const MEASURING: Chore = ("measuring", 60);
pub const TIDYING: Chore = ("tidying", 60);
/// Tidying by writers that have a rolling window, who must not lose their turns to the others.
pub const EXPIRING: Chore = ("expiring", 60);
pub const ORPHANS: Chore = ("orphans", 6 * 3600);

/// The last turn of each chore that this writer has seen.
#[derive(Default)]
pub struct Rota(HashMap<Chore, i64>);

impl Rota {
    /// True once in each turn.
    pub fn is_due(&mut self, chore: Chore, now_ns: i64) -> bool {
        let turn = now_ns / 1_000_000_000 / chore.1;
        self.0.insert(chore, turn) != Some(turn)
    }

    /// True once in each turn, for one writer.
    pub fn has_turn(&mut self, bucket: &Bucket, chore: Chore, now_ns: i64) -> Result<bool> {
        Ok(self.is_due(chore, now_ns) && bucket.take_turn(chore.0, self.0[&chore])?)
    }
}
