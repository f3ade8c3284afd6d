//! The mock's tests.

mod clock;
mod confirms;
mod conformance;
mod faults;
mod looking;
mod refusals;
mod restart;
mod robustness;
mod script;
mod starting;
mod traits;
mod turns;
mod version_4_3;
