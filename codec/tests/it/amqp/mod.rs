//! AMQP 0-9-1.

mod assembler;
mod confirms;
mod content;
mod frames;
mod handshake;
mod offsets;
mod tables;
