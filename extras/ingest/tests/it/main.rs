//! Tables on a real broker.

mod api;
mod faults;
mod reading;
mod routing;
mod settings;
mod stored;
mod support;
mod writing;
