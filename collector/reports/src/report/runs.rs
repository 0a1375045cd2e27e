//! `runs`: a row for each run.

use std::time::{Duration, UNIX_EPOCH};

use gpucollector_store::Side;
use itertools::Itertools;

use crate::scope::Member;
use crate::{Answer, Scope, Table, notes};

row! {
    struct RunRow {
        id: String => "ID",
        name: String => "NAME",
        /// When it was recorded or imported.
        started: String => "STARTED",
        span_ns: Option<u64> => "SPAN",
        processes: usize => "PROCESSES",
        gpu_records: u64 => "GPU RECORDS",
        samples: u64 => "SAMPLES",
        lost_records: u64 => "LOST",
        source: &'static str => "SOURCE",
        simulated: bool,
        complete: bool => "COMPLETE",
        cupti_version: Option<u32>,
    }
}

pub fn answer(scope: &Scope) -> Answer<'_> {
    let members = scope.cast.members.iter().into_group_map_by(|member| member.run);
    let parts = scope.views.iter().map(|view| (view.run, &view.part.outline)).into_group_map();
    let row = |(index, members): (usize, Vec<&Member>)| {
        let (run, parts) = (&scope.cast.runs[index], parts.get(&index).into_iter().flatten());
        let processes = || members.iter().map(|member| &member.facts);
        let started_ns = processes().map(|facts| facts.process.started_ns).min().unwrap_or(0);
        let simulated = processes().any(|facts| facts.process.simulated);
        RunRow {
            id: format!("{:016x}", run.id),
            name: run.name.clone(),
            started: humantime::format_rfc3339_seconds(
                UNIX_EPOCH + Duration::from_nanos(started_ns.max(0) as u64),
            )
            .to_string(),
            span_ns: run.extent.map(|(first, last)| last.abs_diff(first)),
            processes: members.len(),
            gpu_records: parts.clone().map(|part| part.spans(Side::Gpu)).sum(),
            samples: parts.map(|part| part.samples).sum(),
            lost_records: processes().map(notes::lost_records).sum(),
            source: match processes().all(|facts| facts.origin.is_some()) {
                _ if simulated => "simulated",
                true => "imported",
                false => "agent",
            },
            simulated,
            complete: processes().all(|facts| facts.ended && facts.missing_batches() == 0),
            cupti_version: processes()
                .map(|facts| facts.process.cupti_version)
                .find(|&version| version > 0),
        }
    };
    let rows: Vec<_> = members.into_iter().sorted_by_key(|(index, _)| *index).map(row).collect();
    Answer::new(Table::new(rows))
}
