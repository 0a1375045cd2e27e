//! Three collectors that write to the bucket, behind one balancer.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use gpuagent_integration::{Background, Binaries, Relay, Sandbox, Seaweed, free_ports, wait_until};
use gpuagent_proto::journal;

const COUNT: u16 = 3;

pub struct Collector {
    process: Option<Background>,
    pub host: Sandbox,
    pub address: SocketAddr,
}

pub struct Collectors {
    pub all: Vec<Collector>,
    pub balancer: Relay,
}

impl Collector {
    fn local(&self, name: &str) -> PathBuf {
        self.host.path("local").join(name)
    }

    pub fn start(&mut self) {
        let options = format!(
            "serve --local local --seal-after 2s --trusted-network --listen tcp://{}",
            self.address
        );
        let log = File::options().create(true).append(true).open(self.host.path("stderr")).unwrap();
        self.process = Some(Background::start(self.host.collector(&options).stderr(log)));
        wait_until("a collector listens", || TcpStream::connect(self.address).is_ok());
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn said(&self) -> String {
        fs::read_to_string(self.host.path("stderr")).unwrap()
    }

    fn logs(&self) -> impl Iterator<Item = File> {
        let logs = fs::read_dir(self.local("log")).unwrap().flatten();
        logs.filter_map(|log| File::open(log.path()).ok())
    }
}

impl Collectors {
    pub fn start(store: &Seaweed, binaries: &Binaries) -> Self {
        let mut all = Vec::<Collector>::new();
        for port in (free_ports(COUNT)..).take(COUNT.into()) {
            let (host, address) = (store.host(binaries), (Ipv4Addr::LOCALHOST, port).into());
            let mut collector = Collector { process: None, host, address };
            // An agent has one token, whichever of them it reaches.
            if let Some(first) = all.first() {
                fs::create_dir(collector.local("")).unwrap();
                std::os::unix::fs::symlink(first.local("tokens"), collector.local("tokens"))
                    .unwrap();
            }
            collector.start();
            all.push(collector);
        }
        Self { balancer: Relay::start(all.iter().map(|it| it.address).collect()), all }
    }

    /// `agent` or `reader`.
    pub fn token_file(&self, role: &str) -> PathBuf {
        self.all[0].local("tokens").join(role)
    }

    pub fn connect(&self, agent: &mut Command) {
        agent.env("GPUAGENT_COLLECTOR", format!("tcp://{}", self.balancer.address));
        agent.env("GPUAGENT_TOKEN_FILE", self.token_file("agent"));
        // In clear, a balancer is refused without this. Beyond loopback one would use TLS.
        agent.env("GPUAGENT_TRUSTED_NETWORK", "on");
    }

    /// The batches that are not yet sealed, by stream and sequence number, and who has each.
    pub fn logged(&self) -> BTreeMap<(u64, u64), Vec<usize>> {
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for (index, collector) in self.all.iter().enumerate() {
            for log in collector.logs() {
                for envelope in journal::Reader::new(&log, 0).flatten() {
                    let holders = batches.entry((envelope.stream, envelope.sequence)).or_default();
                    holders.extend((!holders.contains(&index)).then_some(index));
                }
            }
        }
        batches
    }

    /// How many ranks have such a batch in the logs.
    pub fn ranks_with(&self, is_such: impl Fn(&(u64, u64), &[usize]) -> bool) -> u64 {
        let batches = self.logged().into_iter().filter(|(batch, at)| is_such(batch, at));
        batches.map(|((stream, _), _)| stream).collect::<BTreeSet<_>>().len() as u64
    }

    pub fn stop(self) {
        self.all.into_iter().for_each(|mut collector| collector.process.take().unwrap().stop());
    }
}
