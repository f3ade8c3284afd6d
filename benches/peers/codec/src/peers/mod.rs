//! The other libraries, each through its public API.
//!
//! Where it is not plain which form of a peer is fastest, each is listed under the same name, and
//! the fastest is reported.

mod amq_protocol;
mod bunny;
#[cfg(librabbitmq)]
mod librabbitmq;
mod names;
mod slab;
mod stream_protocol;
mod whole;

use harewire_benches::Contender;

pub(crate) use self::names::LIBRABBITMQ;

pub(crate) fn contenders() -> Vec<Contender> {
    let mut all = bunny::contenders();
    all.extend(amq_protocol::contenders());
    all.extend(stream_protocol::contenders());
    #[cfg(librabbitmq)]
    all.extend(librabbitmq::contenders());
    #[cfg(not(librabbitmq))]
    eprintln!("skipping {LIBRABBITMQ}: pkg-config does not find it (Debian: librabbitmq-dev)");
    all
}

#[cfg(test)]
mod tests {
    use harewire_benches::Row;

    use super::*;

    #[test]
    fn every_peer_gives_the_right_answer() {
        for mut contender in contenders() {
            contender.check().unwrap();
        }
    }

    #[test]
    fn every_target_has_a_rust_peer() {
        let peers = contenders();
        for &row in Row::ALL.iter().filter(|row| row.target().is_some()) {
            assert!(peers.iter().any(|peer| peer.row() == row && peer.name() != LIBRABBITMQ));
        }
    }
}
