//! Connection URIs.
//!
//! The `url` crate refuses forms that RabbitMQ's URI specification lists, such as `amqp://:5673`
//! and `amqp://user@`, and drops a virtual host named `.` or `..`. So the parts are split here.
//!
//! No error quotes the input: in a malformed URI, any part may be a piece of the password.

use alloc::{format, string::String, vec, vec::Vec};
use core::{fmt, net::Ipv6Addr, str::FromStr, time::Duration};

use crate::Credentials;

type Result<T> = core::result::Result<T, UriError>;

/// One of the two protocols.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    /// AMQP 0-9-1.
    Amqp,
    /// The RabbitMQ Stream protocol.
    Stream,
}

impl Protocol {
    /// Returns the URI scheme, without or with TLS.
    pub const fn scheme(self, tls: bool) -> &'static str {
        match (self, tls) {
            (Self::Amqp, false) => "amqp",
            (Self::Amqp, true) => "amqps",
            (Self::Stream, false) => "rabbitmq-stream",
            (Self::Stream, true) => "rabbitmq-stream+tls",
        }
    }

    /// Returns the default port, without or with TLS.
    pub const fn port(self, tls: bool) -> u16 {
        match (self, tls) {
            (Self::Amqp, false) => 5672,
            (Self::Amqp, true) => 5671,
            (Self::Stream, false) => 5552,
            (Self::Stream, true) => 5551,
        }
    }
}

/// A parsed connection URI: `scheme://user:password@host:port/vhost?name=value&..`.
///
/// Everything after the scheme is optional, and each part is percent-decoded once. The schemes are
/// `amqp`, `amqps`, `rabbitmq-stream` and `rabbitmq-stream+tls`. `/a` is the virtual host `a`.
/// `/%2f`, a bare `/` and no path are all the virtual host `/`.
///
/// Write `@`, `/`, `?` and `#` in a password as `%40`, `%2F`, `%3F` and `%23`. A URI is refused if
/// it could be the result of not doing so, as `amqp://app:p@ss/word@host` could.
///
/// | Parameter | Sets |
/// |---|---|
/// | `heartbeat` | the interval in seconds, or 0 for none |
/// | `connection_timeout` | the time to connect in milliseconds, or 0 for no limit |
/// | `frame_max`, `channel_max` | those maxima |
/// | `connection_name` | the name that operators see |
/// | `auth_mechanism` | `plain`, `amqplain`, `external` or `anonymous`; repeat it for fallbacks |
/// | `cacertfile`, `certfile`, `keyfile` | the files for TLS |
/// | `server_name_indication` | the name in the broker's certificate, or `disable` to send none |
/// | `verify` | nothing: `verify_peer` is accepted and `verify_none` refused |
///
/// URIs are shared with other clients, so other parameters only add to [`warnings`](Self::warnings).
/// The exception is one that asks for TLS on a scheme without it, such as `ssl=true`, which is refused.
///
/// ```
/// use harewire_codec::{Uri, amqp};
///
/// let uri: Uri = "amqps://app:secret@mq.internal/orders?heartbeat=10".parse()?;
/// assert_eq!((uri.host.as_str(), uri.port, uri.tls.is_some()), ("mq.internal", 5671, true));
/// let options = amqp::HandshakeOptions::from(&uri);
/// assert_eq!((options.virtual_host.as_str(), options.heartbeat), ("orders", Some(10)));
/// # Ok::<(), harewire_codec::UriError>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Uri {
    /// The scheme's protocol.
    pub protocol: Protocol,
    /// A host name or IP address, without brackets. Default: `localhost`.
    pub host: String,
    /// The port. Default: the scheme's.
    pub port: u16,
    /// The TLS parameters, if the scheme has TLS.
    pub tls: Option<UriTls>,
    /// The login. The default user and password are `guest`.
    pub credentials: Credentials,
    /// The virtual host.
    pub virtual_host: String,
    /// The name that operators see.
    pub connection_name: Option<String>,
    /// The heartbeat interval in seconds.
    pub heartbeat: Option<u16>,
    /// The largest frame, or 0 for the broker's offer.
    pub frame_max: u32,
    /// The maximum number of channels, or 0 for the broker's offer.
    pub channel_max: u16,
    /// How long connecting may take. No limit is [`Duration::MAX`].
    pub connection_timeout: Option<Duration>,
    /// Warnings about ignored parameters, to show to the user.
    pub warnings: Vec<String>,
}

/// The TLS parameters of a [`Uri`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UriTls {
    /// The CA certificate files to trust. If there are none, use the system's roots.
    pub ca_files: Vec<String>,
    /// The files with the client's certificate chain and its key, which may be the same file.
    pub identity_files: Option<(String, String)>,
    /// The name to expect in the broker's certificate, instead of the host's.
    pub server_name: Option<String>,
    /// Whether to send no server name. The certificate must still be checked against it.
    pub withholds_server_name: bool,
}

/// Why a URI was refused. It never quotes a value from the URI.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid URI: {0}")]
pub struct UriError(String);

impl Uri {
    /// Parses a URI that must be for `protocol`.
    pub fn parse_as(text: &str, protocol: Protocol) -> Result<Self> {
        Self::parse(text, &[protocol])
    }

    fn parse(text: &str, protocols: &[Protocol]) -> Result<Self> {
        let (protocol, has_tls, rest) = split_scheme(text, protocols)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, address) = authority
            .split_once('@')
            .map_or((None, authority), |(login, rest)| (Some(login), rest));
        if address.contains('@')
            || text.contains('#')
            || parameters(query).any(|(name, _)| name.contains('@'))
            || may_hold_password(login.unwrap_or_default(), address, path, query)
        {
            return Err(invalid(
                "write `@`, `/`, `?` and `#` inside a part as %40, %2F, %3F and %23",
            ));
        }
        if path.contains('/') {
            return Err(invalid("write `/` inside the virtual host as %2F"));
        }

        let (host, port) = split_address(address)?;
        let virtual_host = if path.is_empty() { "/" } else { path };
        let mut uri = Self {
            protocol,
            host,
            port: port.unwrap_or(protocol.port(has_tls)),
            tls: has_tls.then(UriTls::default),
            credentials: Credentials::default(),
            virtual_host: decode_text(virtual_host, "the virtual host")?,
            connection_name: None,
            heartbeat: None,
            frame_max: 0,
            channel_max: 0,
            connection_timeout: None,
            warnings: Vec::new(),
        };
        let mechanisms = uri.read_query(query)?;
        uri.read_login(login.unwrap_or("guest"), &mechanisms)?;
        Ok(uri)
    }

    /// Applies the parameters, and returns the names of the mechanisms in order of preference.
    fn read_query(&mut self, query: &str) -> Result<Vec<String>> {
        let (mut mechanisms, mut chain, mut key) = (Vec::new(), None, None);
        let (secure_scheme, may_hide_password) = (self.protocol.scheme(true), query.contains('@'));
        for (name, value) in parameters(query) {
            let value = decode_text(value, "a parameter")?;
            // Ahead of an `@`, a name may be a piece of a password that was not escaped.
            let shown = if may_hide_password { "(name hidden)" } else { name };
            let tls = self.tls.as_mut().ok_or_else(|| {
                let name = shown.escape_debug();
                invalid(format_args!("{name} needs the scheme with TLS, {secure_scheme}://"))
            });
            match name {
                "heartbeat" => self.heartbeat = Some(number(name, &value)?),
                "frame_max" => self.frame_max = number(name, &value)?,
                "channel_max" => self.channel_max = number(name, &value)?,
                "connection_name" => self.connection_name = Some(value),
                "connection_timeout" => {
                    self.connection_timeout = Some(match number(name, &value)? {
                        0 => Duration::MAX,
                        millis => Duration::from_millis(millis),
                    });
                }
                "auth_mechanism" => {
                    let mechanism = value.to_ascii_lowercase();
                    if !mechanisms.contains(&mechanism) {
                        mechanisms.push(mechanism);
                    }
                }
                "cacertfile" => tls?.ca_files.push(value),
                "certfile" => chain = tls.map(|_| Some(value))?,
                "keyfile" => key = tls.map(|_| Some(value))?,
                // Erlang also stops checking the certificate's name here. That is not offered.
                "server_name_indication" if value == "disable" => tls?.withholds_server_name = true,
                "server_name_indication" => tls?.server_name = Some(value),
                "verify" if value == "verify_peer" => drop(tls?),
                "verify" => {
                    return Err(invalid(
                        "verification cannot be turned off; give cacertfile instead",
                    ));
                }
                _ => {
                    if asks_for_tls(name, &value) {
                        tls?;
                    }
                    self.warnings.push(format!("ignoring the unknown URI parameter {shown:?}"));
                }
            }
        }
        match (&mut self.tls, chain, key) {
            (Some(tls), Some(chain), key) => {
                tls.identity_files = Some((chain.clone(), key.unwrap_or(chain)));
            }
            (_, None, Some(_)) => return Err(invalid("keyfile needs certfile")),
            _ => {}
        }
        Ok(if mechanisms.is_empty() { vec!["plain".into()] } else { mechanisms })
    }

    fn read_login(&mut self, login: &str, mechanisms: &[String]) -> Result<()> {
        let (user, password) = login.split_once(':').unwrap_or((login, "guest"));
        let (user, password) = (decode(user, "the user name")?, decode(password, "the password")?);
        let known = mechanisms.iter().filter_map(|mechanism| match mechanism.as_str() {
            "plain" => Some(Credentials::plain(&user, &password)),
            "amqplain" => Some(Credentials::amqplain(&user, &password)),
            "external" => Some(Credentials::external()),
            "anonymous" => Some(Credentials::anonymous()),
            _ => {
                self.warnings.push("ignoring an unknown auth_mechanism in the URI".into());
                None
            }
        });
        self.credentials = known.reduce(Credentials::or).ok_or_else(|| {
            invalid("auth_mechanism must be plain, amqplain, external or anonymous")
        })?;
        Ok(())
    }
}

/// Parses a URI for either protocol.
impl FromStr for Uri {
    type Err = UriError;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, &[Protocol::Amqp, Protocol::Stream])
    }
}

/// Returns the scheme's protocol, whether it has TLS, and the text after `://`.
fn split_scheme<'a>(text: &'a str, protocols: &[Protocol]) -> Result<(Protocol, bool, &'a str)> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let (name, rest) = text.split_once("://").unwrap_or_default();
    let schemes = || protocols.iter().flat_map(|&protocol| [(protocol, false), (protocol, true)]);
    match schemes().find(|&(protocol, tls)| protocol.scheme(tls).eq_ignore_ascii_case(name)) {
        Some((protocol, tls)) => Ok((protocol, tls, rest)),
        None => {
            let mut names: Vec<_> = schemes().map(|(protocol, tls)| protocol.scheme(tls)).collect();
            let last = names.pop().unwrap_or_default();
            Err(invalid(format_args!("it must start with {}:// or {last}://", names.join("://, "))))
        }
    }
}

/// Whether the host, virtual host or query may be the rest of a password that was not escaped.
///
/// The grammar allows `@` in the virtual host and the query. But `amqp://app:p@ss/word@host` then
/// names the host `ss`, and errors would print the password. So an `@` there is refused if a colon
/// comes before it, unless it is in the value of a parameter that takes text.
fn may_hold_password(login: &str, address: &str, path: &str, query: &str) -> bool {
    const TEXT: [&str; 4] = ["connection_name", "cacertfile", "certfile", "keyfile"];
    let others = parameters(query).filter(|(name, _)| !TEXT.contains(name));
    let after_host = address.rsplit_once(']').map_or(address, |(_, port)| port);
    let parts = [login, after_host, path].into_iter().chain(others.flat_map(<[&str; 2]>::from));
    parts.flat_map(str::chars).skip_while(|&c| c != ':').any(|c| c == '@')
}

/// Whether another client would take this parameter as a request for TLS.
fn asks_for_tls(name: &str, value: &str) -> bool {
    const WORDS: [&str; 8] =
        ["ssl", "tls", "cert", "secure", "cafile", "capath", "cadata", "keyfile"];
    const OFF: [&str; 7] = ["false", "0", "no", "off", "none", "disable", "disabled"];
    let name = name.to_ascii_lowercase();
    WORDS.iter().any(|word| name.contains(word))
        && !OFF.iter().any(|off| off.eq_ignore_ascii_case(value))
}

/// The names and values of a query. RabbitMQ's manual puts each parameter on a line of its own.
fn parameters(query: &str) -> impl Iterator<Item = (&str, &str)> {
    let pairs = query.split('&').map(str::trim).filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

fn split_address(address: &str) -> Result<(String, Option<u16>)> {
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
    let host = decode_text(if host.is_empty() { "localhost" } else { host }, "the host")?;
    if host.contains(|c: char| c.is_whitespace() || c.is_control() || c == ',') {
        return Err(invalid("the host must be one name or address"));
    }
    match port.parse() {
        Ok(port @ 1..) => Ok((host, Some(port))),
        _ if port.is_empty() => Ok((host, None)),
        _ => Err(invalid("the port must be a number from 1 to 65535")),
    }
}

/// Percent-decodes `part`. Unlike the usual crates, this refuses a `%` that starts no escape.
fn decode(part: &str, what: &str) -> Result<Vec<u8>> {
    let mut pieces = part.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_at_checked(2).filter(|(hex, _)| !hex.starts_with('+'));
        let (byte, rest) = escape
            .and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)))
            .ok_or_else(|| invalid(format_args!("write `%` in {what} as %25")))?;
        bytes.push(byte);
        bytes.extend_from_slice(rest.as_bytes());
    }
    Ok(bytes)
}

fn decode_text(part: &str, what: &str) -> Result<String> {
    String::from_utf8(decode(part, what)?).map_err(|_| invalid(format_args!("{what} is not UTF-8")))
}

fn number<T: FromStr>(name: &str, value: &str) -> Result<T> {
    value.parse().map_err(|_| invalid(format_args!("{name} must be a whole number in its range")))
}

fn invalid(why: impl fmt::Display) -> UriError {
    UriError(format!("{why}"))
}
