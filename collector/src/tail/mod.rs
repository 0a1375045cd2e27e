//! `tail`.

mod devices;
mod gauges;
mod plain;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::ops::Deref;
use std::time::Duration;

use anyhow::{Context, Result};
use gpuagent_proto::access::Address;
use gpucollector_reports::live;
use gpucollector_server::{TailRequest, Viewers};
use screen::Screen;

use crate::cli::Place;
use crate::client::{self, Client};
use crate::{access, say, serve};

#[derive(clap::Args)]
pub struct Options {
    /// [default: screen on a terminal, lines in a pipe]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The least time between updates [default: 500ms for lines, otherwise 50ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
    /// Stop after this long, such as 30s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// Also show what the collector at this address receives. May be repeated
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    peer: Vec<Address>,
    #[command(flatten)]
    live: live::Options,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A full-screen view with bars
    Screen,
    /// Plain text
    #[value(alias = "table")]
    Lines,
    /// JSON Lines, a frame to a line
    Json,
}

pub fn tail(place: &Place, options: Options) -> Result<()> {
    let Options { format, interval, duration, peer: mut peers, live } = options;
    let format =
        format.unwrap_or(if io::stdout().is_terminal() { Format::Screen } else { Format::Lines });
    let usual = Duration::from_millis(if format == Format::Lines { 500 } else { 50 });
    let request = TailRequest { options: live, interval: interval.unwrap_or(usual) };
    client::runtime()?.block_on(async {
        let found = match &place.collector {
            Some(address) => Some(Client::reach(address).await?),
            None => Client::discover(place.named_folder().as_deref()).await.into_iter().next(),
        };
        let end = if peers.is_empty() {
            let mut client = found.context(
                "no collector is running here; start `gpucollector serve` or `gpucollector run` first",
            )?;
            let mut frames = client.tail(&request).await?;
            follow(async || Some(frames.message().await.ok()??.text), format, duration).await?
        } else {
            peers.extend(found.map(|client| client.address));
            let mut frames = Viewers::of(access::as_reader(peers)?).watch(request)?;
            follow(async || frames.recv().await, format, duration).await?
        };
        if end == End::CollectorStopped {
            say("the collector has stopped");
        }
        Ok(())
    })
}

#[derive(PartialEq)]
enum End {
    CollectorStopped,
    Asked,
}

async fn follow<Json: Deref<Target = [u8]>>(
    mut next_frame: impl AsyncFnMut() -> Option<Json>,
    format: Format,
    duration: Option<Duration>,
) -> Result<End> {
    let mut screen = (format == Format::Screen).then(Screen::open).transpose()?;
    let (stop, time_up) =
        (serve::asked_to_stop()?, tokio::time::sleep(duration.unwrap_or(Duration::MAX)));
    tokio::pin!(stop, time_up);
    loop {
        let text = tokio::select! {
            frame = next_frame() => match frame {
                Some(text) => text,
                None => return Ok(End::CollectorStopped),
            },
            Some(quit) = async { Some(screen.as_mut()?.until_quit().await) } => return quit.map(|()| End::Asked),
            () = &mut stop => return Ok(End::Asked),
            () = &mut time_up => return Ok(End::Asked),
        };
        match &mut screen {
            Some(screen) => screen.show(serde_json::from_slice(&text)?)?,
            None if format == Format::Json => {
                io::stdout().write_all(&[&text[..], b"\n"].concat())?
            }
            None => {
                io::stdout().write_all(plain::lines(&serde_json::from_slice(&text)?).as_bytes())?
            }
        }
    }
}

fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{share:.1}%"))
}
