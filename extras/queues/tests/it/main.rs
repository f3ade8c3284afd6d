//! The crate against RabbitMQ, and against the mock in both of its modes.

mod consuming;
mod example;
mod publishing;
mod session;
mod support;
