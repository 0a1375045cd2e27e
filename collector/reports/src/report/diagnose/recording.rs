//! A made-up process, for tests: its work follows one piece after another, in microseconds.

use gpuagent_proto::{
    BatchBuilder, Device, Direction, Interval, Kind, Memory, Process, Reading, Samples, Shape,
    Span, Transfer, run_id,
};
use gpucollector_store::Store;
use serde_json::Value;

use crate::Table;

/// Grid, block, registers and shared bytes that fill the device.
pub const FULL: [u32; 4] = [10_000, 256, 32, 0];

#[derive(Default)]
pub struct Recording {
    builder: BatchBuilder,
    now_ns: i64,
    correlation: i64,
    pauses: Vec<Interval>,
}

fn ns(us: f64) -> i64 {
    (us * 1000.0).round() as i64
}

impl Recording {
    pub fn of(times: usize, mut step: impl FnMut(&mut Self) -> &mut Self) -> Self {
        let mut recording = Self::default();
        (0..times).for_each(|_| _ = step(&mut recording));
        recording
    }

    /// Negative to go back, and overlap.
    pub fn idle(&mut self, us: f64) -> &mut Self {
        self.now_ns += ns(us);
        self
    }

    /// Capture is off.
    pub fn paused(&mut self, us: f64) -> &mut Self {
        self.pauses.push(Interval { from_ns: self.now_ns, to_ns: self.now_ns + ns(us) });
        self.idle(us)
    }

    pub fn replayed(&mut self, kernel: &str) -> &mut Self {
        let reading = Reading {
            kernel: Some(self.builder.name(kernel)),
            start_ns: Some(self.now_ns),
            metric: vec![self.builder.name("any")],
            unit: vec![self.builder.name("")],
            value: vec![1.0],
            ..Reading::default()
        };
        self.builder.reading(reading);
        self
    }

    fn span(&mut self, kind: Kind, name: &str, shape: Shape, span: Span) {
        let shape = Shape { kind: kind.into(), name: self.builder.name(name), ..shape };
        let shape = self.builder.shape(shape);
        self.builder.span(Span { shape, correlation: self.correlation, ..span });
    }

    fn work(&mut self, kind: Kind, name: &str, shape: Shape, us: f64, bytes: u64) -> &mut Self {
        self.correlation += 1;
        let span =
            Span { start_ns: self.now_ns, duration_ns: ns(us) as u64, bytes, ..Span::default() };
        self.span(kind, name, shape, span);
        self.idle(us)
    }

    pub fn kernel(&mut self, name: &str, us: f64) -> &mut Self {
        self.launch(name, us, FULL)
    }

    pub fn launch(
        &mut self,
        name: &str,
        us: f64,
        [grid, block, registers, shared]: [u32; 4],
    ) -> &mut Self {
        let launch = Some([grid, 1, 1, block, 1, 1, registers, shared].into());
        self.work(Kind::Kernel, name, Shape { launch, ..Shape::default() }, us, 0)
    }

    pub fn copy(&mut self, direction: Direction, host: Memory, bytes: u64, us: f64) -> &mut Self {
        let mut ends = [host.into(), Memory::Device.into()];
        ends.rotate_left(usize::from(direction == Direction::DeviceToHost));
        let transfer =
            Transfer { direction: direction.into(), source: ends[0], destination: ends[1] };
        self.work(Kind::Copy, "", Shape { transfer: Some(transfer), ..Shape::default() }, us, bytes)
    }

    /// A host span that began `ago_us` before now. A call is that of the latest work.
    pub fn host(&mut self, kind: Kind, name: &str, ago_us: f64, us: f64) -> &mut Self {
        let span = Span {
            start_ns: self.now_ns - ns(ago_us),
            duration_ns: ns(us) as u64,
            ..Span::default()
        };
        self.span(kind, name, Shape::default(), span);
        self
    }

    /// A call that launches nothing, and returns now.
    pub fn waited(&mut self, name: &str, us: f64) -> &mut Self {
        self.correlation += 1;
        self.host(Kind::Api, name, us, us)
    }

    pub fn stalls(&mut self, kernel: &str, reasons: &[(&str, u64)]) -> &mut Self {
        let samples = Samples {
            function: self.builder.name(kernel),
            period: 10,
            offset: vec![0; reasons.len()],
            reason: reasons.iter().map(|it| self.builder.name(it.0)).collect(),
            count: reasons.iter().map(|it| it.1).collect(),
            not_issued: vec![0; reasons.len()],
            ..Samples::default()
        };
        self.builder.samples(samples);
        self
    }

    /// All in percent.
    pub fn counters(&mut self, kernel: &str, metrics: &[(&str, f64)]) -> &mut Self {
        let reading = Reading {
            kernel: Some(self.builder.name(kernel)),
            metric: metrics.iter().map(|it| self.builder.name(it.0)).collect(),
            unit: vec![self.builder.name("%"); metrics.len()],
            value: metrics.iter().map(|it| it.1).collect(),
            ..Reading::default()
        };
        self.builder.reading(reading);
        self
    }
}

/// Each recording is a rank with an H100 of its own.
pub fn store(store: &Store, run: &str, ranks: Vec<Recording>) {
    store_as(store, run, ranks, false);
}

/// If `apart`, each rank is a file of its own, and so has a part of its own.
pub fn store_as(store: &Store, run: &str, ranks: Vec<Recording>, apart: bool) {
    let mut import = store.import().unwrap();
    for (rank, mut recording) in (0..).zip(ranks) {
        let mut batch = recording.builder.take();
        batch.pauses = recording.pauses;
        let labels = [("rank".into(), rank.to_string())].into();
        batch.process = Some(Process { labels, ..Process::default() });
        let uuid = rank.to_string();
        batch.devices = vec![Device { uuid, compute_major: 9, sm_count: 132, ..Device::default() }];
        import.add(rank, &batch).unwrap();
        if apart {
            import.end_file(rank.into()).unwrap();
        }
    }
    import.commit(run_id(run), run).unwrap();
}

pub fn objects(table: Table) -> Vec<Value> {
    let keys = || table.columns.iter().map(|column| column.key.to_string());
    table.rows.map(|row| Value::Object(keys().zip(row.unwrap()).collect())).collect()
}
