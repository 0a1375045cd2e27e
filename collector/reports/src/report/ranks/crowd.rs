//! More ranks than anyone would read through: those that stand out, and the spread of all.

use std::cmp::Reverse;

use itertools::Itertools;

use super::RankRow;
use crate::units::counted;

/// An outlier is this many median deviations from the median, or about six standard ones...
const DEVIATIONS: u64 = 9;
/// ...and this share of the span.
const LEAST_PCT: u64 = 2;
const HOSTS_NAMED: usize = 3;

type Measure = fn(&RankRow) -> u64;

const MEASURES: [(&str, Measure); 4] = [
    ("compute", |row| row.compute_ns),
    ("communication", |row| row.communication_ns),
    ("exposed communication", |row| row.exposed_communication_ns),
    ("idle", |row| row.idle_ns),
];

row! {
    pub(super) struct SpreadRow {
        measure: &'static str => "OF ALL RANKS",
        min_ns: u64 => "LEAST",
        p5_ns: u64 => "P5",
        p50_ns: u64 => "MEDIAN",
        p95_ns: u64 => "P95",
        max_ns: u64 => "MOST",
        min_process: String => "LEAST ON",
        max_process: String => "MOST ON",
    }
}

fn median(values: impl Iterator<Item = u64>) -> u64 {
    let values = values.sorted_unstable().collect_vec();
    values[values.len() / 2]
}

/// The straggler, then the others that stand out, the furthest first. The rest keep their order.
pub(super) fn put_outliers_first(rows: &mut [RankRow]) {
    let least_ns = median(rows.iter().map(|row| row.span_ns)) / 100 * LEAST_PCT;
    let bounds = MEASURES.map(|(_, measure)| {
        let middle = median(rows.iter().map(measure));
        let usual = median(rows.iter().map(|row| measure(row).abs_diff(middle)));
        (measure, middle, least_ns.max(usual * DEVIATIONS))
    });
    let distance = |row: &RankRow| {
        let distances =
            bounds.iter().map(|(measure, middle, most)| (measure(row).abs_diff(*middle), most));
        distances.filter(|(distance, most)| distance > most).map(|far| far.0).max()
    };
    rows.iter_mut().for_each(|row| row.outlier = Some(is_outlier(row) || distance(row).is_some()));
    rows.sort_by_cached_key(|row| Reverse((row.straggler, row.outlier, distance(row))));
}

fn is_outlier(row: &RankRow) -> bool {
    row.outlier == Some(true)
}

pub(super) fn spread(rows: &[RankRow]) -> Vec<SpreadRow> {
    let row = |(name, measure): (&'static str, Measure)| {
        let sorted = rows.iter().sorted_by_key(|row| measure(row)).collect_vec();
        let at = |pct: usize| sorted[((sorted.len() - 1) * pct).div_ceil(100)];
        SpreadRow {
            measure: name,
            min_ns: measure(at(0)),
            p5_ns: measure(at(5)),
            p50_ns: measure(at(50)),
            p95_ns: measure(at(95)),
            max_ns: measure(at(100)),
            min_process: at(0).process.clone(),
            max_process: at(100).process.clone(),
        }
    };
    MEASURES.map(row).into()
}

/// A fault of a host shows in all its ranks, none of which is then the one straggler.
pub(super) fn note(rows: &[RankRow]) -> Option<String> {
    let outliers = rows.iter().filter(|row| is_outlier(row)).collect_vec();
    let hosts = outliers.iter().filter_map(|row| row.host.as_ref()).unique().collect_vec();
    let place = match hosts.len() {
        0 => String::new(),
        1..=HOSTS_NAMED => format!(", all on {}", hosts.iter().join(" and ")),
        many => format!(", on {}", counted(many as u64, "host")),
    };
    let ranks = counted(outliers.len() as u64, "rank");
    (outliers.len() > 1).then(|| format!("{ranks} stand out{place}. They are listed first."))
}
