//! From an address to a connection that has logged in.

use std::future::poll_fn;
use std::time::Instant;

use super::dial::dial;
use super::raw::Raw;
use super::socket::{BoxSocket, Runtime, later, until};
use super::transport::Transport;
use crate::error::Result;
use crate::protocol::Protocol;
use crate::tls;
use crate::{Error, ErrorKind, Options};

pub(crate) struct Opened<P> {
    pub(crate) connection: P,
    /// Its input holds what arrived behind the login's last frame.
    pub(crate) transport: Transport,
    /// The codec's times count from this.
    pub(crate) epoch: Instant,
}

/// How far connecting has come, which explains a failure.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Dialling,
    Securing,
    AwaitingGreeting,
    Greeted,
}

/// Dials unless there is a `socket`, adds TLS if the options ask for it, and logs in.
pub(crate) async fn open<P: Protocol>(
    runtime: &impl Runtime,
    socket: Option<BoxSocket>,
    options: &Options<P::Handshake>,
    is_shared: bool,
) -> Result<Opened<P>> {
    let Options { host, port, connect_timeout, .. } = options;
    let mut stage = Stage::Dialling;
    let attempt = async {
        let raw = Raw::new(match socket {
            Some(socket) => socket,
            None => dial(runtime, host, *port).await.map_err(|error| {
                Error::io(format_args!("cannot connect to {host}:{port}"), error)
            })?,
        });
        let transport = Transport::new(match &options.tls {
            Some(options) => {
                stage = Stage::Securing;
                tls::secure(runtime, raw, host, options).await?
            }
            None => Box::new(raw),
        });
        stage = Stage::AwaitingGreeting;
        let (connection, epoch) = (P::start(options, is_shared)?, runtime.now());
        log_in(runtime, Opened { connection, transport, epoch }, options, &mut stage).await
    };
    let outcome = until(runtime, later(runtime.now(), *connect_timeout), Box::pin(attempt)).await;
    let outcome = outcome.unwrap_or_else(|| {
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
        Err(error) => tracing::debug!(host, port, protocol = P::NAME, %error, "could not connect"),
    }
    outcome
}

async fn log_in<P: Protocol>(
    runtime: &impl Runtime,
    mut opened: Opened<P>,
    options: &Options<P::Handshake>,
    stage: &mut Stage,
) -> Result<Opened<P>> {
    let Opened { connection, transport, epoch } = &mut opened;
    let mut is_done = Ok(false);
    loop {
        poll_fn(|cx| transport.poll_write(cx, connection.output())).await;
        if is_done? {
            return Ok(opened);
        }

        let read = poll_fn(|cx| transport.poll_read(cx, 0)).await;
        // In TLS 1.3, a refused client certificate shows only in the first read.
        #[cfg(feature = "tls")]
        if let (Err(error), Stage::AwaitingGreeting) = (&read, *stage)
            && let Some(error) = error.io_error().and_then(|e| tls::diagnosis::diagnose(e, true))
        {
            return Err(error);
        }
        if read.is_err() {
            connection.handle_eof();
        }
        let (theirs, now) = (name_protocol(transport.input.unread()), runtime.now() - *epoch);
        is_done = transport.input.lend(|input| {
            connection.handle_input(input, now).map(|event| event.is_some()).map_err(P::cause)
        });
        if *stage != Stage::Greeted {
            match is_done.as_ref().map_err(Error::kind) {
                // The codec answers a broker's first frame, and nothing that it cannot read.
                _ if read.is_ok() && !connection.output().is_empty() => *stage = Stage::Greeted,
                Err(ErrorKind::Protocol) => {
                    let text = format!("the port speaks {theirs}, not {}", P::NAME);
                    return Err(Error::new(ErrorKind::WrongProtocol, text));
                }
                Err(ErrorKind::Io) => {
                    let what = "the server closed the socket without a greeting";
                    return Err(no_greeting::<P>(what, options));
                }
                _ => {}
            }
        }
    }
}

fn no_greeting<P: Protocol>(what: &str, options: &Options<P::Handshake>) -> Error {
    let tls = if options.tls.is_none() { ", and does it need TLS" } else { "" };
    let text = format!("{what}; is this the port for {}{tls}?", P::NAME);
    Error::new(ErrorKind::NoGreeting, text)
}

fn name_protocol(answer: &[u8]) -> &'static str {
    match answer {
        [0x15 | 0x16, 3, ..] => "TLS",
        [b'A', b'M', b'Q', b'P', ..] => "AMQP",
        [b'H', b'T', b'T', b'P', ..] => "HTTP",
        _ => "another protocol",
    }
}
