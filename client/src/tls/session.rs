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

use super::config::{config, may_block};
use super::diagnosis::{diagnose, unusable};
use crate::error::Result;
use crate::io::socket::{Runtime, Socket};
use crate::{Error, ErrorKind, TlsOptions};

/// The session does not own its socket, so that the watchdog can use another handle to it.
pub(crate) struct Session {
    tls: ClientConnection,
    /// Ciphertext. rustls itself would read the socket only 4 KiB at a time.
    input: ReceiveBuffer,
}

impl Session {
    pub(crate) async fn handshake(
        runtime: &impl Runtime,
        socket: &mut impl Socket,
        host: &str,
        options: &TlsOptions,
    ) -> Result<Self> {
        let name = ServerName::try_from(options.server_name.as_deref().unwrap_or(host).to_owned())
            .map_err(|_| {
                unusable("the server name", "it is neither a DNS name nor an IP address")
            })?;
        let cloned = options.clone();
        let mut config = match may_block(options) {
            true => {
                runtime.unblock(move || config(&cloned)).await.map_err(|e| unusable("TLS", e))??
            }
            false => config(options)?,
        };
        let resolver = config.client_auth_cert_resolver.clone();
        let identity = Arc::new(Identity { resolver, was_asked: options.config.is_some().into() });
        if options.config.is_none() {
            Arc::make_mut(&mut config).client_auth_cert_resolver = identity.clone();
        }
        let tls = ClientConnection::new(config, name).map_err(|error| unusable("TLS", error))?;
        let mut session = Self { tls, input: ReceiveBuffer::new() };
        let Err(error) = poll_fn(|cx| session.poll_handshake(socket, cx)).await else {
            return Ok(session);
        };
        Err(diagnose(&error, identity.was_asked.load(Ordering::Relaxed)).unwrap_or_else(|| {
            let text = format!("the TLS handshake got no answer ({error}); does the port use TLS?");
            Error::new(ErrorKind::NoGreeting, text)
        }))
    }

    fn poll_handshake(
        &mut self,
        socket: &mut impl Socket,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let processed = self.process();
            // This also sends the alert for a failure. If the broker has hung up, its own alert may
            // still be waiting to be read, so a failed write is not reported.
            ready!(self.poll_flush(socket, cx)).ok();
            processed?;
            if !self.tls.is_handshaking() {
                return Poll::Ready(Ok(()));
            }
            if ready!(self.poll_feed(socket, cx))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
            }
        }
    }

    pub(crate) fn poll_read(
        &mut self,
        socket: &mut impl Socket,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut len = 0;
        while len < buffer.len() {
            // Both kinds of failure are returned again by the next call, after the plaintext.
            let processed = self.process();
            let outcome = match self.tls.reader().read(&mut buffer[len..]) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => match processed {
                    Ok(()) if len > 0 && self.input.unread().is_empty() => break,
                    Ok(()) => {
                        ready!(self.poll_feed(socket, cx))?;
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

    pub(crate) fn poll_write(
        &mut self,
        socket: &mut impl Socket,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_drain(socket, cx))?;
        let len = self.tls.writer().write_vectored(slices)?;
        // The plaintext has been taken either way. The next call waits or fails.
        let _ = self.poll_drain(socket, cx);
        Poll::Ready(Ok(len))
    }

    pub(crate) fn poll_flush(
        &mut self,
        socket: &mut impl Socket,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_drain(socket, cx))?;
        socket.poll_flush(cx)
    }

    pub(crate) fn poll_shutdown(
        &mut self,
        socket: &mut impl Socket,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        self.tls.send_close_notify();
        ready!(self.poll_drain(socket, cx))?;
        socket.poll_shutdown(cx)
    }

    pub(crate) fn shrink(&mut self) {
        self.input.shrink();
    }

    fn process(&mut self) -> io::Result<()> {
        let outcome = self.tls.process_new_packets();
        outcome.map(drop).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }

    /// Passes ciphertext to rustls, or tells it that the socket has ended.
    fn poll_feed(
        &mut self,
        socket: &mut impl Socket,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        if self.input.unread().is_empty() {
            let len = ready!(socket.poll_read(cx, self.input.room(0)))?;
            self.input.commit(len);
        }
        Poll::Ready(self.input.lend(|input| self.tls.read_tls(input)))
    }

    fn poll_drain(
        &mut self,
        socket: &mut impl Socket,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while self.tls.wants_write() {
            match self.tls.write_tls(&mut Writer(socket, cx)) {
                Ok(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Poll::Pending,
                outcome => _ = outcome?,
            }
        }
        Poll::Ready(Ok(()))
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
