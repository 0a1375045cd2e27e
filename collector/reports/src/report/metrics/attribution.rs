//! Which samples of a whole device belong to one kernel: those through which it ran alone.

use std::sync::Arc;

use gpuagent_proto::{Kind, Span};
use gpucollector_store::{Activity, Detail, Run, Side, Window};

use crate::scope::Item;
use crate::{Result, Scope};

#[derive(Clone, Copy)]
enum Owner<'a> {
    Idle,
    Kernel(&'a Item),
    Mixed,
}

struct Sample<'a> {
    start_ns: i64,
    end_ns: i64,
    owner: Owner<'a>,
}

/// Each GPU's samples, in time order.
pub struct Attribution<'a>(Vec<Vec<Sample<'a>>>);

impl<'a> Attribution<'a> {
    /// `samples` holds each one's GPU, start and end.
    pub fn new(scope: &'a Scope, mut samples: Vec<(usize, (i64, i64))>) -> Result<Self> {
        samples.sort_unstable();
        let mut all = Self(scope.cast.gpus.iter().map(|_| Vec::new()).collect());
        let mut window = Window { from_ns: i64::MAX, to_ns: i64::MIN };
        for (gpu, (start_ns, end_ns)) in samples {
            all.0[gpu].push(Sample { start_ns, end_ns, owner: Owner::Idle });
            window.from_ns = window.from_ns.min(start_ns);
            window.to_ns = window.to_ns.max(end_ns);
        }
        // The work that the filters leave out disturbs the counters all the same.
        let snapshot = scope.store.snapshot()?;
        for (index, run) in scope.cast.runs.iter().enumerate() {
            let run = snapshot.load(run.id)?;
            for view in scope.views_in(window).filter(|view| view.run == index) {
                let (items, activities) = (scope.items(view)?, view.part.activities()?);
                let gpu_of = |(item, activity): (&Option<Arc<Item>>, &Activity)| match item {
                    Some(item) => Some(item.gpu),
                    None => gpu_of_outsider(scope, (index, &run), activity),
                };
                let gpus: Vec<_> = items.iter().zip(&activities).map(gpu_of).collect();
                for chunk in view.part.spans(Side::Gpu, window, Detail::Times)? {
                    for span in chunk?.iter() {
                        if let Some(gpu) = gpus[span.shape as usize] {
                            all.claim(gpu, items[span.shape as usize].as_deref(), &span);
                        }
                    }
                }
            }
        }
        Ok(all)
    }

    fn claim(&mut self, gpu: usize, item: Option<&'a Item>, span: &Span) {
        let samples = &mut self.0[gpu];
        let first = samples.partition_point(|sample| sample.end_ns <= span.start_ns);
        for sample in samples[first..].iter_mut().take_while(|it| it.start_ns < span.end_ns()) {
            let throughout = span.start_ns <= sample.start_ns && sample.end_ns <= span.end_ns();
            sample.owner = match (sample.owner, item) {
                (Owner::Idle, Some(item)) if throughout && item.kind() == Kind::Kernel => {
                    Owner::Kernel(item)
                }
                _ => Owner::Mixed,
            };
        }
    }

    pub fn kernel(&self, gpu: usize, interval: (i64, i64)) -> Option<&'a Item> {
        let samples = &self.0[gpu];
        let index = samples.binary_search_by_key(&interval, |it| (it.start_ns, it.end_ns)).ok()?;
        match samples[index].owner {
            Owner::Kernel(item) => Some(item),
            Owner::Idle | Owner::Mixed => None,
        }
    }
}

fn gpu_of_outsider(scope: &Scope, (index, run): (usize, &Run), work: &Activity) -> Option<usize> {
    let uuid = &run.processes.get(&work.process)?.devices.get(&work.shape.device)?.uuid;
    let mut gpus = scope.cast.gpus.iter();
    gpus.position(|gpu| gpu.run == index && !uuid.is_empty() && gpu.device.uuid == *uuid)
}
