//! The testbed's own tests.

mod nodes;
mod relay;
