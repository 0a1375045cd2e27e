//! Finds each span a track. Slices on one track must nest, which neither kernels on a stream nor
//! start/end ranges on a thread always do, so a stream or thread has as many lanes as it needs.

use std::io;

use foldhash::HashMap;
use gpuagent_proto::Span;
use gpucollector_reports::scope::{Cast, Item};
use gpucollector_store::Side;

use super::writer::Writer;

/// Within what Perfetto can stack on one track.
const MAX_DEPTH: usize = 200;
/// Threads come first, so that arrows point down. Each device then has this many places.
const RANKS_PER_DEVICE: u32 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Thread(u64),
    Stream { gpu: usize, stream: u32 },
}

struct Lane {
    track: u64,
    /// Of the slices that are open, the outermost first.
    ends_ns: Vec<i64>,
}

impl Lane {
    /// Spans must come in order of their starts.
    fn admit(&mut self, span: &Span, max_depth: usize) -> bool {
        while self.ends_ns.pop_if(|end_ns| *end_ns <= span.start_ns).is_some() {}
        let fits = self.ends_ns.len() < max_depth
            && self.ends_ns.last().is_none_or(|&end_ns| span.end_ns() <= end_ns);
        self.ends_ns.extend(fits.then(|| span.end_ns()));
        fits
    }
}

pub struct Tracks<'a> {
    cast: &'a Cast,
    /// By member.
    processes: Vec<u64>,
    lanes: HashMap<(usize, Place), Vec<Lane>>,
}

impl<'a> Tracks<'a> {
    pub fn new(cast: &'a Cast, writer: &mut Writer) -> io::Result<Self> {
        let processes = cast.members.iter().map(|member| {
            let process = &member.facts.process;
            let mut name = member.label();
            if !process.host.is_empty() {
                name = format!("{name} on {}", process.host);
            }
            if cast.runs.len() > 1 {
                name = format!("{:08x}/{name}", cast.runs[member.run].id >> 32);
            }
            if process.simulated {
                name = format!("SIMULATED: {name}");
            }
            writer.track(name, None, 0)
        });
        Ok(Self {
            cast,
            processes: processes.collect::<Result<_, _>>()?,
            lanes: HashMap::default(),
        })
    }

    pub fn find(&mut self, item: &Item, span: &Span, writer: &mut Writer) -> io::Result<u64> {
        // A kernel that runs within another's time is no part of it.
        let (place, max_depth) = match item.side() {
            Side::Gpu => (Place::Stream { gpu: item.gpu, stream: item.shape.stream }, 1),
            Side::Host | Side::Memory => (Place::Thread(item.shape.thread), MAX_DEPTH),
        };
        let lanes = self.lanes.entry((item.member, place)).or_default();
        let admitting = |lane: &mut Lane| lane.admit(span, max_depth).then_some(lane.track);
        if let Some(track) = lanes.iter_mut().find_map(admitting) {
            return Ok(track);
        }
        let (name, rank) = match place {
            Place::Thread(thread) => (format!("Thread {thread}"), 0),
            Place::Stream { gpu, stream } => {
                let ordinal = self.cast.gpus[gpu].device.ordinal;
                let rank = ordinal.saturating_add(1).saturating_mul(RANKS_PER_DEVICE);
                let rank = rank.saturating_add(stream.min(RANKS_PER_DEVICE - 1));
                (format!("GPU {ordinal} stream {stream}"), rank.try_into().unwrap_or(i32::MAX))
            }
        };
        let track = writer.track(name, Some(self.processes[item.member]), rank)?;
        lanes.push(Lane { track, ends_ns: vec![span.end_ns()] });
        Ok(track)
    }
}
