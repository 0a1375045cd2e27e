//! Turns batches into a part: shares their dictionaries, sorts their spans and adds them up.

mod activities;
mod names;
mod sort;
mod totals;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use activities::Activities;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use gpuagent_proto::{Batch, Samples, Span};
use indexmap::IndexMap;
use itertools::Itertools;
use names::{Address, Names, address};
use sort::Sorter;

use crate::error::Result;
use crate::lanes;
use crate::outline::{Lane, Outline, RolledUp};
use crate::part::{Detail, Part, Side, Tables, Window};
use crate::rollup::{Mix, Totals};
use crate::tables::stripes::stripes_of;
use crate::tables::{Activity, Reading, Sample, Site};

/// Roughly what a full part takes in memory: a million spans, or fewer with many names.
pub const FULL_BYTES: usize = 64 << 20;
/// An activity and its key; and its totals, if it has them.
const ACTIVITY_BYTES: usize = 350;
const TOTALS_BYTES: usize = 250;
/// A process with this many spans takes room for its share of a full part at once. Memory costs
/// nothing until it is written, whereas doubling would copy it and fault it in twice.
const MANY_SPANS: usize = 16 << 10;
const MOST_SPANS: usize = FULL_BYTES / size_of::<Span>() + (64 << 10);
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
    sorters: IndexMap<u64, [Sorter; Side::ALL.len()], RandomState>,
    span_count: usize,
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
            let renumber = |span: Span| {
                let (shape, side) = activities[span.shape as usize];
                (side, Span { shape, ..span })
            };
            self.add_spans(process, batch.spans().map(renumber));
        }
        batch.samples.iter().for_each(|samples| self.add_samples(process, samples, &names));
        batch
            .readings
            .iter()
            .for_each(|reading| self.add_reading(Reading::new(process, reading, &names)));
    }

    /// Each `shape` is an activity's number.
    #[inline]
    fn add_spans(&mut self, process: u64, spans: impl Iterator<Item = (Side, Span)>) {
        let share = MOST_SPANS / self.sorters.len().max(1);
        let sorters = self.sorters.entry(process).or_default();
        for sorter in sorters.iter_mut().filter(|sorter| sorter.len() >= MANY_SPANS) {
            sorter.reserve(MANY_SPANS, share);
        }
        for (side, span) in spans {
            sorters[side as usize].push(span);
            self.span_count += 1;
        }
        sorters.iter_mut().for_each(Sorter::end_run);
    }

    /// Adds spans that come as totals.
    fn add_totals(&mut self, activity: u32, totals: &Totals) {
        self.tables.totals.resize_with(self.activities.rows.len(), Totals::default);
        self.tables.totals[activity as usize].merge(totals);
    }

    fn add_rollups(&mut self, process: u64, batch: &Batch) {
        let names: Vec<_> = batch.names.iter().map(|name| self.names.intern(name)).collect();
        let activities = self.activities.of_batch(process, batch, &names, &mut self.names);
        let mut by_device = BTreeMap::new();
        for rollup in &batch.rollups {
            let (index, side) = activities[rollup.shape as usize];
            self.add_totals(index, &rollup.totals());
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
        let (activities, totals) = match part.outline.rolled_up {
            Some(_) => part.activities_and_totals()?,
            None => (part.activities()?, Vec::new()),
        };
        let numbers = activities.iter().map(|Activity { process, name, collective, shape }| {
            let collective = collective.as_ref().map(|name| self.names.intern(name));
            self.activities.number(*process, &self.names.intern(name), collective.as_ref(), *shape)
        });
        let numbers = numbers.collect_vec();
        numbers.iter().zip(&totals).for_each(|(&number, totals)| self.add_totals(number, totals));
        let process_of = |span: &Span| activities[span.shape as usize].process;
        for side in Side::ALL {
            for chunk in part.spans(side, Window::ALL, Detail::Everything)? {
                let chunk = chunk?;
                let renumber = |it: Span| (side, Span { shape: numbers[it.shape as usize], ..it });
                for (process, spans) in &chunk.iter().chunk_by(process_of) {
                    self.add_spans(process, spans.map(renumber));
                }
            }
        }
        let sites = part.sites()?;
        let sites = sites.iter().map(|site| {
            let (function, reason) =
                (self.names.intern(&site.function), self.names.intern(&site.reason));
            self.site(Site { function, reason, ..*site })
        });
        let sites: Vec<_> = sites.collect();
        for sample in part.samples(Window::ALL)? {
            self.add_sample(Sample { site: sites[sample.site as usize], ..sample });
        }
        part.readings()?.iter().for_each(|reading| self.add_reading(reading.clone()));
        if part.outline.rolled_up.is_some() {
            self.lanes.extend_from_slice(&part.outline.lanes);
            self.extents.extend(part.outline.extent);
        }
        Ok(())
    }

    fn weight(&self) -> usize {
        let Tables { activities, totals, sites, samples, .. } = &self.tables;
        self.span_count * size_of::<Span>()
            + (self.activities.rows.len() + activities.len()) * ACTIVITY_BYTES
            + totals.len() * TOTALS_BYTES
            + size_of_val(&**sites)
            + size_of_val(&**samples)
            + self.names.bytes
            + self.reading_bytes
    }

    /// `None` if there is nothing in it.
    fn finish(mut self, rolled_up: Option<RolledUp>) -> Option<(Outline, Tables)> {
        let tables = &mut self.tables;
        tables.activities = take(&mut self.activities).rows;
        for sorters in take(&mut self.sorters).into_values() {
            let sorted = sorters.into_iter().map(Sorter::finish);
            tables.spans.iter_mut().zip(sorted).for_each(|(all, spans)| all.push(spans));
        }
        let mut spans =
            tables.spans.iter().map(|it| it.iter().flatten().count() as u64).collect_vec();
        for (activity, totals) in tables.activities.iter().zip(&tables.totals) {
            spans[Side::of(activity.shape.kind()) as usize] += totals.count;
        }
        let lacks_totals = rolled_up.is_none()
            && !totals::are_worth_storing(tables.activities.len(), self.span_count);
        if !lacks_totals {
            tables.totals.resize_with(tables.activities.len(), Totals::default);
            totals::add_spans(&mut tables.totals, tables.spans.iter().flatten());
        }
        tables.samples.sort_unstable_by_key(|sample| (sample.site, sample.offset, sample.time_ns));
        let lanes = match rolled_up {
            None => lanes::whole(tables),
            Some(_) => lanes::joined([take(&mut self.lanes), lanes::sliced(tables)].concat()),
        };
        let extents = lanes.iter().filter_map(|lane| lane.mix.extent).chain(self.extents.drain(..));
        let host_times = ([Side::Host, Side::Memory].into_iter())
            .flat_map(|side| tables.spans[side as usize].iter().flatten())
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
            self.span_count = 0;
        } else if let Some(extent) = extent {
            tables.stripes = stripes_of(&tables.activities, &tables.spans, extent);
        }
        let has_spans = spans.iter().any(|&count| count > 0);
        let outline = Outline {
            extent,
            spans,
            samples: tables.sites.iter().map(|site| site.samples).sum(),
            readings: tables.readings.len() as u64,
            lanes,
            rolled_up,
            lacks_totals,
            weight: self.weight() as u64,
            ..Outline::default()
        };
        (has_spans || outline.samples > 0 || outline.readings > 0 || extent.is_some())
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
