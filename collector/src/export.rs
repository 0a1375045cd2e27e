//! `export`: writes a run for another tool.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use gpucollector_export::output::{self, Packing};
use gpucollector_export::{Format, Written};
use gpucollector_reports::{Filter, Scope};
use gpucollector_store::Store;
use gpucollector_web::{Library, document};

use crate::cli::Place;
use crate::say;
use crate::source::Sources;

#[derive(clap::Args)]
#[command(mut_arg("limit", |limit| limit.hide(true)))]
pub struct Options {
    /// The file or folder to write
    #[arg(short, long, value_name = "PATH", required_unless_present = "html")]
    output: Option<PathBuf>,
    /// Needed unless the ending of PATH tells it
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the web page's reports as one file, with the hot source lines of the top kernels
    /// [default: gpuagent-RUN.html]
    #[arg(long, value_name = "PATH", conflicts_with = "format")]
    html: Option<Option<PathBuf>>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    filter: Filter,
}

pub fn export(place: &Place, options: Options) -> Result<()> {
    let Options { output, format, html, sources, filter } = options;
    let is_html = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "html");
    let wants_page = html.is_some() || output.as_ref().is_some_and(is_html);
    let format = format.or_else(|| Format::of(output.as_ref().filter(|_| !wants_page)?));
    if format.is_none() && !wants_page {
        misuse(
            "the name does not tell the format: end it in .pftrace or .svg, say, or give --format",
        )
    }
    if filter.selector.limit.is_some() {
        misuse("an export has no --limit: narrow it with --from and --to")
    }
    sources.check()?;
    let scope = Scope::new(&Store::open(&place.resolved_folder()?)?, &filter)?;
    scope.notes().iter().for_each(say);
    ensure!(!scope.cast.members.is_empty(), "nothing to export: no process is selected");
    let usual = || format!("gpuagent-{:08x}.html", scope.cast.runs[0].id >> 32).into();
    let output = html.flatten().or(output).unwrap_or_else(usual);
    let written = match format {
        Some(format) => format.write(&scope, &output),
        None => write_page(&scope, filter, sources, &output),
    };
    let written = written.with_context(|| format!("cannot export to {}", output.display()))?;
    written.notes.iter().for_each(say);
    say(format_args!("wrote {}: {}", output.display(), written.what));
    Ok(())
}

fn write_page(
    scope: &Scope,
    mut filter: Filter,
    sources: Sources,
    path: &Path,
) -> gpucollector_export::Result<Written> {
    // Another run may become the latest meanwhile, and the file must name no other.
    filter.selector.run = (!filter.all).then(|| format!("{:016x}", scope.cast.runs[0].id));
    let library = Library { store: scope.store.clone(), desk: Arc::new(sources) };
    output::file(path, Packing::of(path), |out| Ok(document::write(&library, &filter, out)?))?;
    Ok(String::from("the reports, and any hot source lines of the top kernels").into())
}

fn misuse(message: &str) -> ! {
    clap::Error::raw(ErrorKind::ValueValidation, format!("{message}\n")).exit()
}
