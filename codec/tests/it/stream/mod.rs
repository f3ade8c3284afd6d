//! The Stream protocol.

mod chunks;
mod compression;
mod credit;
mod handshake;
mod layouts;
mod lz4;
mod publishing;
