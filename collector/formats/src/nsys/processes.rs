//! Sorts an export's records, which come table by table, into each process's batches.

use foldhash::fast::RandomState;
use gpuagent_proto::Batch;
use indexmap::IndexMap;

use super::ids::ProcessId;
use super::targets::Targets;
use crate::Problem;
use crate::draft::Draft;
use crate::output::Output;
use crate::record::Record;

/// All drafts are sent once they could hold this much, however many processes there are.
const MAX_HELD_BYTES: usize = 128 << 20;
/// With a shape of its own, but without its name.
const RECORD_BYTES: usize = 256;

pub struct Processes<'a, 'sink> {
    targets: Targets,
    output: &'a mut Output<'sink>,
    drafts: IndexMap<ProcessId, Draft, RandomState>,
    held_bytes: usize,
    latest_ns: i64,
}

impl<'a, 'sink> Processes<'a, 'sink> {
    pub fn new(targets: Targets, output: &'a mut Output<'sink>) -> Self {
        Self { targets, output, drafts: IndexMap::default(), held_bytes: 0, latest_ns: i64::MIN }
    }

    /// The last moment of any record so far, on the export's own clock.
    pub fn latest_ns(&self) -> i64 {
        self.latest_ns
    }

    pub fn meet(&mut self, process: ProcessId) {
        self.drafts.entry(process).or_default();
    }

    /// A record that names no process is taken to be the first one's.
    #[inline]
    pub fn add(&mut self, process: Option<ProcessId>, record: Record) -> Result<(), Problem> {
        let process = process.or_else(|| self.drafts.keys().next().copied()).unwrap_or_default();
        let start_ns = record.start_ns.and_then(|start| start.checked_add(self.targets.start_ns));
        let entry = self.drafts.entry(process);
        let index = entry.index();
        let draft = entry.or_default();
        if let Some(span) = draft.add(&Record { start_ns, ..record }) {
            self.latest_ns =
                self.latest_ns.max(span.end_ns().saturating_sub(self.targets.start_ns));
        }
        if draft.is_full() {
            self.send(index, false)?;
        }
        self.held_bytes += RECORD_BYTES + record.name.len();
        if self.held_bytes > MAX_HELD_BYTES { self.send_held() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<(), Problem> {
        if self.drafts.is_empty() {
            self.drafts.insert(ProcessId::default(), Draft::default());
        }
        (0..self.drafts.len()).try_for_each(|index| self.send(index, true))
    }

    fn send_held(&mut self) -> Result<(), Problem> {
        self.held_bytes = 0;
        for index in 0..self.drafts.len() {
            if !self.drafts[index].is_empty() {
                self.send(index, false)?;
            }
        }
        Ok(())
    }

    fn send(&mut self, index: usize, last: bool) -> Result<(), Problem> {
        let (&process, draft) = self.drafts.get_index_mut(index).expect("drafts are never removed");
        let batch = Batch { last, ..draft.take() };
        self.output.send(index as u32, self.targets.identity(process, draft), batch)
    }
}
