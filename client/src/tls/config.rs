//! Building the rustls configuration.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};

use super::diagnosis::{USABLE_KEYS, is_webpki, unusable};
use super::options::{Built, Material, TlsOptions};
use crate::Error;
use crate::error::Result;
use crate::io::socket::Runtime;

const CLIENT_CERTIFICATE: &str = "the client certificate";
const CLIENT_KEY: &str = "the client key";
const ROOTS: &str = "the root certificates";

/// Returns the configuration. Files are read, and other builders waited for, on another thread.
pub(super) async fn config(
    runtime: &impl Runtime,
    options: &TlsOptions,
) -> Result<Arc<ClientConfig>> {
    if let Some(config) = &options.config {
        if !options.roots.is_empty() || options.identity.is_some() {
            return Err(unusable("TLS", "certificates cannot be added to a rustls configuration"));
        }
        return Ok(config.clone());
    }
    if let Ok(Some(built)) = options.cache.try_lock().as_deref()
        && built.files.iter().all(Option::is_none)
    {
        return Ok(built.config.clone());
    }
    let options = options.clone();
    runtime.unblock(move || refresh(&options)).await.map_err(|error| unusable("TLS", error))?
}

/// Builds the configuration, unless that has been done and its files are unchanged.
fn refresh(options: &TlsOptions) -> Result<Arc<ClientConfig>> {
    let identity = options.identity.iter().flat_map(|(chain, key)| [chain, key]);
    let files: Vec<_> = options.roots.iter().chain(identity).map(file_state).collect();
    let mut cache = options.cache.lock().unwrap_or_else(PoisonError::into_inner);
    match &*cache {
        Some(built) if built.files == files => Ok(built.config.clone()),
        _ => Ok(cache.insert(Built { config: build(options)?.into(), files }).config.clone()),
    }
}

fn file_state(material: &Material) -> Option<(SystemTime, u64)> {
    let Material::File(path) = material else { return None };
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn build(options: &TlsOptions) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "ring builds without CMake")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable("TLS", error))?
        .with_root_certificates(roots(&options.roots)?);
    let mut config = match &options.identity {
        Some((chain, key)) => builder
            .with_client_auth_cert(certificates(chain, CLIENT_CERTIFICATE)?, private_key(key)?)
            .map_err(unusable_identity)?,
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = !options.withholds_server_name;
    Ok(config)
}

fn unusable_identity(error: rustls::Error) -> Error {
    match error {
        rustls::Error::General(_) => unusable(
            CLIENT_KEY,
            format_args!(
                "it is damaged, or of a kind that cannot sign here, such as P-521; make one that is \
                 {USABLE_KEYS}"
            ),
        ),
        rustls::Error::InconsistentKeys(_) => {
            unusable(CLIENT_KEY, "it is not the key of the first certificate in the chain")
        }
        rustls::Error::InvalidCertificate(fault) if is_webpki(&fault, "UnsupportedCertVersion") => {
            unusable(
                CLIENT_CERTIFICATE,
                "it is X.509 version 1; reissue it with an extension, such as \
                 extendedKeyUsage=clientAuth",
            )
        }
        error => unusable(CLIENT_CERTIFICATE, error),
    }
}

fn roots(own: &[Material]) -> Result<Arc<RootCertStore>> {
    if own.is_empty() {
        return system_roots();
    }
    let mut store = RootCertStore::empty();
    for material in own {
        for certificate in certificates(material, ROOTS)? {
            store.add(certificate).map_err(|error| unusable(ROOTS, error))?;
        }
    }
    Ok(store.into())
}

/// Loading them takes milliseconds, so it is done once. A failure is not remembered.
fn system_roots() -> Result<Arc<RootCertStore>> {
    static LOADED: Mutex<Option<Arc<RootCertStore>>> = Mutex::new(None);
    let mut loaded = LOADED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(store) = &*loaded {
        return Ok(store.clone());
    }
    let mut store = RootCertStore::empty();
    if store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0 == 0 {
        return Err(unusable(ROOTS, "the system has none; install them or give your own"));
    }
    Ok(loaded.insert(store.into()).clone())
}

fn certificates(material: &Material, what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let bytes = load(material, what)?;
    let Some(pem) = as_pem(&bytes, what)? else { return Ok(vec![bytes.into_owned().into()]) };
    match CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if !found.is_empty() => Ok(found),
        _ => Err(unusable(what, "the PEM holds no readable CERTIFICATE")),
    }
}

fn private_key(material: &Material) -> Result<PrivateKeyDer<'static>> {
    let bytes = load(material, CLIENT_KEY)?;
    let key = match as_pem(&bytes, CLIENT_KEY)? {
        Some(pem) => PrivateKeyDer::from_pem_slice(&pem).ok(),
        None => PrivateKeyDer::try_from(bytes.into_owned()).ok(),
    };
    key.ok_or_else(|| unusable(CLIENT_KEY, "it is not a private key, or it is encrypted"))
}

fn load<'a>(material: &'a Material, what: &str) -> Result<Cow<'a, [u8]>> {
    match material {
        Material::Bytes(bytes) => Ok(bytes.into()),
        Material::File(path) => match std::fs::read(path) {
            Ok(bytes) => Ok(bytes.into()),
            Err(error) => Err(unusable(what, format_args!("{}: {error}", path.display()))),
        },
    }
}

/// PEM without the byte-order mark and indentation that editors and YAML add, or `None` for DER.
fn as_pem(bytes: &[u8], what: &str) -> Result<Option<Vec<u8>>> {
    let text = String::from_utf8_lossy(bytes);
    if text.contains("-----BEGIN ") {
        let lines: Vec<_> = text
            .split(['\n', '\r'])
            .map(|line| line.trim_start_matches('\u{feff}').trim())
            .collect();
        return Ok(Some(lines.join("\n").into()));
    }
    match bytes {
        [0x30, ..] => Ok(None),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Err(unusable(what, "it is saved as UTF-16; save it as UTF-8"))
        }
        _ => Err(unusable(what, "it is neither PEM nor DER")),
    }
}
