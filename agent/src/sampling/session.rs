//! One tenure of a GPU's sampling slot: opens and closes windows, and files what they catch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpuagent_proto::Cause;
use gpuagent_stalls::{Reasons, Source};

use super::Shared;
use crate::cupti::{Context, Error, Harvest, PcBuffer, Sampler, SamplerConfig};

pub struct Session {
    sampler: Sampler,
    filer: Filer,
    windowed: bool,
    /// Set while the GPU is being sampled.
    sampling_since: Option<Instant>,
    sampled: Duration,
    has_failed: bool,
}

struct Filer {
    shared: Arc<Shared>,
    source: Source,
    time_ns: i64,
}

impl Session {
    pub fn begin(
        shared: Arc<Shared>,
        context: Arc<Context>,
        config: SamplerConfig,
    ) -> Result<Self, Error> {
        let device = context.device;
        let mut sampler = Sampler::enable(shared.cupti, context)?;
        let configured = sampler
            .configure(config)
            .and_then(|()| Ok((sampler.stall_reasons()?, sampler.period()?)));
        let mut filer = Filer { shared, source: Source::default(), time_ns: 0 };
        match configured {
            Ok((counters, period)) => Ok(Self {
                sampler,
                filer: Filer {
                    source: Source { device, period, reasons: Reasons::new(&counters) },
                    ..filer
                },
                windowed: config.windowed,
                sampling_since: (!config.windowed).then(Instant::now),
                sampled: Duration::ZERO,
                has_failed: false,
            }),
            Err(error) => {
                let _ = sampler.disable(&mut filer);
                Err(error)
            }
        }
    }

    pub fn open_window(&mut self) -> Result<(), Error> {
        if self.sampling_since.is_none() {
            self.sampler.start()?;
            self.sampling_since = Some(Instant::now());
        }
        Ok(())
    }

    /// Must be followed by a drain.
    pub fn close_window(&mut self) -> Result<(), Error> {
        let Some(since) = self.sampling_since.take() else { return Ok(()) };
        self.sampled += since.elapsed();
        if self.windowed {
            return self.sampler.stop();
        }
        self.sampling_since = Some(Instant::now());
        Ok(())
    }

    /// True if the GPU took any samples.
    pub fn drain(&mut self) -> Result<bool, Error> {
        self.filer.time_ns = self.filer.shared.cupti.time_ns()?;
        self.sampler.drain(&mut self.filer).inspect_err(|_| self.has_failed = true)
    }

    pub fn take_sampled_time(&mut self) -> Duration {
        std::mem::take(&mut self.sampled)
    }

    /// Gives up the slot whatever fails on the way, and returns the sampled time not yet taken.
    pub fn end(mut self) -> Duration {
        let _ = self.close_window();
        let had_failed = self.has_failed;
        let drained = self.drain();
        let disabled = self.sampler.disable(&mut self.filer);
        // After an error that has been counted already, every drain fails.
        if self.filer.shared.cupti.tolerate(disabled).and(drained.ok()).is_none() && !had_failed {
            self.filer.shared.mailbox.lost(Cause::BufferNotReturned, 1);
        }
        self.sampled
    }
}

impl Harvest for Filer {
    fn pcs(&mut self, buffer: &PcBuffer) {
        let Shared { mailbox, cubins, .. } = &*self.shared;
        let is_filed = buffer.is_empty()
            || mailbox.add_stalls(|table| {
                let mut intake = table.intake(&self.source, self.time_ns);
                for pc in buffer.records() {
                    let describe = || (cubins.lock().name(pc.cubin_crc), pc.function.text().into());
                    let function = (pc.cubin_crc, pc.function.address());
                    intake.add(function, describe, pc.offset, pc.counts());
                }
            });
        if !is_filed {
            let samples = buffer.records().map(|pc| self.source.reasons.samples(pc.counts()));
            mailbox.lost(Cause::SamplesUndelivered, samples.sum());
        }
    }

    fn dropped(&mut self, samples: u64) {
        self.shared.mailbox.lost(Cause::SamplesDropped, samples);
    }

    fn overflowed(&mut self) {
        self.shared.mailbox.lost(Cause::SampleBufferOverflow, 1);
    }
}
