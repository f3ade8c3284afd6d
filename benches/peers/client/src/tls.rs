//! The certificate of the peer that costs nothing. Every contender runs rustls with ring.

use std::ffi::OsString;
use std::sync::{Arc, LazyLock};

use harewire_client::rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject};
use harewire_client::rustls::{self, ClientConnection, ServerConfig, ServerConnection};
use rcgen::{CertifiedKey, KeyPair};

use crate::job::{HOST, Result};

const ROOT_FILE: &str = "SSL_CERT_FILE";

static IDENTITY: LazyLock<CertifiedKey<KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed([HOST.into()]).expect("ring makes keys"));

#[allow(deprecated, reason = "it is what harewire-client uses")]
fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// For the peers, which take the process's provider.
pub(crate) fn install_provider() {
    provider().install_default().ok();
}

/// The environment with which a child counts the peer's certificate among the system's roots.
pub(crate) fn trust() -> Result<[(&'static str, OsString); 2]> {
    let path = std::env::current_exe()?.with_extension("pem");
    std::fs::write(&path, IDENTITY.cert.pem())?;
    Ok([(ROOT_FILE, path.into()), ("SSL_CERT_DIR", "/etc/ssl/certs".into())])
}

pub(crate) fn server() -> Result<ServerConnection> {
    let key = PrivatePkcs8KeyDer::from(IDENTITY.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    let config = config.with_single_cert(vec![IDENTITY.cert.der().clone()], key.into())?;
    Ok(ServerConnection::new(Arc::new(config))?)
}

pub(crate) fn client() -> Result<ClientConnection> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(std::env::var(ROOT_FILE)?)?)?;
    let config = rustls::ClientConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(ClientConnection::new(Arc::new(config), HOST.try_into()?)?)
}
