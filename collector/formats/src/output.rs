//! Hands finished batches to the caller, and counts what they hold.

use std::io;
use std::path::Path;

use gpuagent_proto::{Batch, Cause, Device, Process};

use crate::Problem;

const MAX_HOST_NAME_BYTES: usize = 253;

/// What a file held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// A hash of the content, whatever the file's name, compression or text encoding.
    pub fingerprint: u64,
    pub processes: u32,
    pub gpu_spans: u64,
    pub host_spans: u64,
    /// Kernel launches with counters, and those of them for which every value is absent.
    pub launches: u64,
    pub unmeasured_launches: u64,
    pub pc_samples: u64,
    /// Events left out for their impossible times.
    pub lost_records: u64,
}

/// All that is kept of a file's metadata, for one process.
#[derive(Default)]
pub struct Identity {
    pub host: Option<String>,
    pub pid: u32,
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    pub devices: Vec<Device>,
}

pub struct Output<'a> {
    file_name: String,
    sink: &'a mut dyn FnMut(u32, Batch) -> io::Result<()>,
    summary: Summary,
}

impl<'a> Output<'a> {
    pub fn new(path: &Path, sink: &'a mut dyn FnMut(u32, Batch) -> io::Result<()>) -> Self {
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { file_name, sink, summary: Summary::default() }
    }

    pub fn send(&mut self, process: u32, identity: Identity, batch: Batch) -> Result<(), Problem> {
        let labels = [("rank", identity.rank), ("world_size", identity.world_size)]
            .into_iter()
            .filter_map(|(label, value)| Some((label.to_owned(), value?.to_string())));
        let about = Process {
            program: self.file_name.clone(),
            host: identity.host.filter(|host| is_host_name(host)).unwrap_or_default(),
            pid: identity.pid,
            labels: labels.collect(),
            ..Process::default()
        };
        let batch = Batch { process: Some(about), devices: identity.devices, ..batch };
        if !batch.samples.is_empty() {
            batch.validate().map_err(|error| Problem::Damaged(error.to_string()))?;
        }
        self.count(&batch);
        (self.sink)(process, batch).map_err(Problem::Sink)
    }

    pub fn finish(self, fingerprint: u64) -> Summary {
        Summary { fingerprint, ..self.summary }
    }

    fn count(&mut self, batch: &Batch) {
        let shapes = batch.spans().map(|span| &batch.shapes[span.shape as usize]);
        let on_gpu = shapes.filter(|shape| shape.kind().on_gpu()).count();
        self.summary.gpu_spans += on_gpu as u64;
        self.summary.host_spans += (batch.span_count() - on_gpu) as u64;
        self.summary.launches += batch.readings.len() as u64;
        self.summary.unmeasured_launches +=
            batch.readings.iter().filter(|reading| reading.value.is_empty()).count() as u64;
        self.summary.pc_samples += batch.samples.iter().flat_map(|it| &it.count).sum::<u64>();
        let lost = batch.losses.iter().filter(|loss| loss.cause() == Cause::InvalidTime);
        self.summary.lost_records += lost.map(|loss| loss.count).sum::<u64>();
        self.summary.processes += u32::from(batch.last);
    }
}

/// Keeps out whatever else was put in the field, such as a URL with a password.
fn is_host_name(text: &str) -> bool {
    text.len() <= MAX_HOST_NAME_BYTES
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}
