//! `run`: a collector, the agent and a summary in one command.

mod capture;
mod child;
mod counters;
mod injection;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, io};

use anyhow::{Context, Result};
use gpuagent_proto::access::Address;
use gpuagent_proto::{Process, job, places, run_id};
use gpucollector_render::{Format, Request};
use gpucollector_reports::{DiagnoseOptions, Filter, Report, Selector};
use gpucollector_server::{Access, Server};
use gpucollector_store::{Location, Store};
pub use injection::Injection;

use crate::cli::Place;
use crate::client::{self, Client};
use crate::{report, say, serve};

const TOP_FINDINGS: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    injection: Injection,
}

pub fn run(place: &Place, options: &Options) -> Result<ExitCode> {
    serve::log_to_stderr(tracing::Level::WARN);
    let variables = options.injection.variables()?;
    let name = options
        .injection
        .run_name()
        .or_else(job::run_name)
        .unwrap_or_else(|| unique_name(&options.command));
    let runtime = client::runtime()?;
    let (address, own_server) = runtime.block_on(collector(place))?;

    let mut command = Command::new(&options.command[0]);
    command.args(&options.command[1..]);
    command
        .envs(variables)
        .env("GPUAGENT_COLLECTOR", address.to_string())
        // The program may send, but not read.
        .env_remove("GPUCOLLECTOR_TOKEN")
        .env_remove("GPUCOLLECTOR_TOKEN_FILE")
        .env("GPUAGENT_RUN", &name);
    let ending = child::supervise(&mut command);

    runtime.block_on(async {
        if ending.ran() {
            // The command's own status matters more than our summary of it.
            summarise(&address, &name)
                .await
                .unwrap_or_else(|error| say(format_args!("no summary: {error:#}")));
        }
        if let Some(server) = own_server {
            server.stop().await;
        }
    });
    runtime.shutdown_background();
    Ok(ending.pass_on())
}

/// Such as `train.py-3fa91c20`.
fn unique_name(command: &[OsString]) -> String {
    format!("{}-{:08x}", Process::from_command(command).title(), fastrand::u32(..))
}

/// The collector that the user names, or `serve` if it has the right folder, or else our own.
async fn collector(place: &Place) -> Result<(Address, Option<Server>)> {
    let from_environment = || {
        env::var("GPUAGENT_COLLECTOR")
            .ok()
            .filter(|address| !address.is_empty() && place.data.is_none())
    };
    let from_environment = from_environment()
        .map(|address| address.parse::<Address>())
        .transpose()
        .map_err(anyhow::Error::msg);
    if let Some(address) =
        place.collector.clone().or(from_environment.context("GPUAGENT_COLLECTOR")?)
    {
        return client::try_as_agent(&address).await.map(|()| (address, None));
    }
    if let Ok(client) = Client::connect(&places::default_socket()).await
        && client.writes_to(place.named_folder().as_deref())
    {
        return Ok((client.address, None));
    }
    let socket = places::socket_folder().join(format!("run-{:08x}.sock", fastrand::u32(..)));
    let server = Server::start(Store::create(place.location())?, &Access::local(&socket))?;
    Ok((Address::Unix(socket), Some(server)))
}

/// Connects afresh, as the collector may have been restarted meanwhile.
async fn summarise(address: &Address, name: &str) -> Result<()> {
    let mut client = Client::reach(address).await?;
    client.collect_spool(run_id(name)).await?;
    let filter = Filter {
        selector: Selector { run: Some(name.into()), ..Selector::default() },
        ..Filter::default()
    };
    let request = Request {
        report: Report::Summary,
        filter,
        section: None,
        format: Format::Table,
        width: report::width_of(io::stderr()),
        bare: false,
    };
    let mut summary = Vec::new();
    match client.report(&request, &mut summary).await {
        Err(error) if error.is::<client::NotFound>() => {
            say(
                "nothing was recorded: the command never started CUDA, or the agent has said why above",
            );
        }
        outcome => {
            outcome?;
            let bucket = Location::from(&client.data_folder).bucket().map(PathBuf::from);
            say(format_args!(
                "run {name}, stored in {}",
                bucket.as_ref().unwrap_or(&client.data_folder).display()
            ));
            io::Write::write_all(&mut io::stderr(), &summary)?;
            advise(&mut client, request).await?;
        }
    }
    Ok(())
}

async fn advise(client: &mut Client, summary: Request) -> Result<()> {
    let report = Report::Diagnose(DiagnoseOptions::default());
    let mut request = Request { report, bare: true, ..summary };
    request.filter.selector.limit = Some(TOP_FINDINGS);
    let mut findings = Vec::new();
    client.report(&request, &mut findings).await?;
    if !findings.is_empty() {
        let heading = b"\nTop findings (`gpucollector diagnose` has more):\n";
        io::Write::write_all(&mut io::stderr(), &[heading, &findings[..]].concat())?;
    }
    Ok(())
}
