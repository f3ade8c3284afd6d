//! `produce` and `consume`.

pub(crate) mod consume;
mod lines;
pub(crate) mod produce;

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Mutex;

use harewire_streams::PartitionState;

use crate::escape;

/// The connections have a thread of their own, so that blocking on a pipe stops no heartbeat.
fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()
}

/// Says on standard error when a partition is in trouble, once for each cause, and when it is back.
fn narrator() -> impl Fn(&str, &PartitionState) + Send + Sync {
    let troubles = Mutex::new(HashMap::new());
    move |stream, state| {
        let Ok(mut troubles) = troubles.lock() else { return };
        let line = match state {
            PartitionState::Recovering { cause: error, .. } => {
                let line = format!("warning: {error}; trying again");
                if troubles.insert(stream.to_owned(), line.clone()).as_ref() == Some(&line) {
                    return;
                }
                line
            }
            PartitionState::Active { node, .. } if troubles.remove(stream).is_some() => {
                format!("note: stream {stream:?} is back, on {node}")
            }
            _ => return,
        };
        let _ = writeln!(io::stderr(), "{}", escape::controls(&line));
    }
}
