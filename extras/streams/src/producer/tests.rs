//! The ledger, against answers that a healthy broker does not send.

use std::sync::Arc;

use harewire_codec::stream::{Compression, Frame, Frames, PublishBuilder, ResponseCode, Side};

use super::ledger::Ledger;
use super::settings::{Kind, Settings};
use super::{Outcome, Receipt};

const REFUSED: Outcome = Outcome::Refused(ResponseCode::INTERNAL_ERROR);

/// A ledger with six messages in two blocks.
fn filled(kind: Kind) -> (Ledger, Vec<Receipt>) {
    let mut ledger = Ledger::new(Arc::new(Settings::new(kind)));
    ledger.handle_attached(0, 0);
    let receipts = (0..2).flat_map(|_| ledger.push_all(&["a", "b", "c"])).collect();
    (ledger, receipts)
}

/// Returns the id and number of records of each entry that a new publisher would get.
fn resend(ledger: &mut Ledger) -> Vec<(u64, u16)> {
    let (mut wire, mut entries) = (Vec::new(), Vec::new());
    ledger.handle_attached(0, 99);
    while ledger.has_unwritten() {
        ledger.write(&mut PublishBuilder::new(&mut wire, 0, 0));
    }
    for frame in Frames::new(&wire, Side::Client) {
        let Ok(Frame::Publish(publish)) = frame else { panic!("{frame:?}") };
        entries
            .extend(publish.entries().flatten().map(|e| (e.publishing_id, e.entry.num_records())));
    }
    entries
}

fn confirm(ledger: &mut Ledger, ids: &[u64]) {
    ledger.handle_answers(ids.iter().map(|&id| (id, Outcome::Confirmed)));
}

fn outcomes(receipts: &[Receipt]) -> Vec<Outcome> {
    receipts.iter().map(|receipt| receipt.try_outcome().unwrap()).collect()
}

#[test]
fn answers_come_in_any_order_and_only_the_first_counts() {
    let (mut ledger, receipts) = filled(Kind::Standard);
    confirm(&mut ledger, &[6, 1, 6, 0, 77, 4]);
    assert_eq!((ledger.last_confirmed, ledger.waiting()), (None, 6));
    assert_eq!(resend(&mut ledger), [(2, 1), (3, 1), (5, 1)]);
    ledger.handle_answers([(2, REFUSED), (1, REFUSED)].into_iter());
    confirm(&mut ledger, &[5, 2, 3]);
    let mut expected = [Outcome::Confirmed; 6];
    expected[1] = REFUSED;
    assert_eq!(outcomes(&receipts), expected);
    assert_eq!((ledger.last_confirmed, ledger.waiting()), (Some(6), 0));
    let counters = ledger.counters();
    assert_eq!(
        (counters.sent, counters.confirmed, counters.refused, counters.unknown),
        (6, 5, 1, 0)
    );
    assert!(ledger.take_failures().is_err() && ledger.take_failures().is_ok());
}

#[test]
fn a_named_producer_never_counts_past_a_gap() {
    let (mut ledger, receipts) = filled(Kind::Named("p".into()));
    let first = resend(&mut ledger)[0].0;
    ledger.handle_answers([(first + 1, REFUSED)].into_iter());
    confirm(&mut ledger, &[first + 3, first, first + 2]);
    let (confirmed, unknown) = (Outcome::Confirmed, Outcome::Unknown);
    assert_eq!(outcomes(&receipts), [confirmed, REFUSED, confirmed, confirmed, unknown, unknown]);
    assert_eq!(ledger.last_confirmed, Some(first));
    assert!(ledger.has_room(1, false).is_err());
}

#[test]
fn sub_entries_keep_their_boundaries_and_share_their_outcome() {
    let (mut ledger, receipts) = filled(Kind::SubBatch { size: 2, compression: Compression::NONE });
    confirm(&mut ledger, &[2]);
    assert_eq!(resend(&mut ledger), [(1, 2), (3, 2), (4, 1)]);
    ledger.handle_answers([(3, REFUSED)].into_iter());
    confirm(&mut ledger, &[1, 4]);
    let mut expected = [Outcome::Confirmed; 6];
    expected[3..5].fill(REFUSED);
    assert_eq!(outcomes(&receipts), expected);
}

#[cfg(feature = "zstd")]
#[test]
fn no_more_is_with_the_broker_than_a_reader_takes_as_one_chunk() {
    let kind = Kind::SubBatch { size: 100, compression: Compression::ZSTD };
    let mut ledger = Ledger::new(Arc::new(Settings::new(kind)));
    ledger.handle_attached(1 << 20, 0);
    ledger.push_all(&[&vec![0; 9 << 20][..]; 12]);
    assert_eq!(resend(&mut ledger).len(), 8);
    confirm(&mut ledger, &[1, 2]);
    assert!(ledger.has_unwritten());
}
