//! SeaweedFS on loopback, as a real S3 service with one bucket.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::Command;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use serde_json::json;
use tempfile::TempDir;
use tokio_stream::StreamExt;

use crate::{Background, Binaries, Sandbox, wait_until};

const VERSION: &str = "4.18";
/// Each has a port for HTTP, and the next for gRPC.
const SERVERS: [&str; 4] = ["s3", "master", "volume", "filer"];

/// The first of some that are free, below those that the system gives to connections.
pub fn free_ports(count: u16) -> u16 {
    let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    let mut firsts = std::iter::repeat_with(|| fastrand::u16(10_000..30_000));
    firsts.find(|&first| (first..first + count).all(is_free)).unwrap()
}

/// Killed when dropped.
pub struct Seaweed {
    process: Option<Background>,
    program: PathBuf,
    folder: TempDir,
    pub address: SocketAddr,
}

impl Seaweed {
    const BUCKET: &str = "fleet";
    pub const URL: &str = "s3://fleet/profiles";
    pub const KEY_ID: &str = "loopback-key";
    pub const SECRET: &str = "loopback-secret";

    /// `None` if it cannot be installed, which has been reported as a skipped test.
    pub fn program() -> Option<PathBuf> {
        gpuagent_sim::conda::program(&["seaweedfs"], VERSION, "weed")
    }

    pub fn start() -> Option<Self> {
        let program = Self::program()?;
        let address = (Ipv4Addr::LOCALHOST, free_ports(2 * SERVERS.len() as u16)).into();
        let mut this = Self { process: None, program, folder: TempDir::new().unwrap(), address };
        let credentials = [json!({"accessKey": Self::KEY_ID, "secretKey": Self::SECRET})];
        let user = json!({"name": "test", "credentials": credentials, "actions": ["Admin"]});
        let users = json!({"identities": [user]}).to_string();
        fs::write(this.folder.path().join("s3.json"), users).unwrap();
        this.restart();
        Some(this)
    }

    fn ports(&self) -> impl Iterator<Item = (&str, u16)> {
        SERVERS.into_iter().zip((self.address.port()..).step_by(2))
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
        for (server, port) in self.ports() {
            let _ = fs::remove_file(format!("/tmp/seaweedfs-{server}-grpc-{}.sock", port + 1));
        }
    }

    /// Returns once it takes writes. The first one makes the bucket.
    pub fn restart(&mut self) {
        self.kill();
        let (mut weed, folder) = (Command::new(&self.program), self.folder.path());
        let options = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -s3 \
            -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=f.sock \
            -master.volumeSizeLimitMB=1000 -volume.max=32 -volume.minFreeSpace=64MiB \
            -master.electionTimeout=1s";
        weed.env_clear().env("HOME", folder).env("TMPDIR", folder);
        weed.current_dir(folder).args(options.split_whitespace());
        for (server, port) in self.ports() {
            weed.arg(format!("-{server}.port={port}"));
            weed.arg(format!("-{server}.port.grpc={}", port + 1));
        }
        let log = File::options().create(true).append(true).open(folder.join("log")).unwrap();
        self.process = Some(Background::start(weed.stderr(log)));
        let (client, key) = (self.client(), Key::from("ready"));
        wait_until("SeaweedFS takes writes", || block_on(client.put(&key, "yes".into())).is_ok());
    }

    /// A host whose commands all use the bucket.
    pub fn host(&self, binaries: &Binaries) -> Sandbox {
        Self::host_using(self.address, binaries)
    }

    /// The same, by way of another address on loopback.
    pub fn host_using(address: SocketAddr, binaries: &Binaries) -> Sandbox {
        let mut host = Sandbox::with(binaries.clone());
        host.variables.extend([
            ("GPUCOLLECTOR_DATA", Self::URL.into()),
            ("AWS_ENDPOINT_URL", format!("http://{address}")),
            ("AWS_ACCESS_KEY_ID", Self::KEY_ID.into()),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET.into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("NO_PROXY", "127.0.0.1".into()),
        ]);
        host
    }

    fn client(&self) -> AmazonS3 {
        let builder = AmazonS3Builder::new().with_endpoint(format!("http://{}", self.address));
        let builder = builder.with_access_key_id(Self::KEY_ID).with_secret_access_key(Self::SECRET);
        let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        builder
            .with_bucket_name(Self::BUCKET)
            .with_allow_http(true)
            .with_retry(retry)
            .build()
            .unwrap()
    }

    /// Of the objects below [`URL`](Self::URL), those whose keys end so, in order.
    pub fn keys(&self, ending: &str) -> Vec<String> {
        let listed = self.client().list(Some(&"profiles".into()));
        let keys = listed.map(|object| object.unwrap().location.to_string());
        let mut keys: Vec<_> = block_on(keys.filter(|key| key.ends_with(ending)).collect());
        keys.sort();
        keys
    }

    pub fn overwrite(&self, key: &str, contents: &'static str) {
        block_on(self.client().put(&key.into(), contents.into())).unwrap();
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        self.kill();
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
