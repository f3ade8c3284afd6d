//! The parts of the shared handles that both protocols use.
//!
//! Handles and the driver share one [`State`](state::State) under one lock. A caller encodes into the
//! codec's output and wakes the driver, which alone touches the socket. Callers use no timers and no
//! sockets, so they can run on any executor.

pub(crate) mod events;
pub(crate) mod handle;
pub(crate) mod inbox;
pub(crate) mod pace;
pub(crate) mod state;
pub(crate) mod task;
pub(crate) mod waiters;

mod deadline;
mod driver;
mod watchdog;
