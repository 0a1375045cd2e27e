//! The selected activities of each part.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::fast::RandomState;
use gpuagent_proto::{Kind, Shape};
use gpucollector_store::rollup::Class;
use gpucollector_store::{Activity, Part, Side, Window};
use indexmap::IndexMap;
use once_cell::sync::OnceCell;
use rayon::prelude::*;

use super::Scope;
use crate::{Name, Result};

/// What a set of spans have in common. All parts share it.
pub struct Item {
    /// Tells it from the scope's other items, in no set order.
    pub(super) index: usize,
    /// Indexes into the [`Cast`](super::Cast). `seat` and `gpu` are 0 for host spans.
    pub member: usize,
    pub seat: usize,
    pub gpu: usize,
    pub name: Arc<Name>,
    pub collective: Option<Arc<str>>,
    pub shape: Shape,
    /// The shape's, which would be checked each time.
    kind: Kind,
    /// `None` for host spans.
    pub class: Option<Class>,
    /// False for the GPU work that `--kernel` leaves out, which still counts in shares.
    pub wanted: bool,
}

/// By run and activity, with `None` for other processes and devices.
pub(super) type KnownItems = IndexMap<(usize, Activity), Option<Arc<Item>>, RandomState>;

pub struct View {
    pub index: usize,
    pub run: usize,
    pub part: Arc<Part>,
    items: OnceCell<Vec<Option<Arc<Item>>>>,
}

impl View {
    pub(crate) fn new(index: usize, (run, part): (usize, Arc<Part>)) -> Self {
        Self { index, run, part, items: OnceCell::new() }
    }

    /// Whether it may have single spans that touch the window.
    pub(super) fn has_spans(&self, side: Side, window: Window) -> bool {
        let outline = &self.part.outline;
        self.part.has(side) && outline.rolled_up.is_none() && outline.may_touch(window)
    }
}

impl Item {
    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn side(&self) -> Side {
        Side::of(self.kind)
    }

    /// Its name, or a description for the kinds that have none.
    pub fn title(&self) -> Cow<'_, str> {
        match self.kind() {
            Kind::Copy => {
                format!("[copy {}]", self.shape.transfer.unwrap_or_default().direction().label())
                    .into()
            }
            Kind::Memset => "[memset]".into(),
            Kind::Graph => format!("[graph {}]", self.shape.graph).into(),
            _ => self.name.full().into(),
        }
    }

    pub fn short_title(&self) -> String {
        if self.kind() == Kind::Kernel { self.name.short() } else { self.title().into() }
    }
}

impl Scope {
    /// Indexed by a span's `shape`, with `None` for other processes and devices.
    pub fn items<'a>(&self, view: &'a View) -> Result<&'a [Option<Arc<Item>>]> {
        let read = || Ok(self.items_of(view.run, view.part.activities()?.into_iter()));
        view.items.get_or_try_init(read).map(Vec::as_slice)
    }

    /// As [`items`](Self::items), for a caller that has read the activities anyway.
    pub(super) fn items_given<'a>(
        &self,
        view: &'a View,
        activities: Vec<Activity>,
    ) -> &'a [Option<Arc<Item>>] {
        view.items.get_or_init(|| self.items_of(view.run, activities.into_iter()))
    }

    /// Whether a part that touches the window has such an item, `wanted` or not.
    pub fn has(
        &self,
        side: Side,
        window: Window,
        is_such: impl Fn(&Item) -> bool + Sync,
    ) -> Result<bool> {
        let views: Vec<_> = self.views.iter().filter(|it| it.has_spans(side, window)).collect();
        let is_such = |item: &Arc<Item>| item.side() == side && is_such(item);
        let found =
            views.into_par_iter().map(|it| Ok(self.items(it)?.iter().flatten().any(is_such)));
        found.find_any(|found| !matches!(found, Ok(false))).unwrap_or(Ok(false))
    }

    pub(super) fn items_of(
        &self,
        run: usize,
        activities: impl Iterator<Item = Activity>,
    ) -> Vec<Option<Arc<Item>>> {
        let mut known = self.known_items.lock().expect("no holder panics");
        let (mut items, mut next) = (Vec::with_capacity(activities.size_hint().0), 0);
        for key in activities.map(|activity| (run, activity)) {
            // Programs repeat themselves, so the next that is known is worth a try.
            if known.get_index(next).is_none_or(|(guess, _)| *guess != key) {
                let entry = known.entry(key);
                next = entry.index();
                entry.or_insert_with_key(|(_, activity)| self.item(next, run, activity));
            }
            items.push(known[next].clone());
            next += 1;
        }
        items
    }

    fn item(&self, index: usize, run: usize, activity: &Activity) -> Option<Arc<Item>> {
        let &Activity { process, ref name, ref collective, shape } = activity;
        let member = self.cast.member(run, process)?;
        let class = Class::of(&shape, name);
        let seat =
            class.map_or(Some(None), |_| self.cast.seat(run, process, shape.device).map(Some))?;
        let (name, matches) = self.name(name);
        Some(Arc::new(Item {
            index,
            member,
            seat: seat.unwrap_or(0),
            gpu: seat.map_or(0, |seat| self.cast.seats[seat].gpu),
            name,
            collective: collective.clone(),
            shape,
            kind: shape.kind(),
            class,
            wanted: class.is_none()
                || self.kernel.is_none()
                || (matches && shape.kind() == Kind::Kernel),
        }))
    }
}
