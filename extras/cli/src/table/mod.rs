//! `harewire ingest` and `harewire insert`.

mod flags;
pub(crate) mod ingest;
pub(crate) mod insert;
mod lines;
mod output;
