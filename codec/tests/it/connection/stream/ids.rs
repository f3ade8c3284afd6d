//! Publisher and subscription ids are reused, and only once nothing can come for their old owner.

use harewire_codec::SendError;
use harewire_codec::stream::{Frame, OffsetSpec, command};

use super::{Client, opened, response};

/// One of the two kinds of id.
struct Kind {
    reserve: fn(&mut Client) -> Result<u8, SendError>,
    release: fn(&mut Client, u8),
    declare: fn(u8) -> Frame<'static>,
    delete: fn(u8) -> Frame<'static>,
}

const KINDS: [Kind; 2] = [
    Kind {
        reserve: |client| client.reserve_publisher_id(),
        release: |client, id| client.release_publisher_id(id),
        declare: |publisher_id| {
            command::DeclarePublisher { publisher_id, ..Default::default() }.into()
        },
        delete: |publisher_id| command::DeletePublisher { publisher_id, correlation_id: 0 }.into(),
    },
    Kind {
        reserve: |client| client.reserve_subscription_id(),
        release: |client, id| client.release_subscription_id(id),
        declare: |id| command::Subscribe::new(id, "s", OffsetSpec::First, 1).into(),
        delete: |subscription_id| {
            command::Unsubscribe { subscription_id, correlation_id: 0 }.into()
        },
    },
];

/// Sends a request, and returns the response with `code` for the test to feed when it likes.
fn request(client: &mut Client, request: Frame<'_>, code: u16) -> Vec<u8> {
    response(request.key(), client.call(request).unwrap(), code)
}

/// A client that has every id but 255.
fn nearly_full(kind: &Kind) -> Client {
    let (mut client, _) = opened();
    for id in 0..u8::MAX {
        assert_eq!((kind.reserve)(&mut client), Ok(id));
        let ok = request(&mut client, (kind.declare)(id), 1);
        client.feed(&ok);
    }
    client
}

#[test]
fn a_thousand_come_and_go_with_their_ids_taken_in_turn() {
    for kind in KINDS {
        let (mut client, _) = opened();
        for id in (0..1000).map(|round| round as u8) {
            assert_eq!((kind.reserve)(&mut client), Ok(id));
            let wire = [kind.declare, kind.delete].map(|make| request(&mut client, make(id), 1));
            assert_eq!(client.feed(&wire.concat()).len(), 2);
        }
    }
}

#[test]
fn running_out_is_a_clear_error() {
    for (kind, what) in KINDS.iter().zip(["publishers", "subscriptions"]) {
        let mut client = nearly_full(kind);
        request(&mut client, (kind.declare)(255), 1);
        assert_eq!(
            (kind.reserve)(&mut client).unwrap_err().to_string(),
            format!("all 256 {what} are open")
        );
    }
}

#[test]
fn an_id_is_free_exactly_when_the_broker_has_answered_all_and_does_not_have_it() {
    // Every run of up to four requests under way at once: `d` declares, `r` is a refused
    // declaration, and `x` deletes.
    let mut runs = vec![String::new()];
    for index in 0..40 {
        runs.extend(["d", "r", "x"].map(|letter| runs[index].clone() + letter));
    }
    for kind in KINDS {
        let mut client = nearly_full(&kind);
        for run in &runs {
            let mut is_declared = false;
            let responses = run.chars().map(|letter| {
                let (make, is_ok) = match letter {
                    'x' => (kind.delete, std::mem::take(&mut is_declared)),
                    'd' => (kind.declare, !std::mem::replace(&mut is_declared, true)),
                    _ => (kind.declare, false),
                };
                request(&mut client, make(255), if is_ok { 1 } else { 17 })
            });
            for response in responses.collect::<Vec<_>>() {
                assert!((kind.reserve)(&mut client).is_err(), "{run}");
                client.feed(&response);
            }
            assert_eq!((kind.reserve)(&mut client).ok(), (!is_declared).then_some(255), "{run}");
            let deleted = request(&mut client, (kind.delete)(255), 1);
            client.feed(&deleted);
        }
    }
}

#[test]
fn a_forgotten_request_still_frees_its_id() {
    for kind in KINDS {
        let mut client = nearly_full(&kind);
        let declare = (kind.declare)(255);
        let id = client.call(declare).unwrap();
        client.forget(id);
        assert!((kind.reserve)(&mut client).is_err());
        assert!(client.feed(&response(declare.key(), id, 2)).is_empty());
        assert_eq!((kind.reserve)(&mut client), Ok(255));
    }
}

#[test]
fn an_id_is_not_returned_twice_until_it_is_released() {
    for kind in KINDS {
        let (mut client, _) = opened();
        assert!(std::iter::from_fn(|| (kind.reserve)(&mut client).ok()).eq(0..=255));
        let ok = request(&mut client, (kind.declare)(8), 1);
        client.feed(&ok);
        [7, 8].into_iter().for_each(|id| (kind.release)(&mut client, id));
        assert_eq!((kind.reserve)(&mut client), Ok(7));
        assert!((kind.reserve)(&mut client).is_err(), "a declared id was released");
    }
}

#[test]
fn a_request_that_cannot_be_sent_releases_its_id() {
    let (mut client, _) = opened();
    let name = "s".repeat(70_000);
    for _ in 0..300 {
        let (publisher_id, stream) = (client.reserve_publisher_id().unwrap(), name[..].into());
        client
            .call(command::DeclarePublisher { publisher_id, stream, ..Default::default() })
            .unwrap_err();
        let id = client.reserve_subscription_id().unwrap();
        client.call(command::Subscribe::new(id, &name, OffsetSpec::First, 1)).unwrap_err();
    }
}
