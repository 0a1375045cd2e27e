//! Finds the traced kernel that a profiler's counters are about.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use gpuagent_proto::{Kind, Launch};
use gpucollector_store::Side;
use itertools::Itertools;
use once_cell::unsync::OnceCell;
use rayon::prelude::*;

use super::signature::{Likeness, Signature};
use crate::scope::MatchedName;
use crate::{Result, Scope};

/// A grid and a block.
type Size = [[u32; 3]; 2];
/// With its name as recorded.
type Candidate = (Signature, Arc<str>);

/// What a reader should know about how a name was matched.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    BaseName,
    Several,
    Untraced,
}

pub struct Matcher<'a> {
    scope: &'a Scope,
    /// Whether or not `--kernel` wants them, so that it cannot make a name less ambiguous.
    traced: HashMap<Arc<str>, Vec<Size>>,
    by_base: OnceCell<HashMap<String, Vec<Candidate>>>,
    found: HashMap<(Arc<str>, Option<Size>), MatchedName>,
    doubts: BTreeSet<(Doubt, String)>,
}

fn size(launch: Launch) -> Size {
    [launch.grid(), launch.block()]
}

impl<'a> Matcher<'a> {
    pub fn new(scope: &'a Scope) -> Result<Self> {
        let mut traced = HashMap::<_, Vec<_>>::default();
        let has_readings = scope.views_in(scope.window).any(|it| it.part.outline.readings > 0);
        let views = scope.views.par_iter().filter(|it| has_readings && it.part.has(Side::Gpu));
        let by_view: Vec<_> = views.map(|view| scope.items(view)).collect::<Result<_>>()?;
        let items = by_view.into_iter().flatten().flatten().unique_by(|item| Arc::as_ptr(item));
        for item in items.filter(|item| item.kind() == Kind::Kernel) {
            traced.entry(item.name.raw.clone()).or_default().extend(item.shape.launch.map(size));
        }
        let (by_base, found, doubts) = Default::default();
        Ok(Self { scope, traced, by_base, found, doubts })
    }

    /// The traced kernel's name, or else the profiler's own.
    pub fn name(&mut self, raw: &Arc<str>, launch: Option<Launch>) -> MatchedName {
        if self.traced.is_empty() || self.traced.contains_key(raw) {
            return self.scope.name(raw);
        }
        let key = (raw.clone(), launch.map(size));
        if let Some(known) = self.found.get(&key) {
            return known.clone();
        }
        let (own, is_wanted) = self.scope.name(raw);
        let (traced, doubt) = self.search(&Signature::new(own.full()), key.1);
        self.doubts.extend(doubt.map(|doubt| (doubt, own.short())));
        let (name, matches) = self.scope.name(traced.as_ref().unwrap_or(raw));
        self.found.entry(key).or_insert((name, matches || is_wanted)).clone()
    }

    fn search(&self, counted: &Signature, size: Option<Size>) -> (Option<Arc<str>>, Option<Doubt>) {
        let by_base = self.by_base.get_or_init(|| {
            let mut by_base = HashMap::<_, Vec<_>>::default();
            for raw in self.traced.keys() {
                let signature = Signature::new(self.scope.name(raw).0.full());
                by_base.entry(signature.base.clone()).or_default().push((signature, raw.clone()));
            }
            by_base
        });
        let namesakes = by_base.get(&counted.base).into_iter().flatten();
        let alike = namesakes.filter_map(|(traced, raw)| Some((counted.likeness(traced)?, raw)));
        let best = alike.max_set_by_key(|&(likeness, raw)| {
            (likeness, size.is_some_and(|size| self.traced[raw].contains(&size)))
        });
        match best[..] {
            [] => (None, Some(Doubt::Untraced)),
            [(likeness, raw)] => {
                (Some(raw.clone()), (likeness == Likeness::BaseName).then_some(Doubt::BaseName))
            }
            _ => (None, Some(Doubt::Several)),
        }
    }

    pub fn notes(&self) -> Vec<String> {
        const NAMES_SHOWN: usize = 5;
        const IN_FULL: &str = "Export with `ncu --print-kernel-base mangled` to be sure.";
        let groups = self.doubts.iter().chunk_by(|(doubt, _)| *doubt);
        let notes = groups.into_iter().map(|(doubt, group)| {
            let mut names = group.map(|(_, name)| name);
            let shown = names.by_ref().take(NAMES_SHOWN).join(", ");
            let names = if names.next().is_some() { shown + " and others" } else { shown };
            match doubt {
                Doubt::BaseName => format!(
                    "The counters of {names} name no template arguments, and were given to the \
                     only traced instance that fits. {IN_FULL}"
                ),
                Doubt::Several => format!(
                    "The counters of {names} fit several traced kernels, so they stand alone. \
                     {IN_FULL}"
                ),
                Doubt::Untraced => format!("The counters of {names} fit no traced kernel."),
            }
        });
        notes.collect()
    }
}
