//! From an address to an open connection.

use std::mem;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use crate::error::Result;
use crate::protocol::Protocol;
#[cfg(feature = "tls")]
use crate::tls::secure;
use crate::transport::{Transport, dial};
use crate::{Error, ErrorKind, Options};

pub(crate) struct Opened<P> {
    pub(crate) transport: Transport,
    /// What arrived behind the login's last frame.
    pub(crate) input: Vec<u8>,
    pub(crate) protocol: P,
    /// What the codec's times count from.
    pub(crate) epoch: Instant,
}

/// How far connecting has come, which is what a failure is explained by.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Dialling,
    Securing,
    AwaitingGreeting,
    Greeted,
}

/// Dials unless there is a `transport`, adds TLS if it is asked for, and shakes hands.
pub(crate) async fn open<P: Protocol>(
    transport: Option<Transport>,
    options: &Options<P::Handshake>,
) -> Result<Opened<P>> {
    let Options { host, port, connect_timeout, .. } = options;
    let mut stage = Stage::Dialling;
    let attempt = async {
        let mut transport = match transport {
            Some(transport) => transport,
            None => dial(host, *port, options.read_interval).await?,
        };
        if let Some(tls) = &options.tls {
            stage = Stage::Securing;
            transport = secure(transport, host, tls).await?;
        }
        stage = Stage::AwaitingGreeting;
        shake_hands::<P>(transport, options, &mut stage).await
    };
    let outcome = tokio::time::timeout(*connect_timeout, attempt).await.unwrap_or_else(|_| {
        let late = format!("{host}:{port} did not answer within {connect_timeout:?}");
        Err(match stage {
            Stage::Dialling | Stage::Greeted => Error::new(ErrorKind::TimedOut, late),
            Stage::Securing => {
                Error::new(ErrorKind::NoGreeting, format_args!("{late}; does the port use TLS?"))
            }
            Stage::AwaitingGreeting => no_greeting::<P>(&late, options),
        })
    });
    match &outcome {
        Ok(_) => tracing::debug!(host, port, protocol = P::NAME, "connected"),
        Err(error) => {
            tracing::debug!(host, port, protocol = P::NAME, %error, "could not connect")
        }
    }
    outcome
}

#[cfg(not(feature = "tls"))]
async fn secure(_: Transport, _: &str, _: &crate::TlsOptions) -> Result<Transport> {
    Err(Error::new(ErrorKind::Tls, "the `tls` feature of harewire-client is not enabled"))
}

async fn shake_hands<P: Protocol>(
    mut transport: Transport,
    options: &Options<P::Handshake>,
    stage: &mut Stage,
) -> Result<Opened<P>> {
    let (mut protocol, mut input, epoch) = (P::begin(options)?, Vec::new(), Instant::now());
    let hung_up = || no_greeting::<P>("the server closed the socket without a greeting", options);
    let mut progress = Ok(false);
    loop {
        // A failed write is not reported: the broker's reason may be waiting to be read.
        let mut output = mem::take(protocol.output());
        if !output.is_empty() && transport.write_all_buf(&mut output).await.is_ok() {
            transport.flush().await.ok();
        }
        if progress? {
            return Ok(Opened { transport, input, protocol, epoch });
        }

        input.reserve(4096);
        let read = transport.read_buf(&mut input).await;
        #[cfg(feature = "tls")]
        if let Some(error) = read.as_ref().err().and_then(crate::tls::explain)
            && *stage != Stage::Greeted
        {
            return Err(error);
        }
        if !matches!(read, Ok(1..)) {
            protocol.handle_eof();
        }
        let mut rest = &input[..];
        progress = protocol.log_in(&mut rest, epoch.elapsed());
        if *stage != Stage::Greeted {
            match progress.as_ref().map_err(Error::kind) {
                // The codec answers a broker's first frame, and nothing that it cannot read.
                _ if !protocol.output().is_empty() => *stage = Stage::Greeted,
                Err(ErrorKind::Protocol) => return Err(wrong_protocol::<P>(&input)),
                Err(ErrorKind::Io) => return Err(hung_up()),
                _ => {}
            }
        }
        input.drain(..input.len() - rest.len());
    }
}

fn no_greeting<P: Protocol>(what: &str, options: &Options<P::Handshake>) -> Error {
    let tls = if options.tls.is_none() { ", and does it need TLS" } else { "" };
    Error::new(
        ErrorKind::NoGreeting,
        format_args!("{what}; is this the port for {}{tls}?", P::NAME),
    )
}

fn wrong_protocol<P: Protocol>(answer: &[u8]) -> Error {
    let theirs = match answer {
        [0x15 | 0x16, 3, ..] => "TLS",
        [b'A', b'M', b'Q', b'P', ..] => "AMQP",
        [b'H', b'T', b'T', b'P', ..] => "HTTP",
        _ => "another protocol",
    };
    Error::new(ErrorKind::WrongProtocol, format_args!("the port speaks {theirs}, not {}", P::NAME))
}
