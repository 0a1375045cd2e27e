//! `tail`.

mod gauges;
mod plain;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use gpucollector_reports::live::{self, DeviceNow, Frame};
use gpucollector_reports::units;
use gpucollector_server::TailRequest;
use screen::Screen;

use crate::cli::Place;
use crate::client::{self, Client};
use crate::{say, serve};

const NO_WORK: &str = "no work has finished lately";

#[derive(clap::Args)]
pub struct Options {
    /// [default: screen on a terminal, lines in a pipe]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// The least time between updates [default: 500ms for lines, otherwise 100ms]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
    /// Stop after this long, such as 30s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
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
    client::runtime()?.block_on(async {
        let mut client = match &place.collector {
            Some(address) => Client::reach(address).await?,
            None => Client::discover(place.named_folder().as_deref()).await.into_iter().next().context(
                "no collector is running here; start `gpucollector serve` or `gpucollector run` first",
            )?,
        };
        if follow(&mut client, options).await? == End::CollectorStopped {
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

async fn follow(client: &mut Client, options: Options) -> Result<End> {
    let format = options.format.unwrap_or(if io::stdout().is_terminal() {
        Format::Screen
    } else {
        Format::Lines
    });
    let interval = options.interval.unwrap_or(Duration::from_millis(if format == Format::Lines {
        500
    } else {
        100
    }));
    let mut frames = client.tail(&TailRequest { options: options.live, interval }).await?;
    let mut screen = (format == Format::Screen).then(Screen::open).transpose()?;
    let (stop, time_up) =
        (serve::asked_to_stop()?, tokio::time::sleep(options.duration.unwrap_or(Duration::MAX)));
    tokio::pin!(stop, time_up);
    loop {
        let text = tokio::select! {
            frame = frames.message() => match frame {
                Ok(Some(frame)) => frame.text,
                _ => return Ok(End::CollectorStopped),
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

/// With its host, if the frame has several.
fn device_name(frame: &Frame, device: &DeviceNow) -> String {
    let one_host = frame.devices.iter().all(|other| other.host == device.host);
    let name = format!(
        "{} GPU {} {}",
        if one_host { "" } else { &device.host },
        device.device,
        device.gpu.as_deref().unwrap_or("")
    );
    name.trim().into()
}

fn device_activity(device: &DeviceNow) -> String {
    let work = match device.launches_per_s {
        Some(rate) => format!(
            "busy {}, {} launches/s",
            percent(device.busy_pct),
            units::count(rate.round() as u64)
        ),
        None => NO_WORK.into(),
    };
    format!("{work}, sampled {} of the time", percent(device.coverage_pct))
}
