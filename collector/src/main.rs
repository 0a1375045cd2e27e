//! `gpucollector`: stores, aggregates and shows what `libgpuagent.so` records.

mod access;
mod agent;
mod cli;
mod client;
mod cluster;
mod completions;
mod control;
mod diff;
mod doctor;
mod env;
mod examples;
mod export;
mod import;
mod page;
mod remove;
mod report;
mod run;
mod serve;
mod source;
#[cfg(feature = "sql")]
mod sql;
mod tail;

use std::ffi::c_long;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use cli::{Cli, Command};
use gpucollector_render::printable;
use mimalloc::sys::mi_option_arena_purge_immediate_size;

/// Sealing and reports go through buffers of megabytes, which glibc maps and unmaps each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Smaller blocks stay for a few seconds once freed, so that a part reuses the last one's memory.
const RETURNED_AT_ONCE_KIB: c_long = 128 << 10;

fn main() -> ExitCode {
    mimalloc::option_set(mi_option_arena_purge_immediate_size, RETURNED_AT_ONCE_KIB);
    let Cli { place, command } = Cli::from_arguments();
    if place.cluster.is_some() && !cluster::can_run(&command) {
        cli::grammar().error(clap::error::ErrorKind::ArgumentConflict, cluster::ONLY_SOME).exit();
    }
    let outcome = match command {
        Command::Run(options) => {
            return run::run(&place, &options).unwrap_or_else(|error| fail(&error));
        }
        Command::Diff(options) => {
            return diff::diff(&place, options).unwrap_or_else(|error| fail(&error));
        }
        Command::Doctor(options) => {
            return doctor::doctor(&place, &options).unwrap_or_else(|error| fail(&error));
        }
        Command::DoctorErrand(errand) => return errand.run(),
        Command::Source(options) => source::source(&place, options),
        #[cfg(feature = "sql")]
        Command::Sql(options) => sql::sql(&place, options),
        Command::Cluster(command) => cluster::start(&place, command),
        Command::Export(options) => export::export(&place, options),
        Command::Serve(options) => serve::serve(&place, options),
        Command::Tail(options) => tail::tail(&place, options),
        Command::Control(options) => control::control(&place, options),
        Command::Import(options) => import::import(&place, &options),
        Command::Env(options) => env::env(&place, options),
        Command::Completions(options) => completions::completions(&options),
        Command::Rm(options) => remove::remove(&place, &options),
        Command::Report(command) => report::show(&place, command),
    };
    outcome.map_or_else(|error| fail(&error), |()| ExitCode::SUCCESS)
}

fn fail(error: &anyhow::Error) -> ExitCode {
    // `gpucollector kernels | head` is no failure.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    say(format_args!("{error:#}"));
    ExitCode::FAILURE
}

/// One line on stderr, which may be closed.
fn say(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "gpucollector: {}", printable(&message.to_string()));
}
