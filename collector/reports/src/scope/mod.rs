//! The part of a store that a filter selects, and the ways to read it.

mod cast;
mod contested;
mod crew;
mod host;
mod items;
mod launches;
mod mixes;
mod pauses;
mod per_item;
mod recent;
mod rolled_up;
mod shares;
mod strands;
mod sweep;
#[cfg(test)]
mod tests;
mod totals;

use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};

use cast::Repeats;
pub use cast::{Cast, Gpu, Member, Seat};
pub use crew::{Crew, on_executor, perform};
use foldhash::HashMap;
use gpuagent_proto::Process;
use gpucollector_store::{Part, Run, Side, Store, Window};
pub use host::{Call, FRAMES, Frame};
use items::KnownItems;
pub use items::{Item, View};
use itertools::Itertools;
pub use launches::{Launched, Launcher};
use once_cell::sync::OnceCell;
pub use per_item::{PerItem, place_of};
use rayon::prelude::*;
use regex::Regex;
pub use shares::{Division, Narrowing, Parcels};
pub use strands::{Strand, in_parallel};
pub use sweep::Sweep;
use totals::Sums;

use crate::{Error, Filter, Name, Result, notes};

/// A name, and whether `--kernel` lets it through.
pub type MatchedName = (Arc<Name>, bool);

pub struct Scope {
    pub store: Store,
    pub cast: Cast,
    pub window: Window,
    /// When the earliest selected run began.
    pub origin_ns: i64,
    /// Reports may leave out the rows after this many.
    pub limit: usize,
    pub(crate) views: Vec<View>,
    /// Whether totals may count spans that a sweep does not give.
    pub(crate) has_rolled_up: bool,
    /// By run.
    expired_until_ns: Vec<Option<i64>>,
    kernel: Option<Regex>,
    names: Mutex<HashMap<Arc<str>, MatchedName>>,
    known_items: Mutex<KnownItems>,
    /// By side.
    totals: [OnceCell<Sums>; Side::ALL.len()],
    /// About the store, not about any process in it.
    pub(crate) remarks: Vec<String>,
    pub(crate) crew: Option<Arc<dyn Crew>>,
}

/// The latest run of that name, or else the only one whose id starts so.
pub fn find_run(runs: &[(u64, Process)], wanted: &str) -> Result<u64> {
    if let Some((id, _)) = runs.iter().find(|(_, process)| process.run_name == wanted) {
        return Ok(*id);
    }
    let ids = runs.iter().map(|run| run.0).filter(|&id| is_id_prefix(id, wanted));
    ids.at_most_one()
        .map_err(|_| Error::AmbiguousRun(wanted.into()))?
        .ok_or_else(|| Error::NoSuchRun(wanted.into()))
}

pub(crate) fn is_id_prefix(id: u64, prefix: &str) -> bool {
    !prefix.is_empty() && format!("{id:016x}").starts_with(prefix)
}

impl Scope {
    pub fn new(store: &Store, filter: &Filter) -> Result<Self> {
        Self::select(store, filter, Repeats::Drop)
    }

    /// Every run unless one is named, each with all its files. Only for listing them.
    pub(crate) fn of_each_run(store: &Store, filter: &Filter) -> Result<Self> {
        Self::select(store, &Filter { all: true, ..filter.clone() }, Repeats::Keep)
    }

    fn select(store: &Store, filter: &Filter, repeats: Repeats) -> Result<Self> {
        let snapshot = store.snapshot()?;
        let ids = match &filter.selector.run {
            Some(wanted) => match snapshot.find_quickly(wanted)? {
                Some(id) => vec![id],
                None => vec![find_run(&snapshot.runs()?, wanted)?],
            },
            None => snapshot
                .runs()?
                .iter()
                .map(|run| run.0)
                .take(if filter.all { usize::MAX } else { 1 })
                .collect(),
        };
        let runs: Vec<_> =
            ids.into_par_iter().map(|id| Ok(snapshot.load(id)?)).collect::<Result<_>>()?;
        let origin_ns =
            runs.iter().filter_map(Run::extent).map(|extent| extent.0).min().unwrap_or(0);
        let window = Window {
            from_ns: filter.from.map_or(i64::MIN, |from| from.resolve(origin_ns)),
            to_ns: filter.to.map_or(i64::MAX, |to| to.resolve(origin_ns)),
        };
        if window.to_ns < window.from_ns {
            return Err(Error::ReversedWindow);
        }
        let cast = Cast::new(&runs, &filter.selector, repeats);
        let damage = snapshot.damage.iter().chain(runs.iter().flat_map(|run| &run.damage));
        let mut remarks: Vec<_> = damage.map(notes::damage).collect();
        let expired_until_ns = runs.iter().map(|run| run.expired_until_ns).collect();
        if runs.is_empty() {
            let folder = store.location().display();
            remarks.push(format!(
                "There are no runs in {folder}. Record one with `gpucollector run -- COMMAND`."
            ));
        }
        let parts = runs.into_iter().enumerate().flat_map(|(index, run)| {
            run.parts.into_iter().map(move |part| (index, Arc::new(part)))
        });
        let kernel = filter.selector.kernel_pattern()?;
        let scope =
            Self::of(store.clone(), cast, window, expired_until_ns, kernel).with_parts(parts);
        Ok(Self { origin_ns, limit: filter.selector.limit.unwrap_or(usize::MAX), remarks, ..scope })
    }

    /// It has no parts yet.
    fn of(
        store: Store,
        cast: Cast,
        window: Window,
        expired_until_ns: Vec<Option<i64>>,
        kernel: Option<Regex>,
    ) -> Self {
        Self {
            store,
            cast,
            window,
            origin_ns: 0,
            limit: usize::MAX,
            views: Vec::new(),
            has_rolled_up: false,
            expired_until_ns,
            kernel,
            names: Mutex::default(),
            known_items: Mutex::default(),
            totals: Default::default(),
            remarks: Vec::new(),
            crew: None,
        }
    }

    /// Each with its run.
    fn with_parts(self, parts: impl IntoIterator<Item = (usize, Arc<Part>)>) -> Self {
        let views = parts.into_iter().enumerate().map(|(index, part)| View::new(index, part));
        let views = views.collect_vec();
        let has_rolled_up = views.iter().any(|view| view.part.outline.rolled_up.is_some());
        Self { views, has_rolled_up, ..self }
    }

    /// Frees its many small items on another thread, which no one has to wait for.
    pub fn discard(mut self) {
        self.crew = None;
        rayon::spawn(move || drop(self));
    }

    /// What holds for every report on this scope.
    pub fn notes(&self) -> Vec<String> {
        [
            notes::about(self.cast.members.iter().map(|member| &member.facts)),
            self.rolled_up_notes(),
            self.remarks.clone(),
        ]
        .concat()
    }

    /// The one [`Name`] for this text.
    pub fn name(&self, raw: &Arc<str>) -> MatchedName {
        match self.names.lock().expect("no holder panics").entry(raw.clone()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let name = Arc::new(Name::new(raw.clone()));
                let matches = self.kernel.as_ref().is_none_or(|pattern| name.matches(pattern));
                place.insert((name, matches)).clone()
            }
        }
    }

    pub fn views_in(&self, window: Window) -> impl Iterator<Item = &View> {
        self.views.iter().filter(move |view| view.part.outline.may_touch(window))
    }
}
