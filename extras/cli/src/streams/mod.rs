//! `harewire produce` and `harewire consume`.

mod batch;
mod checkpoint;
pub(crate) mod consume;
mod field;
mod filter;
mod lines;
mod node;
pub(crate) mod produce;
mod start;
