//! A batch as an agent might send it, through `tail`, into Parquet and out in every report.

use std::io;
use std::sync::LazyLock;
use std::time::Instant;

use clap::{Command, FromArgMatches, Subcommand};
use gpuagent_proto::Envelope;
use gpucollector_render::{Format, Request};
use gpucollector_reports::live::{Arrival, Live, Options};
use gpucollector_reports::{Filter, Report};
use gpucollector_store::Store;
use tempfile::TempDir;

/// Each with its default options.
static REPORTS: LazyLock<Vec<Report>> = LazyLock::new(|| {
    let command = Report::augment_subcommands(Command::new("fuzz"));
    let parse = |report: &Command| {
        Report::from_arg_matches(&command.clone().get_matches_from(["fuzz", report.get_name()]))
    };
    command.get_subcommands().map(parse).collect::<Result<_, _>>().unwrap()
});

pub fn check(encoded: &[u8]) {
    let envelope = Envelope { batch: encoded.to_vec().into(), ..Envelope::default() };
    let Ok(batch) = envelope.open() else { return };

    let folder = TempDir::new().unwrap();
    let store = Store::create(folder.path()).unwrap();
    let mut draft = store.draft().unwrap();
    // Repeated, so that sums grow and there are processes to compare.
    for (process, sequence) in [(1, 0), (1, 1), (2, 0)] {
        draft.add(process, sequence, &batch).unwrap();
    }
    draft.commit(1).unwrap();
    REPORTS.iter().for_each(|report| show(&store, report.clone()));

    let (mut live, at) = (Live::new(Options::default()).unwrap(), Instant::now());
    let arrival = Arrival { at, run: 1, process: 1, batch };
    live.add(&arrival);
    live.add(&arrival);
    live.frame(at, std::iter::empty());
}

/// Whatever the store has accepted, it must be able to report.
pub fn show(store: &Store, report: Report) {
    let (filter, format) = (Filter::default(), Format::Table);
    let request = Request { report, filter, section: None, format, width: 100, bare: false };
    request.write(store, &mut io::sink()).unwrap();
}
