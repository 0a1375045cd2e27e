//! `import`.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use gpuagent_proto::run_id;
use gpucollector_formats::{Error, Problem, Profile, Summary};
use gpucollector_render::printable;
use gpucollector_reports::units::counted;
use gpucollector_store::{Import, Store};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use walkdir::WalkDir;

use crate::cli::Place;
use crate::say;

/// Enough that reading goes on while the store writes a part.
const BATCHES_AHEAD: usize = 8;

#[derive(clap::Args)]
pub struct Options {
    /// The run to make or add to [default: a new one, named after the first path]
    #[arg(long, value_name = "NAME")]
    run: Option<String>,
    /// PyTorch profiler traces, Nsight Systems SQLite exports, Nsight Compute CSV, CUPTI PC samples,
    /// or folders of them
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
}

struct Source {
    path: PathBuf,
    /// Found in a folder, and so skipped if it is no profile.
    optional: bool,
}

pub fn import(place: &Place, options: &Options) -> Result<()> {
    let sources = sources(&options.paths)?;
    let mut import = Store::create(&place.resolved_folder()?)?.import()?;
    let mut files = Vec::new();
    for Source { path, optional } in &sources {
        match read(path, &mut import) {
            Ok(summary) if import.end_file(summary.fingerprint)? => files.push((path, summary)),
            Ok(_) => {
                say(format_args!("skipped {}: it is the same as an earlier file", path.display()))
            }
            Err(error) if *optional && error.is_foreign() => say(format_args!("skipped {error}")),
            Err(error) => return Err(anyhow::anyhow!("{error}").context("nothing was imported")),
        }
    }
    ensure!(!files.is_empty(), "found no profile to import");

    let (run, name) = match &options.run {
        Some(name) => (run_id(name), name.clone()),
        None => (
            run_id(&format!("{:x?}", import.fingerprints().collect::<Vec<_>>())),
            default_name(&options.paths[0]),
        ),
    };
    let repeated = import.commit(run, &name)?;
    for (path, summary) in &files {
        let is_new = !repeated.contains(&summary.fingerprint);
        let outcome = if is_new { contents(summary) } else { "already imported".into() };
        say(format_args!("{}: {outcome}", path.display()));
    }
    let has = |count: fn(&Summary) -> u64| files.iter().any(|(_, summary)| count(summary) > 0);
    let report = match () {
        () if has(|it| it.gpu_spans) => "summary",
        () if has(|it| it.launches) => "metrics",
        () if has(|it| it.pc_samples) => "stalls",
        () => "runs",
    };
    say(format_args!("the latest run is now {name} ({run:016x}); try `gpucollector {report}`"));
    Ok(())
}

fn contents(summary: &Summary) -> String {
    let launches = counted(summary.launches, "profiled launch");
    let host_events = counted(summary.host_spans, "host event");
    match *summary {
        Summary { launches: 1.., unmeasured_launches: 0, .. } => launches,
        Summary { launches: 1.., unmeasured_launches: failed, .. } => {
            format!("{launches}, {failed} with no values, as when a launch fails")
        }
        Summary { pc_samples: samples @ 1.., .. } => counted(samples, "PC sample"),
        Summary { gpu_spans: 0, host_spans: 0, .. } => "no GPU work, metrics or PC samples".into(),
        Summary { gpu_spans: 0, .. } => format!("no GPU work, {host_events}"),
        Summary { gpu_spans, .. } => format!("{}, {host_events}", counted(gpu_spans, "GPU event")),
    }
}

fn sources(paths: &[PathBuf]) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for path in paths {
        if !path.is_dir() {
            sources.push(Source { path: path.clone(), optional: false });
            continue;
        }
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| {
            entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.')
        }) {
            let entry = entry.with_context(|| format!("cannot list {}", path.display()))?;
            // An empty file is more likely a rank that died while saving than a stray.
            let is_stray = entry.metadata()?.len() == 0
                && !entry.file_name().to_string_lossy().contains(".json");
            if entry.file_type().is_file() && !is_stray {
                sources.push(Source { path: entry.into_path(), optional: true });
            }
        }
    }
    Ok(sources)
}

fn read(path: &Path, import: &mut Import) -> Result<Summary, Error> {
    let profile = Profile::open(path)?;
    let style =
        ProgressStyle::with_template("{wide_msg} {bar:30} {decimal_bytes}/{decimal_total_bytes}")
            .expect("a valid template");
    let progress =
        ProgressBar::new(profile.size()).with_style(style).with_finish(ProgressFinish::AndClear);
    progress.set_message(printable(&path.display().to_string()).into_owned());
    let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
    std::thread::scope(|threads| {
        let store = || batches.into_iter().try_for_each(|(it, batch)| import.add(it, &batch));
        let storing = threads.spawn(store);
        let summary = profile.read(&|bytes| progress.set_position(bytes), &mut |it, batch| {
            sender.send((it, batch)).map_err(io::Error::other)
        });
        drop(sender);
        let stored = storing.join().expect("storing does not panic").map_err(io::Error::other);
        stored.map_err(|cause| Error { path: path.into(), problem: Problem::Sink(cause) })?;
        summary
    })
}

fn default_name(path: &Path) -> String {
    let path = if path.is_dir() { path.canonicalize().unwrap_or(path.into()) } else { path.into() };
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    [".gz", ".json", ".pt.trace", ".sqlite", ".csv", ".dat"]
        .iter()
        .fold(&*name, |name, suffix| name.strip_suffix(suffix).unwrap_or(name))
        .into()
}
