//! TLS 1.3, from PEM files.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use tokio_rustls::TlsAcceptor;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{
    ClientConfig, ConnectionCommon, RootCertStore, ServerConfig, SupportedProtocolVersion, version,
};

use super::Error;

/// Named, as the default takes in TLS 1.2 when any other crate in the build asks for it.
const VERSIONS: &[&SupportedProtocolVersion] = &[&version::TLS13];

/// What one side shows the other.
#[derive(Clone, Debug)]
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is small and quick to build"
)]
fn ring() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn unusable(path: &Path, cause: impl Display) -> Error {
    Error::Refused(format!("cannot use {}: {cause}", path.display()))
}

/// The parser's other errors quote the file, which may hold a key.
fn unreadable(path: &Path, what: &str, error: pem::Error) -> Error {
    match error {
        pem::Error::Io(cause) => unusable(path, cause),
        _ => unusable(path, format_args!("it holds no {what} in PEM form")),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    CertificateDer::pem_file_iter(path)
        .and_then(|all| all.collect::<Result<Vec<_>, _>>())
        .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
        .map_err(|error| unreadable(path, "certificate", error))
}

fn authorities(path: &Path) -> Result<Arc<RootCertStore>, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(path)?);
    Ok(roots.into())
}

impl Identity {
    fn install<T, E: Display>(
        &self,
        install: impl FnOnce(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) -> Result<T, E>,
    ) -> Result<T, Error> {
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .map_err(|error| unreadable(&self.key, "private key", error))?;
        install(certificates(&self.certificate)?, key).map_err(|e| unusable(&self.certificate, e))
    }
}

/// With `client_ca`, each client needs a certificate from it.
pub fn acceptor(identity: &Identity, client_ca: Option<&Path>) -> Result<TlsAcceptor, Error> {
    let verifier = match client_ca {
        Some(path) => WebPkiClientVerifier::builder_with_provider(authorities(path)?, ring())
            .build()
            .map_err(|error| unusable(path, error))?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let builder = ServerConfig::builder_with_provider(ring())
        .with_protocol_versions(VERSIONS)
        .map_err(Error::refused)?
        .with_client_cert_verifier(verifier);
    Ok(Arc::new(identity.install(|chain, key| builder.with_single_cert(chain, key))?).into())
}

pub(super) fn connector(ca: &Path, identity: Option<&Identity>) -> Result<TlsConnector, Error> {
    let builder = ClientConfig::builder_with_provider(ring())
        .with_protocol_versions(VERSIONS)
        .map_err(Error::refused)?
        .with_root_certificates(authorities(ca)?);
    let config = match identity {
        Some(identity) => {
            identity.install(|chain, key| builder.with_client_auth_cert(chain, key))?
        }
        None => builder.with_no_client_auth(),
    };
    Ok(Arc::new(config).into())
}

/// The same at both ends of one session, and in no other.
pub fn session_secret<Side>(session: &ConnectionCommon<Side>) -> Result<[u8; 32], Error> {
    session
        .export_keying_material([0; 32], b"EXPORTER-Channel-Binding", None)
        .map_err(Error::refused)
}
