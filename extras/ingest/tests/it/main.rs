//! Tables on a real broker.

mod api;
mod brokers;
mod busy;
mod changing;
mod faults;
mod reading;
mod routing;
mod settings;
mod sinks;
mod stored;
mod support;
mod versions;
mod writing;
