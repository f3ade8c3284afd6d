//! TLS through rustls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{borrow::Cow, fmt, io, sync::Arc};

use rustls::client::ResolvesClientCert;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::{
    AlertDescription as Alert, CertificateError, ClientConfig, RootCertStore, SignatureScheme,
    sign::CertifiedKey,
};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::error::Result;
use crate::options::Material;
use crate::transport::Transport;
use crate::{Error, ErrorKind, TlsOptions};

/// The keys that ring can sign and verify with.
const USABLE_KEYS: &str = "RSA of 2048 bits or more, ECDSA on P-256 or P-384, or Ed25519";
const CLIENT_CERTIFICATE: &str = "the client certificate";
const CLIENT_KEY: &str = "the client key";

pub(crate) async fn secure(
    transport: Transport,
    host: &str,
    options: &TlsOptions,
) -> Result<Transport> {
    Ok(Box::new(shake_hands(transport, host, options).await?))
}

pub(crate) async fn shake_hands<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    host: &str,
    options: &TlsOptions,
) -> Result<TlsStream<S>> {
    let name = ServerName::try_from(options.server_name.as_deref().unwrap_or(host).to_owned())
        .map_err(|_| unusable("the server name", "it is neither a DNS name nor an IP address"))?;
    // Certificates may come from files, and the system's always do.
    let options = options.clone();
    let mut config = tokio::task::spawn_blocking(move || config(&options))
        .await
        .map_err(|e| unusable("TLS", e))??;
    let identity =
        Arc::new(Identity { resolver: config.client_auth_cert_resolver, was_asked: false.into() });
    config.client_auth_cert_resolver = identity.clone();
    TlsConnector::from(Arc::new(config)).connect(name, stream).await.map_err(|error| {
        diagnose(&error, identity.was_asked.load(Ordering::Relaxed)).unwrap_or_else(|| {
            let message =
                format!("the TLS handshake got no answer ({error}); does the port use TLS?");
            Error::new(ErrorKind::NoGreeting, message)
        })
    })
}

/// The client certificate, if any, and whether the broker has asked for one. Brokers send the same
/// alert when they lack it as when their own key suits none of our signature schemes.
#[derive(Debug)]
struct Identity {
    resolver: Arc<dyn ResolvesClientCert>,
    was_asked: AtomicBool,
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, issuers: &[&[u8]], schemes: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked.store(true, Ordering::Relaxed);
        self.resolver.resolve(issuers, schemes)
    }

    fn has_certs(&self) -> bool {
        self.resolver.has_certs()
    }
}

/// The TLS failure behind an `error` of the first read after the TLS handshake, if that is what it
/// is. In TLS 1.3, a refused client certificate shows only there.
pub(crate) fn explain(error: &io::Error) -> Option<Error> {
    diagnose(error, true)
}

fn diagnose(error: &io::Error, was_asked_for_certificate: bool) -> Option<Error> {
    let message = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidMessage(_) => {
            return Some(Error::new(ErrorKind::WrongProtocol, "the port does not speak TLS"));
        }
        rustls::Error::AlertReceived(alert) => {
            let cure = match alert {
                Alert::ProtocolVersion => "turn on TLS 1.2 or 1.3 there".into(),
                Alert::UnrecognisedName => "check the host and server_name_indication".into(),
                _ if was_asked_for_certificate => "check the client certificate".into(),
                _ => format!(
                    "either its certificate has a key that cannot be verified here, such as P-521 \
                     (reissue it with {USABLE_KEYS}), or it has no ECDHE cipher with AES-GCM or \
                     ChaCha20 (turn one on)"
                ),
            };
            format!("the broker refused TLS with the alert {alert:?}; {cure}")
        }
        error @ rustls::Error::InvalidCertificate(fault) => match cure(fault) {
            Some(cure) => format!("cannot trust the broker's certificate: {cure}"),
            None => format!("TLS failed: {error}{}", hint(fault)),
        },
        error => format!("TLS failed: {error}"),
    };
    Some(Error::new(ErrorKind::Tls, message))
}

/// The cause and the cure, for certificates that other clients accept and rustls describes in code.
fn cure(fault: &CertificateError) -> Option<String> {
    const ADD_NAME: &str = "reissue it with a subjectAltName that lists the host";
    Some(match fault {
        CertificateError::NotValidForNameContext { presented, .. } if presented.is_empty() => {
            format!(
                "it has no subject alternative name, and a common name does not count; {ADD_NAME}"
            )
        }
        CertificateError::UnsupportedSignatureAlgorithmContext { .. }
        | CertificateError::UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => format!(
            "its chain has a key or signature that cannot be verified here, such as P-521 or SHA-1; \
             reissue the chain with {USABLE_KEYS}, signed with SHA-256 or SHA-384"
        ),
        _ if is_webpki(fault, "UnsupportedCertVersion") => format!(
            "it is X.509 version 1, which has no subject alternative name, and a common name does \
             not count; {ADD_NAME}"
        ),
        _ if is_webpki(fault, "CaUsedAsEndEntity") => "it is an authority's; reissue it with \
             basicConstraints=CA:FALSE and a subject alternative name (subjectAltName) that lists \
             the host, since a common name does not count"
            .into(),
        _ => return None,
    })
}

/// What to add where rustls has named the cause.
fn hint(fault: &CertificateError) -> &'static str {
    match fault {
        CertificateError::UnknownIssuer => "; give its authority's certificate as cacertfile",
        CertificateError::NotValidForNameContext { .. } => {
            "; give a name that it has as server_name_indication"
        }
        // ring reports a short RSA key in the same way as a forgery.
        CertificateError::BadSignature => {
            "; the authority is another of the same name, or an RSA key has under 2048 bits"
        }
        _ => "",
    }
}

/// rustls passes these on without exporting their type, so they can only be told by name.
fn is_webpki(fault: &CertificateError, name: &str) -> bool {
    matches!(fault, CertificateError::Other(other) if other.to_string() == name)
}

fn config(options: &TlsOptions) -> Result<ClientConfig> {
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

fn roots(own: &[Material]) -> Result<RootCertStore> {
    const WHAT: &str = "the root certificates";
    let mut store = RootCertStore::empty();
    for material in own {
        for certificate in certificates(material, WHAT)? {
            store.add(certificate).map_err(|error| unusable(WHAT, error))?;
        }
    }
    if own.is_empty()
        && store.add_parsable_certificates(rustls_native_certs::load_native_certs().certs).0 == 0
    {
        return Err(unusable(WHAT, "the system has none; install them or give your own"));
    }
    Ok(store)
}

fn certificates(material: &Material, what: &str) -> Result<Vec<CertificateDer<'static>>> {
    let bytes = load(material, what)?;
    let Some(pem) = as_pem(&bytes, what)? else { return Ok(vec![bytes.into_owned().into()]) };
    match CertificateDer::pem_slice_iter(&pem).collect::<std::result::Result<Vec<_>, _>>() {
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

fn unusable(what: &str, why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Tls, format_args!("cannot use {what}: {why}"))
}
