//! The recorded conversations, replayed.

mod frames;
mod messages;
mod splits;
mod state;
