//! Recording and replaying what a connection has declared.

mod restart;
mod rules;
