//! The Stream protocol.

mod chunks;
mod compression;
mod credit;
mod layouts;
mod lz4;
mod publishing;
