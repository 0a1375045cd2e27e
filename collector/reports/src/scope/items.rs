//! The selected activities of each part.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use gpuagent_proto::{Kind, Shape};
use gpucollector_store::rollup::{Class, Totals};
use gpucollector_store::{Activity, Part, Side, Window};
use indexmap::IndexSet;
use once_cell::sync::OnceCell;
use rayon::prelude::*;

use super::{MatchedName, Scope};
use crate::names::ByAddress;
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

/// By their `index`.
pub(super) type KnownItems = IndexSet<Arc<Item>, RandomState>;

type Visitor<'a> = &'a mut dyn FnMut(&Arc<Item>, Totals);

pub struct View {
    pub index: usize,
    pub run: usize,
    pub part: Arc<Part>,
    items: OnceCell<Vec<Option<Arc<Item>>>>,
    stand_in: OnceCell<Option<Arc<Item>>>,
}

impl View {
    pub(crate) fn new(index: usize, (run, part): (usize, Arc<Part>)) -> Self {
        Self { index, run, part, items: OnceCell::new(), stand_in: OnceCell::new() }
    }

    pub(super) fn has_items(&self) -> bool {
        self.items.get().is_some()
    }

    /// Whether it may have single spans that touch the window.
    pub(super) fn has_spans(&self, side: Side, window: Window) -> bool {
        let outline = &self.part.outline;
        self.part.has(side) && outline.rolled_up.is_none() && outline.may_touch(window)
    }
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Item {}

impl Hash for Item {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl Item {
    fn key(&self) -> impl Hash + Eq {
        (self.member, ByAddress(&self.name), &self.collective, &self.shape)
    }

    fn is(&self, member: usize, Activity { name, collective, shape, .. }: &Activity) -> bool {
        (self.member, &self.shape, &self.name.raw, &self.collective)
            == (member, shape, name, collective)
    }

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
        view.items.get_or_try_init(|| self.read_items(view, None)).map(Vec::as_slice)
    }

    /// As [`items`](Self::items), but may leave out those that the part's stripes do not name, if it
    /// has stripes for this grain.
    pub fn items_to_draw<'a>(
        &self,
        view: &'a View,
        grain_ns: u64,
    ) -> Result<Cow<'a, [Option<Arc<Item>>]>> {
        let striped = self.kernel.is_none().then(|| view.part.striped_activities(grain_ns));
        let Some((numbers, activities)) = striped.transpose()?.flatten() else {
            return Ok(self.items(view)?.into());
        };
        let (mut named, mut items) = (Vec::new(), Vec::new());
        self.add_items(view.run, &activities, &mut named);
        for (number, item) in numbers.into_iter().zip(named) {
            items.resize(number as usize, None);
            items.push(item);
        }
        Ok(items.into())
    }

    /// A nameless kernel in the seat that did all of the part's GPU work, if there is such a seat
    /// and the filter lets all of it through.
    pub(super) fn stand_in<'a>(&self, view: &'a View) -> Option<&'a Item> {
        let make = || {
            let ([lane], None) = (&view.part.outline.lanes[..], &self.kernel) else { return None };
            let (process, shape) =
                (lane.process, Shape { device: lane.device, ..Shape::default() });
            let (activity, mut items) =
                (Activity { process, name: "".into(), collective: None, shape }, Vec::new());
            self.add_items(view.run, &[activity], &mut items);
            items.pop()?
        };
        view.stand_in.get_or_init(make).as_deref()
    }

    /// Gives each item's rollup in the part.
    pub(super) fn each_rollup(&self, view: &View, visit: Visitor) -> Result<()> {
        _ = view.items.set(self.read_items(view, Some(visit))?);
        Ok(())
    }

    fn read_items(
        &self,
        view: &View,
        mut visit: Option<Visitor>,
    ) -> Result<Vec<Option<Arc<Item>>>> {
        let mut items = Vec::new();
        view.part.read_activities(visit.is_some(), |activities, totals| {
            let first = items.len();
            self.add_items(view.run, &activities, &mut items);
            for (item, totals) in items[first..].iter().zip(totals) {
                if let Some((item, visit)) = item.as_ref().zip(visit.as_mut()) {
                    visit(item, totals);
                }
            }
        })?;
        Ok(items)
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

    pub(super) fn add_items(
        &self,
        run: usize,
        activities: &[Activity],
        items: &mut Vec<Option<Arc<Item>>>,
    ) {
        let mut known = self.known_items.lock().expect("no holder panics");
        let mut next = items.last().and_then(Option::as_ref).map_or(0, |last| last.index + 1);
        // Equal names in one table share their memory, and are long to hash.
        let mut names = HashMap::default();
        items.extend(activities.iter().map(|activity| {
            let member = self.cast.member(run, activity.process)?;
            // Programs repeat themselves, so the next that is known is worth a try.
            if known.get_index(next).is_none_or(|guess| !guess.is(member, activity)) {
                let name = || {
                    let name = names.entry(Arc::as_ptr(&activity.name));
                    name.or_insert_with(|| self.name(&activity.name)).clone()
                };
                let item = self.item(known.len(), member, activity, name)?;
                next = known.insert_full(item.into()).0;
            }
            next += 1;
            Some(known[next - 1].clone())
        }));
    }

    /// `None` on a device that the filter leaves out.
    fn item(
        &self,
        index: usize,
        member: usize,
        &Activity { process, ref collective, shape, .. }: &Activity,
        name: impl FnOnce() -> MatchedName,
    ) -> Option<Item> {
        let (kind, run) = (shape.kind(), self.cast.members[member].run);
        let seat = match kind.on_gpu() {
            true => Some(self.cast.seat(run, process, shape.device)?),
            false => None,
        };
        let (name, matches) = name();
        Some(Item {
            index,
            member,
            seat: seat.unwrap_or(0),
            gpu: seat.map_or(0, |seat| self.cast.seats[seat].gpu),
            class: Class::of(&shape, || name.is_communication()),
            name,
            collective: collective.clone(),
            shape,
            kind,
            wanted: !kind.on_gpu() || self.kernel.is_none() || (matches && kind == Kind::Kernel),
        })
    }
}
