//! Accepting clients, and connecting each to its node.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use harewire_codec::Protocol;
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::spawn_local;

use super::refusal::refuse;
use super::relay::{self, Unanswered};
use super::rewrite::{Mention, Rewriter};
use super::shared::Shared;
use super::socket::Socket;
use super::upstream::{Address, End};

/// Room for every client of a large application to reconnect at once.
const BACKLOG: u32 = 4096;
/// The pause after a failed accept, which would fail again at once if descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);

/// For TLS that fails after its handshake but before the broker's first byte.
const TLS_HINT: &str = "check the client certificate";

/// Listens for the clients of an advertised `node`, or else of UPSTREAM. Returns the address.
pub(super) fn spawn(
    shared: &Rc<Shared>,
    address: SocketAddr,
    node: Option<Address>,
) -> io::Result<SocketAddr> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // On Windows, this would allow taking a port that is in use.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    let address = listener.local_addr()?;
    spawn_local(accept(shared.clone(), listener, node));
    Ok(address)
}

async fn accept(shared: Rc<Shared>, listener: TcpListener, node: Option<Address>) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                // This fails only for a client that has gone already.
                if let Ok(client) = Socket::new(stream, peer) {
                    spawn_local(serve(shared.clone(), client, node.clone()));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                shared.output().fault(format!("cannot accept a client: {error}"));
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn serve(shared: Rc<Shared>, client: Socket, node: Option<Address>) {
    // `dial` and `refuse` are boxed so that their state does not enlarge an open connection's task.
    let (greeting, cause) = match Box::pin(dial(&shared, node.as_ref(), client.local)).await {
        Ok(server) => {
            let address = node.as_ref().unwrap_or(&shared.upstream.address);
            let rewriter = (shared.upstream.protocol == Protocol::Stream)
                .then(|| rewriter(shared.clone(), client.local, node.is_none()));
            match relay::run(&shared, End::plain(client.clone()), server, rewriter).await {
                Ok(()) => return,
                Err(Unanswered { greeting, cause }) => {
                    (greeting, format!("cannot reach {address}: TLS failed: {cause}; {TLS_HINT}"))
                }
            }
        }
        Err(error) => (Vec::new(), format!("{error:#}")),
    };
    shared.output().fault(format!("refused the client at {}: {cause}", client.peer));
    Box::pin(refuse(client, greeting, &cause)).await;
}

async fn dial(shared: &Shared, node: Option<&Address>, local: SocketAddr) -> anyhow::Result<End> {
    let upstream = &shared.upstream;
    let node = node.unwrap_or(&upstream.address);
    match upstream.dial(node, local).await {
        // A node in a container or behind a tunnel advertises a name that means nothing here.
        Err(_) if *node != upstream.address && shared.nodes.borrow().is_at_upstream(node) => {
            upstream.dial(&upstream.address, local).await
        }
        outcome => outcome,
    }
}

/// Assigns every node an address on the interface at which this client has found the proxy.
fn rewriter(shared: Rc<Shared>, local: SocketAddr, is_at_upstream: bool) -> Rewriter {
    Rewriter::new(move |node, mention| {
        let mut nodes = shared.nodes.borrow_mut();
        if is_at_upstream && mention == Mention::Itself {
            nodes.handle_answer_at_upstream(node);
        }
        let port = nodes.port(node, |interface| {
            let address = spawn(&shared, interface, Some(node.clone()))?;
            shared.output().note(format!("clients reach the node {node} through {address}"));
            Ok(address)
        });
        match port {
            Ok(port) => Some(SocketAddr::new(local.ip().to_canonical(), port)),
            Err(error) => {
                shared.output().warn(format!(
                    "clients will go around the proxy to the node {node}: cannot listen for it: {error}"
                ));
                None
            }
        }
    })
}
