//! From a host name to a TCP connection.

use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::task::Poll;
use std::time::Duration;

use super::socket::{BoxSocket, Runtime, until};

/// How long an address may stay silent before the next is tried beside it (RFC 8305).
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

pub(super) async fn dial(runtime: &impl Runtime, host: &str, port: u16) -> io::Result<BoxSocket> {
    let addresses = match host.parse::<IpAddr>() {
        Ok(ip) => vec![(ip, port).into()],
        Err(_) => {
            let name = (host.to_owned(), port);
            alternate(runtime.unblock(move || name.to_socket_addrs()).await??.collect())
        }
    };
    let socket = race(runtime, addresses).await?;
    if let Some(tcp) = socket.tcp() {
        // Writes are gathered here already, so the kernel gains nothing by waiting.
        tcp.set_tcp_nodelay(true)?;
    }
    Ok(socket)
}

/// Alternates between IPv6 and IPv4, since a whole family is often unreachable.
fn alternate(addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let mut counts = [0, 0];
    let mut ranked = Vec::from_iter(addresses.into_iter().map(|address| {
        let count = &mut counts[usize::from(address.is_ipv6())];
        *count += 1;
        (*count, address)
    }));
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

/// Returns the first connection to succeed, or else the last error.
async fn race(runtime: &impl Runtime, addresses: Vec<SocketAddr>) -> io::Result<BoxSocket> {
    let (mut addresses, mut attempts) = (addresses.into_iter(), Vec::new());
    let mut failure = io::Error::other("the host has no address");
    loop {
        let next = addresses.next().map(|address| Box::pin(runtime.dial(address)));
        attempts.extend(next);
        if attempts.is_empty() {
            return Err(failure);
        }
        let first = poll_fn(|cx| {
            for (index, attempt) in attempts.iter_mut().enumerate() {
                if let Poll::Ready(outcome) = attempt.as_mut().poll(cx) {
                    return Poll::Ready((index, outcome));
                }
            }
            Poll::Pending
        });
        match until(runtime, runtime.now() + ATTEMPT_DELAY, first).await {
            Some((_, Ok(socket))) => return Ok(socket),
            Some((index, Err(error))) => {
                drop(attempts.swap_remove(index));
                failure = error;
            }
            None => {}
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;
    use crate::io::blocking::Blocking;

    /// Races an address that drops every SYN and one that refuses against one that listens.
    async fn reaches_the_last_address(runtime: &impl Runtime) -> crate::error::Result<()> {
        let [silent, refusing, open] = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = [&silent, &refusing, &open].map(|socket| socket.local_addr().unwrap());
        drop(refusing);
        socket2::SockRef::from(&silent).listen(0).unwrap();
        let _fills_the_backlog = TcpStream::connect(addresses[0]).unwrap();

        let socket = race(runtime, addresses.into()).await.unwrap();
        assert_eq!(socket.tcp().unwrap().peer_addr().unwrap().as_socket(), Some(addresses[2]));
        Ok(())
    }

    #[test]
    fn a_silent_address_does_not_hold_up_a_blocking_connect() {
        let runtime = Blocking::new().unwrap();
        runtime.block_on(reaches_the_last_address(&runtime)).unwrap();
    }

    #[cfg(feature = "tokio")]
    #[tokio::test]
    async fn a_silent_address_does_not_hold_up_tokio() {
        reaches_the_last_address(&crate::io::tokio::Tokio::default()).await.unwrap();
    }

    #[test]
    fn families_take_turns() {
        let parse = |all: [&str; 4]| all.map(|address| address.parse().unwrap()).to_vec();
        assert_eq!(
            alternate(parse(["[::1]:1", "[::1]:2", "[::1]:3", "127.0.0.1:4"])),
            parse(["[::1]:1", "127.0.0.1:4", "[::1]:2", "[::1]:3"])
        );
    }
}
