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
    at_upstream: Answered,
}

/// Who has answered at the address in UPSTREAM.
enum Answered {
    Nobody,
    One(Address),
    /// It is a load balancer.
    Several,
}

impl Nodes {
    pub(super) fn new(mut interface: SocketAddr) -> Self {
        interface.set_port(0);
        Self { interface, ports: HashMap::new(), at_upstream: Answered::Nobody }
    }

    /// The port that leads to `node`. For a new node, `listen` opens it on the address it is given.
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
        match &self.at_upstream {
            Answered::Nobody => self.at_upstream = Answered::One(node.clone()),
            Answered::One(known) if known == node => {}
            _ => self.at_upstream = Answered::Several,
        }
    }

    /// Whether the address in UPSTREAM is known to lead to `node`.
    pub(super) fn is_at_upstream(&self, node: &Address) -> bool {
        matches!(&self.at_upstream, Answered::One(known) if known == node)
    }
}
