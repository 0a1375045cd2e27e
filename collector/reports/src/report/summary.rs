//! `summary`: a row for each device, and the top kernels.

use gpuagent_proto::Kind;
use gpucollector_store::rollup::Class;
use itertools::Itertools;

use super::{NO_GPU_WORK, kernels, ranks};
use crate::answer::{non_empty, percent};
use crate::{Answer, Result, Scope, Table, notes, units};

const TOP_KERNELS: usize = 5;

row! {
    struct DeviceRow {
        device: u32,
        device_label: String => "DEVICE",
        gpu: Option<String> => "GPU",
        uuid: Option<String>,
        host: Option<String>,
        run: String,
        span_ns: Option<u64> => "SPAN",
        busy_ns: Option<u64> => "BUSY",
        idle_ns: Option<u64> => "IDLE",
        busy_pct: Option<f64> => "BUSY%",
        compute_ns: Option<u64>,
        compute_pct: Option<f64> => "COMPUTE",
        communication_ns: Option<u64>,
        communication_pct: Option<f64> => "COMM",
        transfer_ns: Option<u64>,
        transfer_pct: Option<f64> => "COPY",
        kernel_count: u64 => "KERNELS",
        kernel_ns: u64,
        graph_count: u64,
        graph_ns: u64,
        copy_count: u64,
        copy_bytes: u64,
        copy_ns: u64,
        memset_count: u64,
        memset_ns: u64,
        lost_records: u64,
    }
}

#[derive(Clone, Copy, Default)]
struct Sum {
    count: u64,
    ns: u64,
    bytes: u64,
}

pub fn answer(scope: &Scope) -> Result<Answer<'_>> {
    let cast = &scope.cast;
    let totals = scope.totals(gpucollector_store::Side::Gpu)?;
    let mut sums = vec![[Sum::default(); Kind::Graph as usize + 1]; cast.gpus.len()];
    for (item, totals) in totals.iter().filter(|(item, _)| item.wanted) {
        let sum = &mut sums[item.gpu][item.kind() as usize];
        *sum = Sum {
            count: sum.count + totals.count,
            ns: sum.ns + totals.total_ns,
            bytes: sum.bytes + totals.bytes,
        };
    }
    // A lost record's device is unknown, so a process's losses count for each device that it used.
    let mut lost = vec![0; cast.gpus.len()];
    cast.seats
        .iter()
        .for_each(|seat| lost[seat.gpu] += notes::lost_records(&cast.members[seat.member].facts));

    let devices = itertools::izip!(&cast.gpus, scope.gpu_mixes()?, sums, lost)
        .filter(|(_, mix, ..)| mix.extent.is_some());
    let rows = devices.map(|(gpu, mix, [kernels, copies, memsets, graphs], lost_records)| {
        let (span_ns, busy_ns) = (mix.span_ns(), mix.busy_ns());
        let compute_ns = mix.ns_when(|state| state.has(Class::Compute));
        let communication_ns = mix.ns_when(|state| state.has(Class::Communication));
        let transfer_ns = mix.ns_when(|state| state.has_any(&Class::COPIES));
        let known = |ns| (span_ns > 0 || mix.unobserved_ns == 0).then_some(ns);
        DeviceRow {
            device: gpu.device.ordinal,
            device_label: gpu.label.clone(),
            gpu: non_empty(&gpu.device.name),
            uuid: non_empty(&gpu.device.uuid),
            host: non_empty(&gpu.host),
            run: format!("{:016x}", cast.runs[gpu.run].id),
            span_ns: known(span_ns),
            busy_ns: known(busy_ns),
            idle_ns: known(span_ns - busy_ns),
            busy_pct: percent(busy_ns, span_ns),
            compute_ns: known(compute_ns),
            compute_pct: percent(compute_ns, span_ns),
            communication_ns: known(communication_ns),
            communication_pct: percent(communication_ns, span_ns),
            transfer_ns: known(transfer_ns),
            transfer_pct: percent(transfer_ns, span_ns),
            kernel_count: kernels.count,
            kernel_ns: kernels.ns,
            graph_count: graphs.count,
            graph_ns: graphs.ns,
            copy_count: copies.count,
            copy_bytes: copies.bytes,
            copy_ns: copies.ns,
            memset_count: memsets.count,
            memset_ns: memsets.ns,
            lost_records,
        }
    });
    let mut ranking = kernels::Ranking::new(&totals);
    ranking.kernels.truncate(TOP_KERNELS);
    let graph_note = ranking.graph_note();
    let rows: Vec<_> = rows.collect();
    let crowd_note = crowd_note(&rows);
    let answer = Answer::new(Table::new(rows)).with("top_kernels", ranking.by_name());
    Ok(answer.noting(crowd_note).noting(graph_note).if_empty(NO_GPU_WORK))
}

/// A table shows only the first few.
fn crowd_note(rows: &[DeviceRow]) -> Option<String> {
    let spread = |share: fn(&DeviceRow) -> Option<f64>| {
        let shares = rows.iter().filter_map(share).sorted_by(f64::total_cmp).collect_vec();
        let (least, most) = (shares.first()?, shares.last()?);
        Some(format!("{least:.1}% to {most:.1}% (median {:.1}%)", shares[shares.len() / 2]))
    };
    let devices = Some(rows.len()).filter(|&devices| devices > ranks::MOST_IN_ORDER)?;
    Some(format!(
        "The {} are busy for {}, and compute for {}. `ranks` lists those that stand out.",
        units::counted(devices as u64, "device"),
        spread(|row| row.busy_pct)?,
        spread(|row| row.compute_pct)?,
    ))
}
