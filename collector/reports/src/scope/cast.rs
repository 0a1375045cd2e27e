//! The runs, processes and devices that a filter selects.

use foldhash::HashMap;
use gpuagent_proto::Device;
use gpucollector_store::{ProcessFacts, Run};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::Selector;

#[derive(Clone, Serialize, Deserialize)]
pub struct RunInfo {
    pub id: u64,
    pub name: String,
    pub extent: Option<(i64, i64)>,
}

/// A process.
#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub run: usize,
    pub facts: ProcessFacts,
}

/// A device in one run, which several processes may share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Gpu {
    pub run: usize,
    /// As the first of its processes describes it.
    pub device: Device,
    pub host: String,
    /// Its number, with as much more as tells it from the others.
    pub label: String,
}

/// A process on a device.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seat {
    pub member: usize,
    pub gpu: usize,
    /// This process's number for the device.
    pub ordinal: u32,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Cast {
    pub runs: Vec<RunInfo>,
    pub members: Vec<Member>,
    pub gpus: Vec<Gpu>,
    pub seats: Vec<Seat>,
    member_index: HashMap<(usize, u64), usize>,
    seat_index: HashMap<(usize, u32), usize>,
}

/// Numbers change with `CUDA_VISIBLE_DEVICES`, so they only hold within a process or a file.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Uuid(String),
    Number { within: u64, ordinal: u32 },
}

/// What becomes of a file that an earlier one of the selected runs has too.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    Drop,
    Keep,
}

impl Member {
    pub fn rank(&self) -> Option<u32> {
        self.facts.process.labels.get("rank")?.parse().ok()
    }

    pub fn label(&self) -> String {
        let process = &self.facts.process;
        self.rank().map_or_else(
            || format!("{} [{}]", process.title(), process.pid),
            |rank| format!("rank {rank}"),
        )
    }
}

impl Cast {
    pub(crate) fn new(runs: &[Run], selector: &Selector, repeats: Repeats) -> Self {
        let mut cast = Self::default();
        let mut run_of_origin = HashMap::default();
        for (index, run) in runs.iter().enumerate() {
            cast.runs.push(RunInfo { id: run.id, name: run.name().into(), extent: run.extent() });
            let members =
                run.processes.values().filter(|facts| selector.has_process(&facts.process));
            let members = members.filter(|facts| {
                facts
                    .origin
                    .filter(|_| repeats == Repeats::Drop)
                    .is_none_or(|origin| *run_of_origin.entry(origin).or_insert(index) == index)
            });
            let members = members.map(|facts| Member { run: index, facts: facts.clone() });
            let in_order = members.sorted_by_cached_key(|member| {
                let process = &member.facts.process;
                (member.rank(), process.host.clone(), process.program.clone(), process.pid)
            });
            cast.add_run(in_order, selector);
        }
        cast.label_gpus();
        cast
    }

    fn add_run(&mut self, members: impl Iterator<Item = Member>, selector: &Selector) {
        let mut gpus = HashMap::default();
        for member in members {
            let (index, facts) = (self.members.len(), &member.facts);
            for &ordinal in &facts.devices_used {
                let device = facts
                    .devices
                    .get(&ordinal)
                    .cloned()
                    .unwrap_or(Device { ordinal, ..Device::default() });
                if !selector.has_device(&device) {
                    continue;
                }
                let identity = match device.uuid.as_str() {
                    "" => Identity::Number { within: facts.origin.unwrap_or(facts.id), ordinal },
                    uuid => Identity::Uuid(uuid.into()),
                };
                let gpu = *gpus.entry(identity).or_insert_with(|| {
                    self.gpus.push(Gpu {
                        run: member.run,
                        device,
                        host: facts.process.host.clone(),
                        label: member.label(),
                    });
                    self.gpus.len() - 1
                });
                self.seat_index.insert((index, ordinal), self.seats.len());
                self.seats.push(Seat { member: index, gpu, ordinal });
            }
            self.member_index.insert((member.run, facts.id), index);
            self.members.push(member);
        }
    }

    /// On entry, each label is that of the device's first process.
    fn label_gpus(&mut self) {
        let numbers_suffice =
            self.gpus.iter().map(|gpu| (gpu.run, gpu.device.ordinal)).all_unique();
        let hosts_suffice =
            self.gpus.iter().map(|gpu| (gpu.run, &gpu.host, gpu.device.ordinal)).all_unique();
        for gpu in &mut self.gpus {
            let ordinal = gpu.device.ordinal;
            gpu.label = match (numbers_suffice, hosts_suffice) {
                (true, _) => ordinal.to_string(),
                (_, true) => format!("{}:{ordinal}", gpu.host),
                _ => format!("{}:{ordinal}", gpu.label),
            };
            if self.runs.len() > 1 {
                gpu.label = format!("{:08x}/{}", self.runs[gpu.run].id >> 32, gpu.label);
            }
        }
    }

    /// The others keep their places, but nothing in a part is taken for theirs any more.
    pub(super) fn only(
        mut self,
        member: impl Fn(usize) -> bool,
        gpu: impl Fn(usize) -> bool,
    ) -> Self {
        self.member_index.retain(|_, index| member(*index));
        self.seat_index.retain(|_, index| gpu(self.seats[*index].gpu));
        self
    }

    pub fn member(&self, run: usize, process: u64) -> Option<usize> {
        self.member_index.get(&(run, process)).copied()
    }

    pub fn seat(&self, run: usize, process: u64, ordinal: u32) -> Option<usize> {
        self.seat_index.get(&(self.member(run, process)?, ordinal)).copied()
    }
}
