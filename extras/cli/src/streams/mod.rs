//! `harewire produce` and `harewire consume`.

pub(crate) mod consume;
mod lines;
mod narrator;
mod node;
pub(crate) mod produce;
