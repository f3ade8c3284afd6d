//! One TLS session over any socket.

use std::future::poll_fn;
use std::io::{self, IoSlice, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use harewire_codec::ReceiveBuffer;
use rustls::client::ResolvesClientCert;
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, SignatureScheme, sign::CertifiedKey};
use socket2::SockRef;

use super::config::config;
use super::diagnosis::{diagnose, unusable};
use crate::error::Result;
use crate::io::socket::{PollIo, Runtime, Socket};
use crate::io::{raw::Raw, transport::Stream};
use crate::{Error, ErrorKind, TlsOptions};

pub(super) struct Session<S> {
    socket: S,
    tls: ClientConnection,
    /// Ciphertext. rustls itself would read the socket only 4 KiB at a time.
    input: ReceiveBuffer,
}

impl<S: Socket> Session<S> {
    pub(super) async fn handshake(
        runtime: &impl Runtime,
        socket: S,
        host: &str,
        options: &TlsOptions,
    ) -> Result<Self> {
        let name = ServerName::try_from(options.server_name.as_deref().unwrap_or(host).to_owned());
        let name = name.map_err(|_| {
            unusable("the server name", "it is neither a DNS name nor an IP address")
        })?;
        let mut config = config(runtime, options).await?;
        let resolver = config.client_auth_cert_resolver.clone();
        let identity = Arc::new(Identity { resolver, was_asked: options.config.is_some().into() });
        if options.config.is_none() {
            Arc::make_mut(&mut config).client_auth_cert_resolver = identity.clone();
        }
        let tls = ClientConnection::new(config, name).map_err(|error| unusable("TLS", error))?;
        let mut session = Self { socket, tls, input: ReceiveBuffer::new() };
        let Err(error) = poll_fn(|cx| session.poll_handshake(cx)).await else {
            return Ok(session);
        };
        Err(diagnose(&error, identity.was_asked.load(Ordering::Relaxed)).unwrap_or_else(|| {
            let text = format!("the TLS handshake got no answer ({error}); does the port use TLS?");
            Error::new(ErrorKind::NoGreeting, text)
        }))
    }

    fn poll_handshake(&mut self, cx: &mut Context<'_>) -> PollIo<()> {
        loop {
            let processed = self.process();
            // This also sends the alert for a failure. If the broker has hung up, its own alert may
            // still be waiting to be read, so a failed write is not reported.
            ready!(self.poll_flush(cx)).ok();
            processed?;
            if !self.tls.is_handshaking() {
                return Poll::Ready(Ok(()));
            }
            if ready!(self.poll_feed(cx))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
            }
        }
    }

    fn process(&mut self) -> io::Result<()> {
        let outcome = self.tls.process_new_packets();
        outcome.map(drop).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// Passes ciphertext to rustls, or tells it that the socket has ended.
    fn poll_feed(&mut self, cx: &mut Context<'_>) -> PollIo<usize> {
        if self.input.unread().is_empty() {
            let len = ready!(self.socket.poll_read(cx, self.input.room(0)))?;
            self.input.commit(len);
        }
        Poll::Ready(self.input.lend(|input| self.tls.read_tls(input)))
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> PollIo<()> {
        while self.tls.wants_write() {
            match self.tls.write_tls(&mut Writer(&mut self.socket, cx)) {
                Ok(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Poll::Pending,
                outcome => _ = outcome?,
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: Socket> Socket for Session<S> {
    fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> PollIo<usize> {
        let mut len = 0;
        while len < buffer.len() {
            // Both kinds of failure are returned again by the next call, after the plaintext.
            let processed = self.process();
            let outcome = match self.tls.reader().read(&mut buffer[len..]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => match processed {
                    Ok(()) if len > 0 && self.input.unread().is_empty() => break,
                    Ok(()) => {
                        ready!(self.poll_feed(cx))?;
                        continue;
                    }
                    Err(error) => Err(error),
                },
                outcome => outcome,
            };
            match outcome {
                Ok(more @ 1..) => len += more,
                _ if len > 0 => break,
                end => return Poll::Ready(end),
            }
        }
        Poll::Ready(Ok(len))
    }

    fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> PollIo<usize> {
        ready!(self.poll_drain(cx))?;
        let len = self.tls.writer().write_vectored(slices)?;
        // The plaintext has been taken either way. The next call waits or fails.
        let _ = self.poll_drain(cx);
        Poll::Ready(Ok(len))
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> PollIo<()> {
        ready!(self.poll_drain(cx))?;
        self.socket.poll_flush(cx)
    }

    fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> PollIo<()> {
        self.tls.send_close_notify();
        ready!(self.poll_drain(cx))?;
        self.socket.poll_shutdown(cx)
    }

    fn tcp(&self) -> Option<SockRef<'_>> {
        self.socket.tcp()
    }
}

impl Stream for Session<Raw> {
    fn raw(&mut self) -> &mut Raw {
        &mut self.socket
    }

    fn shrink(&mut self) {
        self.input.shrink();
    }
}

/// A socket as the non-blocking writer that rustls takes.
struct Writer<'a, 'w, S>(&'a mut S, &'a mut Context<'w>);

impl<S: Socket> Write for Writer<'_, '_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        match self.0.poll_write(self.1, slices) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => Err(io::ErrorKind::WouldBlock.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
