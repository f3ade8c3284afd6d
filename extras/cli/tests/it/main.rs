//! Runs the command as its users do.

mod capture;
mod command;
mod corpus;
mod faults;
mod help;
mod hex;
mod json;
mod mock;
mod packets;
#[cfg(unix)]
mod proxy;
mod secrets;
mod streams;
mod support;
mod table;
mod transcript;
