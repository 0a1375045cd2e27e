//! How far ahead of the device the host would be, had it not waited for it.
//!
//! That lead is all that removing a wait can gain, so a gap is blamed on it only up to there.

use std::cmp::Reverse;
use std::iter::Peekable;

use gpuagent_proto::{Kind, Memory, Span};
use gpucollector_store::rollup::Class;
use gpucollector_store::{Detail, Side};

use super::has_memory;
use crate::report::api::is_blocking;
use crate::scope::{Call, Item, Launched, Strand, Sweep};
use crate::{Result, Scope};

pub struct Blocking<'a> {
    calls: Peekable<Sweep<'a>>,
    /// No wait begins or ends before this.
    quiet_until: i64,
    pub has_calls: bool,
    /// Begun and not returned, the next to return last. A thread has at most one.
    waiting: Vec<Call<'a>>,
    /// By process.
    hosts: Vec<Host<'a>>,
}

#[derive(Clone, Default)]
struct Host<'a> {
    lead_ns: u64,
    /// The longest of the waits that make up the lead.
    longest: Option<(u64, &'a Item)>,
    /// The kernel time since the last wait.
    launched_ns: u64,
}

impl<'a> Host<'a> {
    /// Waits with no kernel between them are one.
    fn add_wait(&mut self, ns: u64, culprit: &'a Item) {
        if self.launched_ns > 0 {
            *self = Self::default();
        }
        self.lead_ns += ns;
        self.longest = self.longest.filter(|longest| longest.0 > ns).or(Some((ns, culprit)));
    }
}

impl<'a> Blocking<'a> {
    pub fn new(scope: &Scope, strand: &Strand<'a>, has_calls: bool) -> Self {
        let calls = strand.sweep(Side::Host, scope.window, Detail::Times);
        let calls = calls.only(|item| item.kind() == Kind::Api && is_blocking(&item.name.raw));
        Self {
            calls: calls.peekable(),
            quiet_until: i64::MIN,
            has_calls,
            waiting: Vec::new(),
            hosts: vec![Host::default(); scope.cast.members.len()],
        }
    }

    /// Takes in the waits that ended by now.
    #[inline]
    pub fn catch_up(&mut self, now_ns: i64) -> Result<()> {
        if now_ns < self.quiet_until { Ok(()) } else { self.read_until(now_ns) }
    }

    fn read_until(&mut self, now_ns: i64) -> Result<()> {
        let start_of =
            |call: &Result<(_, Span)>| call.as_ref().map_or(i64::MIN, |call| call.1.start_ns);
        loop {
            while let Some(call) = self.waiting.pop_if(|call| call.end_ns() <= now_ns) {
                self.hosts[call.item.member].add_wait(call.duration_ns, call.item);
            }
            let Some(call) = self.calls.next_if(|call| start_of(call) <= now_ns) else { break };
            self.begin(call.map(|(item, span)| Call::new(item, &span))?);
        }
        let changes = [self.calls.peek().map(start_of), self.waiting.last().map(Call::end_ns)];
        self.quiet_until = changes.into_iter().flatten().min().unwrap_or(i64::MAX);
        Ok(())
    }

    fn begin(&mut self, call: Call<'a>) {
        self.quiet_until = self.quiet_until.min(call.end_ns());
        self.waiting.push(call);
        self.waiting.sort_by_key(|call| Reverse(call.end_ns()));
    }

    /// A copy to pageable memory blocks whatever its call is named, and shows even with no calls.
    #[inline]
    pub fn add(&mut self, work: &Launched<'a>) {
        let (item, host) = (work.item, &mut self.hosts[work.item.member]);
        match (item.class, work.call) {
            (Some(Class::Compute | Class::Communication), _) => {
                host.launched_ns += work.span.duration_ns.max(1);
                // With no calls, only the gap straight after the wait is known to be the host's.
                host.lead_ns *= u64::from(self.has_calls);
            }
            (Some(Class::DeviceToHost), call) if has_memory(work, Memory::Pageable) => match call {
                Some(call) if is_blocking(&call.item.name.raw) => {}
                Some(call) => self.begin(call),
                None => host.add_wait(host.launched_ns, item),
            },
            _ => {}
        }
    }

    /// How much of a gap before this work the lead would have covered, and the wait that lost it.
    #[inline]
    pub fn take_lead(&mut self, work: &Launched, gap_ns: u64) -> Option<(u64, &'a Item)> {
        let host = &mut self.hosts[work.item.member];
        let covered_ns = gap_ns.min(host.lead_ns);
        host.lead_ns -= covered_ns;
        Some((covered_ns, host.longest?.1)).filter(|_| covered_ns > 0)
    }
}
