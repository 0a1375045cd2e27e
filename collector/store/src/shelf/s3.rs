//! Connects to an S3-compatible service as the `AWS_*` variables say.

use std::env;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::objects::Objects;
use crate::error::{At, Error, Result};

/// About three seconds' worth. Writers try again later, and a person should hear soon.
const RETRIES: usize = 5;
const RETRY_FOR: Duration = Duration::from_secs(15);
/// A request mostly waits, so many more are made at once than there are cores.
const PARALLEL_REQUESTS: usize = 32;

/// Empty for Amazon's own.
pub fn endpoint() -> String {
    let builder = AmazonS3Builder::from_env();
    let given = [Key::S3Endpoint, Key::Endpoint].map(|key| builder.get_config_value(&key));
    given.into_iter().flatten().next().unwrap_or_default().trim_end_matches('/').into()
}

/// Makes no request yet.
pub fn connect(url: &str) -> Result<Objects> {
    let (endpoint, builder) = (endpoint(), AmazonS3Builder::from_env());
    let refuse = |why: &str| Err(Error::Refusing(why.into()));
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    // Neither is repeated here, as it may hold a password.
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    if scheme != "s3" || bucket.is_empty() || !bucket.chars().all(is_plain) {
        return refuse(
            "a bucket is named as s3://BUCKET/PREFIX, with credentials in AWS_* variables",
        );
    }
    let host = ["http://", "https://"].iter().find_map(|scheme| endpoint.strip_prefix(scheme));
    let is_host = |host: &str| host.chars().all(|it| is_plain(it) || ":/[]".contains(it));
    if !endpoint.is_empty() && !host.is_some_and(is_host) {
        return refuse("AWS_ENDPOINT_URL must be like https://HOST:PORT, without credentials");
    }
    let has = |key| builder.get_config_value(&key).is_some();
    if env::var_os("AWS_PROFILE").is_some() && !has(Key::AccessKeyId) {
        return refuse(
            "profiles are not read, so unset AWS_PROFILE, or first run: \
             eval \"$(aws configure export-credentials --format env)\"",
        );
    }

    let is_anonymous = builder.get_config_value(&Key::SkipSignature).is_some_and(|it| it == "true");
    let retry =
        RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_FOR, ..Default::default() };
    let builder = builder.with_bucket_name(bucket).with_retry(retry);
    let service =
        builder.with_allow_http(endpoint.starts_with("http:")).build().at(Path::new(url))?;
    // Whoever reads parts in parallel does so on this pool, which nothing has used yet.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let _ =
        rayon::ThreadPoolBuilder::new().num_threads(cores.max(PARALLEL_REQUESTS)).build_global();
    let credentials = (!is_anonymous).then(|| service.credentials().clone());
    Objects::new(url, prefix, Arc::new(service), credentials)
}
