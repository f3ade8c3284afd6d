//! A scripted client on the codec: a line of text in, the broker's answer out as lines of text.
//!
//! A line is a command, its operands, and then flags and `name=value` pairs. `''` is the empty
//! string, and `$` a prefix that no other script shares. The commands of the Stream protocol start
//! with `s.`. `on b.2` moves to channel 2 of connection `b`. Connections and channels open when
//! they are first used and again after they were closed, and channels confirm unless told `plain`.
//!
//! No command depends on how fast the broker is. What arrives unasked is kept until `recv N` waits
//! for it, `await` polls for a condition, and only `quiet` looks for an absence.

mod amqp;
mod amqp_peer;
mod context;
mod fault;
mod line;
mod run;
mod show;
mod stream;
mod stream_peer;
mod wire;

pub(crate) use context::{Script, Target};
pub(crate) use wire::TIMEOUT;
