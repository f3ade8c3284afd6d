//! From an address to an open connection.

use bytes::BytesMut;
use harewire_codec::Limits;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::error::Result;
#[cfg(feature = "tls")]
use crate::tls::secure;
use crate::transport::{Transport, dial};
use crate::{Error, ErrorKind, Options};

/// No broker sends a larger frame during a handshake, while the first bytes of most other
/// protocols read as a larger size. So they are refused at once instead of being waited on.
const HANDSHAKE_FRAME_SIZE: usize = 1 << 20;

/// A protocol's handshake, as the codec has it.
pub(crate) trait Greeting: Sized {
    const PROTOCOL: &str;
    type Options;
    type Negotiated;

    fn begin(options: &Self::Options, out: &mut Vec<u8>) -> Result<Self>;

    /// Takes one frame from `input`, if a whole one is there.
    fn advance(
        &mut self,
        input: &mut BytesMut,
        limits: &Limits,
        out: &mut Vec<u8>,
    ) -> Result<Progress<Self>>;

    /// What it means that the broker closed the socket.
    fn dropped(&self) -> Error;
}

/// Implements [`Greeting`] from the handshake's types and the `explain` in scope.
macro_rules! greeting {
    ($protocol:literal $(, $side:expr)?) => {
        impl Greeting for Handshake {
            const PROTOCOL: &str = $protocol;
            type Options = HandshakeOptions;
            type Negotiated = Negotiated;

            fn begin(options: &HandshakeOptions, out: &mut Vec<u8>) -> Result<Self> {
                Self::start(options.clone(), out).map_err(explain)
            }

            fn advance(
                &mut self,
                input: &mut BytesMut,
                limits: &Limits,
                out: &mut Vec<u8>,
            ) -> Result<Progress<Self>> {
                let frame = OwnedFrame::decode(input, $($side,)? limits).map_err(Error::broken)?;
                let Some(frame) = frame else { return Ok(Progress::NeedsBytes) };
                let negotiated = self.handle_frame(&frame.view(), out).map_err(explain)?;
                Ok(negotiated.map_or(Progress::Stepped, Progress::Open))
            }

            fn dropped(&self) -> Error {
                explain(self.handle_eof())
            }
        }
    };
}

pub(crate) enum Progress<G: Greeting> {
    NeedsBytes,
    Stepped,
    Open(G::Negotiated),
}

pub(crate) struct Opened<N> {
    pub(crate) transport: Transport,
    /// What arrived behind the handshake's last frame.
    pub(crate) input: BytesMut,
    pub(crate) negotiated: N,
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
pub(crate) async fn open<G: Greeting>(
    transport: Option<Transport>,
    options: &Options<G::Options>,
) -> Result<Opened<G::Negotiated>> {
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
        shake_hands::<G>(transport, options, &mut stage).await
    };
    let outcome = tokio::time::timeout(*connect_timeout, attempt).await.unwrap_or_else(|_| {
        let late = format!("{host}:{port} did not answer within {connect_timeout:?}");
        Err(match stage {
            Stage::Dialling | Stage::Greeted => Error::new(ErrorKind::TimedOut, late),
            Stage::Securing => {
                Error::new(ErrorKind::NoGreeting, format_args!("{late}; does the port use TLS?"))
            }
            Stage::AwaitingGreeting => no_greeting::<G>(&late, options),
        })
    });
    match &outcome {
        Ok(_) => tracing::debug!(host, port, protocol = G::PROTOCOL, "connected"),
        Err(error) => {
            tracing::debug!(host, port, protocol = G::PROTOCOL, %error, "could not connect")
        }
    }
    outcome
}

#[cfg(not(feature = "tls"))]
async fn secure(_: Transport, _: &str, _: &crate::TlsOptions) -> Result<Transport> {
    Err(Error::new(ErrorKind::Tls, "the `tls` feature of harewire-client is not enabled"))
}

async fn shake_hands<G: Greeting>(
    mut transport: Transport,
    options: &Options<G::Options>,
    stage: &mut Stage,
) -> Result<Opened<G::Negotiated>> {
    let mut limits = options.limits;
    limits.amqp_frame_size = limits.amqp_frame_size.min(HANDSHAKE_FRAME_SIZE);
    limits.stream_frame_size = limits.stream_frame_size.min(HANDSHAKE_FRAME_SIZE);
    let (mut input, mut out) = (BytesMut::new(), Vec::new());
    let hung_up = || no_greeting::<G>("the server closed the socket without a greeting", options);
    let mut greeting = G::begin(&options.handshake, &mut out)?;
    loop {
        let progress = greeting.advance(&mut input, &limits, &mut out);
        // A failed write is not reported: the broker's reason may be waiting to be read.
        if !out.is_empty() && transport.write_all(&out).await.is_ok() {
            transport.flush().await.ok();
        }
        out.clear();
        match progress {
            Ok(Progress::Open(negotiated)) => return Ok(Opened { transport, input, negotiated }),
            Ok(Progress::Stepped) => *stage = Stage::Greeted,
            Ok(Progress::NeedsBytes) => {
                input.reserve(4096);
                match transport.read_buf(&mut input).await {
                    Ok(1..) => {}
                    #[cfg(feature = "tls")]
                    Err(error) if *stage != Stage::Greeted => {
                        return Err(crate::tls::explain(&error).unwrap_or_else(hung_up));
                    }
                    _ if *stage == Stage::Greeted => return Err(greeting.dropped()),
                    _ => return Err(hung_up()),
                }
            }
            Err(error) if error.kind() == ErrorKind::Protocol && *stage != Stage::Greeted => {
                return Err(wrong_protocol::<G>(&input));
            }
            Err(error) => return Err(error),
        }
    }
}

fn no_greeting<G: Greeting>(what: &str, options: &Options<G::Options>) -> Error {
    let tls = if options.tls.is_none() { ", and does it need TLS" } else { "" };
    Error::new(
        ErrorKind::NoGreeting,
        format_args!("{what}; is this the port for {}{tls}?", G::PROTOCOL),
    )
}

fn wrong_protocol<G: Greeting>(answer: &[u8]) -> Error {
    let theirs = match answer {
        [0x15 | 0x16, 3, ..] => "TLS",
        [b'A', b'M', b'Q', b'P', ..] => "AMQP",
        [b'H', b'T', b'T', b'P', ..] => "HTTP",
        _ => "another protocol",
    };
    Error::new(
        ErrorKind::WrongProtocol,
        format_args!("the port speaks {theirs}, not {}", G::PROTOCOL),
    )
}
