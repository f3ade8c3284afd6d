//! Runs the command as its users do.

mod command;
mod corpus;
mod faults;
mod secrets;
mod support;
mod transcript;
