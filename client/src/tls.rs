//! TLS through rustls.

use std::{borrow::Cow, fmt, io, sync::Arc};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::{AlertDescription as Alert, ClientConfig, RootCertStore};

use crate::error::Result;
use crate::options::Material;
use crate::transport::Transport;
use crate::{Error, ErrorKind, TlsOptions};

pub(crate) async fn secure(
    transport: Transport,
    host: &str,
    options: &TlsOptions,
) -> Result<Transport> {
    let name = ServerName::try_from(options.server_name.as_deref().unwrap_or(host).to_owned())
        .map_err(|_| unusable("the server name", "it is neither a DNS name nor an IP address"))?;
    // Certificates may come from files, and the system's always do.
    let options = options.clone();
    let config = tokio::task::spawn_blocking(move || config(&options))
        .await
        .map_err(|e| unusable("TLS", e))??;
    match tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, transport).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(error) => Err(explain(&error).unwrap_or_else(|| {
            let message =
                format!("the TLS handshake got no answer ({error}); does the port use TLS?");
            Error::new(ErrorKind::NoGreeting, message)
        })),
    }
}

/// The TLS failure behind an `error` while connecting, if that is what it is. A refused client
/// certificate shows only at the first read after the TLS handshake.
pub(crate) fn explain(error: &io::Error) -> Option<Error> {
    Some(match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidMessage(_) => {
            Error::new(ErrorKind::WrongProtocol, "the port does not speak TLS")
        }
        rustls::Error::AlertReceived(alert) => {
            let hint = match alert {
                Alert::ProtocolVersion | Alert::InsufficientSecurity => {
                    "its TLS versions and ciphers"
                }
                _ => "the client certificate",
            };
            Error::new(
                ErrorKind::Tls,
                format_args!("the broker refused TLS with the alert {alert:?}; check {hint}"),
            )
        }
        error => Error::new(ErrorKind::Tls, format_args!("TLS failed: {error}")),
    })
}

fn config(options: &TlsOptions) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "ring builds without CMake, and no broker needs what it lacks")]
    let provider = rustls::crypto::ring::default_provider();
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable("TLS", error))?
        .with_root_certificates(roots(&options.roots)?);
    let Some((chain, key)) = &options.identity else { return Ok(builder.with_no_client_auth()) };
    builder
        .with_client_auth_cert(certificates(chain, "the client certificate")?, private_key(key)?)
        .map_err(|error| unusable("the client certificate", error))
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
    const WHAT: &str = "the client key";
    let bytes = load(material, WHAT)?;
    let key = match as_pem(&bytes, WHAT)? {
        Some(pem) => PrivateKeyDer::from_pem_slice(&pem).ok(),
        None => PrivateKeyDer::try_from(bytes.into_owned()).ok(),
    };
    key.ok_or_else(|| unusable(WHAT, "it is not a private key, or it is encrypted"))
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
