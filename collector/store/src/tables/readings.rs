//! The `readings` table: hardware counters.

use std::sync::Arc;

use gpuagent_proto::Launch;

table! {
    /// The counters of one kernel launch or, with no `kernel`, of a whole device over an interval.
    #[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
    pub struct Reading {
        process: u64,
        device: u32,
        kernel: Option<Arc<str>>,
        /// Grid, block, registers and shared bytes; or empty.
        configuration: Vec<u32>,
        start_ns: Option<i64>,
        duration_ns: Option<u64>,
        /// Lists of equal length.
        metrics: Vec<Arc<str>>,
        units: Vec<Arc<str>>,
        values: Vec<f64>,
    }
}

impl Reading {
    pub(crate) fn new(process: u64, reading: &gpuagent_proto::Reading, names: &[Arc<str>]) -> Self {
        let name = |&index: &u32| names[index as usize].clone();
        Self {
            process,
            device: reading.device,
            kernel: reading.kernel.as_ref().map(name),
            configuration: reading.launch.into_iter().flat_map(<[u32; 8]>::from).collect(),
            start_ns: reading.start_ns,
            duration_ns: reading.duration_ns,
            metrics: reading.metric.iter().map(name).collect(),
            units: reading.unit.iter().map(name).collect(),
            values: reading.value.clone(),
        }
    }

    pub fn launch(&self) -> Option<Launch> {
        <[u32; 8]>::try_from(&*self.configuration).ok().map(Launch::from)
    }
}
