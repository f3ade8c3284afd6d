//! Tables on a real broker.

mod api;
mod busy;
mod faults;
mod reading;
mod routing;
mod settings;
mod sinks;
mod stored;
mod support;
mod writing;
