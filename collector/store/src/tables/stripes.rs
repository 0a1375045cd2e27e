//! The `stripes` table: a part's spans, merged as far as a zoomed-out timeline cannot tell.

use foldhash::fast::RandomState;
use gpuagent_proto::{Kind, Shape, Span};
use indexmap::IndexSet;

use super::{Activity, ByProcess};

/// A stored stripe covers this share of its part's time. A view reads spans only from the parts
/// that fill most of its width, so it never reads many.
const GRAINS_IN_A_PART: u64 = 512;
/// With fewer spans than this, or fewer to a stripe, reading them is as quick.
const LEAST_SPANS: usize = 16 << 10;
const LEAST_SPANS_TO_A_STRIPE: usize = 4;

/// A row of the timeline, within one process. They are shown in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Track {
    Ranges { thread: u64 },
    Stream { device: u32, context: u32, stream: u32 },
    Calls { thread: u64 },
}

impl Track {
    /// `None` for the kinds that take no time.
    pub fn of(shape: &Shape) -> Option<Self> {
        let &Shape { device, context, stream, thread, .. } = shape;
        match shape.kind() {
            Kind::Range | Kind::Operator => Some(Self::Ranges { thread }),
            Kind::Api => Some(Self::Calls { thread }),
            kind => kind.on_gpu().then_some(Self::Stream { device, context, stream }),
        }
    }
}

table! {
    /// Neighbouring spans of one track, or one span that is longer than the grain.
    #[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    pub struct Stripe {
        /// That of the longest span.
        activity: u32,
        start_ns: i64,
        duration_ns: u64,
        /// The union of the spans.
        busy_ns: u64,
        longest_ns: u64,
        count: u64,
    }
}

impl Stripe {
    #[inline]
    pub fn of(&Span { shape, start_ns, duration_ns, .. }: &Span) -> Self {
        let (busy_ns, longest_ns) = (duration_ns, duration_ns);
        Self { activity: shape, start_ns, duration_ns, busy_ns, longest_ns, count: 1 }
    }

    #[inline]
    pub fn end_ns(&self) -> i64 {
        self.start_ns.saturating_add_unsigned(self.duration_ns)
    }
}

/// Merges what comes in time order into stripes that last no longer than a grain.
pub struct Striper {
    grain_ns: u64,
    tracks: Vec<Vec<Stripe>>,
}

impl Striper {
    pub fn new(grain_ns: u64, tracks: usize) -> Self {
        Self { grain_ns, tracks: vec![Vec::new(); tracks] }
    }

    #[inline]
    pub fn add(&mut self, track: usize, next: Stripe) {
        let stripes = &mut self.tracks[track];
        if let Some(last) = stripes.last_mut() {
            let merged_ns = next.end_ns().abs_diff(last.start_ns).max(last.duration_ns);
            if merged_ns <= self.grain_ns {
                last.busy_ns += next.busy_ns.min(merged_ns - last.duration_ns);
                last.duration_ns = merged_ns;
                last.count += next.count;
                if next.longest_ns > last.longest_ns {
                    (last.activity, last.longest_ns) = (next.activity, next.longest_ns);
                }
                return;
            }
        }
        stripes.push(next);
    }

    /// By track.
    pub fn finish(self) -> Vec<Vec<Stripe>> {
        self.tracks
    }
}

pub fn grain_ns((first_ns, last_ns): (i64, i64)) -> u64 {
    last_ns.abs_diff(first_ns) / GRAINS_IN_A_PART
}

/// Track by track. None where they would save a reader nothing.
pub fn stripes_of(activities: &[Activity], spans: &[ByProcess], extent: (i64, i64)) -> Vec<Stripe> {
    let span_count = spans.iter().flatten().map(Vec::len).sum::<usize>();
    if span_count < LEAST_SPANS {
        return Vec::new();
    }
    let mut tracks = IndexSet::<_, RandomState>::default();
    let track_of = |activity: &Activity| {
        let track = Track::of(&activity.shape)?;
        Some(tracks.insert_full((activity.process, track)).0)
    };
    let track_of: Vec<_> = activities.iter().map(track_of).collect();
    let mut striper = Striper::new(grain_ns(extent), tracks.len());
    for spans in spans.iter().flatten() {
        for span in spans {
            if let Some(track) = track_of[span.shape as usize] {
                striper.add(track, Stripe::of(span));
            }
        }
    }
    let stripes = striper.finish().concat();
    if stripes.len() * LEAST_SPANS_TO_A_STRIPE <= span_count { stripes } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_spans_merge_and_long_ones_stand_alone() {
        let mut striper = Striper::new(10, 1);
        let spans = [(0, 100), (1, 2), (2, 4), (8, 1), (11, 1)];
        for (shape, (start_ns, duration_ns)) in (0..).zip(spans) {
            striper.add(0, Stripe::of(&Span { shape, start_ns, duration_ns, ..Span::default() }));
        }
        let brief = |it: &Stripe| (it.activity, it.start_ns, it.duration_ns, it.busy_ns, it.count);
        let stripes: Vec<_> = striper.finish()[0].iter().map(brief).collect();
        assert_eq!(stripes, [(0, 0, 100, 100, 1), (2, 1, 8, 6, 3), (4, 11, 1, 1, 1)]);
    }
}
