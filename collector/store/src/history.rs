//! The commits of a series, numbered from 1.
//!
//! Taking the next number fails if another writer was first. So whoever commits has seen all that
//! came before, with no lock and no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::folder::Store;
use crate::manifest::{MANIFEST, Manifest, read_checked_json};
use crate::outline::Outline;
use crate::part::{Part, Source};
use crate::shelf::{Listed, Listing, Series};
use crate::shelved::Shelved;

/// Newer manifests say which of the older need not be read, so a bucket's are fetched in waves.
const WAVE: usize = 32;

/// How far a series has been read. The version tells it from a later run of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub number: u64,
    version: Option<u64>,
}

pub struct Commit {
    pub number: u64,
    pub committed_ns: Option<i64>,
    pub manifest: Manifest,
    pub place: Arc<Shelved>,
}

#[derive(Default)]
pub struct History {
    pub cursor: Cursor,
    /// False if it only goes on from the cursor that was given.
    pub is_whole: bool,
    /// Those that count, the oldest contents first.
    pub commits: Vec<Commit>,
    pub replaced: BTreeSet<u64>,
    /// Every commit that is on the shelf, but see [`Store::history_after`].
    pub listed: BTreeSet<u64>,
    pub damage: Vec<Error>,
}

fn cursor_at(commits: &BTreeMap<u64, Option<Listed>>, number: u64) -> Cursor {
    let manifest = commits.get(&number).and_then(Option::as_ref);
    Cursor { number, version: manifest.map(|manifest| manifest.version) }
}

impl Store {
    pub(crate) fn history(&self, series: Series) -> Result<History> {
        self.history_from(series, 0)
    }

    /// Without the commits that are numbered below `first`, which are only listed.
    pub(crate) fn history_from(&self, series: Series, first: u64) -> Result<History> {
        self.read_history(series, self.list(series, 0)?, first)
    }

    /// As [`history_from`](Self::history_from) the commit after `known`, or whole if that has gone.
    pub(crate) fn history_beyond(&self, series: Series, known: Cursor) -> Result<History> {
        let listing = self.list(series, 0)?;
        let first = if known.is_in(&listing) { known.number + 1 } else { 0 };
        self.read_history(series, listing, first)
    }

    /// The same, but quicker, as it need not list the commits before `known`.
    pub(crate) fn history_after(&self, series: Series, known: Cursor) -> Result<History> {
        match self.list(series, known.number)? {
            listing if known.is_in(&listing) => {
                self.read_history(series, listing, known.number + 1)
            }
            listing if known.number == 0 => self.read_history(series, listing, 0),
            _ => self.history(series),
        }
    }

    /// With every commit from `first` up to the last that it has.
    fn list(&self, series: Series, first: u64) -> Result<Listing> {
        let listing = self.shelf.list(series, first)?;
        let Some(&last) = listing.commits.keys().last() else { return Ok(listing) };
        if listing.commits.keys().copied().eq(first.max(1)..=last) {
            return Ok(listing);
        }
        // A listing may miss a commit that appears meanwhile and yet show the one after it. All up
        // to the last of one listing are sure to be in the next.
        let mut listing = self.shelf.list(series, first)?;
        if !listing.commits.contains_key(&last) {
            return self.list(series, first);
        }
        listing.commits.retain(|&number, _| number <= last);
        Ok(listing)
    }

    fn read_history(&self, series: Series, listing: Listing, first: u64) -> Result<History> {
        let Listing { commits, damaged } = listing;
        let mut history = History {
            cursor: cursor_at(&commits, commits.keys().last().map_or(0, |&last| last)),
            is_whole: first == 0,
            listed: commits.keys().copied().collect(),
            ..History::default()
        };
        let path = |number| self.shelf.commit_folder(series, number).join(MANIFEST);
        let read = |number| (number, read_checked_json::<Manifest>(&*self.shelf, &path(number)));
        // A writer that is catching up loses the next number by any delay.
        let widest = if self.is_bucket() { WAVE } else { 1 };
        let (mut unread, mut width) =
            (commits.range(first..).rev(), if first > 0 { widest } else { 1 });
        loop {
            let wanted = unread.by_ref().map(|(&number, _)| number);
            let wave = wanted.filter(|it| !history.replaced.contains(it)).take(width).collect_vec();
            if wave.is_empty() {
                break;
            }
            width = widest.min(4 * width);
            for (number, manifest) in self.each(wave, read) {
                let is_listed =
                    || self.shelf.list(series, number).map(|it| it.commits.contains_key(&number));
                match manifest {
                    _ if history.replaced.contains(&number) => {}
                    Ok(manifest) => {
                        history.replaced.extend(&manifest.replaces);
                        let place =
                            Shelved::new(&self.shelf, series, number, manifest.upload).into();
                        let committed_ns = commits[&number].as_ref().map(|it| it.modified_ns);
                        history.commits.push(Commit { number, committed_ns, manifest, place });
                    }
                    Err(error) if error.is_gone() && !is_listed()? => return self.history(series),
                    Err(error) if error.is_gone() || matches!(error, Error::Damaged(_)) => {
                        history.damage.push(Error::Damaged(path(number)))
                    }
                    Err(error) => return Err(error),
                }
            }
        }
        history.commits.sort_by_key(|commit| (commit.manifest.stored_ns, commit.number));
        for name in damaged {
            history.note_damage(&name);
            history.damage.push(Error::Damaged(self.shelf.series_folder(series).join(name)));
        }
        Ok(history)
    }
}

impl Cursor {
    fn is_in(self, listing: &Listing) -> bool {
        self.version.is_some() && cursor_at(&listing.commits, self.number) == self
    }
}

impl History {
    /// The name is `COMMIT.PART.TABLE.parquet.damaged`.
    fn note_damage(&mut self, name: &str) -> Option<()> {
        let mut words = name.split('.');
        let (number, part): (u64, u32) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let commit = self.commits.iter_mut().find(|commit| commit.number == number)?;
        let outline = commit.manifest.parts.iter_mut().find(|outline| outline.number == part)?;
        words.next().map(|table| outline.do_without(table))
    }
}

/// What commits say together, and their parts.
pub fn combine(commits: impl IntoIterator<Item = Commit>) -> (Manifest, Vec<Part>) {
    let (mut all, mut parts) = (Manifest::default(), Vec::new());
    for Commit { place, manifest, .. } in commits {
        let stored = |outline: Outline| Part { outline, source: Source::Commit(place.clone()) };
        parts.extend(all.absorb(manifest).into_iter().map(stored));
    }
    (all, parts)
}
