//! A frame as lines of text, each of which stands alone for `grep`.

use std::time::SystemTime;

use gpucollector_render::printable;
use gpucollector_reports::live::{Frame, KernelNow};
use gpucollector_reports::units;

use super::gauges::{gauges, in_words};
use super::{devices, percent};

const REASONS_SHOWN: usize = 5;
const MOST_DEVICES: usize = 16;

pub fn lines(frame: &Frame) -> String {
    let (overview, shown) = devices::within(frame, MOST_DEVICES);
    let overview = overview.map(|overview| format!("job    {overview}"));
    let devices = shown.iter().map(|device| {
        format!("device {}: {}", devices::name(frame, device), devices::activity(device))
    });
    let counters = shown.iter().filter_map(|device| {
        let values = in_words(&gauges(device.whole_device.as_ref()?));
        Some(format!("whole  {}, other programs included: {values}", devices::name(frame, device)))
    });
    let stalls = frame.stalls.iter().take(REASONS_SHOWN).map(|stall| {
        format!(
            "stall  {:>6}  {:18}  {}",
            percent(stall.share_pct),
            stall.reason,
            stall.meaning.as_deref().unwrap_or("")
        )
    });
    let kernels = frame.kernels.iter().map(|kernel| {
        let (verdict, meaning) = verdict(kernel);
        format!(
            "kernel {:>6}  {}: {verdict}{meaning}",
            percent(kernel.share_pct),
            kernel.short_name
        )
    });
    let notes = frame.notes.iter().map(|note| format!("note   {note}"));
    let now = humantime::format_rfc3339_seconds(SystemTime::now());
    let lines = itertools::chain!(overview, devices, counters, stalls, kernels, notes);
    lines.map(|line| format!("{now} {}\n", printable(&line))).collect::<String>() + "\n"
}

/// Its worst stall, or what is known of it without samples; and any explanation to put after that.
pub fn verdict(kernel: &KernelNow) -> (String, String) {
    match kernel.stalls.iter().find(|stall| Some(&stall.reason) == kernel.top_reason.as_ref()) {
        Some(stall) => (
            format!("{} {}", percent(stall.share_pct), stall.reason),
            format!(" ({})", stall.meaning.as_deref().unwrap_or("a new reason")),
        ),
        None => {
            let time = units::duration(kernel.total_ns as f64);
            (format!("{} in {time}", units::counted(kernel.launches, "launch")), String::new())
        }
    }
}
