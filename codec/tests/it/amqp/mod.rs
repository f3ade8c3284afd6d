//! AMQP 0-9-1.

mod assembler;
mod confirms;
mod content;
mod conversions;
mod frames;
mod handshake;
mod offsets;
mod tables;
