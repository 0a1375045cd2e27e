//! `completions`.

use std::io::{self, Write};

use anyhow::Result;
use clap::Command;
use clap_complete::Shell;

use crate::cli;

#[derive(clap::Args)]
pub struct Options {
    shell: Shell,
}

pub fn completions(options: &Options) -> Result<()> {
    // `generate` would offer hidden commands too, and panic on a closed pipe.
    let all = cli::grammar();
    let mut visible = Command::new(env!("CARGO_BIN_NAME"))
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()));
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut visible, all.get_name(), &mut script);
    Ok(io::stdout().write_all(&script)?)
}
