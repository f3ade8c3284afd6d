//! The codec's behaviour, through its public API.

mod replay;
mod support;
