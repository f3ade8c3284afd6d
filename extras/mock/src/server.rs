//! The broker's thread, on which its ports, connections and timers are served.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use harewire_codec::Protocol;
use tokio::io::DuplexStream;
use tokio::runtime::{self, Handle, Runtime};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::driver::Driver;
use crate::engine::Shared;

/// What an in-memory connection holds in each direction, in place of a socket's buffers.
const PIPE_SIZE: usize = 256 * 1024;

/// Dropping it closes the ports and connections, and ends the thread.
pub(crate) struct Server {
    runtime: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub(crate) fn start(
        shared: Shared,
        listeners: Vec<(TcpListener, Protocol)>,
    ) -> io::Result<Self> {
        // A runtime must not be dropped inside another, so it lives entirely on its own thread.
        let (report, started) = mpsc::channel();
        let (stop, stopped) = oneshot::channel();
        let serve = move || match launch(shared, listeners) {
            Ok(runtime) => {
                let _ = report.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let thread = thread::Builder::new().name("harewire-mock".into()).spawn(serve)?;
        let runtime = started.recv().map_err(io::Error::other)??;
        Ok(Self { runtime, thread: Some((stop, thread)) })
    }

    /// Returns the client's end of a new in-memory connection.
    pub(crate) fn connect(&self, shared: &Shared, protocol: Protocol) -> DuplexStream {
        let (client, server) = tokio::io::duplex(PIPE_SIZE);
        self.runtime
            .spawn(Driver::new(shared.clone(), protocol, Ipv4Addr::LOCALHOST.into()).run(server));
        client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

pub(crate) fn listen(addr: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(addr).map_err(|error| {
        io::Error::new(error.kind(), format!("cannot listen on {addr}: {error}"))
    })?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn launch(shared: Shared, listeners: Vec<(TcpListener, Protocol)>) -> io::Result<Runtime> {
    let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    let _context = runtime.enter();
    for (listener, protocol) in listeners {
        runtime.spawn(accept(shared.clone(), listener.try_into()?, protocol));
    }
    runtime.spawn(handle_timeouts(shared));
    Ok(runtime)
}

async fn accept(shared: Shared, listener: tokio::net::TcpListener, protocol: Protocol) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => {
                // It fails only on a socket that is dead already, which reading will show.
                let _ = socket.set_nodelay(true);
                let Ok(local) = socket.local_addr() else { continue };
                let driver = Driver::new(shared.clone(), protocol, local.ip().to_canonical());
                tokio::spawn(driver.run(socket));
            }
            // Out of descriptors, most likely. The client waits in the backlog meanwhile.
            Err(_) => sleep(Duration::from_millis(10)).await,
        }
    }
}

/// Takes the lock whenever a timer is due, which fires it.
async fn handle_timeouts(shared: Shared) {
    let changed = shared.lock().timers_changed.clone();
    loop {
        let wait = shared.lock().next_timeout();
        let _ = timeout(wait.unwrap_or(Duration::MAX), changed.notified()).await;
    }
}
