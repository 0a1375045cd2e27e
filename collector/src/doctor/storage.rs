//! Where a real run's data would go: the collector, the spool and the data folder.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use gpuagent_proto::access::Address;
use gpuagent_proto::places;
use gpucollector_reports::units::{bytes, counted};
use gpucollector_store::{Limits, Location, Store};
use nix::sys::statvfs::statvfs;
use nix::unistd::{AccessFlags, eaccess};
use walkdir::WalkDir;

use super::finding::Status::{Note, Problem, Warning};
use super::finding::{Check, Finding};
use crate::cli::Place;
use crate::client::{self, Client};

/// The agent's default.
const SPOOL_SIZE: ByteSize = ByteSize::gib(1);

pub fn findings(place: &Place) -> Result<Vec<Finding>> {
    let (collector, its_folder) = client::runtime()?.block_on(collector(place));
    let (spool_folder, data) = (places::spool_folder(), its_folder.unwrap_or(place.data_folder()));
    let (spooled, stored) = (Contents::of(&spool_folder), Contents::of(&data));
    let mut findings =
        vec![collector, spool(&spool_folder, spooled.bytes), disk(&data, stored.bytes)];
    findings.extend(bucket(&if data == place.data_folder() {
        place.location()
    } else {
        (&data).into()
    }));
    findings.extend(spooled.damage(Check::Spool).into_iter().chain(stored.damage(Check::Disk)));
    Ok(findings)
}

/// With the data folder of the one that `run` would use, if that is on this machine.
async fn collector(place: &Place) -> (Finding, Option<PathBuf>) {
    let from_environment = env::var("GPUAGENT_COLLECTOR").ok().filter(|it| !it.is_empty());
    match place.collector.clone().map(Ok).or_else(|| Some(from_environment?.parse())) {
        Some(Ok(address)) => named_collector(&address).await,
        Some(Err(error)) => {
            let text = format!("GPUAGENT_COLLECTOR: {error}.");
            (Check::Collector.found(Problem, text, "Correct it, or unset it."), None)
        }
        None => default_collector(place).await,
    }
}

async fn named_collector(address: &Address) -> (Finding, Option<PathBuf>) {
    if let Err(error) = client::try_as_agent(address).await {
        let remedy = "Start it with `gpucollector serve --listen ADDR`, or correct the address. \
            Over TCP, GPUAGENT_TOKEN_FILE must name its agents' token.";
        return (Check::Collector.found(Problem, format!("{error:#}."), remedy), None);
    }
    let folder = match address {
        Address::Unix(socket) => Client::connect(socket).await.ok().map(|it| it.data_folder),
        Address::Tcp(_) => None,
    };
    (Check::Collector.ok(format!("One answers on {address}.")), folder)
}

async fn default_collector(place: &Place) -> (Finding, Option<PathBuf>) {
    let socket = places::default_socket();
    let finding = match Client::connect(&socket).await {
        Ok(client) => {
            let finding = Check::Collector.ok(format!("One answers on {}.", client.address));
            return (
                finding,
                client.writes_to(place.named_folder().as_deref()).then_some(client.data_folder),
            );
        }
        Err(error) if socket.exists() => Check::Collector.found(
            Warning,
            format!("{error}: {}. Agents spool meanwhile.", error.root_cause()),
            "It was killed or is frozen: end what is left of it, and start `gpucollector serve`.",
        ),
        Err(_) => Check::Collector.found(
            Note,
            "None is running. `gpucollector run` starts its own.",
            "For programs that are started any other way: `gpucollector serve`",
        ),
    };
    (finding, None)
}

/// The nearest folder that exists, if this one can be written or made. Nothing is written to see.
fn writable(folder: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    places::check_last_resort(&folder)?;
    let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(&folder);
    ensure!(existing.is_dir(), "{} is not a folder", existing.display());
    eaccess(existing, AccessFlags::W_OK | AccessFlags::X_OK)
        .with_context(|| format!("{} cannot be written", existing.display()))?;
    Ok(existing.into())
}

/// What a folder holds.
#[derive(Default)]
struct Contents {
    bytes: u64,
    damaged: Vec<PathBuf>,
}

impl Contents {
    fn of(folder: &Path) -> Self {
        let mut contents = Self::default();
        for file in WalkDir::new(folder).into_iter().flatten().filter(|it| it.file_type().is_file())
        {
            contents.bytes += file.metadata().map_or(0, |file| file.len());
            if file.file_name().to_string_lossy().ends_with("damaged") {
                contents.damaged.push(file.into_path());
            }
        }
        contents
    }

    fn damage(&self, check: Check) -> Option<Finding> {
        let count = counted(self.damaged.len() as u64, "damaged file");
        Some(check.found(
            Note,
            format!("{count} set aside, such as {}.", self.damaged.iter().min()?.display()),
            "What could be read is stored, so these can be deleted. If more appear, check the disk.",
        ))
    }
}

fn spool(folder: &Path, used: u64) -> Finding {
    let fault = |text: String, remedy: &str| Check::Spool.found(Warning, text, remedy);
    let elsewhere = "Set XDG_STATE_HOME to a folder of yours that has room, and outlasts the job.";
    let limit = env::var("GPUAGENT_SPOOL_SIZE").ok().and_then(|size| size.parse().ok());
    let ByteSize(limit) = limit.unwrap_or(SPOOL_SIZE);
    let state =
        format!("{} holds {} of its {}", folder.display(), bytes(used as f64), bytes(limit as f64));
    let disk = writable(folder).and_then(|existing| Ok(statvfs(&existing)?));
    match disk.map(|disk| disk.blocks_available() * disk.fragment_size()) {
        Err(error) => {
            fault(format!("{error:#}, so data is lost while no collector runs."), elsewhere)
        }
        Ok(_) if used >= limit / 2 => fault(
            format!("{state}. Cubins are lost past half, and single events once it is full."),
            "Start `gpucollector serve`, which takes it in, or raise GPUAGENT_SPOOL_SIZE.",
        ),
        Ok(free) if free < limit.min(SPOOL_SIZE.0).saturating_sub(used) => {
            fault(format!("{state}, but its disk has {} free.", bytes(free as f64)), elsewhere)
        }
        Ok(_) => Check::Spool.ok(state + "."),
    }
}

/// Unlike the other checks it writes, as only that shows whether the service can be used.
fn bucket(location: &Location) -> Option<Finding> {
    let url = location.bucket()?;
    Some(match Store::open(location).and_then(|store| store.try_writing()) {
        Ok(()) => Check::Disk.ok(format!("{url} can be written, and takes conditional puts.")),
        Err(error) => Check::Disk.found(
            Problem,
            format!("{error}."),
            "Check AWS_ENDPOINT_URL, AWS_REGION and the credentials, and that the bucket exists.",
        ),
    })
}

/// By the default limits, which the collector of `run` has.
fn disk(folder: &Path, used: u64) -> Finding {
    let fault = |status, text: String, remedy: &str| {
        let remedy = format!("{remedy}, or name another folder with --data or GPUCOLLECTOR_DATA.");
        Check::Disk.found(status, text, remedy)
    };
    let is_local = Location::from(folder).bucket().is_some();
    let space = match writable(folder) {
        Ok(existing) if is_local => Limits::default().free_space(&existing),
        Ok(existing) => {
            Store::open(&existing).and_then(|_| Limits::default().free_space(&existing))
        }
        Err(error) => return fault(Problem, format!("{error:#}."), "Make it a folder of yours"),
    };
    let (free, reserve) = match space {
        Ok(space) => space,
        Err(error) => return fault(Problem, format!("{error}."), "Use the release that wrote it"),
    };
    let [used_text, free_text, reserve_text] = [used, free, reserve].map(|it| bytes(it as f64));
    let state =
        format!("{} holds {used_text}, and its disk has {free_text} free.", folder.display());
    let delete = "Delete runs with `gpucollector rm`";
    if free < 2 * reserve {
        let text = format!("{state} Below {reserve_text}, nothing is accepted.");
        fault(if free < reserve { Problem } else { Warning }, text, delete)
    } else if used >= Limits::default().raw_bytes {
        let text = format!("{state} By default, new captures are now kept as totals only.");
        fault(Warning, text, &format!("{delete}, give `serve` a --raw-size or --max-size"))
    } else {
        Check::Disk.ok(state)
    }
}
