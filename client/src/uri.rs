//! Reading connection URIs.
//!
//! The `url` crate refuses forms that RabbitMQ's URI specification lists, such as `amqp://:5673`
//! and `amqp://user@`, and drops a virtual host named `.` or `..`. So the parts are split here.
//!
//! No error quotes the input: in a malformed URI, any part may be a piece of the password.

use std::{net::Ipv6Addr, str::FromStr, time::Duration};

use harewire_codec::Credentials;
use percent_encoding::percent_decode_str;

use crate::error::Result;
use crate::options::Material;
use crate::{Error, ErrorKind, Options, TlsOptions};

/// A protocol's scheme and port: without TLS, then with it.
pub(crate) type Schemes = [(&'static str, u16); 2];

/// What a URI says about the handshake.
#[derive(Default)]
pub(crate) struct Login {
    pub(crate) credentials: Credentials,
    pub(crate) virtual_host: String,
    pub(crate) connection_name: Option<String>,
    pub(crate) heartbeat: Option<u16>,
    pub(crate) frame_max: u32,
    pub(crate) channel_max: u16,
}

pub(crate) fn parse<H: Default>(uri: &str, schemes: Schemes) -> Result<(Options<H>, Login)> {
    let [(plain, _), (secure, _)] = schemes;
    let wrong_scheme = || invalid(format_args!("it must start with {plain}:// or {secure}://"));
    let (scheme, rest) =
        uri.trim_start_matches('\u{feff}').trim().split_once("://").ok_or_else(wrong_scheme)?;
    let (scheme, port) =
        schemes.into_iter().find(|s| s.0.eq_ignore_ascii_case(scheme)).ok_or_else(wrong_scheme)?;

    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (user_info, address) =
        authority.split_once('@').map_or((None, authority), |(info, rest)| (Some(info), rest));
    if address.contains('@')
        || uri.contains('#')
        || parameters(query).any(|(name, _)| name.contains('@'))
        || (user_info.is_none() && may_be_torn_login(address, path, query))
    {
        return Err(invalid("write `@`, `/`, `?` and `#` inside a part as %40, %2F, %3F and %23"));
    }
    if path.contains('/') {
        return Err(invalid("write `/` inside the virtual host as %2F"));
    }

    let mut options = Options::<H>::on_port(port);
    options.tls = (scheme == secure).then(TlsOptions::new);
    read_address(address, &mut options)?;
    let virtual_host = if path.is_empty() { "/".into() } else { text(path, "the virtual host")? };
    let mut login = Login { virtual_host, ..Login::default() };
    let mechanisms = read_query(query, &mut options, &mut login)?;
    login.credentials = credentials(user_info, &mechanisms)?;
    Ok((options, login))
}

/// Whether a URI that seems to have no login may have one with a bare `/` or `?` in it.
///
/// The grammar allows `@` in the virtual host and the query. But `amqp://user:12/34@host` then names
/// the host `user`, and errors would quote the password as a port and a virtual host. So a colon
/// with an `@` after it is suspect, unless the `@` is in the value of a parameter that takes text.
fn may_be_torn_login(address: &str, path: &str, query: &str) -> bool {
    const TEXT: [&str; 4] = ["connection_name", "cacertfile", "certfile", "keyfile"];
    let others = parameters(query).filter(|(name, _)| !TEXT.contains(name));
    let after_host = address.rsplit_once(']').map_or(address, |(_, port)| port);
    let parts = [after_host, path].into_iter().chain(others.flat_map(<[&str; 2]>::from));
    parts.flat_map(str::chars).skip_while(|&c| c != ':').any(|c| c == '@')
}

/// The names and values of a query. RabbitMQ's manual puts each parameter on a line of its own.
fn parameters(query: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = query.split('&').map(str::trim).filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

fn read_address<H>(address: &str, options: &mut Options<H>) -> Result<()> {
    let (host, port) = match address.strip_prefix('[') {
        Some(rest) => rest
            .split_once(']')
            .filter(|(host, port)| {
                host.parse::<Ipv6Addr>().is_ok() && (port.is_empty() || port.starts_with(':'))
            })
            .map(|(host, port)| (host, port.get(1..).unwrap_or_default()))
            .ok_or_else(|| invalid("the host in brackets is not an IPv6 address"))?,
        None => address.split_once(':').unwrap_or((address, "")),
    };
    if !host.is_empty() {
        options.host = text(host, "the host")?;
    }
    if options.host.contains(|c: char| c.is_whitespace() || c.is_control() || c == ',') {
        return Err(invalid("the host must be one name or address"));
    }
    if !port.is_empty() {
        let port = port.parse().ok().filter(|&port| port != 0);
        options.port = port.ok_or_else(|| invalid("the port must be a number from 1 to 65535"))?;
    }
    Ok(())
}

/// Applies the parameters, and gives the names of the mechanisms in order of preference.
fn read_query<H>(query: &str, options: &mut Options<H>, login: &mut Login) -> Result<Vec<String>> {
    let (mut mechanisms, mut chain, mut key) = (Vec::new(), None, None);
    for (name, value) in parameters(query) {
        let value = text(value, "a parameter")?;
        let tls = options
            .tls
            .as_mut()
            .ok_or_else(|| invalid(format_args!("{name} needs the scheme with TLS")));
        match name {
            "heartbeat" => login.heartbeat = Some(number(name, &value)?),
            "frame_max" => login.frame_max = number(name, &value)?,
            "channel_max" => login.channel_max = number(name, &value)?,
            "connection_name" => login.connection_name = Some(value),
            "connection_timeout" => {
                options.connect_timeout = match number(name, &value)? {
                    0 => Duration::MAX,
                    millis => Duration::from_millis(millis),
                };
            }
            "auth_mechanism" => {
                let mechanism = value.to_ascii_lowercase();
                if !mechanisms.contains(&mechanism) {
                    mechanisms.push(mechanism);
                }
            }
            "cacertfile" => tls?.roots.push(Material::File(value.into())),
            "certfile" => chain = tls.map(|_| Some(Material::File(value.into())))?,
            "keyfile" => key = tls.map(|_| Some(Material::File(value.into())))?,
            // Erlang also stops checking the certificate's name here, which is no more to be had
            // than `verify_none`.
            "server_name_indication" if value == "disable" => tls?.withholds_server_name = true,
            "server_name_indication" => tls?.server_name = Some(value),
            "verify" if value == "verify_peer" => drop(tls?),
            "verify" => {
                return Err(invalid("verification cannot be turned off; give cacertfile instead"));
            }
            _ => tracing::warn!(name, "ignoring an unknown URI parameter"),
        }
    }
    match (&mut options.tls, chain, key) {
        (Some(tls), Some(chain), key) => tls.identity = Some((chain.clone(), key.unwrap_or(chain))),
        (_, None, Some(_)) => return Err(invalid("keyfile needs certfile")),
        _ => {}
    }
    Ok(if mechanisms.is_empty() { vec!["plain".into()] } else { mechanisms })
}

fn credentials(user_info: Option<&str>, mechanisms: &[String]) -> Result<Credentials> {
    let user_info = user_info.unwrap_or("guest");
    let (user, password) = user_info.split_once(':').unwrap_or((user_info, "guest"));
    let (user, password) = (bytes(user, "the user name")?, bytes(password, "the password")?);
    let known = mechanisms.iter().filter_map(|mechanism| match mechanism.as_str() {
        "plain" => Some(Credentials::plain(&user, &password)),
        "amqplain" => Some(Credentials::amqplain(&user, &password)),
        "external" => Some(Credentials::external()),
        "anonymous" => Some(Credentials::anonymous()),
        _ => {
            tracing::warn!("ignoring an unknown auth_mechanism");
            None
        }
    });
    known
        .reduce(Credentials::or)
        .ok_or_else(|| invalid("auth_mechanism must be plain, amqplain, external or anonymous"))
}

fn bytes(part: &str, what: &str) -> Result<Vec<u8>> {
    let is_escape = |after: &str| {
        after.as_bytes().get(..2).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
    };
    if !part.split('%').skip(1).all(is_escape) {
        return Err(invalid(format_args!("write `%` in {what} as %25")));
    }
    Ok(percent_decode_str(part).collect())
}

fn text(part: &str, what: &str) -> Result<String> {
    String::from_utf8(bytes(part, what)?).map_err(|_| invalid(format_args!("{what} is not UTF-8")))
}

fn number<T: FromStr>(name: &str, value: &str) -> Result<T> {
    value.parse().map_err(|_| invalid(format_args!("{name} must be a whole number in its range")))
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidUri, format_args!("invalid URI: {why}"))
}
