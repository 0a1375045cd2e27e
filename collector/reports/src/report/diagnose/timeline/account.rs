//! The time charged to one cause, and where most of it was.

use foldhash::HashMap;
use gpuagent_proto::Kind;
use gpucollector_store::rollup::Class;

use crate::names::ByAddress;
use crate::report::diagnose::finding::brief;
use crate::scope::{Item, Launched};

/// Ranges can each have a name of their own, such as a step's number.
const PLACES_KEPT: usize = 10_000;
/// A place with less is no more to blame than the others.
const LEAST_PLACE_PCT: f64 = 15.0;

#[derive(Default)]
pub struct Account<'a> {
    pub count: u64,
    pub ns: u64,
    /// Its length and its start.
    pub longest: (u64, i64),
    places: HashMap<(Key<'a>, Option<Key<'a>>), Place<'a>>,
}

type Key<'a> = (ByAddress<'a>, Option<Class>);

pub struct Place<'a> {
    /// The operator or range that launched the work, or else the work itself.
    pub item: &'a Item,
    /// What is to blame, if not the work.
    pub culprit: Option<&'a Item>,
    ns: u64,
}

impl<'a> Account<'a> {
    #[inline]
    pub fn count(&mut self, start_ns: i64, ns: u64) {
        self.count += 1;
        self.ns += ns;
        self.longest = self.longest.max((ns, start_ns));
    }

    #[inline]
    pub fn add(&mut self, start_ns: i64, ns: u64, work: &Launched<'a>, culprit: Option<&'a Item>) {
        self.count(start_ns, ns);
        // The outermost operator is the one that the program itself called.
        let frames =
            || work.frame.iter().flat_map(|frame| frame.ancestry()).map(|frame| frame.item);
        let operator = frames().take_while(|item| item.kind() == Kind::Operator).last();
        let item = operator.or(frames().next()).unwrap_or(work.item);
        let key_of = |item: &'a Item| (ByAddress(&item.name), item.class);
        let key = (key_of(item), culprit.map(key_of));
        if let Some(known) = self.places.get_mut(&key) {
            known.ns += ns;
        } else if self.places.len() < PLACES_KEPT {
            self.places.insert(key, Place { item, culprit, ns });
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.ns += other.ns;
        self.longest = self.longest.max(other.longest);
        for (key, place) in other.places {
            self.places.entry(key).and_modify(|known| known.ns += place.ns).or_insert(place);
        }
    }

    pub fn main_place(&self) -> Option<&Place<'a>> {
        self.places.values().max_by_key(|place| (place.ns, &place.item.name.raw, place.item.kind()))
    }

    /// Such as "before aten::copy_ (80% of it)".
    pub fn describe_place(&self, preposition: &str) -> Option<String> {
        let place = self.main_place()?;
        let share = 100.0 * place.ns as f64 / self.ns.max(1) as f64;
        let name = brief(place.item.short_title());
        Some(match share {
            99.5.. => format!("{preposition} {name}"),
            LEAST_PLACE_PCT.. => format!("{preposition} {name} ({share:.0}% of it)"),
            _ => format!("{preposition} many different operations"),
        })
    }
}
