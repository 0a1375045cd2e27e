//! An object store behind blocking calls, with errors that are safe to print.

use std::error::Error as _;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, io};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::AwsCredentialProvider;
use object_store::client::HttpError;
use object_store::path::Path as Key;
use object_store::{Error as Failure, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use once_cell::sync::OnceCell;
use tokio::runtime::{Builder, Runtime};
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;
use xxhash_rust::xxh3::xxh3_64;

use super::Listed;
use crate::error::{At, Error, Result};

/// After a request has got no answer, others fail at once for this long, rather than each in turn.
const REST: Duration = Duration::from_secs(1);
const STATUS: &str = "status code: ";

pub struct Objects {
    pub url: PathBuf,
    prefix: Key,
    service: Arc<dyn ObjectStore>,
    credentials: Option<AwsCredentialProvider>,
    /// When the service last failed to answer, and how.
    outage: Mutex<Option<(Instant, String)>>,
}

impl Objects {
    pub fn new(
        url: &str,
        prefix: &str,
        service: Arc<dyn ObjectStore>,
        credentials: Option<AwsCredentialProvider>,
    ) -> Result<Self> {
        let prefix = Key::parse(prefix).at(Path::new(url))?;
        Ok(Self { url: url.into(), prefix, service, credentials, outage: Mutex::default() })
    }

    pub fn get(&self, path: &Path) -> Result<Bytes> {
        self.call(path, async |service, key| service.get(&key).await?.bytes().await)
    }

    pub fn head(&self, path: &Path) -> Result<Listed> {
        self.call(path, async |service, key| Ok(listed(&key, service.head(&key).await?)))
    }

    pub fn put(&self, path: &Path, contents: Bytes) -> Result<()> {
        self.call(path, async |service, key| service.put(&key, contents.into()).await.map(drop))
    }

    /// False if there already is one, which an earlier attempt of this very call may have made.
    pub fn create(&self, path: &Path, contents: Bytes) -> Result<bool> {
        self.call(path, async |service, key| {
            match service.put_opts(&key, contents.into(), PutMode::Create.into()).await {
                Err(Failure::AlreadyExists { .. }) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })
    }

    /// All below a folder, however deep, whose names within it sort after `after`.
    pub fn list(&self, folder: &Path, after: Option<String>) -> Result<Vec<Listed>> {
        self.call(folder, async |service, key| {
            let objects = match after {
                Some(after) => service.list_with_offset(Some(&key), &key.clone().join(after)),
                None => service.list(Some(&key)),
            };
            objects.map_ok(|object| listed(&key, object)).try_collect().await
        })
    }

    pub fn folders_in(&self, folder: &Path) -> Result<Vec<String>> {
        self.call(folder, async |service, key| {
            let folders = service.list_with_delimiter(Some(&key)).await?.common_prefixes;
            Ok(folders.iter().filter_map(Key::filename).map(String::from).collect())
        })
    }

    /// In no particular order. What is not there is no failure.
    pub fn delete(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let keys: Vec<_> = paths.into_iter().map(|path| self.key(&path)).collect::<Result<_>>()?;
        self.call(&self.url, async |service, _| {
            let deleted = service.delete_stream(stream::iter(keys).map(Ok).boxed());
            deleted.try_for_each(async |_| Ok(())).await
        })
    }

    fn key(&self, path: &Path) -> Result<Key> {
        let within = path.strip_prefix(&self.url).at(path)?;
        Key::parse(format!("{}/{}", self.prefix, within.display()).trim_matches('/')).at(path)
    }

    /// Waits on a channel, not on the runtime, so that it can be called from within another.
    fn call<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        path: &Path,
        request: impl FnOnce(Arc<dyn ObjectStore>, Key) -> F,
    ) -> Result<T> {
        static RUNTIME: OnceCell<Runtime> = OnceCell::new();
        let start = || Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let outage = || self.outage.lock().expect("no holder panics");
        let unreachable = |cause| Error::Unreachable { bucket: self.url.clone(), cause };
        if let Some((_, cause)) = outage().clone().filter(|(at, _)| at.elapsed() < REST) {
            return Err(unreachable(cause));
        }
        let request = request(self.service.clone(), self.key(path)?);
        let (credentials, (sender, answer)) = (self.credentials.clone(), mpsc::channel());
        let task = async move {
            if let Some(credentials) = credentials {
                credentials.get_credential().await?;
            }
            Ok(request.await)
        };
        // The library logs each retry, with the service's answer in full.
        let task = async move { sender.send(task.await).is_ok() }.with_subscriber(Dispatch::none());
        RUNTIME.get_or_try_init(start).at(path)?.spawn(task);
        let cause = match answer.recv().map_err(|_| "the request could not be made").at(path)? {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(failure)) if is_outage(&failure) => describe(&failure),
            Ok(Err(failure)) => {
                let cause = describe(&failure);
                let is_gone =
                    matches!(failure, Failure::NotFound { .. }) && !cause.contains("NoSuchBucket");
                let kind = if is_gone { io::ErrorKind::NotFound } else { io::ErrorKind::Other };
                return Err(io::Error::new(kind, cause)).at(path);
            }
            Err(failure) => format!(
                "AWS_ACCESS_KEY_ID is not set, and no role's credentials could be fetched: {}",
                describe(&failure)
            ),
        };
        *outage() = Some((Instant::now(), cause.clone()));
        Err(unreachable(cause))
    }
}

impl fmt::Debug for Objects {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.url.fmt(f)
    }
}

fn listed(folder: &Key, object: ObjectMeta) -> Listed {
    let name = object.location.as_ref().strip_prefix(folder.as_ref()).unwrap_or_default();
    let modified_ns = object.last_modified.timestamp_nanos_opt().unwrap_or(i64::MAX);
    Listed {
        name: name.trim_start_matches('/').into(),
        bytes: object.size,
        modified_ns,
        version: xxh3_64(object.e_tag.unwrap_or_default().as_bytes()) ^ modified_ns as u64,
    }
}

fn causes(failure: &Failure) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(failure.source(), |&cause| cause.source())
}

fn is_outage(failure: &Failure) -> bool {
    causes(failure).any(|cause| cause.is::<HttpError>())
        || failure.to_string().contains(&format!("{STATUS}5"))
}

/// Of a service's answer, only its status and code: the rest can repeat the request's key and token.
fn describe(failure: &Failure) -> String {
    let text = causes(failure).last().map_or_else(|| failure.to_string(), ToString::to_string);
    let start = text
        .split_once(STATUS)
        .map_or(text.split('<').next(), |(_, answer)| answer.split(':').next());
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    let code = code.map(|(code, _)| format!(" ({code})"));
    format!("{}{}", start.unwrap_or_default().trim(), code.unwrap_or_default())
}
