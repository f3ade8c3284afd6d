//! The mock's tests.

mod clock;
mod conformance;
mod faults;
mod looking;
mod refusals;
mod robustness;
mod script;
mod starting;
mod traits;
