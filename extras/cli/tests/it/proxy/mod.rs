//! `harewire proxy`.

mod brokers;
mod output;
mod refusal;
mod support;
mod transport;
