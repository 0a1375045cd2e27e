//! One scrape's series, in Prometheus's text format.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

/// Agents choose most values, and a kernel's name can take kilobytes.
const MAX_LABEL_BYTES: usize = 200;

pub type Labels = Vec<(&'static str, String)>;

pub fn label(name: &'static str, value: impl ToString) -> (&'static str, String) {
    let mut value = value.to_string();
    value.truncate(value.floor_char_boundary(MAX_LABEL_BYTES));
    (name, value)
}

pub fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

#[derive(Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    series: Vec<(Labels, f64)>,
}

#[derive(Debug, Default)]
pub struct Page(Vec<Family>);

impl Page {
    /// A name that ends in `_total` is a counter's, and any other a gauge's.
    pub fn add(
        &mut self,
        name: &'static str,
        help: &'static str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        self.0.push(Family { name, help, series: series.into_iter().collect() });
    }

    pub fn add_one(&mut self, name: &'static str, help: &'static str, value: f64) {
        self.add(name, help, [(Labels::new(), value)]);
    }

    pub fn text(self) -> String {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

impl Collector for Page {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, series } in self.0.iter().filter(|one| !one.series.is_empty()) {
            let (name, kind) = match name.strip_suffix("_total") {
                Some(name) => (name, MetricType::Counter),
                None => (*name, MetricType::Gauge),
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in series {
                let one = family.encode_family(labels)?;
                match kind {
                    MetricType::Counter => ConstCounter::new(*value).encode(one)?,
                    _ => ConstGauge::new(*value).encode(one)?,
                }
            }
        }
        Ok(())
    }
}
