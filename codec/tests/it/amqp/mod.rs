//! AMQP 0-9-1.

mod confirms;
mod content;
mod conversions;
mod frames;
mod handshake;
mod offsets;
mod reader;
mod tables;
