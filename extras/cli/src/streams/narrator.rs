//! Telling the user of faults and recoveries.

use std::collections::HashMap;
use std::sync::Mutex;

use harewire_streams::PartitionState;

use crate::report::say;

/// Says on standard error when a partition is in trouble, once for each cause, and when it is back.
pub(super) fn narrator() -> impl Fn(&str, &PartitionState) + Send + Sync {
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
        say(line);
    }
}
