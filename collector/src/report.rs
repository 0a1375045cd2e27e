//! Prints a report, from a folder or from a collector.

use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;

use anyhow::Result;
use clap::{ArgMatches, Args, FromArgMatches, Subcommand};
use gpucollector_render::{Format, Request};
use gpucollector_reports::{Filter, Report};
use gpucollector_store::Store;

use crate::cli::Place;
use crate::client::{self, Client};
use crate::{cluster, say};

/// Wide enough for every column, for output that goes to a file or a pipe.
const PIPE_WIDTH: usize = 180;

#[derive(Args)]
pub struct Common {
    #[arg(long, value_enum, default_value_t, help_heading = "Output")]
    pub format: Format,
    /// Only this one of the report's tables, by its key in JSON
    #[arg(long, value_name = "KEY", help_heading = "Output")]
    pub section: Option<String>,
    #[command(flatten)]
    pub filter: Filter,
}

/// Any [`Report`] as a subcommand, with the options that they all share.
pub struct Command {
    pub report: Report,
    common: Common,
}

impl FromArgMatches for Command {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let own = matches.subcommand().map_or(matches, |(_, own)| own);
        Ok(Self {
            report: Report::from_arg_matches(matches)?,
            common: Common::from_arg_matches(own)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl Subcommand for Command {
    fn augment_subcommands(parent: clap::Command) -> clap::Command {
        Report::augment_subcommands(parent).mut_subcommands(|command| {
            let about = command.get_about().cloned().unwrap_or_default();
            if Report::has_subcommand(command.get_name()) {
                Common::augment_args(command).about(about)
            } else {
                command
            }
        })
    }

    fn augment_subcommands_for_update(parent: clap::Command) -> clap::Command {
        Self::augment_subcommands(parent)
    }

    fn has_subcommand(name: &str) -> bool {
        Report::has_subcommand(name)
    }
}

pub fn width_of(stream: impl AsFd) -> usize {
    terminal_size::terminal_size_of(stream).map_or(PIPE_WIDTH, |(width, _)| width.0.into())
}

pub fn show(place: &Place, Command { report, common }: Command) -> Result<()> {
    let request = Request {
        report,
        filter: common.filter,
        section: common.section,
        format: common.format,
        width: width_of(io::stdout()),
        bare: false,
    };
    let crew = cluster::crew(place)?;
    print(|out| match place.collector.as_ref().filter(|_| crew.is_none()) {
        Some(address) => client::runtime()?
            .block_on(async { Client::reach(address).await?.report(&request, out).await }),
        None => {
            request.write_with(&Store::open(&place.resolved_folder()?)?, crew, out).map_err(flatten)
        }
    })
}

/// Gives `write` the standard output, and sends the notes that it returns to stderr.
pub fn print(write: impl FnOnce(&mut dyn Write) -> Result<Vec<String>>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let notes = write(&mut out)?;
    out.flush()?;
    notes.iter().for_each(say);
    Ok(())
}

/// Brings a failure to write to the top, where a closed pipe is recognised.
pub fn flatten(error: gpucollector_render::Error) -> anyhow::Error {
    match error {
        gpucollector_render::Error::Output(error) => error.into(),
        other => other.into(),
    }
}
