//! The nodes that a Stream cluster has advertised, and where the proxy listens for each.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;

use super::upstream::Address;

/// Far more than any cluster has. Each takes a listener for as long as the proxy runs.
const MAX_NODES: usize = 256;

pub(super) struct Nodes {
    /// The proxy's own interface, with the port 0.
    interface: SocketAddr,
    ports: HashMap<Address, u16>,
    /// The first two nodes that have answered at UPSTREAM. Two mean that it is a load balancer.
    at_upstream: Vec<Address>,
}

impl Nodes {
    pub(super) fn new(mut interface: SocketAddr) -> Self {
        interface.set_port(0);
        Self { interface, ports: HashMap::new(), at_upstream: Vec::new() }
    }

    /// Returns the proxy's port for `node`. For a new node, it calls `listen` to open one.
    pub(super) fn port(
        &mut self,
        node: &Address,
        listen: impl FnOnce(SocketAddr) -> io::Result<SocketAddr>,
    ) -> io::Result<u16> {
        if let Some(&port) = self.ports.get(node) {
            return Ok(port);
        }
        if self.ports.len() >= MAX_NODES {
            return Err(io::Error::other(format!("the limit is {MAX_NODES} nodes")));
        }
        let port = listen(self.interface)?.port();
        self.ports.insert(node.clone(), port);
        Ok(port)
    }

    pub(super) fn handle_answer_at_upstream(&mut self, node: &Address) {
        if self.at_upstream.len() < 2 && !self.is_at_upstream(node) {
            self.at_upstream.push(node.clone());
        }
    }

    /// Whether the address in UPSTREAM is known to lead to `node`.
    pub(super) fn is_at_upstream(&self, node: &Address) -> bool {
        matches!(&self.at_upstream[..], [only] if only == node)
    }
}
