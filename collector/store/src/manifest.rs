//! What a commit says of itself, and the checksummed JSON that holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::facts::ProcessFacts;
use crate::outline::Outline;
use crate::shelf::Shelf;

pub const MANIFEST: &str = "manifest.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// When the newest of its contents was stored, by [`Shelf::now_ns`].
    pub stored_ns: i64,
    /// Earlier commits that count no more. They stay a while, for readers that began before.
    pub replaces: BTreeSet<u64>,
    /// What happened before this may have been deleted.
    pub expired_until_ns: Option<i64>,
    /// In a bucket, the folder that has its tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub upload: Option<u64>,
    pub processes: BTreeMap<u64, ProcessFacts>,
    pub parts: Vec<Outline>,
}

impl Manifest {
    pub fn add_facts(&mut self, facts: ProcessFacts) {
        self.processes.entry(facts.id).or_default().merge(facts);
    }

    /// Takes over all that a later one says apart from its parts, which it returns.
    pub fn absorb(&mut self, later: Self) -> Vec<Outline> {
        self.stored_ns = self.stored_ns.max(later.stored_ns);
        self.expired_until_ns = self.expired_until_ns.max(later.expired_until_ns);
        later.processes.into_values().for_each(|facts| self.add_facts(facts));
        later.parts
    }

    pub fn has_batch(&self, stream: u64, sequence: u64) -> bool {
        self.processes.get(&stream).is_some_and(|facts| facts.batches.contains(&sequence))
    }
}

fn opening(content: &[u8]) -> String {
    format!(r#"{{"xxh3":"{:016x}","content":"#, xxh3_64(content))
}

pub fn to_checked_json(value: &impl Serialize) -> Vec<u8> {
    let content = serde_json::to_vec(value).expect("every key is a number or a text");
    [opening(&content).as_bytes(), &content, b"}"].concat()
}

pub fn read_checked_json<T: DeserializeOwned>(shelf: &dyn Shelf, path: &Path) -> Result<T> {
    let text = shelf.read(path)?;
    let halves = text.strip_suffix(b"}").and_then(|text| text.split_at_checked(opening(&[]).len()));
    let content = halves.filter(|(start, content)| *start == opening(content).as_bytes());
    content
        .and_then(|(_, content)| serde_json::from_slice(content).ok())
        .ok_or_else(|| Error::Damaged(path.into()))
}
