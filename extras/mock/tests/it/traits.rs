//! The traits that users may rely on. Losing one stops this file from compiling.

use std::fmt::Debug;
use std::hash::Hash;

use harewire_mock::{
    Broker, BrokerBuilder, ConnectionId, ConnectionSnapshot, Message, Protocol, QueueSnapshot,
    Record, StreamSnapshot,
};

const fn handle<T: Send + Sync + Unpin + Debug + 'static>() {}
const fn options<T: Send + Sync + Clone + Debug + Default + 'static>() {}
const fn value<T: Send + Sync + Clone + Debug + Eq + 'static>() {}
const fn key<T: Send + Sync + Copy + Debug + Ord + Hash + 'static>() {}

const _: () = {
    handle::<Broker>();
    options::<BrokerBuilder>();
    value::<QueueSnapshot>();
    value::<StreamSnapshot>();
    value::<ConnectionSnapshot>();
    value::<Message>();
    value::<Record>();
    key::<ConnectionId>();
    key::<Protocol>();
};
