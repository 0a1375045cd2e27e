//! Narrows a scope, and divides it into shares that other machines can read.
//!
//! A share keeps the numbering of the whole cast, and names its parts exactly. So all who read one
//! see what the scope sees, whatever has been written to the store since.

use std::ops::Range;
use std::sync::Arc;

use gpucollector_store::{PackedPart, Store, Window};
use itertools::Itertools;
use regex::Regex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Cast, Scope, View};
use crate::{Error, Result};

/// Each becomes a task, which is sent a copy of the cast.
const MOST_SHARES: usize = 128;

/// How some reading can be divided, which also says which parts it needs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Division {
    ByPart,
    /// Of those with work on a selected device.
    ByPartWithWork,
    /// For what needs all the work of a device together.
    ByDevice,
    /// For what joins work to its launch, which may be in an earlier part.
    ByProcess,
    Undivided,
}

/// What a reader has no use for. It may be given some of that all the same.
pub struct Narrowing {
    pub window: Window,
    /// By position in the cast: whether it is wanted.
    pub members: Vec<bool>,
    pub gpus: Vec<bool>,
    pub kernel: Option<Regex>,
}

/// A divided scope, as bytes.
pub struct Parcels {
    pub common: Vec<u8>,
    pub shares: Vec<Vec<u8>>,
}

/// Each with its run.
type Parts<'a> = Vec<(usize, PackedPart<'a>)>;

#[derive(Serialize, Deserialize)]
struct Common<'a> {
    cast: Cast,
    window: (i64, i64),
    expired_until_ns: Vec<Option<i64>>,
    kernel: Option<String>,
    parts: Parts<'a>,
}

#[derive(Serialize, Deserialize)]
struct Share<'a> {
    number: usize,
    members: Range<usize>,
    gpus: Range<usize>,
    parts: Parts<'a>,
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    let bytes = rmp_serde::to_vec_named(value).expect("all of it can be written");
    zstd::bulk::compress(&bytes, 1).expect("the level is valid")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let bytes = zstd::decode_all(bytes).or(Err(Error::OtherRelease))?;
    rmp_serde::from_slice(&bytes).or(Err(Error::OtherRelease))
}

fn stretches(count: usize) -> impl Iterator<Item = Range<usize>> {
    let step = count.div_ceil(MOST_SHARES).max(1);
    (0..count).step_by(step).map(move |start| start..count.min(start + step))
}

fn pack<'a>(views: impl IntoIterator<Item = &'a View>) -> Parts<'a> {
    views.into_iter().map(|view| (view.run, view.part.pack())).collect()
}

impl Narrowing {
    pub fn none(cast: &Cast) -> Self {
        let (members, gpus) = (vec![true; cast.members.len()], vec![true; cast.gpus.len()]);
        Self { window: Window::ALL, members, gpus, kernel: None }
    }
}

impl Scope {
    /// With only the parts that reading in this way still needs.
    pub fn narrowed(&self, narrowing: Narrowing, division: Division) -> Self {
        let Narrowing { window, members, gpus, kernel } = narrowing;
        let from_ns = window.from_ns.max(self.window.from_ns);
        let window = Window { from_ns, to_ns: window.to_ns.min(self.window.to_ns).max(from_ns) };
        let cast = self.cast.clone().only(|member| members[member], |gpu| gpus[gpu]);
        self.like(cast, window, self.kernel.clone().or(kernel), division)
    }

    /// The same processes, at other times.
    pub(crate) fn over(&self, window: Window) -> Self {
        self.like(self.cast.clone(), window, self.kernel.clone(), Division::ByPart)
    }

    fn like(&self, cast: Cast, window: Window, kernel: Option<Regex>, division: Division) -> Self {
        let scope =
            Self::of(self.store.clone(), cast, window, self.expired_until_ns.clone(), kernel);
        let needed = self.views.iter().filter(|view| scope.needs(view, division));
        let parts = needed.map(|view| (view.run, view.part.clone())).collect_vec();
        scope.with_parts(parts)
    }

    fn needs(&self, view: &View, division: Division) -> bool {
        let outline = &view.part.outline;
        match division {
            Division::ByPart => outline.may_touch(self.window),
            Division::ByPartWithWork | Division::ByDevice => {
                outline.may_touch(self.window) && self.gpus_in(view).next().is_some()
            }
            Division::ByProcess => outline.may_touch(self.launching_window()),
            Division::Undivided => true,
        }
    }

    fn gpus_in(&self, view: &View) -> impl Iterator<Item = usize> {
        let lanes = view.part.outline.lanes.iter();
        let seats = lanes.filter_map(|lane| self.cast.seat(view.run, lane.process, lane.device));
        seats.map(|seat| self.cast.seats[seat].gpu)
    }

    /// There are no shares if there is nothing to read.
    pub fn parcels(&self, division: Division) -> Parcels {
        let views = self.views.iter().filter(|view| self.needs(view, division)).collect_vec();
        let (members, gpus) = (self.cast.members.len(), self.cast.gpus.len());
        let whole = || Share { number: 0, members: 0..members, gpus: 0..gpus, parts: Vec::new() };
        let on = |gpus: Range<usize>| {
            let is_on = |view: &&View| self.gpus_in(view).any(|gpu| gpus.contains(&gpu));
            Share { parts: pack(views.iter().copied().filter(is_on)), gpus, ..whole() }
        };
        let of = |some: Range<usize>| Share { parts: pack(views[some].iter().copied()), ..whole() };
        let (shares, parts) = match division {
            Division::ByPart | Division::ByPartWithWork => {
                (stretches(views.len()).map(of).collect_vec(), Vec::new())
            }
            Division::ByDevice => {
                (stretches(gpus).map(on).filter(|it| !it.parts.is_empty()).collect(), Vec::new())
            }
            Division::ByProcess => {
                let shares = stretches(members).map(|members| Share { members, ..whole() });
                (shares.collect(), pack(views.iter().copied()))
            }
            Division::Undivided => (vec![whole()], pack(views.iter().copied())),
        };
        let common = Common {
            cast: self.cast.clone(),
            window: (self.window.from_ns, self.window.to_ns),
            expired_until_ns: self.expired_until_ns.clone(),
            kernel: self.kernel.as_ref().map(Regex::to_string),
            parts,
        };
        let shares = shares.into_iter().enumerate().map(|(number, it)| Share { number, ..it });
        Parcels { common: encode(&common), shares: shares.map(|share| encode(&share)).collect() }
    }

    /// One of some [`Parcels`], and its position among them.
    pub fn of_share(store: &Store, common: &[u8], share: &[u8]) -> Result<(Self, usize)> {
        let (common, share): (Common, Share) = (decode(common)?, decode(share)?);
        let cast =
            common.cast.only(|it| share.members.contains(&it), |it| share.gpus.contains(&it));
        let window = Window { from_ns: common.window.0, to_ns: common.window.1 };
        let kernel = common.kernel.as_deref().map(Regex::new).transpose()?;
        let parts = common.parts.into_iter().chain(share.parts);
        let parts = parts.map(|(run, part)| (run, Arc::new(store.unpack(part))));
        let scope = Self::of(store.clone(), cast, window, common.expired_until_ns, kernel);
        Ok((scope.with_parts(parts), share.number))
    }
}
