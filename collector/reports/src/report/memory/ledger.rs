//! Matches frees to allocations, holding only those that are live.

use std::cmp::Reverse;

use foldhash::HashMap;
use gpuagent_proto::{Kind, Memory, Span};
use gpucollector_store::{Detail, Side, Window};
use indexmap::IndexMap;
use rangemap::RangeSet;

use super::makers::{Maker, Makers};
use super::pool::Pool;
use crate::report::top::Top;
use crate::scope::Item;
use crate::{Result, Scope};

const MAX_LARGEST: usize = 1000;

#[derive(Clone, Copy)]
pub struct Allocation<'a> {
    pub member: usize,
    pub pool: usize,
    pub span: Span,
    pub maker: Maker<'a>,
    pub freed_ns: Option<i64>,
}

pub struct Ledger<'a> {
    scope: &'a Scope,
    pub pools: IndexMap<(usize, Memory), Pool>,
    /// By process and address. `None` is on a device that the filter leaves out.
    live: HashMap<(usize, i64), Option<Allocation<'a>>>,
    /// These two hold only what was allocated in the window.
    pub largest: Top<(Reverse<u64>, i64, usize, i64), Allocation<'a>>,
    pub never_freed: Vec<Allocation<'a>>,
    pub unknown_frees: u64,
    /// Allocations whose address was given out again with no free between.
    pub replaced: u64,
}

/// Those of the parts that have any, which with a caching allocator are few.
fn times_with_allocations(scope: &Scope) -> RangeSet<i64> {
    let parts = scope.views.iter().map(|view| &view.part).filter(|part| part.has(Side::Memory));
    parts.filter_map(|part| part.outline.extent).map(|(first, last)| first..last + 1).collect()
}

impl<'a> Ledger<'a> {
    /// Reads the whole run, as what is in use in a window was allocated before and is freed after.
    pub fn of(scope: &'a Scope) -> Result<Self> {
        let mut ledger = Self {
            scope,
            pools: IndexMap::new(),
            live: HashMap::default(),
            largest: Top::new(scope.limit.min(MAX_LARGEST)),
            never_freed: Vec::new(),
            unknown_frees: 0,
            replaced: 0,
        };
        for times in times_with_allocations(scope) {
            ledger.read(Window { from_ns: times.start, to_ns: times.end })?;
        }
        std::mem::take(&mut ledger.live)
            .into_values()
            .flatten()
            .for_each(|live| ledger.close(live));
        Ok(ledger)
    }

    fn read(&mut self, window: Window) -> Result<()> {
        // Only what is allocated in the scope's window is shown with its maker.
        let shown = Window {
            from_ns: window.from_ns.max(self.scope.window.from_ns),
            to_ns: window.to_ns.min(self.scope.window.to_ns),
        };
        let host = self.scope.sweep(Side::Host, shown, Detail::Everything);
        let (mut host, mut makers) = (host.only(|it| it.kind() != Kind::Stack), Makers::default());
        self.scope.sweep(Side::Memory, window, Detail::Everything).try_each(|_, item, span| {
            if item.kind() == Kind::Free {
                let is_unknown = !self.free(item, &span);
                self.unknown_frees +=
                    u64::from(is_unknown && span.start_ns < self.scope.window.to_ns);
                return Ok(());
            }
            if shown.holds(span.start_ns) {
                host.each_until(span.start_ns, |_, item, span| {
                    makers.enter(item, &span);
                    Ok(())
                })?;
            }
            self.allocate(item, span, makers.of(item, &span));
            Ok(())
        })
    }

    fn pool_of(&mut self, item: &Item) -> Option<usize> {
        let Scope { cast, window, .. } = self.scope;
        let member = &cast.members[item.member];
        let gpu = cast.seats[cast.seat(member.run, member.facts.id, item.shape.device)?].gpu;
        let (first_ns, last_ns) = cast.runs[member.run].extent?;
        let times =
            Window { from_ns: window.from_ns.max(first_ns), to_ns: window.to_ns.min(last_ns + 1) };
        let memory = item.shape.transfer.unwrap_or_default().destination();
        let entry = self.pools.entry((gpu, memory));
        Some(entry.index()).inspect(|_| _ = entry.or_insert_with(|| Pool::new(gpu, memory, times)))
    }

    fn allocate(&mut self, item: &Item, span: Span, maker: Maker<'a>) {
        self.replaced += u64::from(self.free(item, &span));
        let allocation = self.pool_of(item).map(|index| {
            let pool = &mut self.pools[index];
            pool.set(span.start_ns, pool.bytes.saturating_add(span.bytes));
            Allocation { member: item.member, pool: index, span, maker, freed_ns: None }
        });
        self.live.insert((item.member, span.operator), allocation);
    }

    /// Whether anything was live at that address.
    fn free(&mut self, item: &Item, span: &Span) -> bool {
        let live = self.live.remove(&(item.member, span.operator));
        if let Some(allocation) = live.flatten() {
            let pool = &mut self.pools[allocation.pool];
            pool.set(span.start_ns, pool.bytes.saturating_sub(allocation.span.bytes));
            self.close(Allocation { freed_ns: Some(span.start_ns), ..allocation });
        }
        live.is_some()
    }

    fn close(&mut self, allocation: Allocation<'a>) {
        let Allocation { member, pool, span, freed_ns, .. } = allocation;
        if !self.scope.window.holds(span.start_ns) {
            return;
        }
        let pool = &mut self.pools[pool];
        pool.allocations += 1;
        pool.allocated_bytes = pool.allocated_bytes.saturating_add(span.bytes);
        self.largest
            .offer((Reverse(span.bytes), span.start_ns, member, span.operator), || allocation);
        if freed_ns.is_none() {
            pool.never_freed += 1;
            pool.never_freed_bytes = pool.never_freed_bytes.saturating_add(span.bytes);
            self.never_freed.push(allocation);
        }
    }
}
