//! The parts of the shared handles that both protocols use.
//!
//! Handles and the driver share one [`State`](state::State) under one lock. A caller encodes into the
//! codec's output and wakes the driver, which alone touches the socket. Callers use no timers and no
//! sockets, so they can run on any executor.

pub(crate) mod connection;
pub(crate) mod events;
pub(crate) mod inbox;
pub(crate) mod pace;
pub(crate) mod routes;
pub(crate) mod state;
pub(crate) mod wait;
pub(crate) mod waiters;

mod deadline;
mod driver;
mod schedule;
mod task;
mod watchdog;
