//! `harewire produce` and `harewire consume`.

pub(crate) mod consume;
mod field;
mod filter;
mod lines;
mod narrator;
mod node;
mod output;
pub(crate) mod produce;
mod skipped;
mod start;
