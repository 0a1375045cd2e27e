//! Turns batches into a part: shares their dictionaries, sorts their spans and adds them up.

mod activities;
mod names;
mod sort;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use activities::Activities;
use foldhash::HashMap;
use gpuagent_proto::{Batch, Samples, Span};
use itertools::Itertools;
use names::{Address, Names, address};
use sort::Sorter;

use crate::error::Result;
use crate::lanes;
use crate::outline::{Lane, Outline, RolledUp};
use crate::part::{Detail, Part, Side, Tables, Window};
use crate::rollup::Mix;
use crate::tables::stripes::stripes_of;
use crate::tables::{Reading, Sample, Site};

/// Roughly what a full part takes in memory: a million spans, or fewer with many names.
pub const FULL_BYTES: usize = 64 << 20;
/// An activity, its totals, and its row while being written.
const ACTIVITY_BYTES: usize = 800;
/// A metric's name, unit and value in a reading.
const METRIC_BYTES: usize = 40;

/// A part has all of its spans or none, so there is a builder for each reason to have none.
#[derive(Default)]
pub struct Builders(BTreeMap<Option<RolledUp>, PartBuilder>);

impl Builders {
    /// The batch must be valid.
    pub fn add(&mut self, process: u64, batch: &Batch) {
        if !batch.rollups.is_empty() {
            self.0.entry(Some(RolledUp::ByAgent)).or_default().add_rollups(process, batch);
        }
        self.0.entry(None).or_default().add(process, batch);
    }

    pub fn add_part(&mut self, part: &Part) -> Result<()> {
        self.0.entry(part.outline.rolled_up).or_default().add_part(part)
    }

    pub fn is_full(&self) -> bool {
        self.0.values().map(PartBuilder::weight).sum::<usize>() >= FULL_BYTES
    }

    /// With `roll_up`, the spans are dropped for that reason.
    pub fn finish(self, roll_up: Option<RolledUp>) -> impl Iterator<Item = (Outline, Tables)> {
        self.0.into_iter().filter_map(move |(reason, builder)| builder.finish(reason.or(roll_up)))
    }
}

#[derive(Default)]
struct PartBuilder {
    tables: Tables,
    /// These two join the tables at the end.
    activities: Activities,
    spans: [Sorter; 2],
    names: Names,
    reading_bytes: usize,
    sites: HashMap<(u64, u32, u64, Address, Address, u32), u32>,
    /// Of what came without spans.
    lanes: Vec<Lane>,
    extents: Vec<(i64, i64)>,
}

impl PartBuilder {
    fn add(&mut self, process: u64, batch: &Batch) {
        let names: Vec<_> = batch.names.iter().map(|name| self.names.intern(name)).collect();
        if batch.span_count() > 0 {
            let activities = self.activities.of_batch(process, batch, &names, &mut self.names);
            for span in batch.spans() {
                let (shape, side) = activities[span.shape as usize];
                let span = Span { shape, ..span };
                self.activities.add(&span);
                self.spans[side as usize].push(span);
            }
            self.spans.iter_mut().for_each(Sorter::end_run);
        }
        batch.samples.iter().for_each(|samples| self.add_samples(process, samples, &names));
        batch
            .readings
            .iter()
            .for_each(|reading| self.add_reading(Reading::new(process, reading, &names)));
    }

    fn add_rollups(&mut self, process: u64, batch: &Batch) {
        let names: Vec<_> = batch.names.iter().map(|name| self.names.intern(name)).collect();
        let activities = self.activities.of_batch(process, batch, &names, &mut self.names);
        let mut by_device = BTreeMap::new();
        for rollup in &batch.rollups {
            let (index, side) = activities[rollup.shape as usize];
            self.activities.merge(index, &rollup.totals());
            let (first, last) = (rollup.first_start_ns, rollup.end_ns);
            self.extents.push((first, last));
            if side == Side::Gpu {
                let hull = by_device
                    .entry(batch.shapes[rollup.shape as usize].device)
                    .or_insert((first, last));
                *hull = (hull.0.min(first), hull.1.max(last));
            }
        }
        let unknown =
            |(device, (first, last))| Lane { process, device, mix: Mix::unobserved(first, last) };
        self.lanes.extend(by_device.into_iter().map(unknown));
    }

    fn add_part(&mut self, part: &Part) -> Result<()> {
        let mut activities = Vec::new();
        for (activity, totals) in part.activities()? {
            let name = self.names.intern(&activity.name);
            let collective = activity.collective.map(|name| self.names.intern(&name));
            let index = self.activities.number(
                activity.process,
                &name,
                collective.as_ref(),
                activity.shape,
            );
            self.activities.merge(index, &totals);
            activities.push(index);
        }
        for side in Side::BOTH {
            for chunk in part.spans(side, Window::ALL, Detail::Everything)? {
                let renumber = |span: Span| Span { shape: activities[span.shape as usize], ..span };
                chunk?.iter().for_each(|span| self.spans[side as usize].push(renumber(span)));
            }
            self.spans[side as usize].end_run();
        }
        let sites = part.sites()?;
        let sites = sites.iter().map(|site| {
            let (function, reason) =
                (self.names.intern(&site.function), self.names.intern(&site.reason));
            self.site(Site { function, reason, ..*site })
        });
        let sites: Vec<_> = sites.collect();
        for sample in part.samples(Window::ALL)?.iter() {
            self.add_sample(Sample { site: sites[sample.site as usize], ..*sample });
        }
        part.readings()?.iter().for_each(|reading| self.add_reading(reading.clone()));
        if part.outline.rolled_up.is_some() {
            self.lanes.extend_from_slice(&part.outline.lanes);
            self.extents.extend(part.outline.extent);
        }
        Ok(())
    }

    fn weight(&self) -> usize {
        let Tables { activities, spans: sorted, sites, samples, .. } = &self.tables;
        let spans =
            itertools::chain(self.spans.iter().map(Sorter::len), sorted.iter().map(Vec::len));
        let rows = spans.sum::<usize>() * size_of::<Span>()
            + size_of_val(&**sites)
            + size_of_val(&**samples);
        let activities = self.activities.len() + activities.len();
        rows + activities * ACTIVITY_BYTES + self.names.bytes + self.reading_bytes
    }

    /// `None` if there is nothing in it.
    fn finish(mut self, rolled_up: Option<RolledUp>) -> Option<(Outline, Tables)> {
        let tables = &mut self.tables;
        tables.activities = take(&mut self.activities).finish();
        tables.spans = take(&mut self.spans).map(Sorter::finish);
        tables.samples.sort_unstable_by_key(|sample| (sample.site, sample.offset, sample.time_ns));
        let lanes = match rolled_up {
            None => lanes::whole(tables),
            Some(_) => lanes::joined([take(&mut self.lanes), lanes::sliced(tables)].concat()),
        };
        let extents = lanes.iter().filter_map(|lane| lane.mix.extent).chain(self.extents.drain(..));
        let host_times = tables.spans[Side::Host as usize]
            .iter()
            .flat_map(|span| [span.start_ns, span.end_ns()]);
        let sample_times = tables.samples.iter().filter_map(|sample| sample.time_ns);
        let reading_times = tables.readings.iter().filter_map(|reading| reading.start_ns);
        let times = itertools::chain!(
            extents.flat_map(<[_; 2]>::from),
            host_times,
            sample_times,
            reading_times
        );
        let extent = times.minmax().into_option();
        if rolled_up.is_some() {
            tables.roll_up();
        } else if let Some(extent) = extent {
            let activities = tables.activities.iter().map(|(activity, _)| activity);
            tables.stripes = stripes_of(activities, &tables.spans, extent);
        }
        let mut spans = [0, 0];
        for (activity, totals) in &tables.activities {
            spans[Side::of(activity) as usize] += totals.count;
        }
        let outline = Outline {
            extent,
            spans,
            samples: tables.sites.iter().map(|site| site.samples).sum(),
            readings: tables.readings.len() as u64,
            lanes,
            rolled_up,
            weight: self.weight() as u64,
            ..Outline::default()
        };
        (spans != [0, 0] || outline.samples > 0 || outline.readings > 0 || extent.is_some())
            .then_some((outline, self.tables))
    }

    fn add_samples(&mut self, process: u64, samples: &Samples, names: &[Arc<str>]) {
        let &Samples { device, cubin_crc, weak_crc, period, time_ns, .. } = samples;
        for (&offset, &reason, &count, &not_issued) in
            itertools::izip!(&samples.offset, &samples.reason, &samples.count, &samples.not_issued)
        {
            let [function, reason] =
                [samples.function, reason].map(|name| names[name as usize].clone());
            let site = self.site(Site {
                site: 0,
                process,
                device,
                cubin_crc,
                weak_crc,
                function,
                reason,
                period,
                samples: 0,
                not_issued: 0,
            });
            self.add_sample(Sample { site, offset, time_ns, samples: count, not_issued });
        }
    }

    /// The number of the site that is like this one.
    fn site(&mut self, like: Site) -> u32 {
        let Site { process, device, cubin_crc, ref function, ref reason, period, .. } = like;
        let key = (process, device, cubin_crc, address(function), address(reason), period);
        *self.sites.entry(key).or_insert_with(|| {
            let site = self.tables.sites.len() as u32;
            self.tables.sites.push(Site { site, samples: 0, not_issued: 0, ..like });
            site
        })
    }

    fn add_sample(&mut self, sample: Sample) {
        let site = &mut self.tables.sites[sample.site as usize];
        site.samples += sample.samples;
        site.not_issued += sample.not_issued;
        self.tables.samples.push(sample);
    }

    fn add_reading(&mut self, reading: Reading) {
        self.reading_bytes += size_of::<Reading>() + reading.values.len() * METRIC_BYTES;
        self.tables.readings.push(reading);
    }
}
