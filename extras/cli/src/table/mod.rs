//! `harewire ingest` and `harewire insert`.

mod emit;
mod flags;
pub(crate) mod ingest;
pub(crate) mod insert;

use harewire_ingest::Notice;

use crate::report::say;

fn report(notice: &Notice) {
    match notice {
        Notice::Recovered { .. } | Notice::LeftOut { .. } => say(format_args!("note: {notice}")),
        _ => say(format_args!("warning: {notice}")),
    }
}
