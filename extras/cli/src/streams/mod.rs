//! `harewire produce` and `harewire consume`.

mod batch;
mod checkpoint;
pub(crate) mod consume;
mod field;
mod filter;
mod lines;
mod lock;
mod node;
pub(crate) mod produce;
mod start;
