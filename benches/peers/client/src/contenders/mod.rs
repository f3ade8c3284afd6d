//! The clients, a file each.

mod amqp_client;
pub(crate) mod amqprs;
mod bunny;
mod floor;
mod harewire;
mod harewire_link;
mod harewire_queues;
mod harewire_streams;
mod lapin;
pub(crate) mod stream_client;

use crate::contender::Contender;

/// The first of each protocol is also the unmeasured partner of every run on a broker.
pub(crate) const CONTENDERS: &[Contender] = &[
    amqprs::CONTENDER,
    amqp_client::CONTENDER,
    bunny::CONTENDER,
    lapin::CONTENDER,
    stream_client::CONTENDER,
    harewire::CONTENDER,
    harewire::RUNS,
    harewire::PACED,
    harewire_link::BLOCKING,
    harewire_link::TOKIO,
    harewire_queues::CONTENDER,
    harewire_streams::CONTENDER,
    harewire_streams::CHUNKS,
    floor::CONTENDER,
];
