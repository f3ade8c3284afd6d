//! Turning TLS failures into errors that name the cause and the fix.

use std::{fmt, io};

use rustls::{AlertDescription as Alert, CertificateError};

use crate::{Error, ErrorKind};

/// The keys that ring can sign and verify with.
pub(super) const USABLE_KEYS: &str =
    "RSA of 2048 bits or more, ECDSA on P-256 or P-384, or Ed25519";

pub(super) fn unusable(what: &str, why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Tls, format_args!("cannot use {what}: {why}"))
}

/// Returns the TLS failure behind `error`, if it is one.
pub(crate) fn diagnose(error: &io::Error, was_asked_for_certificate: bool) -> Option<Error> {
    let message = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidMessage(_) => {
            return Some(Error::new(ErrorKind::WrongProtocol, "the port does not speak TLS"));
        }
        rustls::Error::AlertReceived(alert) => {
            let fix = match alert {
                Alert::ProtocolVersion => "turn on TLS 1.2 or 1.3 there".into(),
                Alert::UnrecognisedName => "check the host and server_name_indication".into(),
                _ if was_asked_for_certificate => "check the client certificate".into(),
                _ => format!(
                    "either its certificate has a key that cannot be verified here, such as P-521 \
                     (reissue it with {USABLE_KEYS}), or it has no ECDHE cipher with AES-GCM or \
                     ChaCha20 (turn one on)"
                ),
            };
            format!("the broker refused TLS with the alert {alert:?}; {fix}")
        }
        error @ rustls::Error::InvalidCertificate(fault) => match fix(fault) {
            Some(fix) => format!("cannot trust the broker's certificate: {fix}"),
            None => format!("TLS failed: {error}{}", hint(fault)),
        },
        error => format!("TLS failed: {error}"),
    };
    Some(Error::new(ErrorKind::Tls, message))
}

/// The cause and the fix, for certificates that other clients accept and rustls describes in code.
fn fix(fault: &CertificateError) -> Option<String> {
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
pub(super) fn is_webpki(fault: &CertificateError, name: &str) -> bool {
    matches!(fault, CertificateError::Other(other) if other.to_string() == name)
}
