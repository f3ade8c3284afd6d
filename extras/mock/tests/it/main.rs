//! The mock's tests.

mod clock;
mod confirms;
mod conformance;
mod faults;
mod looking;
mod refusals;
mod robustness;
mod script;
mod starting;
mod traits;
mod turns;
