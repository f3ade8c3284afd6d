//! Options from a URI.

use harewire_codec::{Protocol, Uri};

use crate::error::Result;
use crate::options::Material;
use crate::{Error, ErrorKind, Options, TlsOptions};

pub(crate) fn parse<H: Default + for<'u> From<&'u Uri>>(
    text: &str,
    protocol: Protocol,
) -> Result<Options<H>> {
    let uri = Uri::parse_as(text, protocol)
        .map_err(|error| Error::from_source(ErrorKind::InvalidUri, error))?;
    uri.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let (file, defaults) = (|path: String| Material::File(path.into()), Options::on_port(uri.port));
    Ok(Options {
        handshake: H::from(&uri),
        host: uri.host,
        tls: uri.tls.map(|tls| TlsOptions {
            roots: tls.ca_files.into_iter().map(file).collect(),
            identity: tls.identity_files.map(|(chain, key)| (file(chain), file(key))),
            server_name: tls.server_name,
            withholds_server_name: tls.withholds_server_name,
        }),
        connect_timeout: uri.connection_timeout.unwrap_or(defaults.connect_timeout),
        ..defaults
    })
}
