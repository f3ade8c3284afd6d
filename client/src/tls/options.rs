//! The certificates to trust and to present.

#[cfg(feature = "tls")]
use std::sync::{Arc, Mutex};
use std::{fmt, path::PathBuf};

use harewire_codec::UriTls;

/// The certificates to trust and to present over TLS. Certificates and keys may be PEM or DER.
///
/// The broker's certificate is always verified: against the system's roots, unless roots are given
/// here. It needs a subject alternative name, and every key in its chain must be RSA of 2048 to 8192
/// bits, ECDSA on P-256 or P-384, or Ed25519. For anything else, pass your own rustls
/// configuration to `from_config`.
///
/// The configuration is built at the first connect and shared by clones. It is built again when a
/// file that the URI names has changed. The system's roots are loaded once for the process.
#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "tls"), allow(dead_code, reason = "only the TLS code reads them"))]
#[must_use]
pub struct TlsOptions {
    pub(crate) roots: Vec<Material>,
    pub(crate) identity: Option<(Material, Material)>,
    pub(crate) server_name: Option<String>,
    pub(crate) withholds_server_name: bool,
    #[cfg(feature = "tls")]
    pub(crate) config: Option<Arc<rustls::ClientConfig>>,
    #[cfg(feature = "tls")]
    pub(crate) cache: Arc<Mutex<Option<Built>>>,
}

/// A configuration, and the state of the files that it was built from.
#[cfg(feature = "tls")]
#[derive(Debug)]
pub(crate) struct Built {
    pub(crate) config: Arc<rustls::ClientConfig>,
    pub(crate) files: Vec<Option<(std::time::SystemTime, u64)>>,
}

impl TlsOptions {
    /// The system's roots, and no client certificate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Uses this configuration as it is, so roots and a client certificate cannot be added here. It
    /// needs the `tls` feature.
    #[cfg(feature = "tls")]
    pub fn from_config(config: impl Into<Arc<rustls::ClientConfig>>) -> Self {
        Self { config: Some(config.into()), ..Self::default() }
    }

    pub(crate) fn from_uri(tls: UriTls) -> Self {
        let file = |path: String| Material::File(path.into());
        let mut options = Self::new();
        options.roots = tls.ca_files.into_iter().map(file).collect();
        options.identity = tls.identity_files.map(|(chain, key)| (file(chain), file(key)));
        options.server_name = tls.server_name;
        options.withholds_server_name = tls.withholds_server_name;
        options
    }

    /// Trusts these certificates, and those of earlier calls, instead of the system's.
    pub fn with_roots(mut self, certificates: impl Into<Vec<u8>>) -> Self {
        self.roots.push(Material::Bytes(certificates.into()));
        self.without_cache()
    }

    /// Presents a client certificate, followed by its chain. To log in with it, use
    /// [`Credentials::external`](harewire_codec::Credentials::external).
    pub fn with_client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.identity = Some((Material::Bytes(chain.into()), Material::Bytes(key.into())));
        self.without_cache()
    }

    /// Expects this name in the broker's certificate instead of the host's.
    pub fn with_server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    fn without_cache(self) -> Self {
        Self {
            #[cfg(feature = "tls")]
            cache: Arc::default(),
            ..self
        }
    }
}

/// Certificates or a key.
#[derive(Clone)]
pub(crate) enum Material {
    Bytes(Vec<u8>),
    File(PathBuf),
}

impl fmt::Debug for Material {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "<{} bytes>", bytes.len()),
            Self::File(path) => path.fmt(f),
        }
    }
}
