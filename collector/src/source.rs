//! `source`: a kernel's source with its samples.

mod files;
mod page;
mod sass;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use gpucollector_render::{Format, Layout};
use gpucollector_reports::source::listing::{self, Desk, Listing, Sass};
use gpucollector_reports::{Answer, Scope, Table};
use gpucollector_store::Store;

use crate::cli::Place;
use crate::report::{Common, flatten, print, width_of};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    listing: listing::Options,
    #[command(flatten)]
    sources: Sources,
    /// The most instructions to show under each line
    #[arg(long, value_name = "N", default_value_t = 3)]
    instructions: usize,
    #[command(flatten)]
    common: Common,
}

/// This machine's source files and `nvdisasm`.
#[derive(clap::Args)]
pub struct Sources {
    /// Look here first for sources that have moved; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    #[arg(skip)]
    is_confined: bool,
}

impl Sources {
    pub fn check(&self) -> Result<()> {
        for folder in &self.source_dir {
            ensure!(folder.is_dir(), "--source-dir: {} is not a folder", folder.display());
        }
        Ok(())
    }

    /// Reads nothing outside `--source-dir`.
    pub fn confined(self) -> Self {
        Self { is_confined: true, ..self }
    }
}

impl Desk for Sources {
    fn source(&self, path: &str) -> Result<Vec<u8>, String> {
        files::read(Path::new(path), &self.source_dir, self.is_confined)
            .map_err(|error| format!("{error:#}"))
    }

    fn sass(&self, cubin: &[u8], symbol_index: usize) -> Result<Sass, String> {
        sass::disassemble(cubin, symbol_index).map_err(|error| format!("{error:#}"))
    }
}

pub fn source(place: &Place, options: Options) -> Result<()> {
    options.sources.check()?;
    let Common { format, section, filter } = &options.common;
    let mut filter = filter.clone();
    filter.selector.limit = format.limit(filter.selector.limit);
    let scope = Scope::new(&Store::open(&place.resolved_folder()?)?, &filter)?;
    let listing = Listing::new(&scope, &options.listing, &options.sources)?;
    let layout = Layout { width: width_of(io::stdout()), origin_ns: scope.origin_ns };
    let answer = listing.answer(section.as_deref())?;
    print(|out| {
        // The main rows have no columns for a table, which leaves it only the notes to write.
        if *format == Format::Table && section.as_deref().is_none_or(|key| key == "rows") {
            page::write(&listing, options.instructions, layout.width, out)?;
            let rows = Table { total: 0, ..answer.rows };
            return format.write(Answer { rows, ..answer }, layout, out).map_err(flatten);
        }
        format.write(answer, layout, out).map_err(flatten)
    })
}
