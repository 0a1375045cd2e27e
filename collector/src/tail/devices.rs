//! Devices in words: each by itself, or many in a line.

use gpucollector_reports::live::{DeviceNow, Frame};
use gpucollector_reports::units;
use itertools::Itertools;

use super::percent;

pub const NO_WORK: &str = "no work has finished lately";

/// With its host and ranks, if the frame has several hosts.
pub fn name(frame: &Frame, device: &DeviceNow) -> String {
    let mut name = format!("GPU {}", device.device);
    if frame.devices.iter().any(|other| other.host != device.host) {
        name = format!("{} {name}", device.host);
        if !device.ranks.is_empty() {
            name = format!("rank {} on {name}", device.ranks.join(","));
        }
    }
    [name].iter().chain(&device.gpu).join(" ").trim().into()
}

pub fn activity(device: &DeviceNow) -> String {
    let work = device.launches_per_s.map_or(NO_WORK.into(), |rate| {
        format!("busy {}, {}", percent(device.busy_pct), launches(rate))
    });
    format!("{work}, sampled {} of the time", percent(device.coverage_pct))
}

pub fn launches(rate: f64) -> String {
    format!("{} launches/s", units::count(rate.round() as u64))
}

/// All the devices if there is room for them. Otherwise a line about all, and the least busy.
pub fn within(frame: &Frame, room: usize) -> (Option<String>, Vec<&DeviceNow>) {
    let devices = &frame.devices;
    if devices.len() <= room {
        return (None, devices.iter().collect());
    }
    let busy = devices.iter().filter_map(|it| it.busy_pct).sorted_by(f64::total_cmp).collect_vec();
    let [least, median, most] =
        [busy.first(), busy.get(busy.len() / 2), busy.last()].map(|share| percent(share.copied()));
    let overview = format!(
        "{} on {}: busy {least} to {most}, median {median}, {}. The least busy:",
        units::counted(devices.len() as u64, "GPU"),
        units::counted(devices.iter().map(|it| &it.host).unique().count() as u64, "host"),
        launches(devices.iter().filter_map(|it| it.launches_per_s).sum()),
    );
    let share = |device: &DeviceNow| device.busy_pct.unwrap_or(f64::MIN);
    let idlest = devices.iter().sorted_by(|a, b| share(a).total_cmp(&share(b)));
    (Some(overview), idlest.take(room / 2).collect())
}
